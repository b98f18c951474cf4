//! Works out what a compiler's results depend on, apart from its command line and the sources.

use super::header_folders::HeaderFolders;
use super::implicit;
use crate::arch::Capability;
use crate::base::error::Result;
use crate::base::files;
use crate::config::flags::{Flags, Opt};
use crate::exec::{Executor, Key};
use crate::toolchain::{Defaults, Gpu, HostCompiler, Toolkit};
use std::path::PathBuf;
use std::time::SystemTime;

pub(crate) struct Compilers<'a> {
    /// This is `None` where the host compiler is called without nvcc.
    pub toolkit: Option<&'a Toolkit>,
    pub host: &'a HostCompiler,
    pub gpus: &'a [Gpu],
}

pub(crate) struct Setup {
    pub identity: Key,
    /// The arguments of every tool, including those from variables and option files.
    pub all_arguments: Vec<String>,
    /// The files that those arguments name.
    pub named_files: Vec<PathBuf>,
    /// The include path that flags and variables give.
    pub search_path: Vec<PathBuf>,
    pub header_folders: HeaderFolders,
    /// Whether a tool's own variable or an option file asks for debug information.
    pub hides_debug_flag: bool,
}

/// What shapes nvcc's output apart from its command line and the sources. It is part of every action's key.
#[derive(Hash)]
struct Identity {
    toolkit: Option<String>,
    host_compiler: String,
    host_defaults: Defaults,
    variables: Vec<(String, String)>,
    contents_of_named_files: Vec<Vec<u8>>,
    /// This machine's GPUs, where one of nvcc's variables holds `-arch=native`.
    gpus: Vec<Capability>,
    /// Makes this build's keys its own, where a flag brings in something that cannot be tracked.
    start: Option<SystemTime>,
}

impl Setup {
    /// `flags` are nvcc's and the host compiler's, and `macros` are further options that define macros.
    ///
    /// This also tells the executor's cache where the compilers look for headers.
    pub fn new(executor: &Executor, compilers: &Compilers, flags: [&Flags; 2], macros: &[String]) -> Result<Self> {
        let (env, root, [for_nvcc, for_host]) = (executor.env, &executor.places.root, flags);
        let Compilers { toolkit, host, gpus } = *compilers;
        let hidden = Flags::nvcc(implicit::hidden_arguments(env, flags, root));
        let hidden_arguments = implicit::for_every_tool(&hidden);
        let for_host = for_host.arguments().map(str::to_owned).collect();
        let all_arguments = [implicit::for_every_tool(for_nvcc), for_host, hidden_arguments.clone()].concat();
        let named_files = implicit::named_files(&Flags::nvcc(&all_arguments), root);
        let host_defaults = host.defaults_with(env, &all_arguments)?;
        let default_folders = host_defaults.header_folders.clone();
        executor
            .cache
            .add_default_folders(&[toolkit.map_or(&[][..], Toolkit::include_dirs), &default_folders].concat());
        let untrackable = all_arguments.iter().chain(macros).find(|argument| implicit::is_untrackable(argument));
        if let Some(argument) = untrackable {
            executor.messages.explain(argument, "no earlier result is used, because this flag's effect can change");
        }
        let asks_for_own_gpus = for_nvcc.values(Opt::GpuArchitecture).any(|value| value == "native");
        let identity = Identity {
            toolkit: toolkit.map(Toolkit::identity),
            host_compiler: host.identity(),
            host_defaults,
            variables: implicit::variables(env, toolkit),
            contents_of_named_files: named_files.iter().map(|path| files::read(path)).collect::<Result<_>>()?,
            gpus: gpus.iter().filter(|_| asks_for_own_gpus).map(Gpu::capability).collect(),
            start: untrackable.map(|_| SystemTime::now()),
        };
        let from_variables = implicit::folders_of_variables(env);
        Ok(Self {
            identity: Key::of(&identity),
            search_path: implicit::include_path(env, flags, &hidden),
            hides_debug_flag: hidden_arguments.iter().any(|argument| implicit::records_folder(argument)),
            header_folders: HeaderFolders::new(executor.cache.system_folders(), default_folders, &from_variables, root),
            all_arguments,
            named_files,
        })
    }
}
