//! The bindings of host code: what headers declare, or else the `extern "C"` functions that the sources define.

use super::Binder;
use super::committed::Declarations;
use super::reader::{Reader, include_line};
use crate::base::error::Result;
use crate::base::files;
use crate::codegen::committed::facts::Facts;
use crate::codegen::definitions::Bindgen;
use crate::codegen::libclang::Output;
use crate::codegen::unify::Unified;
use crate::codegen::{Api, Side, emit};
use crate::config::{Bindings, sources};
use crate::interface::Interface;
use crate::nvcc::compile::Compiled;
use crate::plan::{Plan, Source};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A library that is bound through its headers.
pub(in crate::pipeline) struct Library<'a> {
    /// The `headers` setting.
    pub headers: &'a [PathBuf],
    /// The `-I` and `-D` options that the library's users get, apart from the module's own.
    pub options: Vec<String>,
    /// The headers that its C sources include. These have C linkage without saying so.
    pub read_by_c: BTreeSet<PathBuf>,
}

impl Binder<'_> {
    pub fn write_headers(&self, bindings: &Bindings, library: &Library) -> Result<Option<PathBuf>> {
        let found = sources::headers(library.headers, self.nvcc.root())?;
        self.nvcc.executor.watch(&found.folders);
        if found.files.is_empty() {
            return self.write_host_file((Api::default(), None));
        }
        let reader = Reader::new(self, bindings, &library.options);
        self.write_host_file(self.api(&mut Headers { reader, files: found.files, read_by_c: &library.read_by_c })?)
    }

    pub fn write_exported(&self, bindings: &Bindings, plan: &Plan, compiled: &[Compiled]) -> Result<Option<PathBuf>> {
        let (interfaces, unified) = self.unify(plan, compiled)?;
        let (reader, sources) = (Reader::new(self, bindings, &[]), plan.sources.iter().zip(interfaces).collect());
        self.write_host_file(self.api(&mut Exported { reader, sources, unified })?)
    }

    fn write_host_file(&self, (api, draft): (Api, Option<PathBuf>)) -> Result<Option<PathBuf>> {
        files::write(self.rust_file, emit::host::file(&self.module.name, Some(self.architectures), &api.types))?;
        Ok(draft)
    }
}

/// Everything that some headers, and the user's headers around them, declare.
struct Headers<'a> {
    reader: Reader<'a>,
    files: Vec<PathBuf>,
    read_by_c: &'a BTreeSet<PathBuf>,
}

impl Declarations for Headers<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        self.reader.add_facts(&self.files, facts)
    }

    fn generate(&mut self, warnings: &mut Vec<String>) -> Result<Api> {
        let (mut text, mut paths) = (String::new(), Vec::new());
        for header in &self.files {
            let path = files::tidy(&self.reader.binder.nvcc.root().join(header));
            let source = files::read_text(&path)?;
            let is_plain_c =
                !source.contains("__cplusplus") && !source.contains("extern \"C") && self.read_by_c.contains(&path);
            text += &if is_plain_c {
                format!("extern \"C\" {{\n{}}}\n", include_line(&path)?)
            } else {
                include_line(&path)?
            };
            paths.push(path);
        }
        let read = self.reader.read_headers(&text, &paths)?;
        warnings.extend(read.warnings);
        let is_used = |name: &str| read.mapped.contains(name);
        Ok(Api::of_host_code(emit::host::declarations(self.reader.bindings, is_used, &read.code, &read.measured)))
    }
}

/// The `extern "C"` functions that a module's sources define.
struct Exported<'a> {
    reader: Reader<'a>,
    sources: Vec<(&'a Source, Interface)>,
    unified: Unified,
}

impl Exported<'_> {
    /// The C and C++ sources that export something. bindgen reads these itself, where nvcc describes CUDA sources.
    fn host_sources(&self) -> impl Iterator<Item = (&Source, &[String])> {
        let all = self.sources.iter().map(|(source, interface)| (*source, &interface.exported[..]));
        all.filter(|(_, functions)| !functions.is_empty())
    }
}

impl Declarations for Exported<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        for function in self.sources.iter().flat_map(|(_, interface)| &interface.functions) {
            facts.add_function(function);
        }
        facts.add_types(&self.unified);
        for (source, _) in self.host_sources() {
            self.reader.add_facts(&[source.path.clone().into()], facts)?;
        }
        Ok(())
    }

    fn generate(&mut self, warnings: &mut Vec<String>) -> Result<Api> {
        let (binder, bindings) = (self.reader.binder, self.reader.bindings);
        let bindgen = Bindgen {
            target: &binder.nvcc.toolchain.target.triple,
            bindings,
            run: &|request| binder.run_bindgen(request),
        };
        let mut functions: Vec<_> =
            self.sources.iter().flat_map(|(_, interface)| interface.functions.clone()).collect();
        let mut outputs = vec![bindgen.define(&mut self.unified.types, &mut functions, Side::Host, warnings)?];
        let mut mapped = BTreeSet::new();
        for (source, exported) in self.host_sources() {
            let read = self.reader.read_source(source, exported).map_err(|error| error.within(&source.path))?;
            outputs.push(read.code);
            mapped.extend(read.mapped);
            warnings.extend(read.warnings);
        }
        if functions.is_empty() && outputs.len() == 1 {
            warnings.push(format!(
                "module `{}` defines no `extern \"C\"` host function, so Rust has nothing to call; \
                 to launch its kernels from Rust, set `kind = \"fatbin\"`",
                binder.module.name
            ));
        }
        let code = match &outputs[..] {
            [only] => only.clone(),
            all => Output::merge(all.iter().map(|code| Output::parse(code)).collect::<Result<_>>()?)?.text(),
        };
        let types = &self.unified.types;
        let is_used = |name: &str| types.contains_key(name) || mapped.contains(name);
        Ok(Api::of_host_code(emit::host::declarations(bindings, is_used, &code, types)))
    }
}
