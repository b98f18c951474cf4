//! Chooses the C++ compiler that nvcc uses for preprocessing and for host code.

use super::version::leading_number;
use super::{Target, Toolkit};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use crate::config::flags::{Flags, Opt};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The C++ compiler behind nvcc.
#[derive(Clone, Debug)]
pub struct HostCompiler {
    path: PathBuf,
    origin: String,
    family: Family,
    major: u32,
    /// The compiler's predefined macros, which tell its version, target and defaults.
    macros: String,
    /// The user's own flags already name it, and nvcc warns when told twice.
    pub(crate) named_in_flags: bool,
    /// MSVC needs `INCLUDE` and `LIB` set.
    pub(crate) variables: Vec<(OsString, OsString)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Gcc,
    Clang,
    Other,
}

impl HostCompiler {
    /// The compiler's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The setting that led to this compiler.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub(crate) fn identity(&self) -> String {
        format!("{}\n{}{:?}", files::tool_stamp(&self.path), self.macros, self.variables)
    }

    /// `flags` are the project's own nvcc flags, which may name a compiler or lift the version check.
    pub(crate) fn detect(env: &Environment, target: &Target, toolkit: &Toolkit, flags: &Flags) -> Result<Self> {
        let flags = Flags::nvcc(&toolkit.arguments).with(flags.arguments()).with_nvcc_variables(env)?;
        let unchecked = flags.has(Opt::AllowUnsupportedCompiler);
        let limits = if unchecked { Limits::default() } else { Limits::read(toolkit) };
        let open = |program: &str, origin: &str| {
            Self::probe(env, target, program, origin).and_then(|found| limits.accept(found, toolkit))
        };

        let in_flags = flags.value(Opt::CompilerBindir).map(|program| ("-ccbin in the nvcc flags", program.to_owned()));
        let named_in_flags = in_flags.is_some();
        let variable = |name: &'static str| Some((name, env.get(name)?));
        if let Some((origin, program)) =
            in_flags.or_else(|| ["CUDAHOSTCXX", "NVCC_CCBIN"].into_iter().find_map(variable))
        {
            let fix = format!("point {origin} at {}, or leave it out", limits.describe());
            let found =
                open(&program, origin).map_err(|error| error.of_kind(ErrorKind::Toolchain).within(origin).fix(fix))?;
            return Ok(Self { named_in_flags, ..found });
        }

        let mut tried = Vec::new();
        for (origin, program) in candidates(env, target, &limits) {
            match open(&program, &origin) {
                Ok(found) => return Ok(found),
                Err(error) => tried.push(format!("{origin}: {}", error.summary())),
            }
        }
        let install = match () {
            _ if target.is_msvc() => "Visual Studio's \"Desktop development with C++\"".to_owned(),
            _ if target.is_cross() => format!(
                "{} (Debian, Ubuntu: `apt install g++-{}-linux-gnu`)",
                limits.describe(),
                target.cpu().replace('_', "-")
            ),
            _ => format!("{} (Debian, Ubuntu: `apt install g++`)", limits.describe()),
        };
        Err(Error::new(ErrorKind::Toolchain, format!("found no C++ compiler that CUDA {} can use", toolkit.version()))
            .list("tried", tried)
            .fix(format!("install {install}, or name one in CUDAHOSTCXX")))
    }

    fn probe(env: &Environment, target: &Target, program: &str, origin: &str) -> Result<Self> {
        // nvcc also takes the folder that holds the compiler.
        let default = if target.is_msvc() { "cl" } else { "g++" };
        let path = env.which(program).or_else(|| env.which(Path::new(program).join(default)));
        let path = path.ok_or_else(|| Error::new(ErrorKind::Toolchain, format!("`{program}` was not found")))?;
        let (origin, macros, variables) = (origin.to_owned(), String::new(), Vec::new());
        let mut found =
            Self { path, origin, family: Family::Other, major: 0, macros, named_in_flags: false, variables };
        if target.is_msvc() {
            found.variables = target
                .cc()
                .cpp(true)
                .try_get_compiler()
                .map(|tool| tool.get_envs().map(|(name, value)| (name.into(), value.into())).collect())
                .unwrap_or_default();
            return Ok(found);
        }
        let mut command = env.command(&found.path);
        let what = format!("{} cannot compile C++", found.path.display());
        found.macros = process::succeed(command.args(["-dM", "-E", "-x", "c++", "-"]), &what)?.stdout;
        (found.family, found.major) = match (
            number_after(&found.macros, "#define __clang_major__ "),
            number_after(&found.macros, "#define __GNUC__ "),
        ) {
            (Some(major), _) => (Family::Clang, major),
            (None, Some(major)) => (Family::Gcc, major),
            (None, None) => (Family::Other, 0),
        };
        Ok(found)
    }
}

#[cfg(feature = "cli")]
impl HostCompiler {
    pub(crate) fn name(&self) -> String {
        let (name, _) = Limits::default().of(self.family);
        if self.major == 0 { name.to_owned() } else { format!("{name} {}", self.major) }
    }

    /// The newest of its kind that a toolkit accepts, in words.
    pub(crate) fn limit(&self, toolkit: &Toolkit) -> String {
        match Limits::read(toolkit).of(self.family) {
            (name, Some(limit)) => format!("CUDA {} supports {name} up to {limit}", toolkit.version()),
            _ => "nvcc checks its version in the trial".to_owned(),
        }
    }

    pub(crate) fn glibc(&self, env: &Environment) -> Option<super::Version> {
        let arguments = ["-dM", "-E", "-x", "c++", "-include", "features.h", "-"];
        let macros = process::capture(env.command(&self.path).args(arguments)).ok()?.stdout;
        let number = |name| number_after(&macros, &format!("#define {name} "));
        Some(super::Version::new(number("__GLIBC__")?, number("__GLIBC_MINOR__")?))
    }
}

fn candidates(env: &Environment, target: &Target, limits: &Limits) -> Vec<(String, String)> {
    let from_variable = target.variable_names("CXX").into_iter().find_map(|name| {
        let value = env.get(&name)?;
        // In `ccache g++ -m64`, the compiler is the last word before the options.
        let in_words = || shlex::split(&value)?.into_iter().take_while(|word| !word.starts_with('-')).last();
        Some((name, if env.which(&value).is_some() { value.clone() } else { in_words()? }))
    });
    let default = if target.is_cross() || target.is_msvc() {
        // Never this machine's own compiler, whose objects would be for the wrong platform.
        let usual = if target.is_msvc() { "cl.exe".into() } else { format!("{}-linux-gnu-g++", target.cpu()) };
        let found =
            target.cc().cpp(true).try_get_compiler().ok().filter(|tool| tool.is_like_msvc() == target.is_msvc());
        found.map_or(usual, |tool| tool.path().to_string_lossy().into_owned())
    } else {
        "g++".to_owned()
    };
    let older = (6..=limits.gcc.unwrap_or(0)).rev().map(|major| format!("{default}-{major}"));
    let others = older.chain((!target.is_cross() && !target.is_msvc()).then(|| "clang++".to_owned()));
    let others: Vec<_> = others.filter(|name| env.which(name).is_some()).map(|name| ("PATH".into(), name)).collect();
    from_variable.into_iter().chain([("the default".into(), default)]).chain(others).collect()
}

/// The newest compilers that a toolkit accepts, read from its own header.
#[derive(Default)]
struct Limits {
    gcc: Option<u32>,
    clang: Option<u32>,
}

impl Limits {
    fn read(toolkit: &Toolkit) -> Self {
        let mut headers = toolkit.include_dirs().iter().map(|folder| folder.join("crt/host_config.h"));
        let text = headers.find_map(|path| files::read_text(&path).ok()).unwrap_or_default();
        let first_refused = number_after(&text, "clang version must be less than ");
        Self {
            gcc: number_after(&text, "#if __GNUC__ > "),
            clang: first_refused.and_then(|major| major.checked_sub(1)),
        }
    }

    fn of(&self, family: Family) -> (&'static str, Option<u32>) {
        match family {
            Family::Gcc => ("gcc", self.gcc),
            Family::Clang => ("clang", self.clang),
            Family::Other => ("a compiler", None),
        }
    }

    fn accept(&self, compiler: HostCompiler, toolkit: &Toolkit) -> Result<HostCompiler> {
        let (name, limit) = self.of(compiler.family);
        match limit.filter(|limit| compiler.major > *limit) {
            None => Ok(compiler),
            Some(limit) => Err(Error::new(
                ErrorKind::Toolchain,
                format!(
                    "{} is {name} {}, and CUDA {} supports {name} up to {limit}",
                    compiler.path.display(),
                    compiler.major,
                    toolkit.version()
                ),
            )),
        }
    }

    fn describe(&self) -> String {
        self.gcc.map_or("a C++ compiler".into(), |limit| format!("g++ {limit} or older"))
    }
}

fn number_after(text: &str, marker: &str) -> Option<u32> {
    leading_number(text.split_once(marker)?.1)
}
