//! Compiles one source, unless its result is stored.

use super::depfile;
use super::nvcc::{Nvcc, Scratch};
use crate::arch::Arch;
use crate::bind::{self, Interface, View};
use crate::config::Kind;
use crate::config::sources::Language;
use crate::error::Result;
use crate::files;
use crate::plan::{Plan, Source};
use std::path::{Path, PathBuf};

/// What is known about a source whose output has been written.
pub(crate) struct Compiled {
    pub interface: Interface,
    /// The files that it included.
    pub read: Vec<PathBuf>,
}

pub(crate) fn source(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Compiled> {
    let session = nvcc.session;
    let described = plan.outputs.bindings.is_some() && plan.module.kind != Kind::Ptx;
    let purpose = format!("{:?} {described} {}", plan.module.kind, plan.module.headers.is_empty());
    let key = nvcc.key("compile").with(purpose).with(&source.path).with_all(&source.flags).with_all(&plan.gencode);
    let tracked =
        session.inputs.remember(&session.store, key, &nvcc.search_path, || run(nvcc, plan, source, described))?;

    let [output, warnings, interface] = tracked.parts;
    files::write(&source.output, output)?;
    session.report.relay(&files::text(warnings));
    session.watch(&tracked.watched);
    Ok(Compiled { interface: Interface::from_bytes(&interface)?, read: tracked.watched })
}

fn run(nvcc: &Nvcc, plan: &Plan, source: &Source, described: bool) -> Result<([Vec<u8>; 3], Vec<PathBuf>)> {
    nvcc.session.report.note(format!("compiling {}", source.path));
    let scratch = nvcc.scratch()?;
    let is_cuda = source.language == Language::Cuda;
    let mut command = nvcc.command(&scratch);
    command.arg(match plan.module.kind {
        Kind::Fatbin => "-fatbin",
        Kind::Ptx => "-ptx",
        Kind::Static | Kind::Cmake => "-c",
    });
    command.args(&source.flags).args(&plan.gencode);
    if described && is_cuda {
        command.args(["--keep", "--keep-dir", &scratch.argument]);
    }
    command.args(["-MD", "-MF", &scratch.argument("read.d"), "-o", &scratch.argument("output"), &source.path]);
    let warnings = nvcc.run(&mut command, &format!("nvcc could not compile {}", source.path))?;
    let read = depfile::parse(&files::read_text(&scratch.path("read.d"))?);

    let interface = match (described, plan.module.kind) {
        (false, _) => Interface::default(),
        (_, Kind::Fatbin) => bind::describe_device(nvcc, source, &views(&scratch, plan, source))?,
        _ if !plan.module.headers.is_empty() => Interface::default(),
        _ if is_cuda => {
            let host_text = kept(&scratch, source, None, "cpp4.ii");
            bind::describe_host(nvcc, source, &host_text, &views(&scratch, plan, source)[0])?
        }
        _ => {
            let mut command = nvcc.command(&scratch);
            command.arg("-E").args(&source.flags).args(&plan.gencode[..1]).args([
                "-o",
                &scratch.argument("text"),
                &source.path,
            ]);
            nvcc.run(&mut command, &format!("nvcc could not preprocess {}", source.path))?;
            bind::list_host_functions(nvcc, source, &scratch.path("text"))?
        }
    };
    Ok(([files::read(&scratch.path("output"))?, warnings.into_bytes(), interface.to_bytes()], read))
}

fn views(scratch: &Scratch, plan: &Plan, source: &Source) -> Vec<View> {
    let view = |arch| {
        let path = |ending| kept(scratch, source, Some(arch), ending);
        View {
            arch,
            preprocessed: path("cpp1.ii"),
            lowered: path("cudafe1.gpu"),
            stub: path("cudafe1.stub.c"),
            ptx: path("ptx"),
        }
    };
    plan.architectures.all().into_iter().map(view).collect()
}

/// A file that `--keep` left. Its name holds the architecture only where there are several.
fn kept(scratch: &Scratch, source: &Source, arch: Option<Arch>, ending: &str) -> PathBuf {
    let stem = Path::new(&source.path).file_stem().unwrap_or_default().to_string_lossy();
    let specific = arch.map(|arch| scratch.path(&format!("{stem}.compute_{arch}.{ending}")));
    specific.filter(|path| path.is_file()).unwrap_or_else(|| scratch.path(&format!("{stem}.{ending}")))
}
