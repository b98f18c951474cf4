//! The Rust file of a module with host code: `extern "C"` declarations and their types.

use super::ALLOWED_IN_BINDGEN;
use crate::bind::definitions::{self, Request};
use crate::bind::header::Side;
use crate::bind::model::Interface;
use crate::bind::unify::Unified;
use crate::bind::{libclang, read};
use crate::config::Module;
use crate::config::sources::Language;
use crate::error::{Error, Result};
use crate::files;
use crate::plan::flags::{preprocessor_options, values_of};
use crate::plan::{Plan, quoting};
use crate::run::nvcc::Nvcc;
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

pub(crate) fn file(module: &Module, architectures: &str, code: &str) -> String {
    let items =
        format!("pub use self::declarations::*;\n\n#[allow({ALLOWED_IN_BINDGEN})]\nmod declarations {{\n{code}}}\n");
    super::file(&module.name, architectures, &items)
}

/// The preprocessor options of a module's own keys and of its nvcc flags.
pub(crate) fn options(module: &Module, user_flags: &[String], root: &Path) -> Vec<String> {
    let mut options = preprocessor_options(&Module {
        include: module.include.iter().map(|folder| root.join(folder)).collect(),
        ..module.clone()
    });
    for (short, long) in [("-I", "--include-path"), ("-isystem", "--system-include"), ("-include", "--pre-include")] {
        options.extend(
            values_of(user_flags, short, long)
                .iter()
                .flat_map(|path| [short.to_owned(), root.join(path).display().to_string()]),
        );
    }
    for (short, long) in [("-D", "--define-macro"), ("-U", "--undefine-macro")] {
        options.extend(values_of(user_flags, short, long).iter().map(|name| format!("{short}{name}")));
    }
    options
}

impl Headers<'_> {
    /// Everything that these headers, and the user's headers around them, declare.
    pub fn declarations(&self, headers: &[PathBuf]) -> Result<String> {
        let session = self.nvcc.session;
        let (mut text, mut patterns) = (String::new(), Vec::new());
        for header in headers.iter().map(|header| files::tidy(&session.root.join(header))) {
            let source = files::read_text(&header)?;
            let plain_c =
                !source.contains("__cplusplus") && !source.contains("extern \"C") && (self.implemented_in_c)(&header);
            text += &if plain_c { format!("extern \"C\" {{\n{}}}\n", include(&header)?) } else { include(&header)? };
            let folder = header.with_file_name("");
            patterns.push(match () {
                _ if session.inputs.is_system(&header) => literal(&header),
                _ if session.holds_build(&folder) => format!(r"{}[^/\\]*", literal(&folder)),
                _ => format!("{}.*", literal(&folder)),
            });
        }
        let request = Request { files: patterns, ..self.request(format!("{PRELUDE}{text}"), Language::Cxx) };
        let code = self.run(&request, Some(&text))?;
        Ok(definitions::mapped(session, self.module, |name| mentions(&code, name)) + &code)
    }

    /// The `extern "C"` functions that a module's sources define.
    pub(in crate::bind) fn exported(
        &self,
        plan: &Plan,
        interfaces: Vec<Interface>,
        mut unified: Unified,
    ) -> Result<String> {
        let session = self.nvcc.session;
        let mut functions: Vec<_> = interfaces.iter().flat_map(|interface| interface.functions.clone()).collect();
        let mut outputs =
            vec![definitions::of_types(session, self.module, &mut unified.types, Side::Host, &mut functions)?];
        for (source, interface) in
            plan.sources.iter().zip(interfaces).filter(|(_, interface)| !interface.exported.is_empty())
        {
            let request = self.request(include(&session.root.join(&source.path))?, source.language);
            let code = self.run(&Request { functions: interface.exported, ..request }, None);
            outputs.push(code.map_err(|error| error.within(&source.path))?);
        }
        if functions.is_empty() && outputs.len() == 1 {
            session.report.warn(format!(
                "module `{}` defines no `extern \"C\"` host function, so Rust has nothing to call; \
                 to launch its kernels from Rust, set `kind = \"fatbin\"`",
                self.module.name
            ));
        }
        let code = if outputs.len() == 1 { outputs.remove(0) } else { libclang::merge(&outputs)? };
        let aliases =
            definitions::mapped(session, self.module, |name| unified.types.contains_key(name) || mentions(&code, name));
        Ok(aliases + &code + &definitions::assertions(definitions::layouts(&unified.types)))
    }

    fn request(&self, text: String, language: Language) -> Request {
        let session = self.nvcc.session;
        let mut request = Request::new(session, self.module, text, if language == Language::C { "c" } else { "c++" });
        let arguments = &mut request.clang_arguments;
        arguments.extend(
            (language != Language::C).then(|| format!("-std={}", self.module.std.as_deref().unwrap_or("c++17"))),
        );
        arguments.extend(self.options.iter().cloned());
        for folder in
            session.machine.toolkit.include_dirs().iter().filter(|folder| *folder != Path::new("/usr/include"))
        {
            arguments.extend(["-isystem".to_owned(), folder.display().to_string()]);
        }
        request
    }

    /// With `for_nvcc`, the structs also get assertions of nvcc's figures for that source text.
    fn run(&self, request: &Request, for_nvcc: Option<&str>) -> Result<String> {
        let session = self.nvcc.session;
        let key = self.nvcc.key("declarations").with(request.key(session).hex());
        let tracked = session.inputs.remember(&session.store, key, &self.nvcc.search_path, || {
            let (mut code, mut read) = libclang::generate(request)?;
            let mut names = libclang::record_names(&code)?;
            names.extend(request.mapped.keys().filter(|name| mentions(&code, name)).cloned());
            let mut warning = String::new();
            if let Some(text) = for_nvcc.filter(|_| !names.is_empty()) {
                let flags = self.nvcc_flags();
                match read::measure(self.nvcc, &flags, text, &names) {
                    Ok((layouts, also_read)) => {
                        code += &definitions::assertions(layouts.iter().map(|(name, layout)| (name, *layout)));
                        read.extend(also_read);
                    }
                    Err(error) => {
                        warning = format!("the headers' layouts are not checked against nvcc's figures: {error}")
                    }
                }
            }
            Ok(([code.into_bytes(), warning.into_bytes()], read))
        })?;
        session.watch(&tracked.watched);
        let [code, warning] = tracked.parts.map(files::text);
        session.report.warn(warning);
        Ok(code)
    }

    fn nvcc_flags(&self) -> Vec<String> {
        let mut flags: Vec<_> = self.options.iter().map(|option| quoting::for_host_compiler(option)).collect();
        flags.push(format!("-std={}", self.module.std.as_deref().unwrap_or("c++17")));
        flags.extend(["--expt-relaxed-constexpr", "--extended-lambda"].map(str::to_owned));
        flags
    }
}

fn include(path: &Path) -> Result<String> {
    match path.to_str().filter(|text| !text.contains(['"', '\n', '\r'])) {
        Some(text) => Ok(format!("#include \"{text}\"\n")),
        None => Err(Error::new(format!("C++ cannot include {path:?}"))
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
