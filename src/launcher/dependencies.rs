//! Writes the make rule that a compiler would write for `-MD`.

use super::{Job, Reason};
use crate::base::{distinct, files};
use crate::config::flags::Opt;
use std::path::{Path, PathBuf};

/// gcc breaks a line that would grow beyond this column.
const WIDTH: usize = 72;

pub(super) struct Dependencies {
    pub path: String,
    /// The rule's targets, quoted for Make already.
    pub targets: Vec<String>,
    pub has_system_headers: bool,
    pub has_phony_targets: bool,
}

impl Dependencies {
    pub fn rules(&self, job: &Job, read: &[PathBuf]) -> Result<String, Reason> {
        let root = &job.executor.places.root;
        let source = &job.invocation.source;
        let source = if job.invocation.is_nvcc { source } else { source.trim_start_matches("./") };
        let mut headers = Vec::new();
        for path in read.iter().filter(|path| self.has_system_headers || !is_system(job, path)) {
            // A name that is not UTF-8 has lost bytes on its way here.
            let name = path.to_str().filter(|name| !name.contains('\u{fffd}') || root.join(name).exists());
            headers.push(name.ok_or("the name of a header is not UTF-8")?);
        }
        let names: Vec<_> = distinct([source].into_iter().chain(headers)).into_iter().map(quoted).collect();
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
fn is_system(job: &Job, header: &Path) -> bool {
    let root = &job.executor.places.root;
    let whole = |path: &Path| files::tidy(&root.join(path));
    let (header, system) = (whole(header), &job.setup.header_folders.defaults);
    let flags = &job.invocation.flags;
    let own = [Opt::IncludePath, Opt::QuoteInclude].into_iter().flat_map(|option| flags.values(option)).map(Path::new);
    let mut own = own.chain(Path::new(&job.invocation.source).parent()).map(whole);
    system.iter().any(|folder| header.starts_with(folder))
        && !own.any(|folder| header.starts_with(&folder) && !system.contains(&folder))
}

pub(super) fn quoted(name: &str) -> String {
    name.replace(' ', r"\ ").replace('#', r"\#").replace('$', "$$")
}
