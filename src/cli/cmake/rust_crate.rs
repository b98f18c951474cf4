//! The other half of `cudagen_add_crate()`: builds a crate as a static library, and says what it links.

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use serde_json::Value;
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
    let mut command = crate::cli::cargo::program(env)?;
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

    let (mut archive, mut libraries, mut folders) = (None, Vec::new(), Vec::new());
    for message in finished.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let texts = |key: &str| {
            message[key]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        archive =
            texts("filenames").into_iter().find(|file| file.ends_with(".a") || file.ends_with(".lib")).or(archive);
        folders
            .extend(texts("linked_paths").iter().map(|path| path.strip_prefix("native=").unwrap_or(path).to_owned()));
        let diagnostic = &message["message"];
        if let Some(list) = diagnostic["message"].as_str().and_then(|text| text.strip_prefix("native-static-libs: ")) {
            libraries = list.split_whitespace().map(str::to_owned).collect();
        } else if let Some(text) = diagnostic["rendered"].as_str().filter(|_| diagnostic["level"] != "note") {
            crate::cli::say(text);
        }
    }
    let archive = archive.filter(|_| finished.status.success()).ok_or_else(|| {
        Error::new(
            ErrorKind::Tool,
            format!("Cargo could not build {}; its own words are above", arguments.manifest.display()),
        )
        .command(process::display(&command))
    })?;

    let mut words: Vec<_> = folders.iter().map(|folder| format!("-L{folder}")).collect();
    words.extend(
        folders.iter().filter(|folder| has_shared_libraries(folder.as_ref())).map(|folder| format!("-rpath={folder}")),
    );
    let quoted = |word: &String| format!("\"{}\"\n", word.replace('\\', r"\\").replace('"', "\\\""));
    files::write(&arguments.link_file, words.iter().chain(&libraries).map(quoted).collect::<String>())?;
    files::write(&arguments.library, files::read(archive.as_ref())?)
}

/// The driver's stub must never be loaded.
fn has_shared_libraries(folder: &Path) -> bool {
    !folder.ends_with("stubs") && files::children(folder).iter().any(|path| files::name(path).contains(".so"))
}
