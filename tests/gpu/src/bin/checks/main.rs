//! Launches every kind of kernel on a real GPU, and compares the results with the CPU's.

mod arguments;
mod bare;
mod checked;
mod corpus;
mod graphs;
#[cfg(cudagen_attributes)]
mod hopper;
#[cfg(not(cudagen_attributes))]
mod hopper {
    crate::checks!(all_checks_for_hopper);

    fn all_checks_for_hopper(_: &crate::Stream) -> crate::Outcome {
        Err(crate::Skipped("this build has no architecture from 90 on").into())
    }
}
mod launches;
mod modules;
mod reports;

use cudarc::driver::{CudaContext, CudaStream};
use std::process::ExitCode;
use std::sync::Arc;

type Outcome = Result<(), Box<dyn std::error::Error>>;
type Stream = Arc<CudaStream>;
type Check = (&'static str, fn(&Stream) -> Outcome);

/// The error of a check that this GPU or this build cannot make.
#[derive(Debug)]
struct Skipped(&'static str);

impl std::fmt::Display for Skipped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Skipped {}

macro_rules! checks {
    ($($name:ident),* $(,)?) => {
        pub const CHECKS: &[crate::Check] = &[$((stringify!($name), $name)),*];
    };
}
use checks;

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let stream = CudaContext::new(0)?.default_stream();
    let mut failed = 0;
    let checks = [
        arguments::CHECKS,
        launches::CHECKS,
        graphs::CHECKS,
        checked::CHECKS,
        bare::CHECKS,
        hopper::CHECKS,
        modules::CHECKS,
        corpus::CHECKS,
        reports::CHECKS,
    ];
    for (name, check) in checks.concat() {
        let run = std::panic::AssertUnwindSafe(|| check(&stream));
        match std::panic::catch_unwind(run).unwrap_or(Err("an assertion failed".into())) {
            Ok(()) => println!("ok      {name}"),
            Err(reason) if reason.is::<Skipped>() => println!("SKIPPED {name}: {reason}"),
            Err(reason) => {
                failed += 1;
                println!("FAILED  {name}: {reason}");
            }
        }
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
