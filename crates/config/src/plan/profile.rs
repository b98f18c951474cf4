//! The settings that come from Cargo's profile and from the environment.

use crate::Split;
use crate::toolchain::Target;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::switch;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The flag that `CUDAGEN_DEBUG` stands for.
    pub device_debug: Option<&'static str>,
    pub host_optimisation: String,
    pub host_debug: bool,
    pub is_dev: bool,
    /// The value of `CUDAGEN_SPLIT`.
    pub split: Option<Split>,
    /// The value of `CUDAGEN_INCREMENTAL`.
    pub incremental: Option<bool>,
    static_c_runtime: bool,
    pub c_flags: Vec<String>,
    pub cxx_flags: Vec<String>,
}

impl Profile {
    pub fn read(env: &Environment, target: &Target) -> Result<Self> {
        let device_debug = match env.get("CUDAGEN_DEBUG").as_deref() {
            None => None,
            Some(word) if switch::is_off(word) => None,
            Some("lineinfo") => Some("-lineinfo"),
            Some("full") => Some("-G"),
            Some(other) => {
                return Err(Error::new(ErrorKind::Config, format!("CUDAGEN_DEBUG cannot be `{other}`"))
                    .fix("use `lineinfo`, `full` or `off`"));
            }
        };
        let level = env.unwatched("OPT_LEVEL").unwrap_or_else(|| "3".into());
        Ok(Self {
            device_debug,
            host_optimisation: if level.parse::<u8>().is_ok() { level } else { "2".into() },
            is_dev: env.unwatched("PROFILE").as_deref() == Some("debug"),
            split: Split::from_environment(env)?,
            incremental: env.switch("CUDAGEN_INCREMENTAL")?,
            host_debug: env.unwatched("DEBUG").as_deref() == Some("true"),
            static_c_runtime: env.unwatched("CARGO_CFG_TARGET_FEATURE").is_some_and(|list| list.contains("crt-static")),
            c_flags: compiler_flags(env, target, "CFLAGS")?,
            cxx_flags: compiler_flags(env, target, "CXXFLAGS")?,
        })
    }

    /// The settings of Cargo's release profile, whichever profile this build has.
    pub fn for_release(self) -> Self {
        Self { host_optimisation: "3".into(), host_debug: false, is_dev: false, incremental: None, ..self }
    }

    /// nvcc's flag for debug information in host code.
    ///
    /// With `-g`, MSVC writes that to a PDB file which all jobs share and the cache does not hold. `/Z7` puts it into
    /// each object instead.
    pub fn host_debug_flag(target: &Target) -> &'static str {
        if target.is_msvc() { "-Xcompiler=/Z7" } else { "-g" }
    }

    /// The host compiler's flag that any object needs to link with Rust's.
    pub fn object_flag(&self, target: &Target) -> &'static str {
        match (target.is_msvc(), self.static_c_runtime) {
            (true, true) => "/MT",
            (true, false) => "/MD",
            (false, _) => "-fPIC",
        }
    }
}

/// Splits a variable by a shell's rules, but keeps the backslashes of paths unless `CC_SHELL_ESCAPED_FLAGS` is set.
fn compiler_flags(env: &Environment, target: &Target, name: &str) -> Result<Vec<String>> {
    let set = target.variable_names(name).into_iter().find_map(|name| Some((env.get(&name)?, name)));
    let Some((value, name)) = set else { return Ok(Vec::new()) };
    if env.is_on("CC_SHELL_ESCAPED_FLAGS") {
        return env.arguments(&name);
    }
    // The plain rules give the error for a quote that is never closed.
    shlex::split(&with_backslashes_kept(&value, target.is_windows())).map_or_else(|| env.arguments(&name), Ok)
}

/// Doubles each backslash that a shell would drop although it is not meant as an escape.
///
/// On Windows a backslash separates folders, so it escapes only a double quote that is outside quotes.
fn with_backslashes_kept(value: &str, is_windows: bool) -> String {
    const SPECIAL: &str = " \t\n\"'\\$`|&;<>()[]{}*?!#~";
    let mut text = String::new();
    let mut quote = None;
    let mut characters = value.chars().peekable();
    while let Some(character) = characters.next() {
        text.push(character);
        match (character, quote) {
            ('"' | '\'', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            ('\\', None | Some('"')) => {
                let is_escaped =
                    |next: &char| if is_windows { *next == '"' && quote.is_none() } else { SPECIAL.contains(*next) };
                text.push(characters.next_if(is_escaped).unwrap_or('\\'));
            }
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(triple: &str, variables: &[(&str, &str)]) -> Vec<String> {
        let target = Target { triple: triple.into(), host: triple.into() };
        Profile::read(&Environment::new(variables.iter().copied(), "/".into()), &target).unwrap().cxx_flags
    }

    #[test]
    fn flags_are_split_as_by_a_shell_and_paths_keep_their_backslashes() {
        let windows = "x86_64-pc-windows-msvc";
        let linux = "x86_64-unknown-linux-gnu";
        assert_eq!(split(windows, &[("CXXFLAGS", r"/IC:\sdk\inc\  /O2")]), [r"/IC:\sdk\inc\", "/O2"]);
        assert_eq!(split(windows, &[("CXXFLAGS", r#"/I"C:\my sdk\inc""#)]), [r"/IC:\my sdk\inc"]);
        let quoted = [("CXXFLAGS", r#"-I"/opt/inc" -DN='4' -DV=\"1.0\""#)];
        for triple in [linux, windows] {
            assert_eq!(split(triple, &quoted), ["-I/opt/inc", "-DN=4", r#"-DV="1.0""#]);
            assert_eq!(split(triple, &[("CXXFLAGS", r#"-Ia\b "a\n" 'a\n' c\"#)]), [r"-Ia\b", r"a\n", r"a\n", r"c\"]);
        }
        assert_eq!(split(windows, &[("CXXFLAGS", r#"/I\\host\c$ /I"C:\a b\""#)]), [r"/I\\host\c$", r"/IC:\a b\"]);
        assert_eq!(
            split(linux, &[("CXXFLAGS", r#"-Ia\ b -DF=\(1\) "-DS=\"a\\b\"""#)]),
            ["-Ia b", "-DF=(1)", r#"-DS="a\b""#]
        );
        assert_eq!(split(linux, &[("CXXFLAGS", "-I'/a b' -O2")]), ["-I/a b", "-O2"]);
        assert_eq!(split(linux, &[("CXXFLAGS", r"-DA=\a"), ("CC_SHELL_ESCAPED_FLAGS", "1")]), ["-DA=a"]);
    }
}
