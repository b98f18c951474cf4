//! The other half of `cudagen_detect()` and `cudagen_add_fatbin()`.

use crate::cli::{compile, print};
use crate::pipeline::{Overrides, Resolver};
use clap::Parser;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::messages::Messages;
use cudagen_base::{files, switch};
use cudagen_cmake::text;
use cudagen_cmake::toolchain::ToolchainSetup;
use cudagen_config::Common;
use cudagen_config::arch::{Dialect, Request};
use cudagen_config::toolchain::{Version, wheel};
use std::path::{Path, PathBuf};

/// What the CMake project knows. An empty value is one that nobody set.
#[derive(clap::Args)]
pub(in crate::cli) struct Known {
    #[arg(long)]
    folder: PathBuf,
    #[arg(long)]
    cmake_version: String,
    #[arg(long)]
    compiler: String,
    #[arg(long)]
    host_compiler: String,
    #[arg(long)]
    cxx: String,
    #[arg(long)]
    cpu: String,
    /// The user's `CMAKE_CUDA_ARCHITECTURES`.
    #[arg(long)]
    architectures: String,
    /// The project's default.
    #[arg(long)]
    arch: String,
    #[arg(long)]
    cuda: String,
}

fn given(value: &str) -> Option<String> {
    (!value.is_empty() && !value.ends_with("NOTFOUND")).then(|| value.to_owned())
}

/// Writes `detected.cmake`, which runs inside `cudagen_detect()`.
pub(super) fn detect(env: &Environment, messages: &Messages, known: &Known) -> Result<()> {
    let triple =
        given(&known.cpu).map(|cpu| format!("{}-unknown-linux-gnu", cpu.to_lowercase().replace("arm64", "aarch64")));
    let env = &env.with([
        ("CUDAHOSTCXX", given(&known.host_compiler)),
        ("CXX", given(&known.cxx)),
        ("HOST", Some(cudagen_config::toolchain::HOST_TRIPLE.into())),
        ("CARGO_CFG_TARGET_ARCH", given(&known.cpu)),
        ("TARGET", triple),
    ]);
    // To CMake, a false value means that the project passes its own flags.
    let is_off = switch::is_off(&known.architectures);
    let users = given(&known.architectures).filter(|_| !is_off);
    let arch =
        users.as_ref().map(|list| Request::parse(list, Dialect::Cmake, "CMAKE_CUDA_ARCHITECTURES")).transpose()?;
    let compiler = given(known.compiler.split(';').next().unwrap_or_default());
    // On later runs the compiler is our own stand-in for a wheel, which is about to be made anew.
    let toolkit = compiler.map(|path| wheel::original_nvcc(path.as_ref(), &known.folder.join("toolkit")));
    let overrides = Overrides { toolkit, arch, jobs: None };
    let module = Common { arch: given(&known.arch.replace(r"\;", ";")), cuda: given(&known.cuda), ..Common::default() };
    let quiet = Messages::default();
    let cuda = Resolver::new(env, if is_off { &quiet } else { messages }, overrides).detect(&module, &[])?;

    let architectures = (!is_off).then_some(cuda.architectures());
    let mut script = String::new();
    let version =
        Version::parse(&known.cmake_version).ok_or_else(|| Error::new(ErrorKind::Config, "CMake gave no version"))?;
    let list = text::argument(&cuda.architectures().cmake());
    let setup = ToolchainSetup::new(
        &cuda.toolchain.target,
        cuda.toolkit(),
        cuda.host_compiler(),
        architectures,
        version,
        &known.folder,
    );
    setup.write_files()?;
    for (name, value) in setup.variables {
        let value = text::argument(&value);
        match name {
            // The user's own words after the compiler's name stay where they are.
            "CMAKE_CUDA_COMPILER" if known.compiler.contains(';') => continue,
            "CMAKE_CUDA_COMPILER" | "CMAKE_CUDA_HOST_COMPILER" => {
                script += &format!("set({name} {value} CACHE FILEPATH \"\" FORCE)\n")
            }
            "CMAKE_CUDA_ARCHITECTURES" if value != list => {
                script += &format!(
                    "set(_CUDAGEN_STAND_IN {value} PARENT_SCOPE)\nset(_CUDAGEN_ARCHITECTURES {list} PARENT_SCOPE)\n"
                );
            }
            _ => {}
        }
        script += &format!("set({name} {value} PARENT_SCOPE)\n");
    }
    if users.is_none() && !is_off {
        script += &format!("set(CMAKE_CUDA_ARCHITECTURES {list} CACHE STRING \"CUDA architectures\" FORCE)\n");
        script += &format!(
            "set(_CUDAGEN_CHOSEN {list} CACHE INTERNAL \"\")\nset(_CUDAGEN_CHOSEN_FOR {} CACHE INTERNAL \"\")\n",
            text::argument(&known.arch)
        );
    }
    if !cuda.toolkit().arguments.is_empty() {
        script += &format!(
            "set(CMAKE_CUDA_FLAGS_INIT \"${{CMAKE_CUDA_FLAGS_INIT}} {}\" PARENT_SCOPE)\n",
            text::escaped(&cuda.toolkit().arguments.join(" "))
        );
    }
    files::write(&known.folder.join("detected.cmake"), script)?;
    let chosen = architectures
        .map_or("the project's own architectures".into(), |chosen| format!("{chosen}, chosen by {}", chosen.origin()));
    print(format_args!(
        "cudagen: CUDA {} at {}, for {chosen}",
        cuda.toolkit().version(),
        cuda.toolkit().root().display()
    ))
}

#[derive(Parser)]
struct Fatbin {
    #[command(flatten)]
    arguments: compile::Arguments,
}

/// The file's first line is a CMake list of variables. Each other line is one argument of `compile`,
/// or, as `@PREFIX@LIST`, one for each item of a CMake list.
pub(super) fn fatbin(env: &Environment, messages: &Messages, file: &Path) -> Result<()> {
    let text = files::read_text(file)?;
    let mut lines = text.lines();
    let variables = items(lines.next().unwrap_or_default());
    let mut arguments = vec!["compile".to_owned()];
    for line in lines {
        match line.strip_prefix('@').and_then(|rest| rest.split_once('@')) {
            Some((prefix, list)) => {
                let split =
                    |item: String| item.strip_prefix("SHELL:").and_then(shlex::split).unwrap_or_else(|| vec![item]);
                arguments.extend(
                    items(list)
                        .into_iter()
                        .flat_map(split)
                        .map(|item| format!("{prefix}{}", item.strip_prefix(prefix).unwrap_or(&item))),
                );
            }
            None if line == "--" => arguments.extend(["--", "-forward-unknown-to-host-compiler"].map(str::to_owned)),
            None => arguments.push(line.to_owned()),
        }
    }
    let parsed = Fatbin::try_parse_from(arguments).map_err(|error| {
        Error::new(ErrorKind::Config, format!("{} is not what Cudagen.cmake writes", file.display()))
            .detail(error.to_string())
    })?;
    let variables =
        variables.iter().filter_map(|item| item.split_once('=')).map(|(name, value)| (name, Some(value.to_owned())));
    compile::run(&env.with(variables), messages, &parsed.arguments)
}

fn items(list: &str) -> Vec<String> {
    list.replace(r"\;", "\0").split(';').filter(|item| !item.is_empty()).map(|item| item.replace('\0', ";")).collect()
}
