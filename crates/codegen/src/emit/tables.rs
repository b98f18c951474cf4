//! The tables that each build of a `fatbin` module writes anew: which image holds what, and what each launch must meet.

use super::clashes::UsersNames;
use crate::api::{Api, Member};
use crate::contents::{Bound, Contents};
use crate::groups::Groups;
use crate::names::identity;
use crate::writer::RustWriter;
use cudagen_base::text::join;
use cudagen_config::arch::{Architectures, Version};
use cudagen_cpp::interface::{Demands, Kernel};
use std::path::Path;

/// What a build gave.
pub struct Built<'a> {
    pub contents: &'a Contents<'a>,
    pub architectures: &'a Architectures,
    pub toolkit: Version,
    /// The Rust file, which names the images relative to itself.
    pub rust_file: &'a Path,
}

pub(super) struct Tables<'a> {
    kernels: Vec<Placed<'a>>,
    variables: Vec<Placed<'a>>,
    by_symbol: Vec<usize>,
    toolkit: Version,
    architectures: Option<&'a Architectures>,
    users: &'a UsersNames<'a>,
}

/// A member of the API as this build has it.
struct Placed<'a> {
    member: &'a Member,
    found: Found<'a>,
}

/// A kernel or a variable of this build.
#[derive(Clone, Copy)]
struct Found<'a> {
    source: &'a str,
    symbol: &'a str,
    image: usize,
    /// It is `None` for a variable, and for a kernel that this build lacks.
    kernel: Option<&'a Kernel>,
    requirements: &'a [String],
}

impl<'a> Tables<'a> {
    pub fn new(api: &'a Api, built: Option<&Built<'a>>, users: &'a UsersNames<'a>) -> Self {
        let mut kernels = Vec::new();
        let mut variables = Vec::new();
        if let Some(Built { contents, .. }) = built {
            for Bound { item, source, image, requirements, .. } in &contents.kernels {
                kernels.push(Found {
                    source: source.name,
                    symbol: &item.symbol,
                    image: *image,
                    kernel: Some(item),
                    requirements,
                });
            }
            for Bound { item, source, image, requirements, .. } in &contents.variables {
                variables.push(Found {
                    source: source.name,
                    symbol: &item.symbol,
                    image: *image,
                    kernel: None,
                    requirements,
                });
            }
        }
        let kernels = place(api, &api.kernels, &kernels);
        let variables = place(api, &api.variables, &variables);
        let mut by_symbol: Vec<_> = (0..kernels.len()).collect();
        by_symbol.sort_by_key(|index| kernels[*index].found.symbol);
        let toolkit = built.map_or(Version::new(0, 0), |built| built.toolkit);
        Self { kernels, variables, by_symbol, toolkit, architectures: built.map(|built| built.architectures), users }
    }

    pub fn write_symbols(&self, out: &mut RustWriter) {
        out.doc("The symbol of every kernel, sorted.");
        out.between(format_args!("pub const {}: &[&str] = &[", self.users.free("SYMBOLS")), "];", |out| {
            for kernel in self.by_distinct_symbol() {
                out.line(format_args!("{:?},", kernel.symbol));
            }
        });
        out.blank();
    }

    pub fn write_image_for(&self, out: &mut RustWriter) {
        let [name, symbols, images] = ["image_for", "SYMBOLS", "images"].map(|name| self.users.free(name));
        out.block(format_args!("pub fn {name}(symbol: &str) -> ::core::option::Option<&'static [u8]>"), |out| {
            let homes: Vec<_> = self.by_distinct_symbol().iter().map(|kernel| kernel.image).collect();
            out.line(format_args!("static HOMES: &[usize] = &{homes:?};"));
            out.line(format_args!(
                "super::{symbols}.binary_search(&symbol).ok().map(|index| super::{images}::ALL[HOMES[index]].1)"
            ));
        });
    }

    fn by_distinct_symbol(&self) -> Vec<&Found<'a>> {
        let mut sorted = Vec::from_iter(self.by_symbol.iter().map(|index| &self.kernels[*index].found));
        sorted.dedup_by_key(|kernel| kernel.symbol);
        sorted
    }

    /// The tables that the runtime reads.
    pub fn write(&self, out: &mut RustWriter) {
        out.line("use super::cudagen_runtime::{Demands, Entry, Loadable, Operator::*, Requirement, Scalar::*, Tables, Term::*};");
        out.blank();
        let [available, architectures, images] =
            ["AVAILABLE", "ARCHITECTURES", "images"].map(|name| self.users.free(name));
        out.block("pub fn tables() -> &'static Tables", |out| {
            out.between("static TABLES: Tables = Tables {", "};", |out| {
                out.line(format_args!(
                    "is_built: super::{available}, support: SUPPORT, images: super::{images}::ALL,"
                ));
                out.line("kernels: KERNELS, variables: VARIABLES, by_symbol: BY_SYMBOL, names: NAMES, requirements: REQUIREMENTS,");
                out.line(format_args!("loadable: LOADABLE, toolkit: ({}, {}),", self.toolkit.major, self.toolkit.minor));
            });
            out.line("&TABLES");
        });
        out.blank();
        out.line("use super::cudagen_runtime::gpus::Support;");
        super::gpus::write_support(out, &architectures, self.architectures, None);
        super::gpus::write_loadable(out, self.architectures);
        out.line(format_args!("static BY_SYMBOL: &[usize] = &{:?};", self.by_symbol));
        out.between("static NAMES: &[(usize, &str)] = &[", "];", |out| {
            for (index, Placed { member, found }) in self.kernels.iter().enumerate() {
                if let Some(kernel) = found.kernel.filter(|kernel| kernel.name != member.method) {
                    out.line(format_args!("({index}, {:?}),", kernel.name));
                }
            }
        });
        out.line("#[allow(clippy::all)]");
        out.between("static REQUIREMENTS: &[(usize, &[Requirement])] = &[", "];", |out| {
            for (index, Placed { found, .. }) in self.kernels.iter().enumerate() {
                if found.requirements.is_empty() {
                    continue;
                }
                out.between(format_args!("({index}, &["), "]),", |out| {
                    for requirement in found.requirements {
                        out.line(format_args!("{requirement},"));
                    }
                });
            }
        });
        write_entries(out, "KERNELS", &self.kernels);
        write_entries(out, "VARIABLES", &self.variables);
    }
}

/// Finds each member in this build. One that the build lacks keeps its own symbol, which the driver then does not find.
fn place<'a>(api: &Api, members: &'a [Member], all: &[Found<'a>]) -> Vec<Placed<'a>> {
    let mut by_symbol = Groups::default();
    for (index, found) in all.iter().enumerate() {
        by_symbol.add(found.symbol, index);
    }
    let mut placed = Vec::new();
    for member in members {
        let mut of_symbol = by_symbol.get(&member.symbol).iter().map(|index| all[*index]);
        let found = of_symbol.find(|found| found.source == member.source).or_else(|| renamed(member, members, all));
        let found = found.unwrap_or_else(|| Found {
            source: &member.source,
            symbol: &member.symbol,
            image: api.images.iter().position(|name| *name == member.source).unwrap_or(0),
            kernel: None,
            requirements: &[],
        });
        placed.push(Placed { member, found });
    }
    placed
}

/// Parts of some symbols differ between builds. Such a member is matched only where there is no doubt.
fn renamed<'a>(member: &Member, members: &[Member], all: &[Found<'a>]) -> Option<Found<'a>> {
    let wanted = Some(identity(&member.symbol)).filter(|wanted| *wanted != member.symbol)?;
    let siblings = || members.iter().filter(|other| other.source == member.source);
    let mut candidates = all.iter().filter(|found| {
        found.source == member.source
            && identity(found.symbol) == wanted
            && siblings().all(|other| other.symbol != found.symbol)
    });
    let first = candidates.next()?;
    let has_twin = siblings().filter(|other| identity(&other.symbol) == wanted).count() > 1;
    (candidates.next().is_none() && !has_twin).then_some(*first)
}

fn write_entries(out: &mut RustWriter, name: &str, entries: &[Placed]) {
    out.between(format_args!("static {name}: &[Entry] = &["), "];", |out| {
        for Placed { member, found } in entries {
            let Member { method, architectures, .. } = member;
            let Found { symbol, image, kernel, .. } = found;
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
