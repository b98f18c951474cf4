//! The toolkit's vector and small floating-point types.
//!
//! Nearly every source uses some, and they are the same in all, so nvcc is asked once.

use super::measure::Known;
use crate::base::codec::Codec;
use crate::base::error::Result;
use crate::interface::Interface;
use crate::nvcc::Nvcc;

const ELEMENTS: &[&str] =
    &["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "longlong", "ulonglong", "float", "double"];
const LENGTHS: &[&str] = &["1", "2", "3", "4", "4_16a", "4_32a"];
const OTHERS: &str = "dim3 __half __half2 __half_raw __half2_raw __nv_bfloat16 __nv_bfloat162 __nv_bfloat16_raw \
    __nv_bfloat162_raw __nv_fp8_e4m3 __nv_fp8x2_e4m3 __nv_fp8x4_e4m3 __nv_fp8_e5m2 __nv_fp8x2_e5m2 __nv_fp8x4_e5m2";
const SOURCE: &str =
    "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#if __has_include(<cuda_fp8.h>)\n#include <cuda_fp8.h>\n#endif\n";

pub(crate) fn is_one(tag: &str) -> bool {
    let (element, length) = tag.split_at(tag.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    ELEMENTS.contains(&element) && LENGTHS.contains(&length) || OTHERS.split(' ').any(|name| name == tag)
}

pub(crate) fn get<'a>(nvcc: &'a Nvcc) -> Result<&'a Interface> {
    let measured = nvcc.session.toolkit_types.get_or_init(|| {
        let [bytes] =
            nvcc.session.store.remember(nvcc.key("toolkit types"), || measure(nvcc).map(|found| [found.to_bytes()]))?;
        Interface::decode(&bytes)
    });
    measured.as_ref().map_err(Clone::clone)
}

fn measure(nvcc: &Nvcc) -> Result<Interface> {
    let vectors = ELEMENTS.iter().flat_map(|element| LENGTHS.iter().map(move |length| format!("{element}{length}")));
    let names: Vec<_> = vectors.chain(OTHERS.split(' ').map(str::to_owned)).collect();
    let (mut probe, _) = super::probe_of_text(nvcc, &[], SOURCE)?;
    // A name that this toolkit lacks is then incomplete, which is quicker to learn than an error.
    let lacking = names
        .iter()
        .filter(|name| (name.ends_with('a') || name.contains("fp8")) && !probe.source.contains(&format!(" {name}")));
    probe.source += &lacking.map(|name| format!("struct {name};\n")).collect::<String>();

    Ok(Interface { types: Known::measure(&probe, &names)?, ..Interface::default() })
}
