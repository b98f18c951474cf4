//! Finds a precompiled header that the compiler may take in place of a real one without being asked.
//!
//! The compiler then lists neither that file nor the headers that went into it.

use super::job::Job;
use cudagen_config::flags::Opt;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::path::{Path, PathBuf};

/// Only the first header can be precompiled. The compiler lists it after the source and its own `stdc-predef.h`.
const FILES_UP_TO_FIRST_HEADER: usize = 3;

/// `read` lists the files that the source reads without a precompiled header, in the compiler's order.
pub(super) fn refuse(job: &Job, read: &[PathBuf]) -> Attempt<()> {
    // nvcc preprocesses CUDA in a step of its own, which takes no precompiled header.
    if job.invocation.is_cuda {
        return Ok(());
    }
    let root = &job.executor.places.root;
    let beside_source = Path::new(&job.invocation.source).with_file_name("");
    let searched = job.setup.search_path.iter().chain(&job.setup.header_folders.defaults).chain([root, &beside_source]);
    let folders = Vec::from_iter(searched.map(|folder| root.join(folder)));
    let named = job.invocation.flags.values(Opt::PreInclude).map(Path::new);
    for header in read.iter().take(FILES_UP_TO_FIRST_HEADER).map(PathBuf::as_path).chain(named) {
        // The `#include` line may have spelled any ending of the path, and gcc looks for that in every folder.
        let mut name = header.components();
        while name.as_path().file_name().is_some() {
            let is_in = |folder: &PathBuf| {
                ["gch", "pch"]
                    .iter()
                    .any(|ending| folder.join(format!("{}.{ending}", name.as_path().display())).exists())
            };
            if folders.iter().any(is_in) {
                return Err(declined(format!("{} is precompiled", header.display())));
            }
            name.next();
        }
    }
    Ok(())
}
