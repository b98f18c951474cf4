//! Compiles a source with one call of nvcc, as a user would.

use super::compile::Product;
use super::usage;
use super::{Nvcc, Scratch};
use crate::arch::{Arch, gencode};
use crate::base::codec::Codec;
use crate::base::error::Result;
use crate::base::files;
use crate::codegen::{self, Interface, View};
use crate::config::Kind;
use crate::config::sources::Language;
use crate::cpp::depfile;
use crate::plan::{Plan, Source};
use crate::toolchain::Version;
use std::path::Path;
use std::process::Command;

/// The first with `--frandom-seed`.
const SEEDED: Version = Version::new(12, 9);

pub(super) fn build(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Product> {
    let purpose = format!("{:?} {} {}", plan.module.kind, plan.is_described(), plan.module.headers.is_empty());
    let mut key = nvcc.key("compile").with(purpose).with(&source.path).with_all(&source.flags).with_all(&plan.gencode);
    // Debug information holds the project's folder.
    let debugs = |flag: &String| {
        ["-g", "-G", "--debug", "--device-debug", "-lineinfo", "--generate-line-info", "-Xcompiler=-g"]
            .contains(&flag.as_str())
    };
    if source.flags.iter().chain(&nvcc.all_flags).any(debugs) {
        key = key.with(nvcc.session.root.as_os_str().as_encoded_bytes());
    }
    let tracked = nvcc.remember(&source.path, "", key, || {
        let scratch = nvcc.scratch()?;
        let wrapped =
            nvcc.wrapped_step(&source.path, &command(nvcc, plan, source, &scratch), &scratch.path("read.d"))?;
        let was_wrapped = wrapped.is_some();
        let mut warnings = wrapped.map_or_else(|| compile(nvcc, plan, source, &scratch), Ok)?;
        let mut interface = describe(nvcc, plan, source, &scratch)?;
        // A wrapped compilation is described by a second one, which gives such symbols other names.
        if was_wrapped && interface.has_symbols_of_one_compilation() {
            warnings = compile(nvcc, plan, source, &scratch)?;
            interface = describe(nvcc, plan, source, &scratch)?;
        }
        let read = depfile::parse(&files::read_text(&scratch.path("read.d"))?);
        Ok(([files::read(&scratch.path("output"))?, warnings.into_bytes(), interface.to_bytes()], read))
    })?;
    let [output, warnings, interface] = tracked.parts;
    let warnings = files::text(warnings);
    let usage = usage::parse(&warnings, plan.module.links_device_code());
    Ok(Product { output, warnings, usage, interface, watched: tracked.watched, patches: Vec::new() })
}

fn command(nvcc: &Nvcc, plan: &Plan, source: &Source, scratch: &Scratch) -> Command {
    let mut command = nvcc.command(scratch);
    command.arg(match plan.module.kind {
        Kind::Fatbin => "-fatbin",
        Kind::Ptx => "-ptx",
        Kind::Static | Kind::Cmake => "-c",
    });
    command.args(&source.flags).args(&plan.gencode);
    let assembles = source.language == Language::Cuda && !plan.architectures.machine_code().is_empty();
    command.args(nvcc.usage_flag(plan.module.links_device_code()).filter(|_| assembles));
    command.args(["-MD", "-MF", &scratch.argument("read.d"), "-o", &scratch.argument("output"), &source.path]);
    command
}

fn compile(nvcc: &Nvcc, plan: &Plan, source: &Source, scratch: &Scratch) -> Result<String> {
    let session = nvcc.session;
    let mut command = command(nvcc, plan, source, scratch);
    if source.language == Language::Cuda {
        // Otherwise process numbers and the absolute path end up in symbols, and no two builds are alike.
        command.args(["--keep", "--keep-dir", &scratch.argument]);
        let seed = &blake3::hash(source.path.as_bytes()).to_hex()[..16];
        command.arg(format!("-Xcudafe=--orig_src_path_name=cudagen-{seed}"));
        command.args((session.machine.toolkit.version() >= SEEDED).then(|| format!("--frandom-seed=cudagen-{seed}")));
    }
    nvcc.step(&source.path, "compile", &mut command)
}

fn describe(nvcc: &Nvcc, plan: &Plan, source: &Source, scratch: &Scratch) -> Result<Interface> {
    if !plan.is_described() || plan.module.kind == Kind::Static && !plan.module.headers.is_empty() {
        return Ok(Interface::default());
    }
    // A wrapper keeps no intermediate files, and neither does a compilation of plain C or C++.
    let preprocess = |arch: Arch, extra: &[&str]| {
        let mut command = nvcc.command(scratch);
        command.arg("-E").args(&source.flags).args(extra).args([
            &gencode(arch, "compute"),
            "-o",
            &scratch.argument("text"),
            &source.path,
        ]);
        nvcc.step(&source.path, "preprocess", &mut command)?;
        files::read_text(&scratch.path("text"))
    };
    let lowest = plan.architectures.lowest();
    if plan.module.kind == Kind::Static {
        let text =
            kept(scratch, source, None, "cpp4.ii").map_or_else(|| preprocess(lowest, &["-U__CUDA_ARCH__"]), Ok)?;
        return codegen::describe_host(nvcc, source, &text, lowest);
    }

    let mut texts = Vec::new();
    for arch in plan.architectures.all() {
        texts.push(
            match ["cpp1.ii", "cudafe1.gpu", "cudafe1.stub.c", "ptx"]
                .map(|ending| kept(scratch, source, Some(arch), ending))
            {
                [Some(text), lowered, stub, Some(ptx)] => {
                    [text, lowered.unwrap_or_default(), stub.unwrap_or_default(), ptx]
                }
                _ => codegen::outline_of(nvcc, source, arch, preprocess(arch, &[])?)?,
            },
        );
    }
    let view =
        |(arch, [preprocessed, lowered, stub, ptx]): (Arch, [_; 4])| View { arch, preprocessed, lowered, stub, ptx };
    let views = plan
        .architectures
        .all()
        .into_iter()
        .zip(texts.iter().map(|texts| texts.each_ref().map(String::as_str)))
        .map(view);
    codegen::describe_device(nvcc, source, &views.collect::<Vec<_>>())
}

/// A file that `--keep` left. Its name holds the architecture only where there are several.
fn kept(scratch: &Scratch, source: &Source, arch: Option<Arch>, ending: &str) -> Option<String> {
    let stem = Path::new(&source.path).file_stem().unwrap_or_default().to_string_lossy();
    let names =
        arch.map(|arch| format!("{stem}.compute_{arch}.{ending}")).into_iter().chain([format!("{stem}.{ending}")]);
    names.into_iter().find_map(|name| files::read_text(&scratch.path(&name)).ok())
}
