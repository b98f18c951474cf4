//! Decides which of a script's modules are built, skipped or left out, and hands the first to the pipeline.

use super::Script;
use super::request::Topic;
use crate::arch::Architectures;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, locked};
use crate::codegen::emit;
use crate::config::{Module, Settings};
use crate::exec::journal::{self, Heading};
use crate::link::Directive;
use crate::pipeline::bindings::{self, committed};
use crate::pipeline::{Pipeline, Prepared, Qualified, Resolver};
use crate::plan::Destination;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// What became of one module.
#[derive(Clone, Debug)]
pub struct Built {
    bindings: PathBuf,
    architectures: Option<Architectures>,
}

impl Built {
    /// Whether the module was built, and not left out or skipped.
    pub fn available(&self) -> bool {
        self.architectures.is_some()
    }

    /// The architectures that it was built for; `None` where it was left out. A CMake project may choose its own.
    pub fn architectures(&self) -> Option<&Architectures> {
        self.architectures.as_ref()
    }

    /// The generated Rust file, `$OUT_DIR/cudagen/NAME.rs`.
    pub fn bindings(&self) -> &Path {
        &self.bindings
    }
}

impl<'a> Script<'a> {
    /// Builds these modules, and returns what became of each.
    pub(super) fn build(&mut self, settings: &[Settings]) -> Result<Vec<Built>> {
        /// The modules that earlier calls of this script have built.
        static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let env = self.resolver.env;
        let out_dir = env.raw("OUT_DIR").map(Path::new).ok_or_else(|| {
            Error::new(ErrorKind::Config, "OUT_DIR is not set, so this is not a build script")
                .fix("call this from build.rs, or use `cargo cudagen compile`")
        })?;
        self.answer(Topic::Started, "", &[out_dir])?;
        if let Some(Settings { name, .. }) = settings.iter().find(|module| locked(&NAMES).contains(&module.name)) {
            let summary = format!("this script has built a module `{name}` already, whose file would be overwritten");
            return Err(
                Error::new(ErrorKind::Config, summary).fix("give each its own name, or add all the sources to one")
            );
        }
        let modules = settings.iter().map(|module| module.to_module().map_err(|error| module.blame(error)));
        let built = self.build_modules(modules.collect::<Result<_>>()?, &env.absolute(out_dir).join("cudagen"))?;
        locked(&NAMES).extend(settings.iter().map(|module| module.name.clone()));
        self.answer(Topic::Finished, "", &[out_dir])?;
        Ok(built)
    }

    fn build_modules(&mut self, modules: Vec<Module>, folder: &Path) -> Result<Vec<Built>> {
        let pipeline = self.open_pipeline(&modules, folder)?;
        let mut results: Vec<_> =
            modules.iter().map(|module| Built { bindings: rust_file(folder, module), architectures: None }).collect();
        let mut wanted = Vec::new();
        for (mut module, result) in modules.into_iter().zip(&mut results) {
            let selected =
                self.select(&mut module, pipeline.as_ref(), &result.bindings).map_err(|error| module.blame(error))?;
            self.directives.push(Directive::Cfg(module.cfg_name(), selected.is_some()));
            wanted.extend(selected.map(|selected| (module, selected, result)));
        }
        let Some(pipeline) = &pipeline else { return Ok(results) };

        let mut prepared = Vec::new();
        for (module, selected, _) in &wanted {
            prepared.push(self.prepare(pipeline, module, selected, folder).map_err(|error| module.blame(error)));
        }
        let prepared = Error::gather(prepared)?;
        let mut built_for = Vec::new();
        for (prepared, artifacts) in prepared.iter().zip(pipeline.build(&prepared)?) {
            let module = prepared.module;
            built_for.push(artifacts.architectures.unwrap_or_else(|| prepared.architectures().clone()));
            for path in &artifacts.code {
                self.answer(Topic::Code, &module.name, &[path])?;
            }
            if let Some(draft) = &artifacts.draft {
                let root = &self.resolver.root;
                self.answer(
                    Topic::Draft,
                    &module.name,
                    &[draft, root, &committed::path(module, root).unwrap_or_default()],
                )?;
            }
            self.directives.extend(artifacts.directives);
        }
        drop(prepared);
        for ((.., result), architectures) in wanted.into_iter().zip(built_for) {
            result.architectures = Some(architectures);
        }
        Ok(results)
    }

    /// Returns `None` where nothing is to be compiled, so that such a build needs no toolkit.
    fn open_pipeline(&self, modules: &[Module], folder: &Path) -> Result<Option<Pipeline<'a>>> {
        let all = modules.iter().map(|module| &module.common);
        let enabled: Vec<_> = all.filter(|module| self.missing_feature(&module.required_features).is_none()).collect();
        if self.skipping_variable().is_some() || enabled.is_empty() {
            return Ok(None);
        }
        let may_lack_toolkit = enabled.iter().all(|module| module.optional == Some(true)) && self.request.is_none();
        let heading = Heading {
            path: folder.join(journal::FILE),
            name: self.resolver.env.unwatched("CARGO_PKG_NAME").unwrap_or_default(),
            driver: journal::parent_process(),
        };
        match Pipeline::open_with_journal(&self.resolver, &enabled, folder, Some(heading)) {
            Err(error) if error.is_toolkit_missing() && may_lack_toolkit => {
                self.resolver.messages.note(error.to_string());
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    /// The architectures to build a module for. A module that is not built gets its Rust file here instead.
    fn select(
        &mut self,
        module: &mut Module,
        pipeline: Option<&Pipeline>,
        rust_file: &Path,
    ) -> Result<Option<Architectures>> {
        let Resolver { env, messages, root, .. } = &self.resolver;
        for instances in module.product.instances_mut() {
            instances.is_off = self.missing_feature(&instances.required_features).is_some();
        }
        let feature = self.missing_feature(&module.common.required_features).map(str::to_owned);
        let reason = if let Some(feature) = &feature {
            format!("the feature `{feature}` is off")
        } else if let Some(variable) = self.skipping_variable() {
            // No such library exists, so nothing that holds this crate can be linked and taken for a working program.
            self.directives.push(Directive::LinkLib(format!("dylib=CUDA_code_was_not_built__unset_{variable}")));
            if let Some(text) = bindings::without_building(module, root, messages)? {
                files::write(rust_file, text)?;
                return Ok(None);
            }
            format!("{variable} is set, and it has no committed bindings; `cargo cudagen bindings` writes them")
        } else if let Some(pipeline) = pipeline {
            match self.resolver.qualify(&pipeline.toolchain, module)? {
                Qualified::For(selected) => {
                    module.common.include_dependencies(env, root)?;
                    return Ok(Some(selected));
                }
                Qualified::LeftOut { reason } => reason,
            }
        } else {
            "no CUDA toolkit was found; set CUDAGEN_TOOLKIT, or run `cargo cudagen toolkit install`".into()
        };
        let message = format!("module `{}` is left out: {reason}", module.name);
        match feature {
            Some(_) => messages.note(message),
            None => messages.warn(message),
        }
        files::write(rust_file, emit::left_out(&reason))?;
        Ok(None)
    }

    fn prepare<'p>(
        &self,
        pipeline: &'p Pipeline,
        module: &'p Module,
        selected: &Architectures,
        folder: &Path,
    ) -> Result<Prepared<'p>> {
        // With the package's name, the library shadows neither a system library nor another crate's module.
        let package = self.resolver.env.unwatched("CARGO_PKG_NAME").unwrap_or_default();
        let destination = Destination {
            folder: folder.join(&module.name),
            file: None,
            bindings: Some(rust_file(folder, module)),
            library: format!("{package}_{}_cudagen", module.name),
            is_linked_by_rustc: true,
        };
        let prepared = pipeline.prepare(module, selected, destination)?;
        // The database comes before the build, because an editor is needed most while the sources do not compile.
        self.answer(Topic::Database, &module.name, &[&prepared.database()?])?;
        Ok(prepared)
    }

    fn answer(&self, topic: Topic, module: &str, paths: &[&Path]) -> Result<()> {
        match &self.request {
            Some(request) => request.answer(topic, module, paths),
            None => Ok(()),
        }
    }
}

fn rust_file(folder: &Path, module: &Module) -> PathBuf {
    folder.join(format!("{}.rs", module.name))
}
