//! Launches every kind of kernel on a real GPU, and compares the results with the CPU's.

mod arguments;
mod checked;
mod corpus;
mod graphs;
#[cfg(cudagen_attributes)]
mod hopper;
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
const SKIPPED: &str = "skipped";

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
        #[cfg(cudagen_attributes)]
        hopper::CHECKS,
        modules::CHECKS,
        corpus::CHECKS,
        reports::CHECKS,
    ];
    for (name, check) in checks.concat() {
        let run = std::panic::AssertUnwindSafe(|| check(&stream).map_err(|error| error.to_string()));
        match std::panic::catch_unwind(run).unwrap_or(Err("an assertion failed".into())) {
            Ok(()) => println!("ok      {name}"),
            Err(reason) if reason == SKIPPED => println!("SKIPPED {name}"),
            Err(reason) => {
                failed += 1;
                println!("FAILED  {name}: {reason}");
            }
        }
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
