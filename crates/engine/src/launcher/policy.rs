//! How a build wants its commands served, and what tells one command's results from another's.

use super::invocation::Invocation;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::{Strategy, quoting};
use cudagen_cpp::tokens::{self, Kind};
use std::path::{Path, PathBuf};

pub struct Policy {
    pub strategy: Strategy,
    /// The project's folders, which differ between checkouts.
    pub bases: Vec<PathBuf>,
    /// Those of them that `__FILE__` leaves out in host code too.
    pub mapped_bases: Vec<PathBuf>,
    pub naming: Naming,
}

/// What tells an object from the others of one program, together with its path as the build tool gave it.
pub enum Naming {
    /// The name and version of the library. CMake puts the target and the source into each object's path.
    InLibrary(String),
    /// The source's path. An unknown build tool may write `kernel.o` in several folders.
    BySource,
}

pub(super) struct Names {
    /// What its history is kept under.
    pub history: String,
    /// What tells the source from a like one elsewhere. It holds no folder that differs between builds.
    pub origin: String,
    /// What tells the object from every other of its program.
    pub object_id: String,
    /// What tells its device code from all other in a device link. Like `origin`, it is the same in every build.
    pub link_id: String,
}

impl Policy {
    pub(super) fn names(&self, env: &Environment, invocation: &Invocation) -> Names {
        let output = &invocation.output;
        if let Naming::InLibrary(library) = &self.naming {
            let name = format!("{library} {output}");
            return Names { history: name.clone(), origin: name.clone(), object_id: name.clone(), link_id: name };
        }
        // Two crates may have the same path below their own `OUT_DIR`.
        let package =
            ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env.unwatched(name).unwrap_or_default()).concat();
        let origin = package.clone() + &self.in_any_checkout(&env.absolute(&invocation.source));
        let in_build = if Path::new(output).is_absolute() { files::name(output.as_ref()) } else { output.clone() };
        let history = format!("{origin} {}", self.in_any_checkout(output.as_ref()));
        Names {
            history,
            object_id: package + &self.in_any_checkout(&env.absolute(output)),
            link_id: format!("{origin} {in_build} {}", self.what_else_differs(env, invocation)),
            origin,
        }
    }

    /// What tells relocatable objects apart whose sources and outputs have the same names in every checkout.
    ///
    /// Folders may compile one source with headers of their own, and two projects may each have a `src/util.cu`.
    fn what_else_differs(&self, env: &Environment, invocation: &Invocation) -> String {
        let options = [Opt::IncludePath, Opt::SystemInclude, Opt::PreInclude];
        let headers = options.into_iter().flat_map(|option| invocation.flags.values(option));
        let own = headers.filter(|path| env.current_dir().join(path).starts_with(env.current_dir()));
        let mut text = String::from_iter(own.map(|path| self.in_any_checkout(&env.absolute(path))));
        let source = env.absolute(&invocation.source);
        if self.mapped_bases.iter().any(|base| source.starts_with(base)) {
            text += &first_names(&files::read_text(&source).unwrap_or_default());
        }
        text
    }

    /// A path with a number in place of the project's folder that holds it, or of the last that does.
    fn in_any_checkout(&self, path: &Path) -> String {
        let in_base = self.bases.iter().enumerate().rev().find_map(|(index, base)| {
            path.strip_prefix(base).ok().map(|rest| Path::new(&index.to_string()).join(rest))
        });
        in_base.as_deref().unwrap_or(path).display().to_string()
    }

    /// The command's own maps come last, and so win.
    pub(super) fn map_bases(&self, invocation: &mut Invocation) {
        let bases = self.mapped_bases.iter().map(|base| base.to_string_lossy()).filter(|base| !base.contains('='));
        let maps = bases.map(|base| format!("-fmacro-prefix-map={base}/="));
        let first = match invocation.is_nvcc {
            true => Flags::nvcc(maps.map(|map| quoting::for_host_compiler(&map))),
            false => Flags::host(maps),
        };
        invocation.flags = first.with(invocation.flags.arguments());
    }
}

/// The words of a source up to its first function's name. Like nvcc's choice of a definition, few edits change them.
fn first_names(source: &str) -> String {
    let mut names = String::new();
    for pair in tokens::split(source).windows(2).filter(|pair| pair[0].kind == Kind::Word) {
        names += pair[0].text;
        if pair[1].text == "(" && !pair[0].text.starts_with("__") {
            break;
        }
    }
    names
}
