//! One source, with all that is settled before its first phase.

use super::batch::Batch;
use super::debug_info::DebugInfo;
use super::eligibility;
use super::stub::UNNAMED_SUFFIX;
use cudagen_base::search;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Parts;
use cudagen_config::plan::{Format, Source, Strategy};
use cudagen_exec::{Claim, Digest, Executor, Identity};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::stage::{Kernels, Stage};
use cudagen_nvcc::tools::folders::Folders;
use cudagen_nvcc::tools::script::{self, Assembly, Command, Script, Target};
use cudagen_nvcc::tools::{Compilers, Toolset};
use cudagen_nvcc::{Nvcc, implicit};
use std::path::{Path, PathBuf};

/// One call of nvcc. It runs in the executor's folder, which is part of no key unless the result records it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub compilers: Compilers<'a>,
    /// Every argument but the source, `-o`, and those for the format or a dependency file. Option files are spelled out.
    pub flags: &'a Flags,
    /// The path as the compiler is given it.
    pub source: &'a str,
    pub format: Format,
    /// Tells this build of the source from its others, and is the same in every checkout. Each has a history of its own.
    pub name: &'a str,
    /// Tells this object from all others that could join it in one program.
    pub object_id: &'a str,
    /// Tells the source from a like one elsewhere, but not its builds from each other.
    pub origin: &'a str,
    /// Tells a relocatable object from those of other projects, and even from that of another checkout. It may be empty.
    pub place: &'a str,
    /// The project's folders. In device code, `__FILE__` leaves them out, so that checkouts share that code.
    pub bases: &'a [PathBuf],
    pub strategy: Strategy,
    pub claim: &'a Claim<'a>,
    pub module: Option<InModule<'a>>,
}

/// What a module adds to a request, and a build tool's command lacks.
#[derive(Clone, Copy)]
pub struct InModule<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub source: &'a Source,
    /// Whether the host's level of optimisation comes from Cargo's profile, which device code does not follow.
    pub follows_profile: bool,
    pub wants_signatures: bool,
    pub takes_several_images: bool,
}

pub(super) struct Job<'a> {
    pub request: Request<'a>,
    pub executor: &'a Executor<'a>,
    pub tools: Toolset<'a>,
    pub debug_info: DebugInfo,
    /// What relocatable code names its internal symbols after. Other code has no such name in common with its host half.
    ///
    /// Builds in all folders compile with the same, and an object gets [its own](Self::own_module_id) at the end.
    pub module_id: Option<String>,
    /// The request's strategy, as far as the kind of code allows it.
    pub strategy: Strategy,
    /// The project's folders that an object's texts lack, so that checkouts share even the derived results.
    pub folders: Folders,
    /// Those and the system's, which no pure action needs to see.
    all_folders: Folders,
    pub batch: Batch,
}

/// All that an architecture's PTX depends on, apart from the text.
#[derive(Hash)]
pub(super) struct FrontEndInputs<'a> {
    compilers: &'a Identity,
    command: &'a Command,
    anchor: String,
    module_id: Option<&'a str>,
    recorded_folder: Option<&'a Path>,
}

impl<'a> Job<'a> {
    pub fn new(request: Request<'a>) -> Attempt<Self> {
        let Compilers { executor, nvcc, header_folders, .. } = request.compilers;
        let all_flags = Flags::nvcc(&nvcc.arguments).with(request.flags.with_nvcc_variables(executor.env)?.arguments());
        eligibility::check_flags(&all_flags)?;
        let hidden = implicit::hidden_arguments(executor.env, [&all_flags, &Flags::default()], &executor.places.root);
        if let Some(argument) = hidden.iter().find(|argument| implicit::records_folder(argument)) {
            return Err(declined(format!("a variable or an option file holds `{argument}`")));
        }
        let mut tools = Toolset::new(request.compilers, request.flags, request.format)?;
        eligibility::check_script(&tools.script, executor.env)?;
        if all_flags.has(Opt::Verbose) {
            tools.script.remarks = tools.script.listing.replace(script::SOURCE, request.source);
        }

        if request.module.is_none() {
            keep_steps_for(request.format, &mut tools.script)?;
        }

        let first = &tools.script.targets[0];
        let debug_info = DebugInfo::of(&first.compile);
        let is_optimised_later = tools.script.has_lto();
        let obstacle = is_optimised_later.then_some("its kernels are optimised when they are linked");
        let strategy = match obstacle.or(debug_info.obstacle_to_slices()) {
            Some(obstacle) if request.strategy != Strategy::WHOLE => {
                executor.fall_back(request.source, format_args!("it is compiled whole, because {obstacle}"));
                Strategy::WHOLE
            }
            _ => request.strategy,
        };
        let own_folder = Path::new(request.source).parent();
        let of_project =
            Folders::of_project(own_folder.as_slice(), &first.preprocess, |path| header_folders.is_system(path));
        let all_folders = of_project.clone().with(&tools.system_folders);
        let folders = if request.format == Format::Object { of_project } else { Folders::default() };
        let module_id =
            first.is_relocatable().then(|| module_id(&request, &first.preprocess, has_final_id(&tools.script)));
        Ok(Self {
            request,
            executor,
            tools,
            debug_info,
            module_id,
            strategy,
            folders,
            all_folders,
            batch: Batch::default(),
        })
    }

    pub fn is_for_msvc(&self) -> bool {
        self.tools.script.is_for_msvc
    }

    pub fn is_relocatable(&self) -> bool {
        self.module_id.is_some()
    }

    /// The id of a relocatable object with this PTX. No other object may have it, even in another library of its program.
    pub fn own_module_id<'p>(&self, ptx: impl Iterator<Item = &'p str>) -> Option<String> {
        let is_renamed = self.request.format == Format::Object && !has_final_id(&self.tools.script);
        let shared = self.module_id.as_deref().filter(|_| is_renamed)?;
        let mut fields = Vec::from([shared, self.request.object_id, self.request.place].map(str::as_bytes));
        match self.watched_folder() {
            Some(folder) => fields.push(folder.as_os_str().as_encoded_bytes()),
            None => fields.extend(ptx.map(|text| text.as_bytes())),
        }
        Some(in_form_of_module_id(&fields))
    }

    /// What tells a watched object from others in place of its code, since its symbols must outlast an edit.
    pub fn watched_folder(&self) -> Option<&'a Path> {
        self.request.strategy.is_watched.then_some(&self.executor.places.work)
    }

    /// Puts an object's own id in place of the one that it was compiled with.
    pub fn rename_module(&self, code: &mut [u8], own_id: &str) {
        if let Some(shared) = &self.module_id {
            search::overwrite(code, shared, own_id);
        }
    }

    /// Whether edited kernels may have images of their own, because what takes the result takes those too.
    pub fn takes_several_images(&self) -> bool {
        match self.request.module {
            Some(module) => module.takes_several_images,
            // A build tool's device link gets only the object, and nvlink takes one image of that.
            None if self.request.format == Format::Object => !self.is_relocatable(),
            None => self.request.format == Format::Ptx,
        }
    }

    pub fn source(&self) -> &'a str {
        self.request.source
    }

    pub fn root(&self) -> &'a Path {
        &self.executor.places.root
    }

    /// The C++ that is compiled after the source's own text.
    pub fn instances(&self) -> &'a str {
        self.request.module.map_or("", |module| &module.source.instances)
    }

    pub fn follows_profile(&self) -> bool {
        self.request.module.is_some_and(|module| module.follows_profile)
    }

    pub fn is_system(&self, file: impl AsRef<Path>) -> bool {
        self.request.compilers.header_folders.is_system(file)
    }

    pub fn fall_back(&self, reason: impl std::fmt::Display) {
        self.executor.fall_back(self.source(), reason);
    }

    /// Preprocessed text without the project's folders, unless those can reach the code.
    pub fn portable(&self, text: String, shows_paths: bool) -> String {
        if shows_paths { text } else { self.folders.hidden_in_markers(text) }
    }

    /// The folders that are still in a [`Self::portable`] text, and that the device's compiler need not see.
    pub fn hidden_from_device(&self, shows_paths: bool) -> &Folders {
        static NONE: Folders = Folders::NONE;
        // cicc.exe would record a placeholder as a path below its scratch folder.
        if self.is_for_msvc() && self.debug_info.records_places() {
            &NONE
        } else if shows_paths || self.request.format == Format::Object {
            &self.tools.system_folders
        } else {
            &self.all_folders
        }
    }

    /// A release that is split must not depend on whether the cache happens to hold the whole source.
    pub fn takes_whole_results(&self) -> bool {
        self.strategy.incremental || !matches!(self.strategy.parts, Parts::AtMost(2..))
    }

    /// A name for the unnamed namespace of an object with this content. Its symbols are external, so no other `owner` has it.
    pub fn namespace(&self, owner: &str, content: &[u8]) -> String {
        let macros = self.tools.script.targets[0].preprocess.macro_options().join(" ");
        let source = self.folders.hidden(self.source());
        let name = Digest::of_fields(&[owner.as_bytes(), source.as_bytes(), macros.as_bytes(), content]);
        name.hex()[..UNNAMED_SUFFIX.len()].to_owned()
    }

    /// The name of a function that goes in front of the device's text, after which nvcc names internal symbols.
    pub fn anchor(&self) -> String {
        format!("cudagen_{}", &Digest::of(self.all_folders.hidden(self.source()).as_bytes()).hex()[..8])
    }

    pub fn front_end_inputs<'t>(&'t self, target: &'t Target) -> FrontEndInputs<'t> {
        FrontEndInputs {
            compilers: &self.request.compilers.nvcc.identity,
            command: &target.compile,
            anchor: self.anchor(),
            module_id: self.module_id.as_deref(),
            recorded_folder: self.debug_info.records_places().then_some(self.root()),
        }
    }
}

/// Whether an object cannot get another module id later. MSVC names a string, or a long symbol, after its hash.
fn has_final_id(script: &Script) -> bool {
    script.has_lto() || script.is_for_msvc
}

/// Unlike nvcc's, this depends on none of the text.
fn module_id(request: &Request, preprocess: &Command, is_final: bool) -> String {
    let source = request.module.map_or("", |module| &module.source.name);
    let macros = preprocess.macro_options().join(" ");
    let owner = if is_final { [request.object_id, request.place] } else { [""; 2] };
    in_form_of_module_id(&[request.origin, source, &macros, owner[0], owner[1]].map(str::as_bytes))
}

/// All these have the same length, so one can take another's place in an object.
fn in_form_of_module_id(fields: &[&[u8]]) -> String {
    let hash = Digest::of_fields(fields).hex();
    format!("_{}_7_unit_cu_{}", &hash[..8], &hash[8..16])
}

/// Cuts the steps for a fatbin down to those that nvcc runs for one file of PTX or of machine code.
fn keep_steps_for(format: Format, script: &mut Script) -> Attempt<()> {
    match (format, &mut script.targets[..]) {
        (Format::Object | Format::Fatbin, _) => Ok(()),
        (Format::Ptx, [target]) if target.lto_part.is_none() => {
            target.assemblies.truncate(1);
            for check in &mut target.assemblies {
                check.part = None;
                for option in check.command.arguments.iter_mut().filter(|option| option.starts_with("-arch=")) {
                    *option = format!("-arch=compute_{}", target.name);
                }
            }
            Ok(())
        }
        (Format::Cubin, [Target { assemblies, lto_part: None, .. }])
            if matches!(assemblies[..], [Assembly { part: Some(_), .. }]) =>
        {
            Ok(())
        }
        (Format::Ptx | Format::Cubin, _) => Err(declined("its architectures do not make one file")),
    }
}

/// The milliseconds that compiling a whole source took the last time.
pub(crate) fn last_time(executor: &Executor, source: &str) -> Option<u64> {
    let time = |stage: Stage| Some(executor.last_cost(&stage.of(source))?.milliseconds);
    match time(Stage::FrontEnd(Kernels::All)) {
        Some(front_end) => Some(front_end + time(Stage::Assemble(Kernels::All)).unwrap_or(0)),
        None => time(Stage::Compile),
    }
}
