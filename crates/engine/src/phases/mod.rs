//! Compiles CUDA in nvcc's own phases, and caches each phase for each architecture.
//!
//! A `job` is one source with nvcc's commands for it, and `preprocess` makes its texts. `device` takes each
//! architecture's text through `front_end`, `edits` and `image`. An edit to code with line information also needs
//! `renumbering`, and one to relocatable code an `overlay`. For an object, `host` compiles the rest, and `embed`
//! joins the halves. A shared cache hands over the device half's results as one `batch`. `msvc` has all that differs
//! where the host compiler is cl.exe.
//!
//! Any step may decline. Plain nvcc then does the work, and has the last word on whether the source is wrong.

mod addresses;
mod batch;
mod call_graph;
mod debug_info;
mod debug_paths;
mod declarations;
mod device;
mod edits;
mod eligibility;
pub mod embed;
mod fingerprint;
mod front_end;
pub(crate) mod host;
mod host_compiler;
pub mod host_side;
mod image;
pub(crate) mod job;
mod line_table;
mod merge;
pub(super) mod module;
mod msvc;
pub mod object;
mod outline;
mod overlay;
mod pieces;
mod preprocess;
mod ptx;
mod remarks;
mod renumbering;
mod slice;
mod split;
mod stub;
mod tag;

pub use overlay::REPLACED;

use cudagen_base::error::Error;
use cudagen_exec::Executor;
use cudagen_nvcc::attempt::{Attempt, Stop};

/// The phases' result, or else that of plain nvcc. A phase that fails where nvcc succeeds is a fault of cudagen's own.
pub(crate) fn or_plain<T, E: From<Error>>(
    executor: &Executor,
    source: &str,
    in_phases: Attempt<T>,
    plain: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let explain = |reason| executor.fall_back(source, format_args!("plain nvcc compiles it, because {reason}"));
    match in_phases {
        Ok(value) => Ok(value),
        Err(Stop::Failed(error)) => Err(error.into()),
        Err(Stop::Declined(reason)) => {
            explain(&reason);
            plain()
        }
        Err(Stop::Rejected(reason)) => {
            explain(&reason);
            let value = plain()?;
            executor.messages.warn(format!("{source} is rebuilt slowly, by a fault of cudagen's: {reason}"));
            Ok(value)
        }
    }
}

/// The parsers in this folder must take any text without a panic.
pub fn parse_everything(text: &str) {
    use cudagen_base::shell::Shell;
    use cudagen_nvcc::tools::script::{SOURCE, Script};
    let analysis = cudagen_cpp::kernels::analyse(text, |file| file.starts_with('/'));
    let all = fingerprint::of(text, &analysis, true);
    drop([Shell::Posix, Shell::Windows].map(|shell| Script::parse(text, SOURCE, shell)));
    drop(cudagen_cpp::msvc::normalised(text, &cudagen_base::files::with_slashes));
    drop(slice::tagged(text, &analysis.bodies, &slice::GNU));
    drop(slice::sliced(text, &analysis.bodies, &all, &Default::default(), true, &slice::GNU));
    drop(merge::merge(&[(text, &Default::default()); 2], &all.linkage));
    drop((addresses::any_escapes(text, &all.linkage), remarks::current(text, |_| Some(true))));
    let renumbering = renumbering::Renumbering::between(text, "", "/".as_ref());
    drop(renumbering.map(|renumbering| renumbering.apply(text, &all.linkage, &|_| true)));
}
