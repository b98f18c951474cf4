//! Asks the host compiler which libraries its flags need, such as `gomp` for `-fopenmp`.
//!
//! The compiler would add them to a link of its own, but rustc turns that off, and Cargo gives no flags to dependents.

use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::{distinct, files, process};
use cudagen_config::toolchain::Target;
use std::path::{Path, PathBuf};

/// How the flags start that can call for a library.
const FLAGS: &[&str] = &[
    "-fopenmp",
    "-fno-openmp",
    "-fopenacc",
    "-ftree-parallelize-loops",
    "-fgnu-tm",
    "-fsanitize=",
    "-fno-sanitize=",
    "-fsanitize-trap",
    "-fsanitize-undefined-trap-on-error",
    "--coverage",
    "-coverage",
    "-fprofile-arcs",
    "-fprofile-generate",
    "-fprofile-instr-generate",
    "-stdlib=",
];
/// The C library's own parts, which every program has.
const ALWAYS_LINKED: &[&str] = &["c", "m", "dl", "rt", "pthread", "gcc", "gcc_s"];

#[derive(Debug, PartialEq)]
pub enum Runtime {
    /// A library that only the linker can find.
    Named(String),
    Shared(PathBuf),
    Archive(PathBuf),
}

pub fn calls_for_library(flag: &str) -> bool {
    FLAGS.iter().any(|start| flag.starts_with(start))
}

/// The libraries that code needs which `compiler` compiled with `flags`.
pub fn needed<'a>(
    env: &Environment,
    target: &Target,
    compiler: &Path,
    flags: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Runtime>> {
    // Where rustc sanitises too, it links a runtime of its own, and a program can have only one.
    let rustc_sanitises = env.unwatched("CARGO_CFG_SANITIZE").is_some();
    let is_wanted = |flag: &&str| calls_for_library(flag) && !(rustc_sanitises && flag.starts_with("-fsanitize"));
    let flags: Vec<_> = flags.into_iter().filter(is_wanted).collect();
    // MSVC's objects name their libraries themselves.
    if flags.is_empty() || target.is_msvc() {
        return Ok(Vec::new());
    }
    let usual = libraries(env, compiler, &[])?;
    let added = libraries(env, compiler, &flags)?.into_iter().filter(|library| !usual.contains(library));
    distinct(added).into_iter().map(|library| locate(env, compiler, &library)).collect()
}

/// The `-l` options and the archives of the link that the compiler would run.
fn libraries(env: &Environment, compiler: &Path, flags: &[&str]) -> Result<Vec<String>> {
    let mut command = env.command(compiler);
    command.arg("-###").args(flags).arg("-lm");
    let listing = process::succeed(&mut command, "the host compiler could not say which libraries its flags need")?;
    let arguments = listing.stderr.lines().filter(|line| line.starts_with(' ')).filter_map(shlex::split).flatten();
    let is_library = |argument: &String| match argument.strip_prefix("-l") {
        Some(name) => !ALWAYS_LINKED.contains(&name),
        None => !argument.starts_with('-') && argument.ends_with(".a"),
    };
    Ok(arguments.filter(is_library).collect())
}

/// The host compiler need not be the one that drives rustc's link, which may then not know its folders.
fn locate(env: &Environment, compiler: &Path, library: &str) -> Result<Runtime> {
    let Some(name) = library.strip_prefix("-l") else { return Ok(Runtime::Archive(library.into())) };
    if let Some(path) = compilers_file(env, compiler, &format!("lib{name}.so"))? {
        // The compiler has only a link, and the loader needs the folder of the library itself.
        return Ok(Runtime::Shared(path.canonicalize().unwrap_or(path)));
    }
    Ok(compilers_file(env, compiler, &format!("lib{name}.a"))?.map_or(Runtime::Named(name.into()), Runtime::Archive))
}

/// The file of this name in the folders that the compiler searches for libraries.
pub fn compilers_file(env: &Environment, compiler: &Path, name: &str) -> Result<Option<PathBuf>> {
    let answer = process::capture(env.command(compiler).arg(format!("-print-file-name={name}")))?.stdout;
    let path = Path::new(answer.trim());
    Ok((path.is_absolute() && path.is_file()).then(|| files::tidy(path)))
}
