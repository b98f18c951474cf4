//! An nvcc.exe that is a copy of this program, and calls `wrap`.
//!
//! Build trees record its path, so it stays where it is, and works without `exec`. Windows lets no ordinary user link
//! to a toolkit's files, so the variables for the toolkit's folder name the real one.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_config::flags::Flags;
use cudagen_config::toolchain::{HostCompiler, NVCC, Target, Toolkit, stand_in};
use cudagen_link::libraries::Libraries;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SET_TO_NVCC: &[&str] = &["NVCC", "CUDACXX", "PYTORCH_NVCC"];
const SET_TO_ROOT: &[&str] = &["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT"];

pub(super) struct Shim {
    nvcc: PathBuf,
    toolkit: Toolkit,
    /// cl.exe, unless it is on `PATH` already, which is the only place where nvcc looks.
    host: Option<PathBuf>,
}

/// The real nvcc and its first arguments, if this program is such a copy. Its marker has a line for each.
pub fn words() -> Option<Vec<OsString>> {
    let marker = std::env::current_exe().ok()?.with_file_name(stand_in::MARKER);
    Some(files::read_text(&marker).ok()?.lines().map(OsString::from).collect())
}

impl Shim {
    pub fn create(env: &Environment, target: &Target, toolkit: &Toolkit) -> Result<Self> {
        let data = env.data_dir().ok_or_else(|| {
            Error::new(ErrorKind::Config, "there is no home folder for the toolkit's stand-in").fix("set CUDAGEN_HOME")
        })?;
        let real = if stand_in::is_any(toolkit.nvcc()) {
            toolkit.root().join("bin").join(NVCC)
        } else {
            toolkit.nvcc().into()
        };
        let words = join([&real.display().to_string()].into_iter().chain(&toolkit.arguments), "\n");
        let folder = data.join("shims").join(&files::content_hash(words.as_bytes())[..16]).join("bin");
        files::write(&folder.join(stand_in::MARKER), words)?;
        let find = || HostCompiler::detect(env, target, toolkit, &Flags::default()).ok();
        let host = env.which("cl").is_none().then(find).flatten().map(|host| host.path().to_owned());
        let shim = Self { nvcc: folder.join(NVCC), toolkit: toolkit.clone(), host };
        let own = std::env::current_exe().map_err(|error| files::failed("find", "cargo-cudagen".as_ref(), error))?;
        copy_program(&own, &shim.nvcc)?;
        Ok(shim)
    }

    /// The variables by which build helpers find this nvcc, and the toolkit's other parts.
    pub fn variables(&self, env: &Environment) -> Result<Vec<(&'static str, OsString)>> {
        let mut all = Vec::from_iter(SET_TO_NVCC.iter().map(|name| (*name, self.nvcc.clone().into())));
        all.extend(SET_TO_ROOT.iter().map(|name| (*name, self.toolkit.root().into())));
        let runtime = Libraries::of(&self.toolkit).dll("cudart");
        let programs =
            [Some(self.nvcc.clone()), Some(self.toolkit.root().join("bin").join(NVCC)), runtime, self.host.clone()];
        let programs = programs.iter().flatten().filter_map(|path| path.parent()).map(Path::to_owned).collect();
        for (name, own) in [("PATH", programs), ("LIB", self.toolkit.library_dirs().to_vec())] {
            let others = env.raw(name).filter(|list| !list.is_empty()).into_iter().flat_map(std::env::split_paths);
            let list = std::env::join_paths(cudagen_base::distinct(own.into_iter().chain(others)));
            all.extend(list.ok().map(|list| (name, list)));
        }
        Ok(all)
    }
}

/// Another build may be running an older copy, which can be moved aside but not replaced.
fn copy_program(original: &Path, copy: &Path) -> Result<()> {
    let content = files::read(original)?;
    if copy.exists() && files::read(copy)? != content {
        let aside = files::temporary_dir(&copy.with_file_name(""))?;
        std::fs::rename(copy, aside.path().join(NVCC)).map_err(|error| files::failed("replace", copy, error))?;
    }
    files::write(copy, content)
}
