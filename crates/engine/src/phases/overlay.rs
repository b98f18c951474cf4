//! Lays the edited kernels of relocatable code over the earlier ones, so that only those are assembled again.
//!
//! The patch is assembled as if it were another source, and the device link gets both images. So this needs a link of
//! cudagen's own. `nvlink -r` cannot join the two beforehand: in CUDA 13.0 it misplaces shared memory.
//!
//! A replaced kernel must not reach the link, where its old limits could fail it. nvlink drops a kernel only in favour
//! of another of that name, so the old one becomes weak under a new name, and the patch has an empty kernel of that name.

use super::job::Job;
use super::merge::UNKNOWN;
use super::pieces::Pieces;
use super::ptx::{self, Item, Sort};
use cudagen_base::search;
use cudagen_binary::elf::edit;
use cudagen_config::arch::Arch;
use cudagen_exec::Digest;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::collections::BTreeSet;

/// Marks the empty kernel that a device link keeps in place of a replaced one.
pub const REPLACED: &str = "$replaced";

/// From this architecture on, a cubin has the kernels once more in a form that cudagen cannot edit.
const FIRST_WITH_TWO_TABLES: &str = "100";

/// The PTX of a base with one patch, in the two forms that are needed of it.
pub(super) struct Overlay {
    /// The patch's kernels, and declarations of what they share with the base.
    pub patch: String,
    /// All current kernels, for the GPUs that have no machine code.
    pub whole: String,
}

impl Overlay {
    /// It declines where the link could differ from that of a source which was assembled whole.
    pub fn of(job: &Job, pieces: &Pieces) -> Attempt<Self> {
        if !job.takes_several_images() {
            return Err(declined("its device link takes one image of it"));
        }
        if job.debug_info.records_places() {
            return Err(declined("the link would garble the line table where it drops a replaced kernel"));
        }
        let mut assemblies = job.tools.script.targets.iter().flat_map(|target| &target.assemblies);
        if assemblies.any(|assembly| Arch::parse(&assembly.name) >= Arch::parse(FIRST_WITH_TWO_TABLES)) {
            return Err(declined("its machine code has a second table of symbols"));
        }
        let ([base, patch], Some(known)) = (&pieces.all[..], &pieces.fingerprints) else {
            return Err(declined("the edit leaves some of its architectures as they were"));
        };
        let linkage = &known.linkage;
        let cache = &job.executor.cache;
        let module = ptx::parse(&patch.ptx, linkage).ok_or_else(|| declined(UNKNOWN))?;
        let is_kernel = |item: &Item| item.sort == Sort::Kernel;
        let reached = ptx::reached(&module.items, &is_kernel, &|item| !is_kernel(item));
        let mut text = module.header.to_owned();
        for (item, _) in module.items.iter().zip(reached).filter(|(_, uses)| uses.is_some()) {
            let is_internal = ![".visible", ".weak", ".extern"].iter().any(|linked| item.has(linked));
            match item.sort {
                // ptxas fits a function's registers to the limits of the kernels beside it.
                Sort::Exported => return Err(declined("an edited kernel calls a function that others can call too")),
                Sort::Common | Sort::Local
                    if is_internal && (pieces.has_state(true) || pieces.shows_address(1, cache)) =>
                {
                    return Err(declined("an edited kernel uses a `static` device variable"));
                }
                Sort::Common if item.has(".visible") => {
                    let head = item.text.split(['=', ';']).next().unwrap_or_default();
                    text.extend([&head.replacen(".visible", ".extern", 1), ";"]);
                }
                _ => text += item.text,
            }
            text.push('\n');
        }
        for kernel in &patch.kernels {
            text += &format!(".visible .entry {kernel}{}()\n{{\n\tret;\n}}\n", ending(job));
        }
        text += &module.lines.to_string();

        let whole = pieces.whole_ptx()?;
        let list = || {
            let items = ptx::parse(&base.ptx, linkage).map(|module| module.items).unwrap_or_default();
            let linked = items.iter().filter(|item| item.sort == Sort::Local);
            Ok(Vec::from_iter(linked.map(|item| item.text.to_owned())))
        };
        // Other objects could be linked to an outdated weak variable, and an unused declaration may have no definition.
        let of_base: Vec<String> = cache.memoize(&("linked items", Digest::of(base.ptx.as_bytes())), list)?;
        let current = whole.split_inclusive('\n').filter(|line| line.starts_with('.')).map(str::trim_end);
        let current = BTreeSet::from_iter(current);
        let is_current = |item: &String| current.contains(&item[..]) || search::contains(&whole, item);
        if !of_base.iter().all(is_current) {
            return Err(declined("the edit changes or drops something that other objects could share"));
        }
        Ok(Self { patch: text, whole })
    }
}

/// A base's machine code without the patch's kernels.
pub(super) fn without_replaced(job: &Job, cubin: &[u8], kernels: &BTreeSet<String>) -> Attempt<Vec<u8>> {
    edit::with_weak_kernels(cubin, &|name| kernels.contains(name), &ending(job))
        .ok_or_else(|| declined("its machine code has an unknown form"))
}

/// What follows the name of a replaced kernel. It differs between sources, which may have the same template's instance.
fn ending(job: &Job) -> String {
    format!("{REPLACED}{}", job.module_id.as_deref().unwrap_or_default())
}

/// PTX with nothing in it, for the patch's image. Where a link takes PTX, the base's image has all that there is.
pub(super) fn empty_like(ptx: &str) -> &str {
    let end = |start: usize| Some(start + ptx[start..].find('\n')? + 1);
    &ptx[..ptx.find(".address_size ").and_then(end).unwrap_or(0)]
}
