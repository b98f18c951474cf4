//! Writes a module's `compile_commands.json` with clang's options, because clangd does not know nvcc's.

use super::bindings::clang;
use super::compilation::Compilation;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::Common;
use cudagen_config::arch::Features;
use cudagen_config::plan::Source;
use cudagen_config::sources::Language;
use std::path::{Path, PathBuf};

pub(crate) const FILE: &str = "compile_commands.json";

/// Writes the file into `folder`, and returns its path.
pub(super) fn write(Compilation { nvcc, plan }: &Compilation, common: &Common, folder: &Path) -> Result<PathBuf> {
    let root = nvcc.root();
    let toolkit = &nvcc.toolchain.toolkit;
    // clangd refuses an architecture that it does not know, and every clangd in use knows those up to 9.x.
    let known = plan.architectures.all().into_iter().rfind(|arch| arch.capability().major <= 9);
    let arch = known.map_or("90".into(), |arch| match arch.features() {
        Features::Specific => arch.to_string(),
        _ => arch.capability().number().to_string(),
    });
    let mut shared = clang::options(nvcc, common);
    for folder in toolkit.include_dirs().iter().filter(|folder| !folder.ends_with("usr/include")) {
        shared.extend(["-isystem".to_owned(), folder.display().to_string()]);
    }
    let entry = |source: &Source| {
        let file = root.join(&source.path);
        // Collecting a path's parts gives it the system's own separators.
        let file = std::path::PathBuf::from_iter(&file).display().to_string();
        let mut arguments = vec![if source.language == Language::C { "clang" } else { "clang++" }.to_owned()];
        if source.language == Language::Cuda {
            arguments.extend(
                ["-xcuda", "-nocudalib", "-Wno-unknown-cuda-version", "--no-cuda-version-check"].map(str::to_owned),
            );
            arguments
                .extend([format!("--cuda-path={}", toolkit.root().display()), format!("--cuda-gpu-arch=sm_{arch}")]);
            arguments.extend(plan.recipe.relocatable.then(|| "-fgpu-rdc".to_owned()));
        }
        arguments.extend((source.language != Language::C).then(|| clang::standard(nvcc, common)));
        arguments.extend(shared.iter().cloned().chain(["-c".to_owned(), file.clone()]));
        jzon::object! { directory: root.display().to_string(), file: file, arguments: arguments }
    };
    let path = folder.join(FILE);
    files::write(&path, jzon::stringify_pretty(plan.sources.iter().map(entry).collect::<Vec<_>>(), 2))?;
    Ok(path)
}
