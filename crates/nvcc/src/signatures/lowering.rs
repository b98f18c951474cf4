//! Has the front end read preprocessed text only to learn from it, and not for the code.

use crate::Nvcc;
use crate::attempt::{Attempt, declined, unless_declined};
use crate::tools::Toolset;
use crate::tools::cicc::{self, Depth, FrontEnd, Intermediates};
use crate::tools::folders::Folders;
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, gencode};
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Format;
use cudagen_config::toolchain::Version;
use cudagen_exec::{Outcome, Step};

/// The first release with `--fdevice-syntax-only`.
pub(crate) const STOPS_EARLY: Version = Version::new(12, 6);

pub(crate) struct Lowering<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub flags: &'a Flags,
    pub arch: Arch,
    pub depth: Depth,
}

impl Lowering<'_> {
    pub fn run(&self, text: String, step: &Step) -> Result<Intermediates> {
        match self.try_to_run(text, step)? {
            Outcome::Succeeded(intermediates) => Ok(intermediates),
            Outcome::Failed(failure) => Err(self.nvcc.describe_failure(failure, step)),
        }
    }

    /// A text that the compiler refuses is no error.
    pub fn try_to_run(&self, text: String, step: &Step) -> Result<Outcome<Intermediates>> {
        // `-x cu` would make nvcc preprocess the text again.
        let flags = Flags::nvcc(self.flags.without(Opt::Language)).with([&gencode(self.arch, "compute"), "-w"]);
        let explain = |reason| {
            self.nvcc.messages().explain(&step.subject, format_args!("nvcc reads its declarations, because {reason}"));
        };
        match unless_declined(self.with_cicc(&flags, &text, step), explain)? {
            Some(outcome) => Ok(outcome),
            None => self.with_nvcc(&flags, text, step),
        }
    }

    /// As a pure action, whose result serves other machines too.
    fn with_cicc(&self, flags: &Flags, text: &str, step: &Step) -> Attempt<Outcome<Intermediates>> {
        let nvcc = self.nvcc;
        if nvcc.toolchain.target.is_msvc() != cfg!(windows) {
            return Err(declined("the phases are not known for this target"));
        }
        let tools = Toolset::new(nvcc.compilers(), flags, Format::Fatbin)?;
        let target = tools.script.targets.iter().find(|target| target.name == self.arch.to_string());
        let target = target.ok_or_else(|| declined("nvcc compiles for other architectures"))?;
        let hidden =
            Folders::of_project(&[nvcc.root()], &target.preprocess, |path| nvcc.header_folders.is_system(path))
                .with(&tools.system_folders);
        let action = cicc::action(&tools, target, text.to_owned(), &hidden, self.depth, cicc::Names::default())?
            .keeping_failure();
        Ok(match nvcc.executor.execute(&action, step)? {
            Outcome::Succeeded(result) => {
                Outcome::Succeeded(FrontEnd::read(result, &hidden, nvcc.root())?.intermediates)
            }
            Outcome::Failed(mut failure) => {
                failure.finished.stderr = hidden.shown(&failure.finished.stderr);
                Outcome::Failed(failure)
            }
        })
    }

    fn with_nvcc(&self, flags: &Flags, text: String, step: &Step) -> Result<Outcome<Intermediates>> {
        let stops_early = self.depth == Depth::Lowering && self.nvcc.toolchain.toolkit.version() >= STOPS_EARLY;
        let action = (self.nvcc.action_for_one_architecture().args(flags.arguments()))
            .args(stops_early.then_some("--fdevice-syntax-only"))
            .args(["-fatbin", "--keep"])
            .output("--keep-dir", "")
            .output("-o", "unused")
            .input("unit.cup", text.into_bytes());
        Ok(match self.nvcc.executor.run(&action, step)? {
            Outcome::Succeeded(outputs) => {
                let read = |ending: &str| outputs.text(&format!("unit.{ending}"));
                Outcome::Succeeded(Intermediates {
                    lowered: read("cudafe1.gpu")?,
                    stub: read("cudafe1.stub.c")?,
                    ptx: read("ptx")?,
                })
            }
            Outcome::Failed(failure) => Outcome::Failed(failure),
        })
    }
}
