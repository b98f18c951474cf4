//! Tells which architectures see the same code.

use super::Nvcc;
use super::survey::Survey;
use cudagen_base::files;
use cudagen_config::arch::Arch;
use cudagen_config::plan::{Plan, Source};
use cudagen_config::sources::Language;
use cudagen_cpp::marker::marked_file;

/// Whether the project's own text is the same for two architectures once it is preprocessed.
///
/// The toolkit's headers differ for nearly any two, but only in how they do the same thing.
pub fn are_alike(nvcc: &Nvcc, plan: &Plan, architectures: [Arch; 2]) -> bool {
    let is_alike = |source: &&Source| {
        let [one, other] = architectures.map(|arch| {
            let survey = Survey { nvcc, path: &source.path, flags: &source.flags, arch };
            survey.read(&[], &"own text", |text| Ok(files::content_hash(own_text(nvcc, text).as_bytes()))).ok()
        });
        one.is_some() && one == other
    };
    let sources = Vec::from_iter(plan.sources.iter().filter(|source| source.language == Language::Cuda));
    nvcc.executor.jobs.map(&sources, |_| 0, is_alike).into_iter().all(|is_alike| is_alike)
}

/// The words that come from the project's files. A branch that is not taken moves the others to other lines.
fn own_text(nvcc: &Nvcc, preprocessed: &str) -> String {
    let mut text = String::new();
    let mut current = "";
    let mut is_own = true;
    for line in preprocessed.lines() {
        match marked_file(line) {
            Some(file) if file == current => {}
            Some(file) => {
                current = file;
                is_own = !nvcc.is_system(file);
            }
            None if is_own => text.extend(line.split_whitespace().flat_map(|word| [word, " "])),
            None => {}
        }
    }
    text
}
