//! The names of the toolkit's vector and small floating-point types, which are the same in every source.

const ELEMENTS: &[&str] =
    &["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "longlong", "ulonglong", "float", "double"];
const LENGTHS: &[&str] = &["1", "2", "3", "4", "4_16a", "4_32a"];
const OTHERS: &str = "dim3 __half __half2 __half_raw __half2_raw __nv_bfloat16 __nv_bfloat162 __nv_bfloat16_raw \
    __nv_bfloat162_raw __nv_fp8_e4m3 __nv_fp8x2_e4m3 __nv_fp8x4_e4m3 __nv_fp8_e5m2 __nv_fp8x2_e5m2 __nv_fp8x4_e5m2";

pub fn contains(tag: &str) -> bool {
    let (element, length) = tag.split_at(tag.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    ELEMENTS.contains(&element) && LENGTHS.contains(&length) || OTHERS.split(' ').any(|name| name == tag)
}

pub fn names() -> Vec<String> {
    let vectors = ELEMENTS.iter().flat_map(|element| LENGTHS.iter().map(move |length| format!("{element}{length}")));
    vectors.chain(OTHERS.split(' ').map(str::to_owned)).collect()
}
