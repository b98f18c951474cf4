//! How a build wants its commands served, and what tells one command's results from another's.

use super::invocation::Invocation;
use cudagen_base::environment::Environment;
use cudagen_config::flags::Flags;
use cudagen_config::plan::{Strategy, quoting};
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
    /// The output's absolute path, where nothing else is known to tell two projects apart.
    pub place: String,
}

impl Policy {
    pub(super) fn names(&self, env: &Environment, invocation: &Invocation) -> Names {
        let output = &invocation.output;
        if let Naming::InLibrary(library) = &self.naming {
            let name = format!("{library} {output}");
            return Names { history: name.clone(), origin: name.clone(), object_id: name, place: String::new() };
        }
        // Two crates may have the same path below their own `OUT_DIR`.
        let package =
            ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env.unwatched(name).unwrap_or_default()).concat();
        let origin = package.clone() + &self.in_any_checkout(&env.absolute(&invocation.source));
        let history = format!("{origin} {}", self.in_any_checkout(output.as_ref()));
        Names {
            history,
            object_id: package + &self.in_any_checkout(&env.absolute(output)),
            place: env.absolute(output).display().to_string(),
            origin,
        }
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
