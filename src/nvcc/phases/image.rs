//! The later stages: from canonical text to PTX, to machine code, to one fatbin.

use super::Job;
use crate::arch::{Arch, Features, gencode};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use crate::config::Kind;
use crate::cpp::canonical;
use crate::plan::flags::without_language;

/// What the front end made of one architecture's text.
#[derive(Clone)]
pub(super) struct Front {
    pub ptx: String,
    pub lowered: String,
    pub stub: String,
    pub warnings: String,
}

/// Changes PTX before it is assembled, or refuses it.
pub(super) type Filter<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

impl Job<'_> {
    /// The module's kind of output, and each text's front. `what` says which kernels these are.
    pub(super) fn image(&self, texts: &[(Arch, &str)], what: &str, filter: Filter) -> Result<(Vec<u8>, Vec<Front>)> {
        let jobs = &self.nvcc.session.jobs;
        let mut groups: Vec<(&str, Vec<Arch>)> = Vec::new();
        for (arch, text) in texts {
            match groups.iter_mut().find(|(other, members)| self.share_ptx(members[0], *arch) && other == text) {
                Some((_, members)) => members.push(*arch),
                None => groups.push((text, vec![*arch])),
            }
        }
        let cost = self.nvcc.remembered_time(&self.source.path).unwrap_or_else(|| super::guess_time(texts[0].1));
        let built = jobs.map(
            &groups,
            |(_, members)| cost + members.len() as u64,
            |(text, members)| {
                let shared = self.front(members[0], text, what)?;
                let ptx = filter(&shared.ptx)
                    .ok_or_else(|| Error::new(ErrorKind::Internal, "the kernels cannot be compiled apart"))?;
                // Assembling takes about a quarter of the front end's time.
                Error::gather(jobs.map(
                    members,
                    |_| cost / 4,
                    |arch| {
                        let target = |arch: Arch| format!("\n.target sm_{arch}");
                        let mut front =
                            Front { ptx: ptx.replacen(&target(members[0]), &target(*arch), 1), ..shared.clone() };
                        let cubin = self.assemble(*arch, &mut front, what)?;
                        Ok((*arch, front, cubin))
                    },
                ))
            },
        );
        let mut built: Vec<_> = Error::gather(built)?.into_iter().flatten().collect();
        built.sort_by_key(|(arch, ..)| *arch);
        let output =
            if self.plan.module.kind == Kind::Ptx { built[0].1.ptx.clone().into_bytes() } else { self.bundle(&built)? };
        Ok((output, built.into_iter().map(|(_, front, _)| front).collect()))
    }

    /// For equal text, the front end gives these the same PTX but for its `.target` line.
    fn share_ptx(&self, first: Arch, other: Arch) -> bool {
        let is_checked = matches!(self.nvcc.session.machine.toolkit.version().major, 12 | 13);
        is_checked
            && [first, other].iter().all(|arch| arch.features() == Features::Plain && arch.capability().major == 8)
    }

    fn front(&self, arch: Arch, text: &str, what: &str) -> Result<Front> {
        let (nvcc, path) = (self.nvcc, &self.source.path);
        let parts = nvcc.session.store.remember(self.key("front").with(arch.to_string()).with(text), || {
            let scratch = nvcc.scratch()?;
            // nvcc names internal symbols after the path and the first external definition, or else at
            // random. With both fixed, they are the same for every architecture, slice and folder.
            let anchor = format!("void cudagen_{}() {{}}\n", &blake3::hash(path.as_bytes()).to_hex()[..8]);
            files::write(&scratch.path("unit.cup"), anchor + &canonical::numbered(text))?;
            let mut command = nvcc.command(&scratch);
            command
                .args(without_language(&self.source.flags))
                .args(["-Xcudafe=--orig_src_path_name=unit", &gencode(arch, "compute")]);
            command.args([
                "-fatbin",
                "--keep",
                "--keep-dir",
                &scratch.argument,
                "-o",
                &scratch.argument("unused"),
                &scratch.argument("unit.cup"),
            ]);
            let warnings = nvcc.step(path, &format!("compile {what} for {arch}"), &mut command)?;
            let read = |ending: &str| files::read(&scratch.path(&format!("unit.{ending}")));
            Ok::<_, Error>([read("ptx")?, read("cudafe1.gpu")?, read("cudafe1.stub.c")?, warnings.into_bytes()])
        })?;
        let [ptx, lowered, stub, warnings] = parts.map(files::text);
        Ok(Front { ptx, lowered, stub, warnings })
    }

    fn assemble(&self, arch: Arch, front: &mut Front, what: &str) -> Result<Option<Vec<u8>>> {
        if !self.plan.architectures.machine_code().contains(&arch) {
            return Ok(None);
        }
        let (nvcc, path) = (self.nvcc, &self.source.path);
        let [cubin, warnings] =
            nvcc.session.store.remember(self.key("assemble").with(arch.to_string()).with(&front.ptx), || {
                let scratch = nvcc.scratch()?;
                files::write(&scratch.path("unit.ptx"), &front.ptx)?;
                let mut command = nvcc.command(&scratch);
                command
                    .args(without_language(&self.source.flags))
                    .args(["-cubin", &gencode(arch, "sm")])
                    .args(nvcc.usage_flag(false));
                command.args(["-o", &scratch.argument("unit.cubin"), &scratch.argument("unit.ptx")]);
                let warnings = nvcc.step(path, &format!("assemble {what} for {arch}"), &mut command)?;
                Ok::<_, Error>([
                    files::read(&scratch.path("unit.cubin"))?,
                    warnings.replace(&scratch.argument("unit.ptx"), &format!("{path} (PTX)")).into_bytes(),
                ])
            })?;
        front.warnings += &format!("\n\n{}", files::text(warnings));
        Ok(Some(cubin))
    }

    fn bundle(&self, built: &[(Arch, Front, Option<Vec<u8>>)]) -> Result<Vec<u8>> {
        let (session, scratch) = (self.nvcc.session, self.nvcc.scratch()?);
        let tool = session
            .machine
            .toolkit
            .tool("fatbinary")
            .ok_or_else(|| Error::new(ErrorKind::Internal, "the toolkit has no fatbinary"))?;
        let mut command = session.env.command(tool);
        command.current_dir(scratch.path("")).arg("--create=image").args(self.bundle_options()?);
        for (arch, front, cubin) in built {
            let ptx = self.plan.architectures.ptx().contains(arch).then_some(("ptx", front.ptx.as_bytes()));
            for (kind, bytes) in cubin.as_deref().map(|cubin| ("elf", cubin)).into_iter().chain(ptx) {
                files::write(&scratch.path(&format!("{arch}.{kind}")), bytes)?;
                command.arg(format!("--image3=kind={kind},sm={arch},file={arch}.{kind}"));
            }
        }
        process::succeed(&mut command, "fatbinary failed")?;
        files::read(&scratch.path("image"))
    }

    /// What nvcc would tell fatbinary apart from the files: compression, and options for the driver's JIT.
    fn bundle_options(&self) -> Result<Vec<String>> {
        let nvcc = self.nvcc;
        let key = nvcc.key("bundle options").with_all(&self.source.flags).with_all(&self.plan.gencode);
        let [line] = nvcc.session.store.remember(key, || {
            let scratch = nvcc.scratch()?;
            let mut command = nvcc.command(&scratch);
            command
                .args(&self.source.flags)
                .args(&self.plan.gencode)
                .args(["--dryrun", "--keep", "-fatbin", "unit.cu"]);
            let words = process::succeed(&mut command, "nvcc did not list its steps")?.words();
            let line = words
                .lines()
                .find_map(|line| line.strip_prefix("#$ fatbinary "))
                .filter(|line| line.contains("--image3="));
            line.map(|line| [line.as_bytes().to_vec()])
                .ok_or_else(|| Error::new(ErrorKind::Internal, "nvcc calls fatbinary in an unknown way"))
        })?;
        let words = shlex::split(&files::text(line)).unwrap_or_default().into_iter();
        Ok(words.filter(|word| !word.starts_with("--create") && !word.starts_with("--image3=")).collect())
    }
}
