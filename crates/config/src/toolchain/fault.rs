//! Tells a driver that is installed but does not work from a machine that has none.

use super::driver::DriverLibrary;
use super::smi;
use cudagen_base::environment::Environment;

const STUB: i32 = 34;
const REBOOT: &str = "reboot, so that the updated kernel module is loaded";
const REINSTALL: &str = "run `nvidia-smi` to see why; reboot if the driver was just updated, or else reinstall it";

/// What `cuInit` may answer, in words, with the fix.
const START_FAILURES: &[(i32, &str, &str)] = &[
    (
        STUB,
        "the libcuda that gets loaded is a toolkit's stub",
        "remove its folder from the loader's path, and install the driver",
    ),
    (803, "the driver's library and its kernel module have a version mismatch, as after an update", REBOOT),
    (
        804,
        "the forward-compatibility libcuda does not support this GPU",
        "remove cuda/compat from the loader's path, or update the host's driver; reboot if it was just updated",
    ),
];

#[derive(Clone, Debug)]
pub struct Fault {
    pub why: String,
    pub fix: &'static str,
    pub is_stub: bool,
}

/// Asks the driver's library, and `nvidia-smi` where there is no library that could answer.
pub fn find(env: &Environment) -> Option<Fault> {
    let Some(library) = DriverLibrary::open(env) else { return of_smi(env) };
    let status = library.start_failure()?;
    let known = START_FAILURES.iter().find(|(known, ..)| *known == status);
    let (_, why, fix) = known.unwrap_or(&(0, "the driver does not start", REINSTALL));
    let of_library = Fault { why: format!("{why} (error {status})"), fix, is_stub: status == STUB };
    // nvidia-smi knows more where the library is a stub, or its status has no known meaning.
    Some(if known.is_none() || of_library.is_stub { of_smi(env).unwrap_or(of_library) } else { of_library })
}

fn of_smi(env: &Environment) -> Option<Fault> {
    let said = smi::failure(env)?;
    let fix = if said.contains("mismatch") { REBOOT } else { REINSTALL };
    Some(Fault { why: format!("the driver does not work (nvidia-smi says \"{said}\")"), fix, is_stub: false })
}
