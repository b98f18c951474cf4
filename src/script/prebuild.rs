//! The script's part of `cargo cudagen prebuild`: it compiles, and says what each pack is to hold.
//!
//! The command compresses, because a build script is not optimised and every user would compile the encoder.

use super::Script;
use super::compile::Record;
use super::job::{Job, Made, State, rust_file};
use super::request::Topic;
use crate::pipeline::{Overrides, Resolver};
use cudagen_base::error::Result;
use cudagen_base::messages::Messages;
use cudagen_base::{files, json, secrets};
use cudagen_config::arch::{Dialect, Request};
use cudagen_config::download::http::Pin;
use cudagen_config::toolchain::Target;
use cudagen_config::{Kind, Module, Product};
use cudagen_link::libraries::Libraries;
use cudagen_link::pack::{self, Anchors, Contents, Index, Pack};
use std::path::Path;

impl Script<'_> {
    pub(super) fn prebuild(&self, jobs: &mut [Job], folder: &Path) -> Result<()> {
        let open =
            Vec::from_iter(jobs.iter().filter(|job| matches!(job.state, State::Open(_))).map(|job| &job.module.common));
        if open.is_empty() {
            return Ok(());
        }
        // The modules are compiled one at a time, and must still agree on the toolkit.
        let toolkit = Some(self.resolver.toolchain(&open)?.toolkit).filter(|toolkit| toolkit.arguments.is_empty());
        let overrides = Overrides { toolkit: toolkit.map(|toolkit| toolkit.nvcc().to_owned()), ..Overrides::default() };
        for job in jobs.iter_mut().filter(|job| matches!(job.state, State::Open(_))) {
            self.compare(&job.module).map_err(|error| job.module.blame(error))?;
            let Some(record) = self.draft(job, overrides.clone(), folder)? else { continue };
            // A build of such a module has only the PTX of its lowest architecture, so each of them gets a pack.
            for arch in record.selected.all().iter().skip(1).filter(|_| job.module.product.kind() == Kind::Ptx) {
                let request = Request::parse(&arch.to_string(), Dialect::Cudagen, record.selected.origin())?;
                let mut again = Job { module: job.module.clone(), used: Vec::new(), state: State::Open(None) };
                let overrides = Overrides { arch: Some(request), ..overrides.clone() };
                self.draft(&mut again, overrides, &folder.join(format!(".{arch}")))?;
            }
        }
        Ok(())
    }

    /// Compiles one module with messages of its own, whose watched paths are then the module's inputs.
    fn draft(&self, job: &mut Job, overrides: Overrides, folder: &Path) -> Result<Option<Record>> {
        let own_folder = self.destination(&job.module, folder).folder;
        if let Product::Cmake { project, .. } = &mut job.module.product {
            // An earlier build tree would keep what CMake found out under other files and variables.
            files::remove_dir(&own_folder)?;
            project.trace = Some(own_folder.join("trace.json"));
        }
        let messages = Messages::new(self.resolver.env);
        let resolver = Resolver { messages: &messages, overrides, ..self.resolver.clone() };
        let compiled = self.compile(&resolver, std::slice::from_mut(job), folder);
        self.resolver.messages.absorb(&messages);
        let (Some(record), State::Made(made)) = (compiled?.pop(), &job.state) else { return Ok(None) };
        self.describe(&job.module, made, &record, folder).map_err(|error| job.module.blame(error))?;
        Ok(Some(record))
    }

    /// Writes an index of one pack, with a field `draft` for what the command needs to make that pack.
    fn describe(&self, module: &Module, made: &Made, record: &Record, folder: &Path) -> Result<()> {
        let Resolver { env, root, .. } = &self.resolver;
        let Record { toolchain, artifacts, provenance, .. } = record;
        let anchors = Anchors::new(env, root);
        let options = made.options.iter().filter(|_| module.common.export);
        let pack = Pack {
            format: pack::index::FORMAT,
            file: "draft.pack".into(),
            pin: Pin { size: 0, hash: "0".repeat(64) },
            module: module.name.clone(),
            target: toolchain.target.triple.clone(),
            toolkit: toolchain.toolkit.version(),
            supported: toolchain.toolkit.supported.clone(),
            architectures: made.architectures.clone(),
            features: self.features(),
            needs: Default::default(),
            device_code: made.device_code.clone(),
            options: options.map(|option| anchors.abbreviated(option)).collect(),
            url: module.common.prebuilt_url.as_deref().map(secrets::without_login),
            settings: pack::settings::of(module, env, root, &anchors)?,
            inputs: provenance.inputs.clone().into(),
            conditions: provenance.conditions.clone(),
        };
        let own_folder = self.destination(module, folder).folder;
        let contents = Contents {
            rust: rust_file(folder, module),
            files: artifacts.images.clone(),
            link: made.entries.all.clone(),
            relocatable: made.relocatable.clone(),
            sources: made.entries.sources.iter().map(|path| anchors.spell(path)).collect(),
        };
        let mut document = Index { packs: vec![pack] }.to_json();
        document["draft"] = jzon::object! {
            "contents": contents.to_json(),
            "folder": own_folder.to_string_lossy().as_ref(),
            "libraries": json::of_paths(&made.libraries.folders),
            "host": toolchain.target.host.as_str(),
            "linker": env.unwatched("RUSTC_LINKER"),
            "host-flags": json::of_texts(&Vec::from_iter(artifacts.host_flags.iter().cloned())),
        };
        let path = folder.join(format!(".{}.draft", module.name));
        files::write(&path, document.dump())?;
        self.answer(Topic::Pack, &module.name, &[&path, root])
    }

    pub(super) fn check_packs(&self, jobs: &mut [Job], folder: &Path) -> Result<()> {
        let anchors = Anchors::new(self.resolver.env, &self.resolver.root);
        for Job { module, state, .. } in jobs.iter_mut().filter(|job| matches!(job.state, State::Open(_))) {
            // A dependent's packs are compared with what this module exports.
            *state = match self.compare(module).map_err(|error| module.blame(error))? {
                Some(pack) if module.common.export => State::Made(Box::new(Made {
                    architectures: pack.architectures,
                    libraries: Libraries { version: pack.toolkit, folders: Vec::new() },
                    entries: Default::default(),
                    options: pack.options.iter().map(|option| anchors.expanded(option)).collect(),
                    relocatable: Vec::new(),
                    device_code: pack.device_code,
                })),
                _ => State::Skipped,
            };
            let text = self.declarations_alone(module).ok().flatten();
            files::write(&rust_file(folder, module), text.unwrap_or_default())?;
        }
        Ok(())
    }

    /// Tells the command which of a module's packs are stale. Returns one that fits this build, if there is one.
    fn compare(&self, module: &Module) -> Result<Option<Pack>> {
        let Resolver { env, root, .. } = &self.resolver;
        let folder = module.common.prebuilt.as_ref().map(|folder| root.join(folder)).unwrap_or_default();
        let url = module.common.prebuilt_url.as_deref().map(secrets::without_login).unwrap_or_default();
        let triple = Target::detect(env).triple;
        let features = self.features().join(" ");
        self.answer(Topic::Prebuilt, &module.name, &[root, &folder, url.as_ref(), triple.as_ref(), features.as_ref()])?;
        if module.common.prebuilt.is_none() || !Index::path(&folder).exists() {
            return Ok(None);
        }
        let anchors = Anchors::new(env, root);
        let mut fitting = None;
        let mut settings = pack::settings::of(module, env, root, &anchors)?;
        // A pack that was made under other variables still serves the builds that have those.
        settings.retain(|key, _| !pack::settings::is_variable(key));
        for mut pack in Index::read_for(&folder, &module.name, &anchors)?
            .packs
            .into_iter()
            .filter(|pack| pack.module == module.name)
        {
            pack.settings.retain(|key, _| !pack::settings::is_variable(key));
            // A script may choose its settings by the features and the target, so only a pack of these can be compared.
            let is_comparable = pack.target == triple && pack.features == self.features();
            let difference = match is_comparable {
                true => {
                    pack::settings::difference(&pack.settings, &settings).or_else(|| pack.inputs.difference(&anchors))
                }
                false => pack.inputs.in_package().difference(&anchors),
            };
            let difference = difference.or_else(|| pack.conditions.variables.of_manifest().difference(env, &anchors));
            match difference.map(|reason| reason.replace(char::is_control, " ")) {
                Some(reason) => {
                    self.answer(Topic::Stale, &module.name, &[root, pack.file.as_ref(), reason.as_ref()])?
                }
                None if pack.settings == settings => fitting = Some(pack),
                None => {}
            }
        }
        Ok(fitting)
    }

    /// The package's features that are on, as Cargo's variables spell them.
    fn features(&self) -> Vec<String> {
        const START: &str = "CARGO_FEATURE_";
        self.resolver.env.starting_with(START).into_iter().map(|(name, _)| name[START.len()..].to_lowercase()).collect()
    }
}
