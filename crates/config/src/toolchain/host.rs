//! Chooses the C++ compiler that nvcc uses for preprocessing and for host code.

use super::defaults::{self, Defaults};
use super::{Target, Toolkit};
use crate::arch::leading_number;
use crate::flags::{Flags, Opt};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::shell::Shell;
use cudagen_base::{files, locked, process};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// The C++ compiler behind nvcc.
#[derive(Clone, Debug)]
pub struct HostCompiler {
    path: PathBuf,
    origin: String,
    family: Family,
    /// The major version, or for MSVC the value of `_MSC_VER`. It is 0 where it is not known.
    major: u32,
    defaults: Defaults,
    /// The defaults under each list of options that was asked about.
    answers: Arc<Mutex<BTreeMap<Vec<String>, Defaults>>>,
    /// The compiler's predefined macros, which tell its version, target and defaults.
    macros: String,
    /// The user's own flags already name it, and nvcc warns when told twice.
    #[doc(hidden)]
    pub named_in_flags: bool,
    /// MSVC needs `INCLUDE` and `LIB` set.
    #[doc(hidden)]
    pub variables: Vec<(OsString, OsString)>,
    /// Whether those spare nvcc Visual Studio's batch file, which takes seconds in every call.
    #[doc(hidden)]
    pub is_set_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Gcc,
    Clang,
    Msvc,
    Other,
}

impl Family {
    /// A version as the compiler itself prints it.
    fn spell(self, number: u32) -> String {
        if self == Self::Msvc { format!("{}.{:02}", number / 100, number % 100) } else { number.to_string() }
    }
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

    #[doc(hidden)]
    pub fn identity(&self) -> String {
        // Cargo keeps changing `PATH`.
        let variables = Vec::from_iter(self.variables.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("PATH")));
        format!("{}\n{}{variables:?}", files::tool_stamp(&self.path), self.macros)
    }

    #[doc(hidden)]
    pub fn is_gcc(&self) -> bool {
        self.family == Family::Gcc
    }

    #[doc(hidden)]
    pub fn is_clang(&self) -> bool {
        self.family == Family::Clang
    }

    #[doc(hidden)]
    pub fn is_msvc(&self) -> bool {
        self.family == Family::Msvc
    }

    /// Whether a header comes with Visual Studio or the Windows SDK. MSVC does not keep the letter case of paths.
    #[doc(hidden)]
    pub fn is_header_of_msvc(&self, path: &Path) -> bool {
        let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        self.family == Family::Msvc
            && self.defaults.header_folders.iter().any(|folder| folded(path).starts_with(folded(folder)))
    }

    /// What the compiler fills in when it gets these arguments. It is asked again only if one of them could matter.
    #[doc(hidden)]
    pub fn defaults_with(&self, env: &Environment, arguments: &[String]) -> Result<Defaults> {
        let options = defaults::machine_options(arguments);
        if options.is_empty() || self.family == Family::Msvc {
            return Ok(self.defaults.clone());
        }
        let mut answers = locked(&self.answers);
        if let Some(known) = answers.get(&options) {
            return Ok(known.clone());
        }
        // An option that the compiler refuses is reported by the compilation that uses it.
        let answer = process::capture(&mut Defaults::command(env, &self.path, &options))?;
        let defaults = if answer.status.success() {
            Defaults::parse(&answer.stderr, &answer.stdout)
        } else {
            self.defaults.clone()
        };
        Ok(answers.entry(options).or_insert(defaults).clone())
    }

    /// `flags` are the project's own nvcc flags, which may name a compiler or lift the version check.
    #[doc(hidden)]
    pub fn detect(env: &Environment, target: &Target, toolkit: &Toolkit, flags: &Flags) -> Result<Self> {
        let flags = Flags::nvcc(&toolkit.arguments).with(flags.arguments()).with_nvcc_variables(env)?;
        let unchecked = flags.has(Opt::AllowUnsupportedCompiler);
        let limits = if unchecked { Limits::default() } else { Limits::read(toolkit) };
        let wanted = limits.describe(target);
        let open = |program: &str, origin: &str| {
            Self::probe(env, target, program, origin).and_then(|found| limits.accept(found, toolkit))
        };

        let in_flags = flags.value(Opt::CompilerBindir).map(|program| ("-ccbin in the nvcc flags", program.to_owned()));
        let named_in_flags = in_flags.is_some();
        let variable = |name: &'static str| Some((name, env.get(name)?));
        if let Some((origin, program)) =
            in_flags.or_else(|| ["CUDAHOSTCXX", "NVCC_CCBIN"].into_iter().find_map(variable))
        {
            let fix = format!("point {origin} at {wanted}, or leave it out");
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
            _ if target.is_msvc() => format!("Visual Studio's \"Desktop development with C++\", with {wanted}"),
            _ if target.is_cross() => {
                format!("{wanted} (Debian, Ubuntu: `apt install g++-{}-linux-gnu`)", target.cpu().replace('_', "-"))
            }
            _ => format!("{wanted} (Debian, Ubuntu: `apt install g++`)"),
        };
        Err(Error::new(ErrorKind::Toolchain, format!("found no C++ compiler that CUDA {} can use", toolkit.version()))
            .list("tried", tried)
            .fix(format!("install {install}, or name one in CUDAHOSTCXX")))
    }

    #[doc(hidden)]
    pub fn probe(env: &Environment, target: &Target, program: &str, origin: &str) -> Result<Self> {
        // nvcc also takes the folder that holds the compiler.
        let default = if target.is_msvc() { "cl" } else { "g++" };
        let path = env.which(program).or_else(|| env.which(Path::new(program).join(default)));
        let path = path.ok_or_else(|| Error::new(ErrorKind::Toolchain, format!("`{program}` was not found")))?;
        let origin = origin.to_owned();
        let macros = String::new();
        let variables = Vec::new();
        let mut found = Self {
            path,
            origin,
            family: Family::Other,
            major: 0,
            defaults: Defaults::default(),
            answers: Arc::default(),
            macros,
            named_in_flags: false,
            variables,
            is_set_up: false,
        };
        if target.is_msvc() {
            found.set_up_msvc(env, target);
            let include = found.variables.iter().find(|(name, _)| name.eq_ignore_ascii_case("INCLUDE"));
            let include = include.map(|(_, list)| list.to_string_lossy().into_owned()).or_else(|| env.get("INCLUDE"));
            found.defaults = Defaults::of_msvc(&include.unwrap_or_default());
            // Without arguments, cl prints its banner.
            let banner = process::capture(env.command(&found.path).envs(found.variables.iter().cloned()))?.output();
            (found.family, found.major) = (Family::Msvc, msvc_version(&banner).unwrap_or(0));
            found.macros = banner;
            return Ok(found);
        }
        let what = format!("{} cannot compile C++", found.path.display());
        let answer = process::succeed(&mut Defaults::command(env, &found.path, &[]), &what)?;
        found.defaults = Defaults::parse(&answer.stderr, &answer.stdout);
        found.macros = answer.stdout;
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

impl HostCompiler {
    /// Takes the variables of Visual Studio's own compiler. For another one, nvcc runs that one's batch file.
    fn set_up_msvc(&mut self, env: &Environment, target: &Target) {
        let usual = target.cc().cpp(true).try_get_compiler().ok();
        let is_this = |tool: &cc::Tool| env.which(tool.path()).is_some_and(|path| files::lies_in(&path, &self.path));
        if let Some(tool) = usual.filter(is_this) {
            self.variables = tool.get_envs().map(|(name, value)| (name.into(), value.into())).collect();
            self.is_set_up = !self.variables.is_empty() || env.get("INCLUDE").is_some();
        } else {
            // nvcc refuses any compiler but the first on `PATH`.
            let others = std::env::split_paths(env.raw("PATH").unwrap_or_default());
            let path = std::env::join_paths(self.path.parent().map(Path::to_owned).into_iter().chain(others));
            self.variables.extend(path.map(|path| ("PATH".into(), path)));
        }
    }

    #[doc(hidden)]
    pub fn name(&self) -> String {
        let (name, _) = Limits::default().of(self.family);
        if self.major == 0 { name.to_owned() } else { format!("{name} {}", self.family.spell(self.major)) }
    }

    /// The newest of its kind that a toolkit accepts, in words.
    #[doc(hidden)]
    pub fn limit(&self, toolkit: &Toolkit) -> String {
        match Limits::read(toolkit).of(self.family) {
            (name, Some(limit)) => {
                format!("CUDA {} supports {name} up to {}", toolkit.version(), self.family.spell(limit))
            }
            _ => "nvcc checks its version in the trial".to_owned(),
        }
    }

    #[doc(hidden)]
    pub fn glibc(&self, env: &Environment) -> Option<super::Version> {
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
        let in_words = || Shell::HOST.split(&value)?.into_iter().take_while(|word| !word.starts_with('-')).last();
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
    msvc: Option<u32>,
    oldest_msvc: Option<u32>,
}

impl Limits {
    fn read(toolkit: &Toolkit) -> Self {
        let mut headers = toolkit.include_dirs().iter().map(|folder| folder.join("crt/host_config.h"));
        let text = headers.find_map(|path| files::read_text(&path).ok()).unwrap_or_default();
        let first_refused = number_after(&text, "clang version must be less than ");
        let of_msvc = text.lines().find(|line| line.starts_with("#if _MSC_VER < ")).unwrap_or_default();
        Self {
            msvc: number_after(of_msvc, "_MSC_VER >= ").and_then(|refused| refused.checked_sub(1)),
            oldest_msvc: number_after(of_msvc, "_MSC_VER < "),
            gcc: number_after(&text, "#if __GNUC__ > "),
            clang: first_refused.and_then(|major| major.checked_sub(1)),
        }
    }

    fn of(&self, family: Family) -> (&'static str, Option<u32>) {
        match family {
            Family::Gcc => ("gcc", self.gcc),
            Family::Clang => ("clang", self.clang),
            Family::Msvc => ("MSVC", self.msvc),
            Family::Other => ("a compiler", None),
        }
    }

    fn accept(&self, compiler: HostCompiler, toolkit: &Toolkit) -> Result<HostCompiler> {
        let (name, limit) = self.of(compiler.family);
        let family = compiler.family;
        let version = compiler.major;
        let oldest = self.oldest_msvc.filter(|_| family == Family::Msvc && version != 0);
        let supported = match (oldest, limit) {
            (_, Some(limit)) if version > limit => format!("up to {}", family.spell(limit)),
            (Some(oldest), _) if version < oldest => format!("from {} on", family.spell(oldest)),
            _ => return Ok(compiler),
        };
        let found = format!("{} is {name} {}", compiler.path.display(), family.spell(version));
        Err(Error::new(
            ErrorKind::Toolchain,
            format!("{found}, and CUDA {} supports {name} {supported}", toolkit.version()),
        ))
    }

    fn describe(&self, target: &Target) -> String {
        match (self.oldest_msvc.zip(self.msvc), self.gcc) {
            (Some((oldest, newest)), _) if target.is_msvc() => {
                format!("an MSVC from {} to {}", Family::Msvc.spell(oldest), Family::Msvc.spell(newest))
            }
            (_, Some(limit)) if !target.is_msvc() => format!("g++ {limit} or older"),
            _ => "a C++ compiler".into(),
        }
    }
}

/// `_MSC_VER`, from a word such as `19.44.35207`. The words around it are translated.
fn msvc_version(banner: &str) -> Option<u32> {
    banner.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
        match word.split('.').collect::<Vec<_>>()[..] {
            [major, minor, _, ..] if major.len() == 2 && minor.len() == 2 => format!("{major}{minor}").parse().ok(),
            _ => None,
        }
    })
}

fn number_after(text: &str, marker: &str) -> Option<u32> {
    leading_number(text.split_once(marker)?.1)
}
