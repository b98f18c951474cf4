//! A real compilation and a real launch, which find what no rule foresees.

use super::{Advice, Check, Status};
use crate::base::environment::Environment;
use crate::base::error::Result;
use crate::base::files;
use crate::config::Module;
use crate::pipeline;
use crate::pipeline::session::Setting;
use crate::plan::Outputs;
use crate::toolchain::driver::DriverLibrary;

pub(super) const COMPILE: &str = "trial compile";
const LAUNCH: &str = "trial launch";
const SOURCE: &str =
    "#include <cmath>\nextern \"C\" __global__ void trial(int *out) { *out = 6 * (int)sqrtf(49 * blockDim.x); }\n";
const ANSWER: i32 = 42;

pub(super) fn run(
    setting: &Setting,
    deciding: &[&Module],
    shared: &Module,
    can_try: bool,
    has_gpu: bool,
) -> [Check; 2] {
    let skipped = |name, why| Check::new(name, Status::Skipped, why);
    let unlaunched = skipped(LAUNCH, "there is nothing to launch");
    match can_try.then(|| compile(setting, deciding, shared)) {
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
            if has_gpu { launch(setting.env, &image) } else { skipped(LAUNCH, "there is no GPU") },
        ],
    }
}

fn compile(setting: &Setting, deciding: &[&Module], shared: &Module) -> Result<Vec<u8>> {
    let folder = files::temporary_dir(&std::env::temp_dir())?;
    let (root, env) = (folder.path().to_owned(), setting.env.with([("CUDAGEN_CACHE", Some("off".into()))]));
    files::write(&root.join("trial.cu"), SOURCE)?;
    let module = Module {
        name: "trial".into(),
        sources: vec!["trial.cu".into()],
        arch: shared.arch.clone(),
        std: shared.std.clone(),
        ..Module::default()
    };
    let module = Module {
        flags: shared
            .flags
            .iter()
            .filter(|flag| flag.contains("-ccbin=") || flag.ends_with("-allow-unsupported-compiler"))
            .cloned()
            .collect(),
        ..module
    };
    let session = Setting { env: &env, root: root.clone(), ..*setting }.open(deciding, &root.join("work"))?;
    let file = root.join("trial.fatbin");
    let outputs =
        Outputs { folder: root.join("work"), file: Some(file.clone()), bindings: None, library: module.name.clone() };
    pipeline::build(&session, &[pipeline::prepare(&session, &module, &session.architectures(&module)?, outputs)?])?;
    files::read(&file)
}

fn launch(env: &Environment, image: &[u8]) -> Check {
    let problem = |words: String| Check::new(LAUNCH, Status::Warning, words);
    let Some((library, gpus)) = DriverLibrary::open(env).and_then(|library| library.gpus().map(|gpus| (library, gpus)))
    else {
        return problem("nvidia-smi shows a GPU, but the driver's library does not work".into())
            .fix("put the folder of the driver's libcuda.so.1 in LD_LIBRARY_PATH; a container needs `--gpus all`");
    };
    for (index, gpu) in gpus.iter().enumerate() {
        let failure = match library.launch(index as i32, image, c"trial") {
            Ok(ANSWER) => continue,
            Ok(other) => problem(format!("GPU {index} worked out {other} in place of {ANSWER}"))
                .fix("run `nvidia-smi -q` to look for faults"),
            Err((function, status)) => {
                problem(format!("{function} failed on GPU {index} with error {status}")).fix(match status {
                    209 | 222 => Advice::command(format!("export CUDAGEN_ARCH={}", gpu.capability().number())),
                    2 | 46 => "the GPU is full or in use: end what `nvidia-smi` shows running".into(),
                    _ => "mend the warnings above; `nvidia-smi` shows the driver's own state".into(),
                })
            }
        };
        return failure;
    }
    Check::ok(LAUNCH, "a kernel ran, and its result is right")
}
