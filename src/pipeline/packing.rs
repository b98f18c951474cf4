//! Gathers what a module's build depended on, so that a pack of it can tell which other builds it stands in for.

use super::{Artifacts, Prepared};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_cmake::{Lookups, Probe};
use cudagen_config::arch::{Arch, Architectures};
use cudagen_config::download::git;
use cudagen_config::variables::{self, CLOCK};
use cudagen_config::{CmakeProject, Product};
use cudagen_link::pack::inputs::Observed;
use cudagen_link::pack::{self, Anchors, Conditions, Inputs, MANIFEST, Variables, coverage, searches};
use cudagen_nvcc::{implicit, variants};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// How the `-m` options start that add no instructions.
#[rustfmt::skip]
const NO_INSTRUCTIONS: &[&str] = &[
    "-m64", "-mtune", "-mno-", "-mcmodel", "-mtls", "-mfpmath", "-mabi", "-malign", "-mprefer", "-momit", "-mbranch",
];

/// What a pack of a module must record.
pub(crate) struct Provenance {
    pub inputs: Inputs,
    pub conditions: Conditions,
}

/// What has been found out so far.
struct Findings<'a> {
    anchors: &'a Anchors,
    observed: Observed,
    variables: BTreeSet<String>,
    doubt: Option<String>,
}

impl Prepared<'_> {
    /// The module must have been built with messages of its own, whose watched paths are then its inputs.
    pub fn provenance(&self, artifacts: &Artifacts, built: &Architectures) -> Result<Provenance> {
        let nvcc = self.nvcc();
        let env = nvcc.executor.env;
        let supported = &nvcc.toolchain.toolkit.supported;
        let anchors = &Anchors::new(env, nvcc.root());
        // This comes first, because it may read headers that only other architectures include.
        let other_code_for = self.with_other_code(built);

        let observed = Observed { unread: artifacts.unread.clone(), ..Observed::default() };
        let mut findings = Findings { anchors, observed, variables: BTreeSet::new(), doubt: None };
        self.add_what_compilers_read(&mut findings)?;
        if let Product::Cmake { project, .. } = &self.module.product {
            self.add_what_cmake_read(&mut findings, project, artifacts)?;
        }
        let Findings { mut observed, mut variables, doubt, .. } = findings;
        observed.paths.retain(|path| self.is_users(path));
        observed.include_path.retain(|path| self.is_users(path));
        let inputs = Inputs::record(anchors, &observed)?;
        if inputs.files.contains_key(MANIFEST) {
            // A published crate's manifest is compared by the original that lies beside it.
            variables.insert("CARGO_PKG_VERSION".into());
        }
        let conditions = Conditions {
            variables: Variables::record(env, anchors, variables),
            other_code_for: other_code_for
                .unwrap_or_else(|| coverage::other_code_by_text(&inputs, anchors, built, supported)),
            doubt,
            ..Conditions::default()
        };
        Ok(Provenance { inputs, conditions })
    }

    /// A git dependency's files do not count, because its commit says all about them.
    fn is_users(&self, path: &Path) -> bool {
        !self.is_system(path) && !git::is_in_checkout(self.nvcc().executor.env, path)
    }

    /// The architectures that the built ones serve, but for which the sources have other code. CMake cannot be asked.
    fn with_other_code(&self, built: &Architectures) -> Option<BTreeSet<Arch>> {
        let compilation = self.compilation()?;
        let candidates = coverage::served_by_others(built, &compilation.nvcc.toolchain.toolkit.supported);
        let are_alike = |pair| {
            coverage::have_same_instances(self.module, pair)
                && variants::are_alike(&compilation.nvcc, &compilation.plan, pair)
        };
        let differs = |arch: &Arch| coverage::stand_in(built, *arch).is_none_or(|by| !are_alike([*arch, by]));
        Some(candidates.into_iter().filter(differs).into_set())
    }

    fn add_what_compilers_read(&self, findings: &mut Findings) -> Result<()> {
        let nvcc = self.nvcc();
        let observed = &mut findings.observed;
        observed.paths = nvcc.messages().watched();
        observed.include_path = nvcc.search_path.iter().map(|folder| files::tidy(&nvcc.root().join(folder))).collect();
        let is_tool = |path: &Path| {
            [nvcc.host.path(), nvcc.toolchain.toolkit.nvcc()].contains(&path)
                || files::name(path).starts_with("libclang")
        };
        let is_read = |path: &&PathBuf| path.is_file() && !observed.unread.contains(*path) && !is_tool(path);
        let read = Vec::from_iter(observed.paths.iter().filter(is_read).cloned());
        let unreported = nvcc.executor.cache.unreported(&read);

        let flags = nvcc.flags.arguments().chain(nvcc.host_flags.arguments()).map(str::to_owned);
        let in_flags = flags.chain(self.module.common.macro_options()).find(|flag| implicit::hides_a_file(flag));
        let of_assembler = observed.paths.contains(&nvcc.root().join(".cudagen-untracked-input"));
        let unknown = (unreported.unknown_name)
            .or(in_flags.map(|flag| format!("it is compiled with `{flag}`")))
            .or(of_assembler.then(|| "its assembler does not say which files it reads".into()));
        if let Some(why) = unknown {
            return Err(pack::failure(format!("a pack could not tell when its files change, because {why}"))
                .fix("write the file's name out in the source, or give only the other modules the key `prebuilt`"));
        }

        if !unreported.asked.is_empty() {
            let toolchain = nvcc.toolchain;
            let flags = &self.module.common.flags;
            let folders = searches::default_folders(nvcc.executor.env, &toolchain.target, &toolchain.toolkit, flags)?;
            let answers = unreported.asked.iter().map(|name| (name.clone(), searches::is_installed(name, &folders)));
            observed.searches.installed = answers.into_map();
        }
        // A file with the name of a standard header hides it, and has no ending by which to tell.
        let standard = read.iter().filter(|path| path.extension().is_none() && nvcc.is_system(path));
        observed.searches.headers = standard.map(|path| files::name(path)).chain(unreported.asked).into_set();
        findings.variables.extend(unreported.uses_clock.then(|| CLOCK.to_owned()));
        Ok(())
    }

    fn add_what_cmake_read(
        &self,
        findings: &mut Findings,
        project: &CmakeProject,
        artifacts: &Artifacts,
    ) -> Result<()> {
        let Findings { anchors, observed, .. } = findings;
        let (Some(path), Some(dir)) = (&project.trace, &project.dir) else { return Ok(()) };
        let folder = files::tidy(&path.with_file_name(""));
        // What FetchContent has put into the build tree is a part of the project.
        let is_foreign = |path: &Path| {
            self.is_system(path) || path.starts_with(&folder) && !path.starts_with(folder.join("build/_deps"))
        };
        let cache = files::read_text(&folder.join("build/CMakeCache.txt"))?;
        let lookups = Lookups::parse(&files::read_text(path)?, &cache, &is_foreign);
        self.refuse_detected_instructions(&lookups.probes, project, artifacts, anchors)?;

        // A published crate has no repository, and a commit that a project stamps into its code is the author's.
        let counts = |path: &&PathBuf| {
            self.is_users(path) && !path.starts_with(&folder) && !path.iter().any(|part| part == ".git")
        };
        observed.include_path.extend(observed.paths.iter().filter(|path| path.is_dir()).cloned());
        observed.unread.retain(|path| !lookups.read.contains(path));
        observed.paths.extend(lookups.read.iter().filter(counts).cloned());
        let searched = &mut observed.searches;
        searched.tested =
            lookups.tested.iter().filter(counts).map(|path| (anchors.spell(path), path.exists())).into_map();
        for pattern in lookups.globs.iter().filter(counts).map(|pattern| anchors.spell(pattern)) {
            searched.globs.insert(pattern.clone(), searches::matches(anchors, &pattern));
        }
        searched.whole_folder = lookups.looks_anywhere.then(|| anchors.spell(dir));

        // Templates for `configure_file` and the scripts of custom commands can read variables too.
        for path in observed.paths.iter().filter(counts).filter(|path| !observed.unread.contains(*path)) {
            findings.variables.extend(variables::named_by_cmake(&files::read_text(path).unwrap_or_default()));
        }
        findings.variables.extend(lookups.variables);
        let of_probe = lookups.probes.first().map(|probe| format!("{} examines the machine", place(probe, anchors)));
        findings.doubt =
            of_probe.or(lookups.not_found.map(|name| format!("CMake found no {name} on the author's machine")));
        Ok(())
    }

    /// A project that fits its code to this machine's processor is as bad for a pack as `-march=native`.
    fn refuse_detected_instructions(
        &self,
        probes: &[Probe],
        project: &CmakeProject,
        artifacts: &Artifacts,
        anchors: &Anchors,
    ) -> Result<()> {
        let in_defines = project.defines.values().flat_map(|value| value.split([' ', ';', ',']));
        let given = self.nvcc().host_flags.arguments().chain(in_defines).into_set();
        let is_chosen = |flag: &&String| {
            flag.starts_with("-m")
                && !NO_INSTRUCTIONS.iter().any(|start| flag.starts_with(start))
                && !given.contains(flag.as_str())
        };
        let chosen = artifacts.host_flags.iter().find(is_chosen);
        let of_processor = probes.iter().find(|probe| probe.concerns_processor);
        let Some(probe) = of_processor.or(probes.first().filter(|_| chosen.is_some())) else { return Ok(()) };
        let consequence = chosen.map(|flag| format!(" and it is compiled with `{flag}`,")).unwrap_or_default();
        let summary = format!(
            "{} examines this machine,{consequence} so it may not run on another processor",
            place(probe, anchors)
        );
        Err(pack::failure(summary).fix(
            "turn the project's detection off, or give the check's result, in `cmake-defines`; name the instructions \
             that all your users have in `host-flags`",
        ))
    }
}

fn place(probe: &Probe, anchors: &Anchors) -> String {
    format!("`{}` at {}:{}", probe.command, anchors.spell(&probe.file), probe.line)
}
