//! Examines everything that a build or a launch needs. Each problem comes with its fix.

mod check;
pub(super) mod command;
mod remote;
mod runtime;
mod tools;
mod trial;

use crate::pipeline::Resolver;
use check::{Advice, Check, Status};
use cudagen_base::error::Error;
use cudagen_base::shell::Shell;
use cudagen_config::Settings;
use cudagen_config::manifest::{self, Manifest};
use cudagen_config::toolchain::{Target, Toolchain, driver, fault};

/// The package's settings count where this runs in one.
fn examine(resolver: Resolver) -> Vec<Check> {
    let env = resolver.env;
    let mut checks = Vec::new();
    let manifest = manifest::find(&resolver.root)
        .map(|path| Ok((Manifest::read(&path)?, path.with_file_name(""))))
        .transpose()
        .unwrap_or_else(|error| {
            checks.push(Check::problem("manifest", Status::Error, &error));
            None
        });
    let (manifest, root) = manifest.unwrap_or((Manifest::default(), resolver.root.clone()));
    let resolver = &Resolver { root, ..resolver };
    // The modules behind features may never be built here.
    let modules: Vec<&Settings> =
        manifest.modules.iter().filter(|module| module.common.required_features.is_empty()).collect();
    let deciding = Vec::from_iter(modules.iter().chain([&&manifest.shared]).map(|module| &module.common));

    let toolchain = resolver.toolchain(&deciding);
    checks.push(tools::toolkit(resolver, &deciding, &toolchain));
    let can_do_without = !modules.is_empty() && modules.iter().all(|module| module.common.optional == Some(true));
    if let Some(check) =
        checks.last_mut().filter(|_| can_do_without && toolchain.as_ref().is_err_and(Error::is_toolkit_missing))
    {
        check.status = Status::Warning;
        check.details.push("this package's modules are optional, so builds leave them out".into());
    }
    let toolchain: Option<Toolchain> = toolchain.ok();
    let (driver, gpus) = driver::detect(env);
    let mut chosen = None;
    if let Some(toolchain) = &toolchain {
        checks.push(tools::host_compiler(env, toolchain, &manifest.shared.common));
        checks.extend(tools::glibc(env, toolchain, &manifest.shared.common));
        let selected = resolver.architectures(toolchain, &manifest.shared.common);
        checks.push(match &selected {
            Ok(selected) => Check::ok("architectures", format!("{selected}, chosen by {}", selected.origin())),
            Err(error) => Check::problem("architectures", Status::Error, error),
        });
        chosen = selected.ok();
        checks.extend(
            modules.iter().filter(|_| chosen.is_some()).filter_map(|module| tools::module(resolver, toolchain, module)),
        );
    }
    let fault = fault::find(env);
    checks.push(runtime::driver(fault.as_ref(), driver.as_ref(), toolchain.as_ref()));
    checks.extend(runtime::stub(env));
    checks.extend(runtime::gpus(env, &gpus, driver.is_some(), fault.is_some(), toolchain.as_ref(), chosen.as_ref()));
    checks.push(tools::cmake(env, &Target::detect(env), &modules));
    checks.push(tools::libclang(&modules));
    let can_try = toolchain.is_some()
        && checks
            .iter()
            .all(|check| check.status != Status::Error || !["host compiler", "architectures"].contains(&check.name));
    checks.extend(trial::run(resolver, &deciding, &manifest.shared.common, can_try, !gpus.is_empty()));

    let can_compile = checks.iter().any(|check| check.name == trial::COMPILE && check.status == Status::Ok);
    checks.extend(remote::run(resolver, &deciding, &manifest.shared.common, can_compile));

    // The trial has the last word, since distributions patch those headers in their own ways.
    if can_compile {
        for check in checks.iter_mut().filter(|check| check.name == "glibc" && check.status == Status::Error) {
            *check = Check::ok("glibc", "newer than this toolkit expects, but the trial compiles");
        }
    }
    checks
}

/// The commands that install a release and choose it.
fn switch_to_toolkit(release: &str) -> String {
    let install = format!("cargo cudagen toolkit install {release}");
    Shell::HOST.sequence(&[&install, &Shell::HOST.assignment("CUDAGEN_TOOLKIT", release)])
}
