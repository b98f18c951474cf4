//! Has bindgen read the user's own files, and nvcc check what bindgen made of them.

use super::{Binder, clang};
use crate::base::codec::codec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::text::join;
use crate::codegen::Request;
use crate::codegen::committed::facts::{Facts, Scope};
use crate::codegen::libclang::{self, Output};
use crate::config::Bindings;
use crate::config::flags::Flags;
use crate::config::sources::Language;
use crate::exec;
use crate::interface::{Types, not_by_value};
use crate::nvcc::signatures;
use crate::plan::{Source, quoting};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Outside nvcc, `__global__` means nothing. Hidden functions are not bound, and kernels must not be.
const PRELUDE: &str = "#define __global__ __attribute__((visibility(\"hidden\")))\n#include <cuda_runtime.h>\n";

pub(super) struct Reader<'a> {
    pub binder: &'a Binder<'a>,
    pub bindings: &'a Bindings,
    /// clang's options, with absolute folders.
    options: Vec<String>,
    search_path: Vec<PathBuf>,
}

/// What bindgen made of some files.
pub(super) struct Read {
    pub code: String,
    /// The names of the user's own types that the code uses.
    pub mapped: BTreeSet<String>,
    /// nvcc's figures for the types.
    pub measured: Types,
    pub warnings: Vec<String>,
}
codec! { struct Read { code, mapped, measured, warnings } }

impl<'a> Reader<'a> {
    /// `options` come before the module's own.
    pub fn new(binder: &'a Binder<'a>, bindings: &'a Bindings, options: &[String]) -> Self {
        let mut search_path = binder.nvcc.search_path.clone();
        search_path.extend(options.iter().filter_map(|option| option.strip_prefix("-I")).map(PathBuf::from));
        let options = [options, &clang::options(binder.nvcc, &binder.module.common)].concat();
        Self { binder, bindings, options, search_path }
    }

    /// Reads all that `headers` and the files beside them declare. `text` includes them.
    pub fn read_headers(&self, text: &str, headers: &[PathBuf]) -> Result<Read> {
        let executor = self.binder.nvcc.executor;
        let mut request = self.request(format!("{PRELUDE}{text}"), Language::Cxx);
        for header in headers {
            let folder = header.with_file_name("");
            if executor.cache.is_system(header) {
                request.files.push(literal(header));
            } else if executor.holds_build(&folder) {
                request.files.push(format!(r"{}[^/\\]*", literal(&folder)));
            } else {
                request.files.push(format!("{}.*", literal(&folder)));
                request.folders.push(folder);
            }
        }
        self.read(&request, Some(text))
    }

    /// Reads these functions of a C or C++ source.
    pub fn read_source(&self, source: &Source, functions: &[String]) -> Result<Read> {
        let text = include_line(&self.binder.nvcc.root().join(&source.path))?;
        let request = Request { functions: functions.to_vec(), ..self.request(text.clone(), source.language) };
        self.read(&request, (source.language == Language::Cxx).then_some(&text))
    }

    /// Adds what bindgen's reading of these files would rest on, as nvcc's preprocessor finds it.
    pub fn add_facts(&self, paths: &[PathBuf], facts: &mut Facts) -> Result<()> {
        let nvcc = self.binder.nvcc;
        let whole = |path: &PathBuf| files::tidy(&nvcc.root().join(path));
        let includes = Error::gather(paths.iter().map(|path| include_line(&whole(path))))?.concat();
        let keep_macros = if nvcc.toolchain.target.is_msvc() { "-Xcompiler=/d1PP" } else { "-Xcompiler=-dD" };
        // bindgen is no CUDA compiler, and does not define `__CUDACC__`.
        let text = format!("#undef __CUDACC__\n{includes}");
        let preprocessed = signatures::preprocess(nvcc, &self.nvcc_flags().with([keep_macros]), &text)?;
        nvcc.executor.watch(preprocessed.read.iter().map(whole));

        let own = preprocessed.read.iter().filter(|path| !nvcc.is_system(path));
        let own = own.map(|path| Ok((path.clone(), files::read_text(&whole(path))?))).collect::<Result<Vec<_>>>()?;
        facts.add("what bindgen reads".into(), join(paths.iter().map(|path| files::name(path)), ", "), Scope::Always);
        facts.add_files(&own, &preprocessed.text, &self.options);
        Ok(())
    }

    fn request(&self, text: String, language: Language) -> Request {
        let (nvcc, is_c) = (self.binder.nvcc, language == Language::C);
        let mut request =
            Request::new(text, if is_c { "c" } else { "c++" }, &nvcc.toolchain.target.triple, self.bindings);
        let arguments = &mut request.clang_arguments;
        arguments.extend((!is_c).then(|| clang::standard(nvcc, &self.binder.module.common)));
        arguments.extend_from_slice(&self.options);
        for folder in nvcc.toolchain.toolkit.include_dirs().iter().filter(|folder| *folder != Path::new("/usr/include"))
        {
            arguments.extend(["-isystem".to_owned(), folder.display().to_string()]);
        }
        request
    }

    /// Runs bindgen through the cache. `for_nvcc` is the same source for nvcc to measure, if it is C++.
    fn read(&self, request: &Request, for_nvcc: Option<&str>) -> Result<Read> {
        let (nvcc, flags) = (self.binder.nvcc, self.nvcc_flags());
        let inputs = (request, self.binder.bindgen_identity(), &nvcc.tool, Vec::from_iter(flags.arguments()), for_nvcc);
        let tracking = exec::Source { path: "", variant: &request.header, search_path: &self.search_path };
        let tracked = nvcc.executor.cache.memoize_tracked(&inputs, &tracking, |_| {
            let (code, mut included) = generate(request)?;
            let mut output = Output::parse(&code)?;
            let mapped: BTreeSet<_> = request.mapped.keys().filter(|name| output.mentions(name)).cloned().collect();
            let (names, by_value) =
                ([output.type_names(), Vec::from_iter(mapped.clone())].concat(), output.structs_by_value());

            // Of a C++ source's own types, nvcc is asked only how they are passed.
            let has_questions = if request.functions.is_empty() { !names.is_empty() } else { !by_value.is_empty() };
            let (mut measured, mut warnings) = (Types::new(), Vec::new());
            if let Some(text) = for_nvcc.filter(|_| has_questions) {
                let measure = || -> Result<_> {
                    let preprocessed = signatures::preprocess(nvcc, &flags, text)?;
                    Ok((signatures::measure(nvcc, &flags, &preprocessed, &names)?, preprocessed.read))
                };
                match measure() {
                    Ok((types, also_included)) => (measured, included) = (types, [included, also_included].concat()),
                    Err(error) => warnings.push(format!("the layouts are not checked against nvcc's figures: {error}")),
                }
            }
            for (function, name) in by_value {
                if output.is_not_plain(&name) || measured.get(&name).is_some_and(|found| found.passed_indirectly) {
                    output.remove_function(&function);
                    warnings.push(not_by_value(&function, &name));
                }
            }
            Ok((Read { code: output.text(), mapped, measured, warnings }, included))
        })?;
        nvcc.executor.watch(&tracked.watched);
        Ok(tracked.value)
    }

    /// The flags that give the text which host code is compiled from. It has no `__CUDA_ARCH__`.
    fn nvcc_flags(&self) -> Flags {
        let standard = clang::standard(self.binder.nvcc, &self.binder.module.common);
        Flags::nvcc(self.options.iter().map(|option| quoting::for_host_compiler(option))).with([
            &standard,
            "-U__CUDA_ARCH__",
            "--expt-relaxed-constexpr",
            "--extended-lambda",
        ])
    }
}

/// Runs bindgen. Its patterns see a path as the compiler spelled it, which may be `src/../include/x.h`, so it is run
/// again where that hid a file of the wanted folders.
fn generate(request: &Request) -> Result<(String, Vec<PathBuf>)> {
    let (code, included) = libclang::generate(request)?;
    let is_missed = |path: &&PathBuf| {
        request.folders.iter().any(|folder| !path.starts_with(folder) && files::tidy(path).starts_with(folder))
    };
    let missed: Vec<_> = included.iter().filter(is_missed).map(|path| literal(path)).collect();
    if missed.is_empty() {
        return Ok((code, included));
    }
    libclang::generate(&Request { files: [request.files.clone(), missed].concat(), ..request.clone() })
}

pub(super) fn include_line(path: &Path) -> Result<String> {
    match path.to_str().filter(|text| !text.contains(['"', '\n', '\r'])) {
        Some(text) => Ok(format!("#include \"{text}\"\n")),
        None => Err(Error::new(ErrorKind::Input, format!("C++ cannot include {path:?}"))
            .fix("rename it, leaving out double quotes and line breaks")),
    }
}

/// A regular expression that matches just this path.
fn literal(path: &Path) -> String {
    let escape = |c: char| if c.is_ascii_punctuation() { format!("\\x{:02x}", u32::from(c)) } else { c.to_string() };
    path.to_string_lossy().chars().map(escape).collect()
}
