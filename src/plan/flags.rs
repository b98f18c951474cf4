//! The arguments that nvcc gets for a module.

use super::quoting::{for_host_compiler, for_preprocessor};
use crate::arch::{Architectures, gencode};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::config::sources::Language;
use crate::config::{Kind, Module};
use crate::toolchain::Target;

/// Options that would fight with ours, and the key to use for each.
const OURS: &[(&[&str], &str)] = &[
    (
        &["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"],
        "set `arch` or `requires`",
    ),
    (&["-rdc", "--relocatable-device-code", "-dc", "--device-c"], "set `rdc`"),
    (&["-dlto", "--dlink-time-opt", "-lto", "--lto"], "set `lto`"),
    (&["-c", "--compile", "-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin", "-lib", "--lib"], "set `kind`"),
    (
        &["-o", "--output-file", "-keep-dir", "--keep-dir", "-MD", "-MMD", "-MF", "-E"],
        "cudagen places the outputs itself",
    ),
];

/// The settings that come from Cargo's profile and the environment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub device_debug: Option<&'static str>,
    host_optimisation: String,
    host_debug: bool,
    pub is_dev: bool,
    static_c_runtime: bool,
    pub c_flags: Vec<String>,
    pub cxx_flags: Vec<String>,
}

impl Profile {
    pub fn read(env: &Environment, target: &Target) -> Result<Self> {
        let device_debug = match env.get("CUDAGEN_DEBUG").as_deref() {
            None | Some("off" | "0") => None,
            Some("lineinfo") => Some("-lineinfo"),
            Some("full") => Some("-G"),
            Some(other) => {
                return Err(Error::new(ErrorKind::Config, format!("CUDAGEN_DEBUG cannot be `{other}`"))
                    .fix("use `lineinfo`, `full` or `off`"));
            }
        };
        let words = |name| {
            let set = target.variable_names(name).into_iter().find(|name| env.get(name).is_some());
            set.map_or(Ok(Vec::new()), |name| env.words(&name))
        };
        let level = env.unwatched("OPT_LEVEL").unwrap_or_else(|| "3".into());
        Ok(Self {
            device_debug,
            host_optimisation: if level.parse::<u8>().is_ok() { level } else { "2".into() },
            is_dev: env.unwatched("PROFILE").as_deref() == Some("debug"),
            host_debug: env.unwatched("DEBUG").as_deref() == Some("true"),
            static_c_runtime: env.unwatched("CARGO_CFG_TARGET_FEATURE").is_some_and(|list| list.contains("crt-static")),
            c_flags: words("CFLAGS")?,
            cxx_flags: words("CXXFLAGS")?,
        })
    }
}

/// The user's nvcc flags, with `"--option value"` split in two.
pub(crate) fn user_flags(module: &Module) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    for flag in &module.flags {
        let is_option = |word: &str| {
            let has_value =
                word.contains('=') || word.len() > 2 && ["-D", "-I", "-L"].iter().any(|p| word.starts_with(p));
            word.starts_with('-') && !has_value
        };
        match flag.split_once(' ') {
            Some((option, value)) if is_option(option) => flags.extend([option.to_owned(), value.trim().to_owned()]),
            _ => flags.push(flag.clone()),
        }
    }
    for flag in own_options(&flags) {
        let name = flag.split('=').next().unwrap_or_default();
        if let Some((_, instead)) = OURS.iter().find(|(names, _)| names.contains(&name)) {
            return Err(Error::new(ErrorKind::Config, format!("`{flag}` cannot be among the nvcc flags"))
                .fix(format!("remove it; {instead}")));
        }
    }
    Ok(flags)
}

/// The words that nvcc reads itself, without those that it only hands on to another tool.
pub(crate) fn own_options(flags: &[String]) -> impl Iterator<Item = &String> {
    let hands_on = |flag: &String| !flag.contains('=') && (flag.starts_with("-X") || flag.ends_with("-options"));
    flags.iter().enumerate().filter(move |(index, _)| *index == 0 || !hands_on(&flags[index - 1])).map(|(_, flag)| flag)
}

/// Without `-x cu`, which would make nvcc take objects and preprocessed text for source.
pub(crate) fn without_language(flags: &[String]) -> impl Iterator<Item = &String> {
    flags.iter().filter(|flag| !["-x", "--x", "cu"].contains(&flag.split('=').next().unwrap_or_default()))
}

/// The values of an option, in any of its spellings: `-Ia`, `-I a`, `-I=a`, `--include-path=a,b`.
pub(crate) fn values_of(flags: &[String], short: &str, long: &str) -> Vec<String> {
    let value = |(index, flag): (usize, &String)| match flag.strip_prefix(long).or(flag.strip_prefix(short))? {
        "" => flags.get(index + 1).cloned(),
        rest => rest.strip_prefix('=').or((short.len() == 2).then_some(rest)).map(str::to_owned),
    };
    flags
        .iter()
        .enumerate()
        .filter_map(value)
        .flat_map(|list| list.split(',').map(str::to_owned).collect::<Vec<_>>())
        .collect()
}

/// `-I`, `-D` and `-U` as any C compiler takes them.
pub(crate) fn preprocessor_options(module: &Module) -> Vec<String> {
    let includes = module.include.iter().map(|folder| format!("-I{}", folder.display()));
    let defines = module.defines.iter().map(|(name, value)| match value {
        Some(value) => format!("-D{name}={value}"),
        None => format!("-D{name}"),
    });
    includes.chain(defines).chain(module.undefines.iter().map(|name| format!("-U{name}"))).collect()
}

/// Everything but the architectures, the action, the input and the outputs.
pub(super) fn common(
    module: &Module,
    user: &[String],
    language: Language,
    profile: &Profile,
    target: &Target,
) -> Vec<String> {
    let user_gives = |prefixes: &[&str]| own_options(user).any(|flag| prefixes.iter().any(|p| flag.starts_with(p)));
    let mut flags = for_preprocessor(preprocessor_options(module));
    if language != Language::C && !user_gives(&["-std", "--std"]) {
        flags.push(format!("-std={}", module.std.as_deref().unwrap_or("c++17")));
    }
    if language == Language::Cuda {
        flags.extend(profile.device_debug.map(str::to_owned));
        flags.extend(module.links_device_code().then(|| "-rdc=true".to_owned()));
    }
    let mut host_flags = Vec::new();
    if target.is_msvc() {
        host_flags.extend(["/Zc:preprocessor", "-D_USE_MATH_DEFINES"].map(str::to_owned));
    }
    // Device code is always optimised, and must not depend on the profile.
    if module.kind == Kind::Static {
        flags.extend((!user_gives(&["-O", "--optimize"])).then(|| format!("-O{}", profile.host_optimisation)));
        flags.extend((profile.host_debug && !user.iter().any(|flag| flag == "-g")).then(|| "-g".to_owned()));
        host_flags.push(object_flag(profile, target).to_owned());
        host_flags.extend_from_slice(if language == Language::C { &profile.c_flags } else { &profile.cxx_flags });
    }
    flags.extend(host_flags.iter().chain(&module.host_flags).map(|flag| for_host_compiler(flag)));
    if language == Language::C {
        let is_standard = |index: usize| {
            user[index].starts_with("-std") || user[index].starts_with("--std") || user[index].starts_with("c++")
        };
        flags.extend((0..user.len()).filter(|index| !is_standard(*index)).map(|index| user[index].clone()));
    } else {
        flags.extend_from_slice(user);
    }
    flags
}

/// What any object needs to link with Rust's.
pub(crate) fn object_flag(profile: &Profile, target: &Target) -> &'static str {
    match (target.is_msvc(), profile.static_c_runtime) {
        (true, true) => "/MT",
        (true, false) => "/MD",
        (false, _) => "-fPIC",
    }
}

pub(super) fn images(module: &Module, architectures: &Architectures) -> Vec<String> {
    if !module.lto {
        return architectures.gencode();
    }
    // The PTX never reaches the linked image, but signatures are checked against it.
    let forms = if module.kind == Kind::Fatbin { &["lto", "compute"][..] } else { &["lto"] };
    architectures.all().into_iter().flat_map(|arch| forms.iter().map(move |form| gencode(arch, form))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags_for(kind: Kind, language: Language, user: &[&str], variables: &[(&str, &str)]) -> Result<String> {
        let module = Module { kind, flags: user.iter().map(|flag| flag.to_string()).collect(), ..Module::default() };
        let target = Target { triple: "x86_64-unknown-linux-gnu".into(), host: "x86_64-unknown-linux-gnu".into() };
        let profile = Profile::read(&Environment::new(variables.iter().copied(), "/".into()), &target)?;
        Ok(common(&module, &user_flags(&module)?, language, &profile, &target).join(" "))
    }

    #[test]
    fn the_profile_reaches_host_code_only() {
        let dev = [("OPT_LEVEL", "0"), ("DEBUG", "true"), ("CXXFLAGS", "-Wl,-z")];
        assert_eq!(flags_for(Kind::Fatbin, Language::Cuda, &[], &dev).unwrap(), "-std=c++17");
        let expected = r"-std=c++17 -O0 -g -Xcompiler=-fPIC -Xcompiler=-Wl\,-z";
        assert_eq!(flags_for(Kind::Static, Language::Cuda, &[], &dev).unwrap(), expected);
        assert_eq!(flags_for(Kind::Ptx, Language::Cuda, &[], &[("CUDAGEN_DEBUG", "full")]).unwrap(), "-std=c++17 -G");
    }

    #[test]
    fn the_users_flags_win_or_are_refused() {
        let user = ["-std=c++20", "-O1", "--default-stream per-thread", "-Xptxas", "-c"];
        let expected = "-Xcompiler=-fPIC -std=c++20 -O1 --default-stream per-thread -Xptxas -c";
        assert_eq!(flags_for(Kind::Static, Language::Cuda, &user, &[]).unwrap(), expected);
        assert_eq!(flags_for(Kind::Static, Language::C, &user[..2], &[]).unwrap(), "-Xcompiler=-fPIC -O1");
        let refused = flags_for(Kind::Fatbin, Language::Cuda, &["-arch=sm_80"], &[]).unwrap_err();
        assert!(refused.to_string().contains("set `arch`"));
    }
}
