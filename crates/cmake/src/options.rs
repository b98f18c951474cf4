//! The flags that a project's compilers get from the module, the profile and the environment.

use super::{Project, text};
use cudagen_base::files;
use cudagen_base::shell::Shell;
use cudagen_base::text::join;
use cudagen_config::flags::Opt;
use cudagen_config::plan::ambient;
use cudagen_config::plan::quoting::{for_host_compiler, for_preprocessor};

/// CMake makes a language's flags of a variable and of the toolchain file's, unless they are set on its command line.
#[derive(Hash)]
pub(crate) struct InitialFlags {
    /// CMake's name for the language.
    pub language: &'static str,
    /// What the variable is to hold.
    pub value: String,
}

impl Project<'_> {
    /// The `cmake` crate's own flags would replace the toolchain file's, and their `-w` misleads a project's checks.
    pub(crate) fn initial_flags(&self) -> Vec<InitialFlags> {
        let target = &self.nvcc.toolchain.target;
        if target.is_msvc() && !self.has_toolchain_file() {
            return Vec::new();
        }
        let c_runtime = target.is_msvc().then(|| self.profile.object_flag(target).to_owned());
        let flags = |given: &[String]| join(c_runtime.iter().chain([&self.ambient_flags(given)]), " ");
        let mut all = vec![
            InitialFlags { language: "C", value: flags(&self.profile.c_flags) },
            InitialFlags { language: "CXX", value: flags(&self.profile.cxx_flags) },
            InitialFlags { language: "ASM", value: self.variable("ASMFLAGS").unwrap_or_default() },
        ];
        all.retain(|flags| self.users_define(&format!("CMAKE_{}_FLAGS", flags.language)).is_none());
        all
    }

    /// What counts of `CFLAGS` or `CXXFLAGS`, as a command line.
    fn ambient_flags(&self, given: &[String]) -> String {
        let flags = ambient::accepted(given, self.common);
        // These flags come before the module's options, whose folders must still be searched first.
        let own = self.common.include.iter().filter(|_| flags.has(Opt::IncludePath));
        let own = own.map(|folder| format!("-I{}", self.nvcc.root().join(folder).display()));
        join(own.chain(flags.arguments().map(str::to_owned)).map(|word| Shell::HOST.quote(&word)), " ")
    }

    /// The module's flags for the host compiler.
    fn options_for_host(&self) -> Vec<String> {
        // A project may turn on link-time optimisation itself, whose objects rustc's linker cannot read.
        // The compilers of NVIDIA's HPC SDK refuse flags that they do not know.
        let is_hpc_sdk = ["nvc", "pgc"].iter().any(|start| files::name(self.nvcc.host.path()).starts_with(start));
        let against_lto = match self.common.host_flags.iter().any(|flag| ambient::asks_for_lto(flag)) {
            _ if is_hpc_sdk || self.nvcc.toolchain.target.is_msvc() => None,
            true => Some("-ffat-lto-objects".to_owned()),
            false => Some("-fno-lto".to_owned()),
        };
        against_lto.into_iter().chain(self.common.host_flags.clone()).collect()
    }

    /// The module's own include folders, macros and flags, as nvcc takes them.
    pub(crate) fn options_for_nvcc(&self) -> Vec<String> {
        let mut options = for_preprocessor(self.common.preprocessor_options(self.nvcc.root()));
        options.extend(self.options_for_host().iter().map(|flag| for_host_compiler(flag)));
        options.extend_from_slice(&self.nvcc.toolchain.toolkit.arguments);
        options.extend(self.common.flags.arguments().chain(self.profile.device_debug).map(str::to_owned));
        options
    }

    /// CMake code that gives the module's own include folders, macros and flags to every target of the project.
    pub(crate) fn compile_options(&self) -> String {
        let for_host = [self.common.preprocessor_options(self.nvcc.root()), self.options_for_host()].concat();
        let lists = [("CUDA", self.options_for_nvcc()), ("C,CXX", for_host)];
        let lists = lists.iter().filter(|(_, arguments)| !arguments.is_empty());
        lists
            .map(|(languages, arguments)| format!("add_compile_options({})\n", text::options_for(languages, arguments)))
            .collect()
    }
}
