//! Writes the make rule that a compiler would write for `-MD`.

use super::job::{Compiled, Job};
use cudagen_base::{distinct, files};
use cudagen_config::flags::Opt;
use cudagen_cpp::depfile;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::path::Path;

/// gcc breaks a line that would grow beyond this column.
const WIDTH: usize = 72;

#[derive(Clone)]
pub(super) struct Dependencies {
    pub path: String,
    /// The rule's targets, quoted for Make already.
    pub targets: Vec<String>,
    pub has_system_headers: bool,
    pub has_phony_targets: bool,
}

impl Dependencies {
    pub fn rules(&self, job: &Job, compiled: &Compiled) -> Attempt<String> {
        let root = &job.executor.places.root;
        let source = &job.invocation.source;
        let source = if job.invocation.is_nvcc { source } else { source.trim_start_matches("./") };
        let mut headers = Vec::new();
        for path in
            compiled.object.read.iter().filter(|path| self.has_system_headers || !is_system(job, compiled, path))
        {
            // A name that is not UTF-8 has lost bytes on its way here.
            let name = path.to_str().filter(|name| !name.contains('\u{fffd}') || root.join(name).exists());
            headers.push(name.ok_or_else(|| declined("the name of a header is not UTF-8"))?);
        }
        let spelled = |name: &str| depfile::quoted(&files::with_slashes(name.as_ref()));
        let names: Vec<_> = distinct([source].into_iter().chain(headers)).into_iter().map(spelled).collect();
        let mut text = self.targets.join(" ");
        if job.invocation.is_nvcc {
            text += &format!(" : {}\n", names.join(" \\\n    "));
        } else {
            text.push(':');
            let mut column = text.len();
            for name in &names {
                if column + name.len() > WIDTH {
                    text += " \\\n";
                    column = 0;
                }
                text += &format!(" {name}");
                column += name.len() + 1;
            }
            text.push('\n');
        }
        for name in names.iter().skip(1).filter(|_| self.has_phony_targets) {
            text += &format!("{}{name}:\n", if job.invocation.is_nvcc { "\n" } else { "" });
        }
        Ok(text)
    }
}

/// Whether `-MMD` surely leaves a header out. To list one too many costs no more than a needless rebuild.
fn is_system(job: &Job, compiled: &Compiled, header: &Path) -> bool {
    let flags = &job.invocation.flags;
    let whole = |path: &Path| files::tidy(&job.executor.places.root.join(path));
    let own = || flags.values(Opt::IncludePath).chain(flags.values(Opt::QuoteInclude)).map(Path::new);
    let defaults = &job.setup.header_folders.defaults;
    match &compiled.system_headers {
        // clang lists a header of the project that a system header included first, and gcc does not.
        Some(marked) if job.compiler.host.is_clang() => {
            let searched = job.setup.search_path.iter().filter(|folder| !own().any(|own| own == *folder));
            let mut system = searched.chain(defaults);
            marked.contains(header) && system.any(|folder| header.starts_with(folder))
        }
        Some(marked) => marked.contains(header),
        None => {
            let own = own().chain(Path::new(&job.invocation.source).parent());
            let tidied = whole(header);
            header.has_root()
                && job.setup.header_folders.is_installed(&tidied)
                && !own.map(whole).any(|folder| tidied.starts_with(&folder) && !defaults.contains(&folder))
        }
    }
}
