//! The one place where Cargo directives are spelled and printed.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::locked;
use cudagen_base::messages::Collected;
use cudagen_link::Directive;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;

/// The lines that one call into cudagen has for Cargo.
struct Lines {
    immediate: Vec<String>,
    /// What to watch, and the compilers' warnings. When a script fails, Cargo shows all its output above the error,
    /// which these would bury.
    on_success: Vec<String>,
}

pub(crate) fn print(env: &Environment, mut collected: Collected, directives: &[Directive]) -> Result<()> {
    // Each builder in a script detects the machine anew; the user should hear about it once.
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    static NOTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    collected.notes.retain(|note| locked(&NOTED).insert(note.clone()));
    collected.warnings.retain(|warning| locked(&SAID).insert(warning.text.clone()));
    let lines = Lines::new(prefix(env), &collected, directives, &env.watched())?;
    write(&lines.immediate)
        .and_then(|()| write_on_success(lines.on_success))
        .map_err(|error| Error::new(ErrorKind::Io, format!("could not write to Cargo: {error}")).caused_by(error))
}

/// Cargo refuses two colons from a package whose `rust-version` is older than that syntax.
fn prefix(env: &Environment) -> &'static str {
    let version = env.unwatched("CARGO_PKG_RUST_VERSION").unwrap_or_default();
    let minor = version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    if version == "1" || minor.is_some_and(|minor| minor < 77) { ONE_COLON } else { TWO_COLONS }
}

const ONE_COLON: &str = "cargo:";
const TWO_COLONS: &str = "cargo::";

impl Lines {
    fn new(cargo: &str, collected: &Collected, directives: &[Directive], variables: &[String]) -> Result<Self> {
        let mut immediate = Vec::new();
        let mut on_success = Vec::new();
        immediate.extend(collected.notes.iter().flat_map(|note| split(note)).map(|line| format!("cudagen: {line}")));
        for warning in &collected.warnings {
            let lines = if warning.is_diagnostic { &mut on_success } else { &mut immediate };
            lines.extend(split(&warning.text).map(|line| format!("{cargo}warning={line}")));
        }
        on_success.extend(variables.iter().map(|name| format!("{cargo}rerun-if-env-changed={name}")));
        on_success.extend(collected.watched.iter().map(|path| format!("{cargo}rerun-if-changed={}", path.display())));
        for directive in directives {
            immediate.extend(spell(cargo, directive));
        }
        if let Some(line) = immediate.iter().chain(&on_success).find(|line| line.contains(['\n', '\r'])) {
            let summary = format!("Cargo cannot be told a value with a line break in it: {line:?}");
            return Err(Error::new(ErrorKind::Input, summary).fix("rename the file or folder"));
        }
        Ok(Self { immediate, on_success })
    }
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).filter(|line| !line.trim().is_empty())
}

fn spell(cargo: &str, directive: &Directive) -> Vec<String> {
    match directive {
        Directive::Cfg(name, is_set) => {
            let set = is_set.then(|| format!("{cargo}rustc-cfg={name}"));
            [format!("{cargo}rustc-check-cfg=cfg({name})")].into_iter().chain(set).collect()
        }
        Directive::LinkSearch(path) => vec![format!("{cargo}rustc-link-search=native={}", path.display())],
        Directive::LinkLib(library) => vec![format!("{cargo}rustc-link-lib={library}")],
        Directive::LinkArg(argument) => vec![format!("{cargo}rustc-link-arg={argument}")],
        Directive::Metadata(key, value) if cargo == ONE_COLON => vec![format!("{cargo}{key}={value}")],
        Directive::Metadata(key, value) => vec![format!("{cargo}metadata={key}={value}")],
    }
}

fn write(lines: &[String]) -> std::io::Result<()> {
    std::io::stdout().write_all(lines.iter().flat_map(|line| [line, "\n"]).collect::<String>().as_bytes())
}

/// Writes the lines when the script exits with success, as it may do even after an error of cudagen's.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn write_on_success(lines: Vec<String>) -> std::io::Result<()> {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        /// As `atexit`, but the handler gets the exit status.
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    static PENDING: Mutex<Vec<String>> = Mutex::new(Vec::new());
    extern "C" fn write_pending(status: c_int, _: *mut c_void) {
        let lines = std::mem::take(&mut *locked(&PENDING));
        // The script's own last line may lack its end.
        if status == 0 && !lines.is_empty() && writeln!(std::io::stdout()).and_then(|()| write(&lines)).is_err() {
            // Cargo must not keep a result whose inputs it does not know.
            std::process::abort();
        }
    }
    // SAFETY: the handler is a plain function, and does not use its argument.
    if unsafe { on_exit(write_pending, std::ptr::null_mut()) } != 0 {
        return write(&lines);
    }
    locked(&PENDING).extend(lines);
    Ok(())
}

/// Other systems tell no exit handler whether the script succeeded.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn write_on_success(lines: Vec<String>) -> std::io::Result<()> {
    write(&lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_never_becomes_a_directive() {
        let messages = cudagen_base::messages::Messages::default();
        messages.warn("one\ncargo::rustc-cfg=two");
        let printed = Lines::new(TWO_COLONS, &messages.take(), &[], &[]).unwrap().immediate;
        assert_eq!(printed, ["cargo::warning=one", "cargo::warning=cargo::rustc-cfg=two"]);

        messages.watch("a\ncargo::rustc-cfg=b".as_ref());
        assert!(Lines::new(TWO_COLONS, &messages.take(), &[], &[]).is_err());
    }

    #[test]
    fn a_package_for_an_old_rust_gets_the_old_syntax() {
        let spelled = |version: &str| {
            let env = Environment::new([("CARGO_PKG_RUST_VERSION", version)], "/".into());
            spell(prefix(&env), &Directive::Metadata("include".into(), "/a".into())).concat()
        };
        assert_eq!(["1", "1.9", "1.76.1"].map(spelled), ["cargo:include=/a"; 3]);
        assert_eq!(["", "1.77", "1.100.0"].map(spelled), ["cargo::metadata=include=/a"; 3]);
    }
}
