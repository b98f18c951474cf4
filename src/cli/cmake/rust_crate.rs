//! The other half of `cudagen_add_crate()`: builds a crate as a static library, and says what it links.

use crate::cli::{cargo, say};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use cargo_metadata::{CompilerMessage, Message};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::shell::Shell;
use cudagen_base::{files, process};
use std::path::{Path, PathBuf};
use std::process::Stdio;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[arg(long)]
    manifest: PathBuf,
    /// Cargo's target folder, unless the environment names one.
    #[arg(long)]
    folder: PathBuf,
    #[arg(long)]
    library: PathBuf,
    /// Gets the linker's arguments.
    #[arg(long)]
    link_file: PathBuf,
    #[arg(last = true)]
    for_cargo: Vec<String>,
}

pub(super) fn build(env: &Environment, arguments: &Arguments) -> Result<()> {
    let mut command = cargo::program(env)?;
    // Cargo runs in the crate's folder, where its own Cargo configuration and toolchain file apply.
    command.current_dir(arguments.manifest.with_file_name(""));
    command
        .args(["rustc", "--lib", "--crate-type=staticlib", "--message-format=json", "--manifest-path"])
        .arg(&arguments.manifest);
    if env.unwatched("CARGO_TARGET_DIR").is_none() {
        command.arg("--target-dir").arg(&arguments.folder);
    }
    command.args(&arguments.for_cargo).args(["--", "--print=native-static-libs"]).stderr(Stdio::inherit());
    let finished = process::capture(&mut command)?;

    let mut archive = None;
    let mut libraries = Vec::new();
    let mut folders = Vec::new();
    for message in cargo::messages(&finished.stdout) {
        match message {
            Message::CompilerArtifact(artifact) => {
                let mut files = artifact.filenames.into_iter();
                archive = files.find(|file| matches!(file.extension(), Some("a" | "lib"))).or(archive);
            }
            Message::BuildScriptExecuted(script) => {
                let paths = script.linked_paths.iter().map(|path| path.as_str());
                folders.extend(paths.map(|path| path.strip_prefix("native=").unwrap_or(path).to_owned()));
            }
            Message::CompilerMessage(CompilerMessage {
                message: Diagnostic { message, level, rendered, .. }, ..
            }) => {
                if let Some(list) = message.strip_prefix("native-static-libs: ") {
                    libraries = list.split_whitespace().map(str::to_owned).collect();
                } else if let Some(text) = rendered.filter(|_| level != DiagnosticLevel::Note) {
                    say(text);
                }
            }
            _ => {}
        }
    }
    let archive = archive.filter(|_| finished.status.success()).ok_or_else(|| {
        Error::new(
            ErrorKind::Tool,
            format!("Cargo could not build {}; its own words are above", arguments.manifest.display()),
        )
        .command(process::display(&command))
    })?;

    let is_for_msvc = archive.extension() == Some("lib");
    files::write(&arguments.link_file, response_file(&folders, libraries, is_for_msvc))?;
    files::write(&arguments.library, files::read(archive.as_ref())?)
}

fn response_file(folders: &[String], libraries: Vec<String>, is_for_msvc: bool) -> String {
    if is_for_msvc {
        // link.exe reads this file in the code page, and CMake as UTF-8 without a byte-order mark. Both read ASCII.
        let option =
            |folder: &String| format!("/LIBPATH:{}", cudagen_exec::spelling::of_path(folder.as_ref()).display());
        return folders.iter().map(option).chain(libraries).map(|word| Shell::Windows.quote(&word) + "\r\n").collect();
    }
    let run_paths = folders.iter().filter(|folder| has_shared_libraries(folder.as_ref()));
    let words = folders.iter().map(|folder| format!("-L{folder}")).chain(run_paths.map(|it| format!("-rpath={it}")));
    words.chain(libraries).map(|word| format!("\"{}\"\n", word.replace('\\', r"\\").replace('"', "\\\""))).collect()
}

/// The driver's stub must never be loaded.
fn has_shared_libraries(folder: &Path) -> bool {
    !folder.ends_with("stubs") && files::children(folder).iter().any(|path| files::name(path).contains(".so"))
}
