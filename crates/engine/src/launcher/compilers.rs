//! Finds the compilers behind a command, and asks each about itself only once.

use super::invocation::Invocation;
use cudagen_base::environment::Environment;
use cudagen_base::locked;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::toolchain::{HostCompiler, Target, Toolkit};
use cudagen_exec::Key;
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::implicit;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const ORIGIN: &str = "the command";

pub(super) struct Compiler {
    /// This is `None` where the command calls the host compiler itself.
    pub toolkit: Option<Arc<Toolkit>>,
    pub host: Arc<HostCompiler>,
}

#[derive(Default)]
pub(super) struct KnownCompilers {
    toolkits: Mutex<HashMap<PathBuf, Arc<Toolkit>>>,
    hosts: Mutex<HashMap<Key, Arc<HostCompiler>>>,
}

impl KnownCompilers {
    pub fn know_toolkit(&self, nvcc: &Path, toolkit: &Toolkit) {
        locked(&self.toolkits).insert(nvcc.to_owned(), Arc::new(toolkit.clone()));
    }

    /// `for_nvcc` holds nvcc's flags with those from its variables.
    pub fn find(&self, env: &Environment, invocation: &Invocation, for_nvcc: &Flags) -> Attempt<Compiler> {
        if !invocation.is_nvcc {
            return Ok(Compiler { toolkit: None, host: self.host(env, &invocation.program)? });
        }
        let toolkit = self.toolkit(env, &invocation.program)?;
        let named = for_nvcc.value(Opt::CompilerBindir).map(str::to_owned).or_else(|| env.get("NVCC_CCBIN"));
        // nvcc looks beside itself first, which is where conda puts its gcc.
        let usual = if cfg!(windows) { "cl.exe" } else { "gcc" };
        let beside = toolkit.root().join("bin").join(usual);
        let host = match named {
            Some(folder) if env.absolute(&folder).is_dir() => format!("{folder}/{usual}"),
            Some(program) => program,
            None if beside.is_file() => beside.to_string_lossy().into_owned(),
            None => usual.to_owned(),
        };
        Ok(Compiler { toolkit: Some(toolkit), host: self.host(env, &host)? })
    }

    fn toolkit(&self, env: &Environment, program: &str) -> Attempt<Arc<Toolkit>> {
        let path = locate(env, program)?;
        let mut known = locked(&self.toolkits);
        if let Some(toolkit) = known.get(&path) {
            return Ok(toolkit.clone());
        }
        let toolkit = Arc::new(Toolkit::probe(env, &Target::detect(env), &path, ORIGIN)?);
        Ok(known.entry(path).or_insert(toolkit).clone())
    }

    fn host(&self, env: &Environment, program: &str) -> Attempt<Arc<HostCompiler>> {
        let path = locate(env, program)?;
        let key = Key::of(&(&path, implicit::variables(env, None)));
        let mut known = locked(&self.hosts);
        let host = match known.get(&key) {
            Some(host) => host.clone(),
            None => {
                let found = HostCompiler::probe(env, &Target::detect(env), &path.to_string_lossy(), ORIGIN)?;
                known.entry(key).or_insert(Arc::new(found)).clone()
            }
        };
        if !host.is_gcc() && !host.is_clang() && !host.is_msvc() {
            return Err(declined(format!("{} is none of gcc, clang and MSVC", path.display())));
        }
        Ok(host)
    }
}

fn locate(env: &Environment, program: &str) -> Attempt<PathBuf> {
    env.which(program).ok_or_else(|| declined(format!("`{program}` was not found")))
}
