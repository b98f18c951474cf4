//! The Rust file of a module with host code: `extern "C"` declarations and their types.

use super::ALLOWED_IN_BINDGEN;
use crate::arch::Architectures;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::codegen::committed::facts::{Facts, Scope};
use crate::codegen::definitions::{self, Request};
use crate::codegen::header::Side;
use crate::codegen::libclang::Output;
use crate::codegen::unify::Unified;
use crate::codegen::{libclang, read};
use crate::config::Module;
use crate::config::sources::Language;
use crate::interface::{Interface, Types};
use crate::nvcc::Nvcc;
use crate::plan::flags::{preprocessor_options, values_of};
use crate::plan::{Plan, quoting};
use std::path::{Path, PathBuf};

/// Outside nvcc these markers mean nothing. Hidden functions are not bound, and kernels must not be.
const PRELUDE: &str = "#define __global__ __attribute__((visibility(\"hidden\")))\n#include <cuda_runtime.h>\n";

/// Real files for bindgen to read, and how the compiler saw them.
pub(crate) struct Headers<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub module: &'a Module,
    /// `-I`, `-D` and `-U` options, with absolute folders.
    pub options: Vec<String>,
    /// Headers that only a C source implements have C linkage without saying so.
    pub implemented_in_c: &'a dyn Fn(&Path) -> bool,
}

pub(crate) fn file(module: &Module, built_for: Option<&Architectures>, code: &str) -> String {
    let items =
        format!("pub use self::declarations::*;\n\n#[allow({ALLOWED_IN_BINDGEN})]\nmod declarations {{\n{code}}}\n");
    super::file(&module.name, built_for, &items)
}

/// What a C compiler needs to see a header as the module's sources did, wherever the user said it.
pub(crate) fn options(nvcc: &Nvcc, module: &Module) -> Vec<String> {
    let (root, profile) = (&nvcc.session.root, &nvcc.session.profile);
    let handed_on = values_of(&nvcc.all_flags, "-Xcompiler", "--compiler-options");
    let handed_on = handed_on.iter().flat_map(|words| shlex::split(words).unwrap_or_default());
    let for_host = profile.cxx_flags.iter().chain(&profile.c_flags).chain(&module.host_flags).cloned();
    let words: Vec<_> = for_host.chain(handed_on).chain(nvcc.all_flags.iter().cloned()).collect();

    let include = module.include.iter().map(|folder| root.join(folder)).collect();
    let mut options = preprocessor_options(&Module { include, ..module.clone() });
    for (short, long) in [("-I", "--include-path"), ("-isystem", "--system-include"), ("-include", "--pre-include")] {
        let paths = values_of(&words, short, long).into_iter().map(|path| root.join(path).display().to_string());
        options.extend(paths.flat_map(|path| [short.to_owned(), path]));
    }
    for (short, long) in [("-D", "--define-macro"), ("-U", "--undefine-macro")] {
        options.extend(values_of(&words, short, long).iter().map(|name| format!("{short}{name}")));
    }
    let changes_layouts = ["-fshort-enums", "-fshort-wchar", "-fpack-struct", "-funsigned-char", "-fsigned-char"];
    options.extend(words.into_iter().filter(|word| changes_layouts.iter().any(|flag| word.starts_with(flag))));
    options
}

pub(crate) fn standard(nvcc: &Nvcc, module: &Module) -> String {
    let in_flags = values_of(&nvcc.all_flags, "-std", "--std").pop();
    format!("-std={}", in_flags.as_deref().or(module.std.as_deref()).unwrap_or("c++17"))
}

impl Headers<'_> {
    /// Everything that these headers, and the user's headers around them, declare.
    pub fn declarations(&self, headers: &[PathBuf]) -> Result<String> {
        let session = self.nvcc.session;
        let (mut text, mut patterns, mut folders) = (String::new(), Vec::new(), Vec::new());
        for header in headers.iter().map(|header| files::tidy(&session.root.join(header))) {
            let source = files::read_text(&header)?;
            let plain_c =
                !source.contains("__cplusplus") && !source.contains("extern \"C") && (self.implemented_in_c)(&header);
            text += &if plain_c { format!("extern \"C\" {{\n{}}}\n", include(&header)?) } else { include(&header)? };
            let folder = header.with_file_name("");
            patterns.push(match () {
                _ if session.inputs.is_system(&header) => literal(&header),
                _ if session.holds_build(&folder) => format!(r"{}[^/\\]*", literal(&folder)),
                _ => {
                    folders.push(folder.clone());
                    format!("{}.*", literal(&folder))
                }
            });
        }
        let request = Request { files: patterns, folders, ..self.request(format!("{PRELUDE}{text}"), Language::Cxx) };
        let code = self.run(&request, Some(&text))?;
        Ok(definitions::mapped(session, self.module, |name| mentions(&code, name)) + &code)
    }

    /// What bindgen's reading of these files would rest on, found by nvcc's preprocessor.
    pub(in crate::codegen) fn add_facts(&self, headers: &[PathBuf], facts: &mut Facts) -> Result<()> {
        let session = self.nvcc.session;
        let text =
            Error::gather(headers.iter().map(|header| include(&files::tidy(&session.root.join(header)))))?.concat();
        // As for bindgen, which is no CUDA compiler.
        let text = format!("#undef __CUDACC__\n{text}");
        let keeping_macros = if session.machine.target.is_msvc() { "-Xcompiler=/d1PP" } else { "-Xcompiler=-dD" };
        let (preprocessed, read) =
            read::preprocess(self.nvcc, &[self.nvcc_flags(), vec![keeping_macros.into()]].concat(), &text)?;
        session.watch(&read.iter().map(|path| files::tidy(&session.root.join(path))).collect::<Vec<_>>());
        let names = crate::base::text::join(headers.iter().map(|header| files::name(header)), ", ");
        facts.add("what bindgen reads".into(), names, Scope::Always);
        facts.add_files(self.nvcc, &read, &preprocessed, &self.options)
    }

    /// The `extern "C"` functions that a module's sources define.
    pub(in crate::codegen) fn exported(
        &self,
        plan: &Plan,
        interfaces: &[Interface],
        unified: &mut Unified,
    ) -> Result<String> {
        let session = self.nvcc.session;
        let mut functions: Vec<_> = interfaces.iter().flat_map(|interface| interface.functions.clone()).collect();
        let mut outputs =
            vec![definitions::of_types(session, self.module, &mut unified.types, Side::Host, &mut functions)?];
        for (source, interface) in
            plan.sources.iter().zip(interfaces).filter(|(_, interface)| !interface.exported.is_empty())
        {
            let text = include(&session.root.join(&source.path))?;
            let request =
                Request { functions: interface.exported.clone(), ..self.request(text.clone(), source.language) };
            let code = self.run(&request, (source.language == Language::Cxx).then_some(&text));
            outputs.push(code.map_err(|error| error.within(&source.path))?);
        }
        if functions.is_empty() && outputs.len() == 1 {
            session.report.warn(format!(
                "module `{}` defines no `extern \"C\"` host function, so Rust has nothing to call; \
                 to launch its kernels from Rust, set `kind = \"fatbin\"`",
                self.module.name
            ));
        }
        let code = match &outputs[..] {
            [only] => only.clone(),
            all => Output::merge(all.iter().map(|code| Output::parse(code)).collect::<Result<_>>()?)?.text(),
        };
        let aliases =
            definitions::mapped(session, self.module, |name| unified.types.contains_key(name) || mentions(&code, name));
        Ok(aliases + &code + &definitions::assertions(definitions::layouts(&unified.types)))
    }

    fn request(&self, text: String, language: Language) -> Request {
        let session = self.nvcc.session;
        let mut request = Request::new(session, self.module, text, if language == Language::C { "c" } else { "c++" });
        let arguments = &mut request.clang_arguments;
        arguments.extend((language != Language::C).then(|| standard(self.nvcc, self.module)));
        arguments.extend(self.options.iter().cloned());
        for folder in
            session.machine.toolkit.include_dirs().iter().filter(|folder| *folder != Path::new("/usr/include"))
        {
            arguments.extend(["-isystem".to_owned(), folder.display().to_string()]);
        }
        request
    }

    /// Runs bindgen, and has nvcc check what it made of `source`, where that is C++.
    fn run(&self, request: &Request, source: Option<&str>) -> Result<String> {
        let session = self.nvcc.session;
        let key = self.nvcc.key("declarations").with(request.key(session).hex());
        let tracked = session.inputs.remember(&session.store, key, &self.nvcc.search_path, || {
            let (mut code, mut read) = libclang::generate(request)?;
            // Patterns see a path as the compiler spelled it, which may be `src/../include/x.h`.
            let is_missed = |path: &&PathBuf| {
                request.folders.iter().any(|folder| !path.starts_with(folder) && files::tidy(path).starts_with(folder))
            };
            let missed: Vec<_> = read.iter().filter(is_missed).map(|path| literal(path)).collect();
            if !missed.is_empty() {
                (code, read) = libclang::generate(&Request {
                    files: [request.files.clone(), missed].concat(),
                    ..request.clone()
                })?;
            }
            let (mut output, mut warnings) = (Output::parse(&code)?, Vec::new());
            let (mut names, by_value) = (output.type_names(), output.structs_by_value());
            names.extend(request.mapped.keys().filter(|name| mentions(&code, name)).cloned());

            // nvcc never saw a C++ source's own types, so there it is asked only how they are passed.
            let is_header = request.functions.is_empty();
            let mut measured = Types::new();
            if let Some(text) = source.filter(|_| if is_header { !names.is_empty() } else { !by_value.is_empty() }) {
                match read::measure(self.nvcc, &self.nvcc_flags(), text, &names) {
                    Ok((types, also_read)) => {
                        measured = types;
                        read.extend(also_read);
                    }
                    Err(error) => warnings.push(format!("the layouts are not checked against nvcc's figures: {error}")),
                }
            }
            for (function, name) in by_value {
                if output.is_not_plain(&name) || measured.get(&name).is_some_and(|found| found.passed_indirectly) {
                    output.remove_function(&function);
                    warnings.push(definitions::not_by_value(&function, &name));
                }
            }
            let assertions =
                if is_header { definitions::assertions(definitions::layouts(&measured)) } else { String::new() };
            Ok(([(output.text() + &assertions).into_bytes(), warnings.join("\n").into_bytes()], read))
        })?;
        session.watch(&tracked.watched);
        let [code, warnings] = tracked.parts.map(files::text);
        session.report.warn(warnings);
        Ok(code)
    }

    /// Without `__CUDA_ARCH__`, which gives the text that host code is compiled from.
    fn nvcc_flags(&self) -> Vec<String> {
        let mut flags: Vec<_> = self.options.iter().map(|option| quoting::for_host_compiler(option)).collect();
        flags.extend(
            [&standard(self.nvcc, self.module), "-U__CUDA_ARCH__", "--expt-relaxed-constexpr", "--extended-lambda"]
                .map(str::to_owned),
        );
        flags
    }
}

fn include(path: &Path) -> Result<String> {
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

fn mentions(code: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    code.match_indices(name)
        .any(|(at, _)| !code[..at].ends_with(is_word) && !code[at + name.len()..].starts_with(is_word))
}
