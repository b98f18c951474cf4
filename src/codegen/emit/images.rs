//! The part of a `fatbin` module's Rust that each build writes anew: its images, and which one holds what.

use super::fatbin::{Bound, Contents, cudarc_path};
use super::{constant_name, path_from};
use crate::codegen::api::{Api, Member};
use crate::codegen::names::identity;
use crate::config::{Launcher, Module};
use crate::toolchain::Version;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

const RUNTIME: &str = concat!(
    include_str!("../../../templates/runtime/kernels.rs"),
    include_str!("../../../templates/runtime/error.rs"),
    include_str!("../../../templates/runtime/launch.rs"),
    include_str!("../../../templates/runtime/limits.rs"),
    include_str!("../../../templates/runtime/pointers.rs"),
    include_str!("../../../templates/runtime/variable.rs"),
);

/// What a build gave.
pub(in crate::codegen) struct Built<'a> {
    pub contents: &'a Contents<'a>,
    pub toolkit: Version,
    /// The Rust file, which names the images relative to itself.
    pub file: &'a Path,
}

/// A member as this build has it.
struct Placed<'a> {
    member: &'a Member,
    symbol: &'a str,
    image: usize,
    bounds: &'a [u64],
}

/// A member that this build lacks keeps its own symbol, which the driver then does not find.
fn place<'a, T>(
    api: &Api,
    members: &'a [Member],
    found: &'a [Bound<T>],
    parts: fn(&T) -> (&str, &[u64]),
) -> Vec<Placed<'a>> {
    let by_symbol: BTreeMap<_, _> =
        found.iter().map(|one| ((one.source_name.as_str(), parts(&one.item).0), one)).collect();
    let place = |member: &'a Member| {
        // Parts of some symbols differ between builds. Where that leaves a doubt, the kernel is unavailable.
        let alike = || {
            let is_taken = |symbol| members.iter().any(|other| other.source == member.source && other.symbol == symbol);
            let wanted = Some(identity(&member.symbol)).filter(|wanted| *wanted != member.symbol)?;
            let mut all = by_symbol.iter().filter(|((source, symbol), _)| {
                *source == member.source && identity(symbol) == wanted && !is_taken(*symbol)
            });
            let twins =
                members.iter().filter(|other| other.source == member.source && identity(&other.symbol) == wanted);
            all.next().filter(|_| all.next().is_none() && twins.count() == 1).map(|(_, one)| one)
        };
        let same = by_symbol.get(&(&member.source, &member.symbol)).or_else(alike);
        let (symbol, bounds) = same.map_or((member.symbol.as_str(), &[][..]), |one| parts(&one.item));
        let own_image = || api.images.iter().position(|name| *name == member.source).unwrap_or(0);
        Placed { member, symbol, image: same.map_or_else(own_image, |one| one.image), bounds }
    };
    members.iter().map(place).collect()
}

/// A module's items. Without `built`, it has the same API and empty images.
pub(in crate::codegen) fn items(module: &Module, api: &Api, built: Option<&Built>) -> String {
    let (kernels, variables) =
        built.map_or((&[][..], &[][..]), |built| (&built.contents.kernels, &built.contents.variables));
    let kernels = place(api, &api.kernels, kernels, |kernel| (&kernel.symbol, &kernel.bounds));
    let variables = place(api, &api.variables, variables, |variable| (&variable.symbol, &[]));
    let mut order: Vec<_> = (0..kernels.len()).collect();
    order.sort_by_key(|index| kernels[*index].symbol);

    // Last in the file, as each edited kernel adds lines to it, and rustc checks again whatever has moved.
    let images = images(module, api, built);
    let mut text = format!("pub use self::types::*;\n\n{}\n", api.types);
    let mut firsts: Vec<_> = order.iter().map(|index| &kernels[*index]).collect();
    firsts.dedup_by_key(|kernel| kernel.symbol);
    let symbols: String = firsts.iter().map(|kernel| format!("    {:?},\n", kernel.symbol)).collect();
    let homes: Vec<_> = firsts.iter().map(|kernel| kernel.image).collect();
    let _ = writeln!(text, "/// The symbol of every kernel, sorted.\npub const SYMBOLS: &[&str] = &[\n{symbols}];\n");
    let _ = writeln!(
        text,
        "#[doc(hidden)]\npub fn image_for(symbol: &str) -> ::core::option::Option<&'static [u8]> {{\n    static HOMES: &[usize] = &{homes:?};\n    \
         SYMBOLS.binary_search(&symbol).ok().map(|index| images::ALL[HOMES[index]].1)\n}}\n"
    );
    if module.launcher == Launcher::None {
        return text + &images;
    }

    let toolkit = built.map_or((0, 0), |built| (built.toolkit.major, built.toolkit.minor));
    text += "pub use self::runtime::{Dim, Error, ErrorKind, Held, Kernels, Launch, Raw, Variable};\n\nmod runtime {\n";
    let _ = writeln!(text, "use super::types;\nuse {}::{{driver, nvrtc}};\n{RUNTIME}", cudarc_path(module));
    let _ = writeln!(text, "const TOOLKIT: (i32, i32) = {toolkit:?};\nstatic BY_SYMBOL: &[usize] = &{order:?};");
    for (name, placed) in [("KERNELS", kernels), ("VARIABLES", variables)] {
        let entry = |Placed { member: Member { method, architectures, .. }, symbol, image, bounds }: &Placed| {
            format!(
                "    Entry {{ symbol: {symbol:?}, method: {method:?}, image: {image}, architectures: {architectures:?}, bounds: &{bounds:?} }},\n"
            )
        };
        let _ = writeln!(text, "static {name}: &[Entry] = &[\n{}];", placed.iter().map(entry).collect::<String>());
    }
    format!("{text}\n{}}}\n\n{images}", api.methods)
}

fn images(module: &Module, api: &Api, built: Option<&Built>) -> String {
    let all: Vec<(&str, Option<String>)> = match built {
        Some(built) => {
            built.contents.images.iter().map(|(name, path)| (*name, Some(path_from(built.file, path)))).collect()
        }
        None => api.images.iter().map(|name| (name.as_str(), None)).collect(),
    };
    let public = if module.launcher == Launcher::None || module.incremental == Some(false) { "pub " } else { "" };
    let mut text = format!(
        "/// The compiled images, each aligned as the driver wants.\n{public}mod images {{\n#[repr(C, align(8))]\nstruct Aligned<T>(T);\n"
    );
    // cuobjdump looks in this section. Naming one counts as unsafe code, which a crate without launchers may forbid.
    let section = if module.launcher == Launcher::None {
        ""
    } else {
        "#[cfg_attr(target_os = \"linux\", unsafe(link_section = \".nv_fatbin\"))]\n    "
    };
    let mut list = String::new();
    for (index, (name, path)) in all.iter().enumerate() {
        // Images of edited kernels follow the sources' own, and are never public.
        let constant = if index < api.images.len() { constant_name(name) } else { format!("edited_{index}") };
        let bytes = path.as_ref().map_or("&[]".into(), |path| {
            format!("{{\n    {section}static BYTES: Aligned<[u8; include_bytes!({path:?}).len()]> = Aligned(*include_bytes!({path:?}));\n    &BYTES.0\n}}")
        });
        let _ = writeln!(text, "/// The fatbin `{name}`.\npub static {constant}: &[u8] = {bytes};");
        let _ = writeln!(list, "    ({name:?}, {constant}),");
    }
    format!("{text}/// Every image, with its name.\npub static ALL: &[(&str, &[u8])] = &[\n{list}];\n}}\n")
}
