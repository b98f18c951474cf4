//! Notes what the host half of each watched object was made from, so that `watch` can tell when only device code changed.
//!
//! The objects themselves would not tell, since host code holds line numbers, which move when a kernel grows.

use super::job::Job;
use super::preprocess::Text;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_exec::{Digest, Executor, Key};
use cudagen_nvcc::attempt::Attempt;
use cudagen_nvcc::tools::script::HostSteps;
use std::collections::BTreeMap;

/// It has a file for each source, with the digest of its last object and the hash of that object's host side.
const FOLDER: &str = ".host-sides";

pub(super) fn hash(job: &Job, steps: &HostSteps) -> Attempt<String> {
    let mut command = steps.preprocess.clone();
    command.arguments.extend(["-D__LINE__=0", "-w"].map(str::to_owned));
    let text = Text::for_host(job, &command)?;
    let of_text = job.executor.cache.memoize_under(Key::of(&(FOLDER, text.key)), || -> Attempt<String> {
        Ok(Digest::of(&cudagen_cpp::host_side::hash(text.content()?, |file| job.is_system(file))).hex())
    })?;
    Ok(files::content_hash(format!("{of_text} {}", steps.compile.arguments.join(" ")).as_bytes()))
}

pub(super) fn note(job: &Job, object: &[u8], hash: &str) -> Result<()> {
    let name = files::content_hash(format!("{} {}", job.request.name, job.source()).as_bytes());
    files::write(&job.executor.places.work.join(FOLDER).join(name), format!("{} {hash}", files::content_hash(object)))
}

/// The hash of each object's host side, by the [`files::content_hash`] of the object.
pub fn noted(executor: &Executor) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for path in files::children(&executor.places.work.join(FOLDER)) {
        if let Some((object, hash)) = files::read_text(&path).unwrap_or_default().split_once(' ') {
            all.insert(object.to_owned(), hash.to_owned());
        }
    }
    all
}
