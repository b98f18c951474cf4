//! The later phases: from canonical text to PTX, to machine code, to one fatbin.

use super::Job;
use crate::arch::{Arch, Features, gencode};
use crate::base::codec::{Bytes, codec};
use crate::base::error::{Error, ErrorKind, Result};
use crate::config::flags::Opt;
use crate::cpp::canonical;
use crate::exec::{Action, Tool};
use crate::nvcc::compile::last_time;
use crate::nvcc::signatures::{self, Intermediates};
use crate::nvcc::stage::{Kernels, Stage};
use crate::plan::Format;
use crate::toolchain::Version;

const PTX_FILE: &str = "unit.ptx";
/// Stands for the PTX file in cached warnings, because its real path differs in every run.
const PTX_PLACEHOLDER: &str = "\0";

/// One architecture's text, compiled.
pub(super) struct ForArch {
    arch: Arch,
    pub intermediates: Intermediates,
    /// The machine code, unless only PTX is wanted for this architecture.
    cubin: Option<Vec<u8>>,
    pub warnings: String,
}

struct FrontEnd {
    intermediates: Intermediates,
    warnings: String,
}
codec! { struct FrontEnd { intermediates, warnings } }

struct Assembled {
    cubin: Bytes,
    warnings: String,
}
codec! { struct Assembled { cubin, warnings } }

/// Changes PTX before it is assembled, or refuses it.
pub(super) type PtxFilter<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// Architectures whose text goes through the front end once for all of them.
struct Group<'a> {
    text: &'a str,
    members: Vec<Arch>,
}

impl Job<'_> {
    /// Compiles each architecture's text. Returns the fatbin or the PTX, and what became of each text.
    pub(super) fn image(
        &self,
        texts: &[(Arch, &str)],
        kernels: Kernels,
        filter: PtxFilter,
    ) -> Result<(Vec<u8>, Vec<ForArch>)> {
        let groups = groups(texts, self.nvcc.toolchain.toolkit.version());
        let cost = last_time(self.nvcc, self.source).unwrap_or_else(|| super::time_for_text(texts[0].1));
        let compiled = self.nvcc.executor.jobs.map(
            &groups,
            |group| cost + group.members.len() as u64,
            |group| self.compile_group(group, kernels, filter, cost),
        );
        let mut compiled: Vec<_> = Error::gather(compiled)?.into_iter().flatten().collect();
        compiled.sort_by_key(|one| one.arch);
        let image = match self.plan.recipe.format {
            Format::Ptx => compiled[0].intermediates.ptx.clone().into_bytes(),
            Format::Fatbin | Format::Object => self.bundle(&compiled)?,
        };
        Ok((image, compiled))
    }

    fn compile_group(&self, group: &Group, kernels: Kernels, filter: PtxFilter, cost: u64) -> Result<Vec<ForArch>> {
        let front_end = self.front_end(group.members[0], group.text, kernels)?;
        let Intermediates { lowered, stub, ptx } = &front_end.intermediates;
        let ptx = filter(ptx).ok_or_else(|| Error::new(ErrorKind::Internal, "the kernels cannot be compiled apart"))?;
        let finish = |arch: &Arch| {
            let (ptx, mut warnings, mut cubin) =
                (retargeted(&ptx, group.members[0], *arch), front_end.warnings.clone(), None);
            if self.plan.architectures.machine_code().contains(arch) {
                let assembled = self.assemble(*arch, &ptx, kernels)?;
                warnings += "\n\n";
                warnings += &assembled.warnings.replace(PTX_PLACEHOLDER, &format!("{} (PTX)", self.source.path));
                cubin = Some(assembled.cubin.0);
            }
            let intermediates = Intermediates { lowered: lowered.clone(), stub: stub.clone(), ptx };
            Ok(ForArch { arch: *arch, intermediates, cubin, warnings })
        };
        // Assembling takes about a quarter of the front end's time.
        Error::gather(self.nvcc.executor.jobs.map(&group.members, |_| cost / 4, finish))
    }

    fn front_end(&self, arch: Arch, text: &str, kernels: Kernels) -> Result<FrontEnd> {
        let path = &self.source.path;
        // nvcc names internal symbols after the path and the first external definition, or else at
        // random. With both fixed, they are the same for every architecture, slice and folder.
        let anchor = format!("void cudagen_{}() {{}}\n", &blake3::hash(path.as_bytes()).to_hex()[..8]);
        let action =
            signatures::front_end_action(self.nvcc, &self.source.flags, arch, anchor + &canonical::numbered(text))
                .arg("-Xcudafe=--orig_src_path_name=unit");
        self.nvcc.cached(&action, &Stage::FrontEnd(kernels).for_arch(path, arch), |outputs| {
            Ok(FrontEnd { intermediates: Intermediates::read(outputs)?, warnings: outputs.printed.clone() })
        })
    }

    fn assemble(&self, arch: Arch, ptx: &str, kernels: Kernels) -> Result<Assembled> {
        let action = (self.nvcc.action())
            .args(self.source.flags.without(Opt::Language))
            .args(["-cubin", &gencode(arch, "sm")])
            .args(self.nvcc.usage_flag(false))
            .output("-o", "unit.cubin")
            .input(PTX_FILE, ptx.as_bytes());
        self.nvcc.cached(&action, &Stage::Assemble(kernels).for_arch(&self.source.path, arch), |outputs| {
            let warnings = outputs.printed.replace(&outputs.scratch.argument(PTX_FILE), PTX_PLACEHOLDER);
            Ok(Assembled { cubin: Bytes(outputs.bytes("unit.cubin")?), warnings })
        })
    }

    fn bundle(&self, compiled: &[ForArch]) -> Result<Vec<u8>> {
        let program = self.nvcc.toolchain.toolkit.tool("fatbinary");
        let tool =
            Tool::simple(program.ok_or_else(|| Error::new(ErrorKind::Toolchain, "the toolkit has no fatbinary"))?);
        let mut action = Action::new(&tool).in_scratch().arg("--create=image").args(self.bundle_options()?);
        for ForArch { arch, intermediates, cubin, .. } in compiled {
            let ptx = self.plan.architectures.ptx().contains(arch).then_some(("ptx", intermediates.ptx.as_bytes()));
            for (kind, bytes) in cubin.as_deref().map(|cubin| ("elf", cubin)).into_iter().chain(ptx) {
                let file = format!("{arch}.{kind}");
                action = action.unlisted_input(&file, bytes).arg(format!("--image3=kind={kind},sm={arch},file={file}"));
            }
        }
        self.nvcc.executor.run_quick(&action, "fatbinary failed")?.bytes("image")
    }

    /// What nvcc would tell fatbinary apart from the files: the compression, and options for the driver's JIT.
    fn bundle_options(&self) -> Result<Vec<String>> {
        let (nvcc, executor) = (self.nvcc, self.nvcc.executor);
        let action = nvcc.action().args(self.source.flags.arguments()).args(&self.plan.gencode);
        let action = action.args(["--dryrun", "--keep", "-fatbin", "unit.cu"]);
        executor.cache.memoize(&action, || {
            let steps = executor.run_quick(&action, "nvcc did not list its steps")?.printed;
            fatbinary_options(&steps)
                .ok_or_else(|| Error::new(ErrorKind::Internal, "nvcc calls fatbinary in an unknown way"))
        })
    }
}

/// For equal text, the front end gives the plain 8.x architectures the same PTX but for its `.target` line.
fn groups<'a>(texts: &[(Arch, &'a str)], toolkit: Version) -> Vec<Group<'a>> {
    let is_checked_release = matches!(toolkit.major, 12 | 13);
    let can_share =
        |arch: Arch| is_checked_release && arch.features() == Features::Plain && arch.capability().major == 8;
    let mut groups: Vec<Group> = Vec::new();
    for &(arch, text) in texts {
        match groups.iter_mut().find(|group| can_share(group.members[0]) && can_share(arch) && group.text == text) {
            Some(group) => group.members.push(arch),
            None => groups.push(Group { text, members: vec![arch] }),
        }
    }
    groups
}

fn retargeted(ptx: &str, from: Arch, to: Arch) -> String {
    ptx.replacen(&format!("\n.target sm_{from}"), &format!("\n.target sm_{to}"), 1)
}

/// Reads fatbinary's options, without its files, from what `nvcc --dryrun` prints.
fn fatbinary_options(steps: &str) -> Option<Vec<String>> {
    let line =
        steps.lines().find_map(|line| line.strip_prefix("#$ fatbinary ")).filter(|line| line.contains("--image3="))?;
    let names_a_file = |argument: &String| argument.starts_with("--create") || argument.starts_with("--image3=");
    Some(shlex::split(line)?.into_iter().filter(|argument| !names_a_file(argument)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nvcc::captured;

    fn arch(name: &str) -> Arch {
        Arch::parse(name).unwrap()
    }

    #[test]
    fn only_the_8_family_with_equal_text_shares_a_front_end() {
        let texts = [("75", "a"), ("80", "a"), ("86", "a"), ("87", "b"), ("89", "a"), ("90", "a")]
            .map(|(name, text)| (arch(name), text));
        let members = |toolkit| {
            let names = groups(&texts, toolkit).into_iter().map(|group| crate::base::text::join(group.members, "+"));
            names.collect::<Vec<_>>()
        };
        assert_eq!(members(Version::new(13, 0)), ["75", "80+86+89", "87", "90"]);
        assert_eq!(members(Version::new(14, 0)).len(), texts.len(), "a release that nobody has checked");
    }

    #[test]
    fn shared_ptx_differs_only_in_its_target() {
        let ptx = captured("unit.ptx");
        let moved = retargeted(&ptx, arch("80"), arch("86"));
        let changed: Vec<_> = ptx.lines().zip(moved.lines()).filter(|(old, new)| old != new).collect();
        assert_eq!(changed, [(".target sm_80", ".target sm_86")]);
    }

    #[test]
    fn fatbinary_gets_the_options_that_nvcc_would_give_it() {
        let options = fatbinary_options(&captured("dryrun.txt")).unwrap();
        assert_eq!(options, ["-64", "--cicc-cmdline=-ftz=0 -prec_div=1 -prec_sqrt=1 -fmad=1 ", "--compress-mode=size"]);
        assert_eq!(fatbinary_options("#$ fatbinary --image=profile=sm_80,file=a\n"), None);
    }
}
