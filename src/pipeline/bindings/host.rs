//! The bindings of host code: what headers declare, or else the `extern "C"` functions that the sources define.

use super::binder::{Binder, Written};
use super::committed::{ChosenApi, Declarations};
use super::constants::Input;
use super::libclang;
use super::profile::ProfileFilter;
use super::reader::Reader;
use super::views::{self, Unit, Views};
use super::{clang, cmake_units};
use cudagen_base::error::{Error, Result};
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_codegen::committed::facts::{Extent, Facts, Subject, Topic};
use cudagen_codegen::definitions::Bindgen;
use cudagen_codegen::docs::ItemDocs;
use cudagen_codegen::emit::constants::Constants;
use cudagen_codegen::unify::Unified;
use cudagen_codegen::{Api, Remarks, Side, emit};
use cudagen_config::flags::Flags;
use cudagen_config::plan::{self, Plan, Source, quoting};
use cudagen_config::sources::Language;
use cudagen_config::{Bindings, Enums, sources};
use cudagen_cpp::interface::Interface;
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::without_code;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A library that is bound through its headers.
pub(in crate::pipeline) struct Library<'a> {
    /// The `headers` setting.
    pub headers: &'a [PathBuf],
    /// The `-I` and `-D` options that the library's users get, apart from the module's own.
    pub options: Vec<String>,
    pub units: Vec<Unit>,
}

impl Binder<'_> {
    /// `options` are those that the project gives its users.
    pub fn cmake_library<'a>(
        &self,
        headers: &'a [PathBuf],
        mut options: Vec<String>,
        sources: &[cudagen_cmake::CompiledSource],
    ) -> Library<'a> {
        for option in &mut options {
            if let Some(folder) = option.strip_prefix("-I").and_then(|folder| self.in_real_toolkit(folder.as_ref())) {
                *option = format!("-I{}", folder.display());
            }
        }
        let own = clang::options(self.nvcc, &self.module.common).into_iter();
        let own_macros = own.filter(|option| option.starts_with("-D") || option.starts_with("-U"));
        let of_users: Vec<_> = options.iter().cloned().chain(own_macros).collect();
        let mut units = Vec::new();
        for source in sources {
            let mut source = source.clone();
            for folder in &mut source.include {
                if let Some(real) = self.in_real_toolkit(folder) {
                    *folder = real.clone();
                }
            }
            units.push(cmake_units::unit(&source, &of_users));
        }
        Library { headers, options, units }
    }

    /// The toolkit's folder of headers that a link in the build's own folder leads to.
    ///
    /// CMake is given a wheel as a copy made of links, whose path would put `OUT_DIR` into every key.
    fn in_real_toolkit(&self, folder: &Path) -> Option<&PathBuf> {
        if !folder.starts_with(&self.nvcc.executor.places.work) {
            return None;
        }
        let target = folder.canonicalize().ok()?;
        let known = self.nvcc.toolchain.toolkit.include_dirs();
        known.iter().find(|real| real.canonicalize().is_ok_and(|real| real == target))
    }

    /// Asks the preprocessor what each source includes, where no build has said so.
    pub fn find_what_is_read(&self, units: &mut [Unit]) -> Result<()> {
        let nvcc = self.nvcc;
        let arch = self.architectures.lowest();
        let ask = |unit: &Unit| match unit.read.is_empty() {
            true => without_code::files_read(
                nvcc,
                &quoting::input(&unit.path, nvcc.root())?,
                &unit.preprocessing_flags(),
                arch,
            ),
            false => Ok(Vec::new()),
        };
        let found = Error::gather(nvcc.executor.jobs.map(units, |_| 0, ask))?;
        for (unit, read) in units.iter_mut().zip(found) {
            // A build lists the system's headers only for C sources.
            let is_listed = |path: &PathBuf| unit.language == Language::C || !nvcc.is_system(path);
            unit.read.extend(read.iter().map(|path| files::tidy(&nvcc.root().join(path))).filter(is_listed));
        }
        Ok(())
    }

    pub fn write_headers(&self, bindings: &Bindings, library: &Library) -> Result<Written> {
        let found = sources::headers(library.headers, self.nvcc.root())?;
        self.nvcc.executor.watch(&found.folders);
        let files: Vec<_> = found.files.iter().map(|path| files::tidy(&self.nvcc.root().join(path))).collect();
        let mut constants = self.constants(bindings, || self.inputs_of(library, &files))?;
        if files.is_empty() {
            let has_constants = !bindings.constants.is_empty();
            return self.write_host_file(if has_constants { self.api(&mut constants)? } else { ChosenApi::default() });
        }
        let reader = Reader::new(self, bindings, &library.options);
        let rest = &mut Headers { reader, files, units: &library.units, views: OnceCell::new() };
        self.write_host_file(self.api(&mut WithConstants { rest, constants })?)
    }

    /// A library's CUDA sources, and the headers that none of them includes, as its users see those.
    fn inputs_of(&self, library: &Library, headers: &[PathBuf]) -> Vec<Input> {
        let mut units = views::without_profile(self.nvcc, &library.units, &[], &[]);
        units.retain(|unit| unit.language == Language::Cuda);
        let mut all = Vec::from_iter(units.iter().map(|unit| (unit.path.clone(), unit.preprocessing_flags(), true)));
        let options = [clang::options(self.nvcc, &self.module.common), library.options.clone()].concat();
        let options =
            options.into_iter().filter(|option| ["-I", "-D", "-U"].iter().any(|start| option.starts_with(start)));
        let of_users = Flags::nvcc(options.map(|option| quoting::for_host_compiler(&option)));
        let is_included = |header: &PathBuf| {
            units.iter().any(|unit| unit.read.iter().any(|path| files::tidy(&self.nvcc.root().join(path)) == *header))
        };
        all.extend(
            headers
                .iter()
                .filter(|header| !is_included(header))
                .map(|header| (header.clone(), of_users.clone(), false)),
        );
        let paths = Vec::from_iter(all.iter().map(|(path, ..)| files::relative(path, self.nvcc.root())));
        let input = |((name, path), (_, flags, is_cuda)): ((String, &PathBuf), _)| {
            Some(Input { name, path: quoting::input(path, self.nvcc.root()).ok()?, flags, is_cuda })
        };
        plan::unique_names(&paths).into_iter().zip(&paths).zip(all).filter_map(input).collect()
    }

    pub fn write_exported(&self, bindings: &Bindings, plan: &Plan, compiled: &[Compiled]) -> Result<Written> {
        let mut interfaces = self.documented_functions(compiled)?;
        let unified = self.unify(bindings, plan, &mut interfaces)?;
        let reader = Reader::new(self, bindings, &[]);
        let sources = plan.sources.iter().zip(interfaces).collect();
        let profile = ProfileFilter::of_sources(self.nvcc, compiled);
        let constants = self.constants(bindings, || Input::of_plan(self.nvcc, plan, compiled))?;
        self.write_host_file(
            self.api(&mut WithConstants { rest: &mut Exported { reader, sources, unified, profile }, constants })?,
        )
    }

    fn write_host_file(&self, ChosenApi { api, draft }: ChosenApi) -> Result<Written> {
        let requirement = self.module.common.requirement()?;
        let load = self.module.product.library().map(|library| library.load).unwrap_or_default();
        let built = emit::host::Built { architectures: self.architectures, requires: requirement.as_ref(), load };
        files::write(self.rust_file, emit::host::file(&self.module.name, Some(&built), &api))?;
        Ok(Written { draft, ..Written::default() })
    }
}

fn in_style(bindings: &Bindings, code: String) -> Result<String> {
    match bindings.enums {
        Enums::Constants if !code.is_empty() => libclang::with_enums_as_constants(&code),
        _ => Ok(code),
    }
}

struct WithConstants<'a> {
    rest: &'a mut dyn Declarations,
    constants: Constants,
}

impl Declarations for WithConstants<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        self.constants.add_facts(facts);
        self.rest.add_facts(facts)
    }

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api> {
        let api = self.rest.generate(remarks)?;
        Ok(Api { constants: self.constants.write(&api.types, "declarations::", remarks), ..api })
    }
}

/// Everything that some headers, and the user's headers around them, declare.
struct Headers<'a> {
    reader: Reader<'a>,
    files: Vec<PathBuf>,
    units: &'a [Unit],
    /// The facts and bindgen both need these, and a command that only reads committed bindings needs neither.
    views: OnceCell<Result<Views>>,
}

impl Headers<'_> {
    fn views(&self) -> Result<&Views> {
        self.views.get_or_init(|| self.reader.views_of_headers(&self.files, self.units)).as_ref().map_err(Error::clone)
    }
}

impl Declarations for Headers<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        let views = self.views()?;
        for (name, values) in &views.given {
            let values = join(values.iter().map(|value| value.as_deref().map_or("undefined", str::trim)), " or ");
            let reach = if views.agreed.contains_key(name) { "" } else { " in some" };
            facts.add(Subject::new(Topic::MacroOfSources, name), &(values + reach), Extent::Always);
        }
        self.reader.add_facts(&self.files, facts)
    }

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api> {
        let mut read = self.reader.read_headers(&self.files, self.units, self.views()?)?;
        remarks.take_from(&mut read);
        let module = &self.reader.binder.module.name;
        let bindings = self.reader.bindings;
        remarks.warnings.extend(bindings.selection.unmatched(module, &read.declared));
        let code = in_style(bindings, read.code)?;
        let is_used = |name: &str| read.mapped.contains(name);
        Ok(Api::of_host_code(emit::host::declarations(bindings, is_used, &code, &read.measured)))
    }
}

/// The `extern "C"` functions that a module's sources define.
struct Exported<'a> {
    reader: Reader<'a>,
    sources: Vec<(&'a Source, Interface)>,
    unified: Unified,
    profile: ProfileFilter<'a>,
}

impl Exported<'_> {
    /// The Rust for the functions of the CUDA sources, and how many of them it declares.
    fn define_cuda_functions(&mut self, remarks: &mut Remarks) -> Result<(String, usize)> {
        let binder = self.reader.binder;
        let bindings = self.reader.bindings;
        let bindgen = Bindgen {
            target: &binder.nvcc.toolchain.target.triple,
            bindings,
            run: &|request| binder.run_bindgen(request),
        };
        let mut functions: Vec<_> =
            self.sources.iter().flat_map(|(_, interface)| interface.functions.clone()).collect();
        let code = bindgen.define(&mut self.unified.types, &mut functions, Side::Host, remarks)?;
        Ok((code, functions.len()))
    }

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
        facts.add_types(&self.unified, &|file| self.reader.binder.nvcc.is_system(file));
        for (source, _) in self.host_sources() {
            self.reader.add_facts(&[source.path.clone().into()], facts)?;
        }
        Ok(())
    }

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api> {
        let binder = self.reader.binder;
        let bindings = self.reader.bindings;
        let (code, count) = self.define_cuda_functions(remarks)?;
        let mut outputs = vec![code];
        for omission in self.sources.iter().flat_map(|(_, interface)| &interface.not_bound) {
            remarks.refuse(omission.clone());
        }
        let mut mapped = BTreeSet::new();
        let mut types = self.unified.types.clone();
        for (source, exported) in self.host_sources() {
            let read = self.reader.read_source(source, exported, &self.profile);
            let mut read = read.map_err(|error| error.within(&source.path))?;
            remarks.take_from(&mut read);
            outputs.push(read.code);
            mapped.extend(read.mapped);
            for (name, definition) in read.measured {
                types.entry(name).or_insert(definition);
            }
        }
        if count == 0 && outputs.len() == 1 && bindings.selection.is_everything() {
            remarks.warnings.push(format!(
                "module `{}` defines no `extern \"C\"` host function, so Rust has nothing to call; \
                 to launch its kernels from Rust, set `kind = \"fatbin\"`, and to only link it, `bind = false`",
                binder.module.name
            ));
        }
        let docs = ItemDocs::new(self.sources.iter().map(|(_, interface)| &interface.declarations[..]), &self.unified);
        let code = match &outputs[..] {
            [only] => docs.add_to(only),
            all => docs.add_to(&libclang::merge(all)?),
        };
        let is_used = |name: &str| types.contains_key(name) || mapped.contains(name);
        Ok(Api::of_host_code(emit::host::declarations(bindings, is_used, &in_style(bindings, code)?, &types)))
    }
}
