//! Writes a module's `compile_commands.json`, in clang's words, because clangd does not know nvcc's.

use crate::arch::Features;
use crate::base::error::Result;
use crate::base::files;
use crate::codegen;
use crate::config::sources::Language;
use crate::pipeline::Prepared;

pub(crate) const FILE: &str = "compile_commands.json";

pub(crate) fn write(Prepared { plan, nvcc, .. }: &Prepared) -> Result<()> {
    let (root, toolkit) = (&nvcc.session.root, &nvcc.session.machine.toolkit);
    // clangd refuses an architecture that it does not know, and any that is in use knows these.
    let known = plan.architectures.all().into_iter().rfind(|arch| arch.capability().major <= 9);
    let arch = known.map_or("90".into(), |arch| match arch.features() {
        Features::Specific => arch.to_string(),
        _ => arch.capability().number().to_string(),
    });
    let mut shared = codegen::compiler_options(nvcc, &plan.module);
    for folder in toolkit.include_dirs().iter().filter(|folder| !folder.ends_with("usr/include")) {
        shared.extend(["-isystem".to_owned(), folder.display().to_string()]);
    }
    let entry = |source: &crate::plan::Source| {
        let file = root.join(&source.path).display().to_string();
        let mut arguments = vec![if source.language == Language::C { "clang" } else { "clang++" }.to_owned()];
        if source.language == Language::Cuda {
            arguments.extend(
                ["-xcuda", "-nocudalib", "-Wno-unknown-cuda-version", "--no-cuda-version-check"].map(str::to_owned),
            );
            arguments
                .extend([format!("--cuda-path={}", toolkit.root().display()), format!("--cuda-gpu-arch=sm_{arch}")]);
            arguments.extend(plan.module.links_device_code().then(|| "-fgpu-rdc".to_owned()));
        }
        arguments.extend((source.language != Language::C).then(|| codegen::standard(nvcc, &plan.module)));
        arguments.extend(shared.iter().cloned().chain(["-c".to_owned(), file.clone()]));
        jzon::object! { directory: root.display().to_string(), file: file, arguments: arguments }
    };
    let path = plan.outputs.folder.join(FILE);
    nvcc.session.answer("database", &plan.module, &path)?;
    files::write(&path, jzon::stringify_pretty(plan.sources.iter().map(entry).collect::<Vec<_>>(), 2))
}
