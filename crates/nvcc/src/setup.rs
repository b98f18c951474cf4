//! Works out what a compiler's results depend on, apart from its command line and the sources.

use super::header_folders::HeaderFolders;
use super::implicit;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::toolchain::{Gpu, HostCompiler, Toolkit};
use cudagen_exec::{Executor, Identity};
use std::path::PathBuf;
use std::time::SystemTime;

pub struct Programs<'a> {
    /// This is `None` where the host compiler is called without nvcc.
    pub toolkit: Option<&'a Toolkit>,
    pub host: &'a HostCompiler,
    pub gpus: &'a [Gpu],
}

pub struct Setup {
    /// What shapes the compiler's output apart from its command line and the sources.
    pub identity: Identity,
    /// The part of that which is not the compilers themselves, and so knows nothing of their paths and dates.
    pub circumstances: Identity,
    /// What the host compiler takes this machine's processor for.
    pub processor: String,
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

impl Setup {
    /// `flags` are nvcc's and the host compiler's, and `macros` are further options that define macros.
    ///
    /// This also tells the executor's cache where the compilers look for headers.
    pub fn new(executor: &Executor, programs: &Programs, flags: [&Flags; 2], macros: &[String]) -> Result<Self> {
        let env = executor.env;
        let root = &executor.places.root;
        let [for_nvcc, for_host] = flags;
        let Programs { toolkit, host, gpus } = *programs;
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
        let mut identity = Identity::default();
        identity.add("the toolkit", &toolkit.map(Toolkit::identity));
        identity.add("the host compiler", &host.identity());
        identity.add("the host compiler's default folders or processor", &host_defaults);
        let mut circumstances = Identity::default();
        for (name, value) in implicit::variables(env, toolkit) {
            circumstances.add(name, &value);
        }
        let mut search_path = implicit::include_path(env, flags, &hidden);
        if host.is_msvc() {
            search_path.extend(implicit::include_path_of_msvc(env, &all_arguments));
            implicit::variables_named_by(&all_arguments).for_each(|name| circumstances.add(name, &env.get(name)));
        }
        for path in &named_files {
            circumstances.add(files::name(path), &files::read(path)?);
        }
        if for_nvcc.values(Opt::GpuArchitecture).any(|value| value == "native") {
            circumstances.add("this machine's GPUs", &Vec::from_iter(gpus.iter().map(Gpu::capability)));
        }
        if let Some(argument) = untrackable {
            circumstances.add(format!("the effect of `{argument}` may have"), &SystemTime::now());
        }
        let from_variables = implicit::folders_of_variables(env);
        Ok(Self {
            identity: identity.with(&circumstances),
            circumstances,
            processor: host_defaults.processor(),
            search_path,
            hides_debug_flag: hidden_arguments.iter().any(|argument| implicit::records_folder(argument)),
            header_folders: HeaderFolders::new(executor.cache.system_folders(), default_folders, &from_variables, root),
            all_arguments,
            named_files,
        })
    }
}
