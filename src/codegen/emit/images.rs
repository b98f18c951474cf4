//! The part of a `fatbin` module's Rust that each build writes anew: its images, and which one holds what.

use super::fatbin::{Bound, Contents};
use super::types::cudarc_path;
use super::{constant_name, path_from};
use crate::arch::Architectures;
use crate::base::text::join;
use crate::codegen::api::{Api, Member};
use crate::codegen::names::identity;
use crate::codegen::writer::RustWriter;
use crate::config::{Launcher, Launchers};
use crate::interface::{Demands, Kernel};
use std::collections::BTreeMap;
use std::path::Path;

const RUNTIME: &str = concat!(
    include_str!("../../../templates/runtime/kernels.rs"),
    include_str!("../../../templates/runtime/error.rs"),
    include_str!("../../../templates/runtime/launch.rs"),
    include_str!("../../../templates/runtime/demands.rs"),
    include_str!("../../../templates/runtime/limits.rs"),
    include_str!("../../../templates/runtime/pointers.rs"),
    include_str!("../../../templates/runtime/variable.rs"),
);

/// What a build gave.
pub(crate) struct Built<'a> {
    pub contents: &'a Contents<'a>,
    pub architectures: &'a Architectures,
    /// The toolkit's major and minor version.
    pub toolkit: (u32, u32),
    /// The Rust file, which names the images relative to itself.
    pub rust_file: &'a Path,
}

/// A member of the API as this build has it.
struct Placed<'a> {
    member: &'a Member,
    symbol: &'a str,
    image: usize,
    /// It is `None` for a variable, and for a kernel that this build lacks.
    kernel: Option<&'a Kernel>,
}

/// A `fatbin` module's whole file. Without `built`, it has the same API and empty images.
pub(crate) fn file(module: &str, launchers: &Launchers, api: &Api, built: Option<&Built>) -> String {
    let (kernels, variables) =
        built.map_or((&[][..], &[][..]), |built| (&built.contents.kernels, &built.contents.variables));
    let kernels = place(api, &api.kernels, kernels, |kernel| (&kernel.symbol, Some(kernel)));
    let variables = place(api, &api.variables, variables, |variable| (&variable.symbol, None));
    let mut by_symbol: Vec<_> = (0..kernels.len()).collect();
    by_symbol.sort_by_key(|index| kernels[*index].symbol);

    super::file(module, built.map(|built| built.architectures), |out| {
        super::write_not_bound(out, &api.not_bound);
        out.line("pub use self::types::*;");
        out.blank();
        out.verbatim(&api.types);
        out.blank();
        write_symbols(out, by_symbol.iter().map(|index| &kernels[*index]).collect());
        if launchers.launcher == Launcher::Cudarc {
            out.line("pub use self::runtime::{Dim, Error, ErrorKind, Held, Kernels, Launch, Raw, Variable};");
            out.blank();
            out.module("mod runtime", |out| {
                out.line("use super::types;");
                out.line(format_args!("use {}::{{driver, nvrtc}};", cudarc_path(launchers)));
                out.verbatim(RUNTIME);
                out.blank();
                out.line(format_args!(
                    "const TOOLKIT: (i32, i32) = {:?};",
                    built.map_or((0, 0), |built| built.toolkit)
                ));
                out.line(format_args!("static BY_SYMBOL: &[usize] = &{by_symbol:?};"));
                write_entries(out, "KERNELS", &kernels);
                write_entries(out, "VARIABLES", &variables);
                out.blank();
                out.verbatim(&api.methods);
            });
            out.blank();
        }
        // The images come last, because each edited kernel adds lines to them, and rustc checks again what has moved.
        write_images(out, launchers, api, built);
    })
}

/// Finds each member in this build. One that the build lacks keeps its own symbol, which the driver then does not find.
fn place<'a, T>(
    api: &Api,
    members: &'a [Member],
    found: &'a [Bound<T>],
    parts: fn(&T) -> (&str, Option<&Kernel>),
) -> Vec<Placed<'a>> {
    let by_symbol: BTreeMap<_, _> = found.iter().map(|one| ((one.source.name, parts(&one.item).0), one)).collect();
    // Parts of some symbols differ between builds. Such a member is matched only where there is no doubt.
    let renamed = |member: &Member| {
        let wanted = Some(identity(&member.symbol)).filter(|wanted| *wanted != member.symbol)?;
        let siblings = || members.iter().filter(|other| other.source == member.source);
        let is_candidate = |(source, symbol): (&str, &str)| {
            source == member.source && identity(symbol) == wanted && siblings().all(|other| other.symbol != symbol)
        };
        let candidates: Vec<_> =
            by_symbol.iter().filter(|(place, _)| is_candidate(**place)).map(|(_, one)| *one).collect();
        let twins = siblings().filter(|other| identity(&other.symbol) == wanted).count();
        (candidates.len() == 1 && twins == 1).then(|| candidates[0])
    };
    let place = |member: &'a Member| match by_symbol
        .get(&(&member.source, &member.symbol))
        .copied()
        .or_else(|| renamed(member))
    {
        Some(one) => {
            let (symbol, kernel) = parts(&one.item);
            Placed { member, symbol, image: one.image, kernel }
        }
        None => {
            let image = api.images.iter().position(|name| *name == member.source).unwrap_or(0);
            Placed { member, symbol: &member.symbol, image, kernel: None }
        }
    };
    members.iter().map(place).collect()
}

fn write_symbols(out: &mut RustWriter, mut sorted: Vec<&Placed>) {
    sorted.dedup_by_key(|kernel| kernel.symbol);
    out.doc("The symbol of every kernel, sorted.");
    out.between("pub const SYMBOLS: &[&str] = &[", "];", |out| {
        for kernel in &sorted {
            out.line(format_args!("{:?},", kernel.symbol));
        }
    });
    out.blank();
    out.line("#[doc(hidden)]");
    out.block("pub fn image_for(symbol: &str) -> ::core::option::Option<&'static [u8]>", |out| {
        let homes: Vec<_> = sorted.iter().map(|kernel| kernel.image).collect();
        out.line(format_args!("static HOMES: &[usize] = &{homes:?};"));
        out.line("SYMBOLS.binary_search(&symbol).ok().map(|index| images::ALL[HOMES[index]].1)");
    });
    out.blank();
}

fn write_entries(out: &mut RustWriter, name: &str, entries: &[Placed]) {
    out.between(format_args!("static {name}: &[Entry] = &["), "];", |out| {
        for Placed { member: Member { method, architectures, .. }, symbol, image, kernel } in entries {
            let built_for = kernel.map(|kernel| kernel.architectures.join(" ")).unwrap_or_default();
            let bounds = kernel.map_or(&[][..], |kernel| &kernel.bounds);
            let demands = kernel.iter().flat_map(|kernel| &kernel.demands);
            let demands = join(demands.map(|(arch, demands)| format!("({arch:?}, {})", literal(demands))), ", ");
            let bounds = if bounds.is_empty() { "Entry::NO_BOUNDS".into() } else { format!("&{bounds:?}") };
            let demands = if demands.is_empty() { "Entry::NO_DEMANDS".into() } else { format!("&[{demands}]") };
            out.line(format_args!(
                "Entry {{ symbol: {symbol:?}, method: {method:?}, image: {image}, \
                 architectures: {architectures:?}, built_for: {built_for:?}, bounds: {bounds}, \
                 demands: {demands} }},"
            ));
        }
    });
}

/// The runtime's own `Demands` with these values.
fn literal(Demands { block, cluster, needs_clusters, counts_clusters }: &Demands) -> String {
    let [block, cluster] = [block, cluster].map(|size| Some(size).filter(|size| !size.is_empty()));
    format!(
        "Demands {{ block: {block:?}, cluster: {cluster:?}, needs_clusters: {needs_clusters}, \
         counts_clusters: {counts_clusters} }}"
    )
}

fn write_images(out: &mut RustWriter, launchers: &Launchers, api: &Api, built: Option<&Built>) {
    let images: Vec<(&str, Option<String>)> = match built {
        Some(built) => {
            built.contents.images.iter().map(|(name, path)| (*name, Some(path_from(built.rust_file, path)))).collect()
        }
        None => api.images.iter().map(|name| (name.as_str(), None)).collect(),
    };
    // The images of edited kernels follow the sources' own, and are never public.
    let constant =
        |index: usize, name| if index < api.images.len() { constant_name(name) } else { format!("edited_{index}") };
    let has_launchers = launchers.launcher != Launcher::None;
    let is_public = !has_launchers || launchers.has_public_images;
    out.doc("The compiled images, each aligned as the driver wants.");
    out.module(if is_public { "pub mod images" } else { "mod images" }, |out| {
        out.line("#[repr(C, align(8))]");
        out.line("struct Aligned<T>(T);");
        for (index, (name, path)) in images.iter().enumerate() {
            out.doc(format_args!("The fatbin `{name}`."));
            let head = format!("pub static {}: &[u8] =", constant(index, name));
            match path {
                Some(path) => out.between(format_args!("{head} {{"), "};", |out| write_bytes(out, path, has_launchers)),
                None => out.line(format_args!("{head} &[];")),
            }
        }
        out.doc("Every image, with its name.");
        out.between("pub static ALL: &[(&str, &[u8])] = &[", "];", |out| {
            for (index, (name, _)) in images.iter().enumerate() {
                out.line(format_args!("({name:?}, {}),", constant(index, name)));
            }
        });
    });
}

fn write_bytes(out: &mut RustWriter, path: &str, has_launchers: bool) {
    // cuobjdump looks in this section. Naming one counts as unsafe code, which a crate without launchers may forbid.
    if has_launchers {
        out.line("#[cfg_attr(target_os = \"linux\", unsafe(link_section = \".nv_fatbin\"))]");
    }
    out.line(format_args!(
        "static BYTES: Aligned<[u8; include_bytes!({path:?}).len()]> = Aligned(*include_bytes!({path:?}));"
    ));
    out.line("&BYTES.0");
}
