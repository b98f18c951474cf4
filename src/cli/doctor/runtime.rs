//! The checks of what launches need. None of them stops a build.

use super::{Advice, Check, Status};
use cudagen_base::environment::Environment;
use cudagen_base::process;
use cudagen_base::shell::Shell;
use cudagen_config::arch::{self, Arch, Architectures, Support};
use cudagen_config::toolchain::fault::Fault;
use cudagen_config::toolchain::{Driver, Gpu, Toolchain, releases};
use std::path::{Path, PathBuf};

pub(super) fn driver(fault: Option<&Fault>, driver: Option<&Driver>, toolchain: Option<&Toolchain>) -> Check {
    let toolkit = toolchain.map(|toolchain| toolchain.toolkit.version());
    let needs = toolkit.map(|toolkit| {
        let [code, ptx] = [releases::for_machine_code(toolkit), toolkit].map(releases::driver_name);
        format!("the lowest driver for this toolkit's machine code is {code}, and for its PTX {ptx}")
    });
    let check = match (fault, driver.map(Driver::cuda_version)) {
        (Some(fault), _) => Check::new("driver", Status::Warning, &fault.why).fix(fault.fix),
        (None, None) => Check::new("driver", Status::Skipped, "none; programs can be built here, but not run"),
        (None, Some(driver)) => match toolkit.filter(|toolkit| *toolkit > driver) {
            None => Check::ok("driver", format!("supports CUDA {driver}")),
            Some(toolkit) => {
                let loads = if toolkit.major > driver.major {
                    "nothing that it builds loads here"
                } else {
                    "its machine code loads here (minor-version compatibility), but its PTX does not"
                };
                let older = match driver.major {
                    13.. => super::switch_to_toolkit(&driver.to_string()),
                    _ => format!("conda install -c conda-forge cuda-nvcc cuda-cudart-dev cuda-version={driver}"),
                };
                Check::new(
                    "driver",
                    Status::Warning,
                    format!("supports CUDA {driver}, and the toolkit is {toolkit}: {loads}"),
                )
                .fix(Advice::command(older).introduced_by(format!(
                    "update the driver to {} or later, or run:",
                    releases::driver_name(toolkit)
                )))
            }
        },
    };
    Check { details: needs.into_iter().map(Advice::from).collect(), ..check }
}

/// Programs ask for `libcuda.so.1`, and those that load the driver themselves often for `libcuda.so`.
pub(super) fn stub(env: &Environment) -> Option<Check> {
    let is_stub = |path: &Path| {
        path.canonicalize().is_ok_and(|real| {
            real.is_file() && [path, &real].iter().any(|path| path.with_file_name("").ends_with("stubs"))
        })
    };
    let folders: Vec<PathBuf> =
        env.raw("LD_LIBRARY_PATH").map(|list| std::env::split_paths(list).collect()).unwrap_or_default();
    let holds_stub = |folder: &PathBuf| ["libcuda.so", "libcuda.so.1"].iter().any(|name| is_stub(&folder.join(name)));
    let problem = |place: &Path| {
        Check::new(
            "loader path",
            Status::Warning,
            format!("{} is for linking only; a program that loads it fails with error 34", place.display()),
        )
    };
    if let Some(folder) = folders.iter().find(|folder| holds_stub(folder)) {
        let others = std::env::join_paths(folders.iter().filter(|folder| !holds_stub(folder))).unwrap_or_default();
        let fix = if others.is_empty() {
            "unset LD_LIBRARY_PATH".into()
        } else {
            Shell::HOST.assignment("LD_LIBRARY_PATH", &others.to_string_lossy())
        };
        return Some(problem(&folder.join("libcuda.so")).fix_by_running(fix));
    }
    let ldconfig = env.which("ldconfig").or_else(|| env.which("/sbin/ldconfig"))?;
    let cache = process::capture(env.command(ldconfig).arg("-p")).ok()?.stdout;
    let mut known = cache
        .lines()
        .filter(|line| line.contains("libcuda.so"))
        .filter_map(|line| Some(Path::new(line.split_once(" => ")?.1)));
    Some(match known.find(|path| is_stub(path)) {
        Some(path) => {
            problem(path).fix("remove that link, or its folder from /etc/ld.so.conf.d, then run `sudo ldconfig`")
        }
        None => Check::ok("loader path", "holds no stub of libcuda"),
    })
}

pub(super) fn gpus(
    env: &Environment,
    gpus: &[Gpu],
    has_driver: bool,
    has_fault: bool,
    toolchain: Option<&Toolchain>,
    chosen: Option<&Architectures>,
) -> Vec<Check> {
    if gpus.is_empty() {
        return vec![match env.raw("CUDA_VISIBLE_DEVICES") {
            _ if has_fault => Check::new("GPU", Status::Skipped, "not known until the driver works"),
            _ if !has_driver => Check::new("GPU", Status::Skipped, "none"),
            Some(list) => {
                Check::new("GPU", Status::Warning, format!("none is visible under CUDA_VISIBLE_DEVICES={list:?}"))
                    .fix(Shell::HOST.removal("CUDA_VISIBLE_DEVICES"))
            }
            None => Check::new("GPU", Status::Warning, "the driver shows none")
                .fix("run `nvidia-smi` to see why; a container needs `--gpus all`"),
        }];
    }
    let check = |gpu: &Gpu| {
        let capability = gpu.capability();
        let name = format!("{}, compute capability {capability}", gpu.name());
        let Some(Toolchain { toolkit, .. }) = toolchain else { return Check::ok("GPU", name) };
        let warning = |words: String| Check::new("GPU", Status::Warning, format!("{name}: {words}"));
        let runs = |list: Vec<Arch>, test: fn(Arch, _) -> bool| list.into_iter().any(|arch| test(arch, capability));
        if !runs(toolkit.supported_architectures(), Arch::code_runs_on) {
            let hint = arch::toolkit_hint(Arch::plain(capability)).map(|hint| format!("; {hint}")).unwrap_or_default();
            let check = warning(format!("CUDA {} has no machine code for it{hint}", toolkit.version()));
            return check.fix_by_running(match runs(toolkit.supported_architectures(), Arch::ptx_runs_on) {
                true => "cargo cudagen toolkit install",
                false => "conda install -c conda-forge cuda-nvcc cuda-cudart-dev cuda-version=12.9",
            });
        }
        let words = match chosen.map(|chosen| chosen.support_for(capability)) {
            Some(Support::None) => "nothing that it can run",
            Some(Support::Ptx) => "only PTX for it, which the driver must compile",
            Some(Support::MachineCode) | None => return Check::ok("GPU", name),
        };
        warning(format!("the chosen architectures have {words}"))
            .fix_by_running(Shell::HOST.assignment("CUDAGEN_ARCH", &capability.number().to_string()))
    };
    gpus.iter().map(check).collect()
}
