//! A real compilation and a real launch, which find what no rule foresees.

use super::{Advice, Check, Status};
use crate::pipeline::{Pipeline, Resolver};
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::shell::Shell;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Destination;
use cudagen_config::toolchain::driver::DriverLibrary;
use cudagen_config::{Common, Kind, Settings};

pub(super) const COMPILE: &str = "trial compile";
const LAUNCH: &str = "trial launch";
const SOURCE: &str =
    "#include <cmath>\nextern \"C\" __global__ void trial(int *out) { *out = 6 * (int)sqrtf(49 * blockDim.x); }\n";
const ANSWER: i32 = 42;

pub(super) fn run(
    resolver: &Resolver,
    deciding: &[&Common],
    shared: &Common,
    can_try: bool,
    has_gpu: bool,
) -> [Check; 2] {
    let skipped = |name, why| Check::new(name, Status::Skipped, why);
    let unlaunched = skipped(LAUNCH, "there is nothing to launch");
    let uncached = resolver.env.with([("CUDAGEN_CACHE", Some("off".into()))]);
    let uncached = Resolver { env: &uncached, ..resolver.clone() };
    match can_try.then(|| compile(&uncached, deciding, shared, Kind::Fatbin)) {
        None => [skipped(COMPILE, "the problems above come first"), unlaunched],
        Some(Err(error)) => {
            let check = Check::problem(COMPILE, Status::Error, &error);
            let fix = check.fix.clone().unwrap_or(
                "mend what the compiler names, or get a whole toolkit: `cargo cudagen toolkit install`".into(),
            );
            [check.fix(fix), unlaunched]
        }
        Some(Ok(image)) => [
            Check::ok(COMPILE, "a kernel compiles"),
            if has_gpu { launch(resolver.env, &image) } else { skipped(LAUNCH, "there is no GPU") },
        ],
    }
}

pub(super) fn compile(resolver: &Resolver, deciding: &[&Common], shared: &Common, kind: Kind) -> Result<Vec<u8>> {
    let folder = files::temporary_dir(&std::env::temp_dir())?;
    let root = folder.path().to_owned();
    files::write(&root.join("trial.cu"), SOURCE)?;
    // Of the package's flags, only those that choose the host compiler count. Others may name the package's own files.
    let for_host_compiler =
        shared.flags.iter().filter(|flag| matches!(flag.option, Opt::CompilerBindir | Opt::AllowUnsupportedCompiler));
    let flags = Flags::nvcc(for_host_compiler.flat_map(|flag| &flag.arguments));
    let common = Common { arch: shared.arch.clone(), std: shared.std.clone(), flags, ..Common::default() };
    let mut settings = Settings { name: "trial".into(), kind, common, ..Settings::default() };
    settings.sources.entries = vec!["trial.cu".into()];
    let module = settings.to_module()?;

    let work = root.join("work");
    let file = root.join("trial.out");
    let resolver = Resolver { root, ..resolver.clone() };
    let pipeline = Pipeline::open(&resolver, deciding, &work)?;
    let selected = resolver.architectures(&pipeline.toolchain, &module.common)?;
    let library = module.name.clone();
    let destination =
        Destination { folder: work, file: Some(file.clone()), bindings: None, library, is_linked_by_rustc: false };
    pipeline.build(&[pipeline.prepare(&module, &selected, destination)?])?;
    files::read(&file)
}

fn launch(env: &Environment, image: &[u8]) -> Check {
    let problem = |words: String| Check::new(LAUNCH, Status::Warning, words);
    let Some((library, gpus)) = DriverLibrary::open(env).and_then(|library| library.gpus().map(|gpus| (library, gpus)))
    else {
        return problem("nvidia-smi shows a GPU, but the driver's library does not work".into()).fix(
            if cfg!(windows) {
                "install the NVIDIA driver again, which brings nvcuda.dll"
            } else {
                "put the folder of the driver's libcuda.so.1 in LD_LIBRARY_PATH; a container needs `--gpus all`"
            },
        );
    };
    for (index, gpu) in gpus.iter().enumerate() {
        let failure = match library.launch(index as i32, image, c"trial") {
            Ok(ANSWER) => continue,
            Ok(other) => problem(format!("GPU {index} worked out {other} in place of {ANSWER}"))
                .fix("run `nvidia-smi -q` to look for faults"),
            Err((function, status)) => {
                problem(format!("{function} failed on GPU {index} with error {status}")).fix(match status {
                    209 | 222 => {
                        Advice::command(Shell::HOST.assignment("CUDAGEN_ARCH", &gpu.capability().number().to_string()))
                    }
                    2 | 46 => "the GPU is full or in use: end what `nvidia-smi` shows running".into(),
                    _ => "mend the warnings above; `nvidia-smi` shows the driver's own state".into(),
                })
            }
        };
        return failure;
    }
    Check::ok(LAUNCH, "a kernel ran, and its result is right")
}
