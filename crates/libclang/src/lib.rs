//! Runs bindgen, and has the real compiler vouch for what it made.
//!
//! bindgen reads with libclang, which is not the compiler that builds the code, and has faults of its own. So `survey`
//! notes how C++ spells each declaration, and the other files put questions about those to the compiler and mend or
//! remove what differs.

mod bit_fields;
mod callbacks;
mod constants;
mod defaults;
mod enums;
mod functions;
mod interview;
mod output;
mod rust_layout;
mod survey;
mod types;
mod unwinding;
mod variables;

use bindgen::CodegenConfig;
use bindgen::callbacks::{DeriveInfo, DeriveTrait, ImplementsTrait, ParseCallbacks, Token, TokenKind, TypeKind};
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::identifier::{identifier, is_identifier};
use cudagen_base::text::join;
use cudagen_codegen::{Ask, Diagnostics, Generated, Request};
use interview::Interview;
use output::Output;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use survey::Survey;

const INSTALL: &str = "install libclang (Debian, Ubuntu: `apt install libclang-dev`; Fedora: `dnf install clang-devel`; \
                       Windows: `winget install LLVM.LLVM`; conda: `libclang`), \
                       or set LIBCLANG_PATH to the folder that holds it";

/// Returns the bindings, and the files that were included. Without `ask`, the header holds nvcc's own figures.
pub fn generate(request: &Request, ask: Option<Ask>) -> Result<(Generated, Vec<PathBuf>)> {
    load()?;
    let survey = survey::run(request);
    let (code, included) = run_bindgen(request, &survey)?;
    let mut output = Output::parse(&code)?;
    output.make_function_names_distinct();
    constants::keep_selected(&survey, request, &mut output);
    let identifiers = output.identifiers();
    let mapped = request.mapped.keys().filter(|name| identifiers.contains(*name)).cloned().into_set();
    let unsupported = survey.unsupported.clone();
    let declared = survey.declared.clone();
    let mut generated = Generated { mapped, unsupported, declared, ..Generated::default() };

    let types = types::named_in(&survey, &output, &generated.mapped);
    let mut questions = [types::questions(&types), functions::questions(&survey, &output)].concat();
    for of_kind in [callbacks::questions, constants::questions, unwinding::questions, variables::questions] {
        questions.extend(of_kind(&survey, &output));
    }
    let mut interview = Interview::new(ask);
    interview.ask(questions)?;
    let layouts = types::review(&types, &interview, request, &mut output, &mut generated);
    functions::review(&survey, &interview, request, &layouts, &mut output, &mut generated);
    unwinding::review(&survey, &interview, request, &mut output);
    callbacks::review(&survey, &interview, &layouts, &mut output, &mut generated);
    bit_fields::extend_signs(&mut output);
    variables::review(&survey, &interview, &mut output, &mut generated);
    constants::review(&survey, &interview, &mut output, &mut generated);
    let initial = defaults::initial_values(&types, &mut interview, request, &output)?;
    defaults::review(&survey, initial, &layouts, &mut output, &mut generated);
    Ok((Generated { code: output.text(), ..generated }, included))
}

/// Joins several outputs, keeping one definition of what they share.
pub fn merge(codes: &[String]) -> Result<String> {
    Ok(Output::merge(codes.iter().map(|code| Output::parse(code)).collect::<Result<_>>()?)?.text())
}

/// The same declarations, with each enum as an alias and free constants.
pub fn with_enums_as_constants(code: &str) -> Result<String> {
    let mut output = Output::parse(code)?;
    enums::make_constants(&mut output);
    Ok(output.text())
}

/// Searches for libclang and loads it, which takes a tenth of a second.
pub fn path() -> Result<PathBuf> {
    load()?;
    Ok(clang_sys::get_library().map(|library| library.path().to_owned()).unwrap_or_default())
}

/// Tells this build of bindgen from all others without running it. It differs between Cargo's profiles too.
pub fn build_of_bindgen() -> String {
    format!("{:?}", std::any::TypeId::of::<(bindgen::Builder, syn::File)>())
}

/// What bindgen writes for a small header. Its first line has bindgen's version, which no function returns.
pub fn sample() -> Result<String> {
    load()?;
    let header =
        "struct sample { int bits : 3; int (*call)(float, ...); }; enum { one = 1 }; void take(struct sample);";
    let builder = bindgen::builder().header_contents("cudagen.h", header).detect_include_paths(false);
    run(builder.formatter(bindgen::Formatter::Prettyplease).allowlist_file("cudagen.h"))
}

/// A regular expression that matches just this path.
fn literal(path: &Path) -> String {
    let escape = |c: char| if c.is_ascii_punctuation() { format!("\\x{:02x}", u32::from(c)) } else { c.to_string() };
    path.to_string_lossy().chars().map(escape).collect()
}

/// A regular expression for what bindgen calls a declaration, which has `_` behind a keyword and numbers its overloads.
fn item_pattern(name: &str, survey: &Survey) -> String {
    let number = if survey.overloaded.contains(name) { "[0-9]*" } else { "" };
    let parts = name.split("::").map(|part| format!("({part}|{})", identifier(part)));
    format!("{}{number}", join(parts, "(::|_)"))
}

fn run_bindgen(request: &Request, survey: &Survey) -> Result<(String, Vec<PathBuf>)> {
    let included = Arc::new(Mutex::new(Vec::new()));
    // The oldest Rust whose output is valid in every edition, 2024 included.
    let rust = bindgen::RustTarget::stable(85, 0).unwrap_or_default();
    let mut builder = bindgen::builder()
        .header_contents("cudagen.h", &request.header)
        .clang_args(&request.clang_arguments)
        .detect_include_paths(!request.self_contained)
        .rust_target(rust)
        .rust_edition(bindgen::RustEdition::Edition2024)
        .use_core()
        .formatter(bindgen::Formatter::Prettyplease)
        .disable_header_comment()
        .default_enum_style(bindgen::EnumVariation::NewType { is_bitfield: false, is_global: false })
        .derive_default(true)
        .derive_partialeq(true)
        .with_codegen_config(CodegenConfig::FUNCTIONS | CodegenConfig::TYPES | CodegenConfig::VARS)
        .opaque_type("std::.*")
        .parse_callbacks(Box::new(Callbacks { included: included.clone(), mapped: request.mapped.clone() }));
    builder = if request.selection.is_everything() {
        // bindgen's patterns see a path as the compiler spelled it, which may be `src/../include/x.h`.
        survey.bound_files.iter().map(|path| literal(path)).fold(builder, bindgen::Builder::allowlist_file)
    } else {
        let selected = survey.declared.iter().filter(|name| request.selection.admits(name));
        selected.map(|name| item_pattern(name, survey)).fold(builder, bindgen::Builder::allowlist_item)
    };
    if !request.self_contained {
        // With no pattern at all, bindgen would take everything.
        builder = builder.allowlist_file("cudagen.h");
    }
    // bindgen matches the name that a function has in Rust, where a keyword has `_` behind it.
    let in_rust = request.functions.iter().filter(|name| is_identifier(name)).map(|name| identifier(name));
    let names = cudagen_base::distinct(request.functions.iter().cloned().chain(in_rust));
    builder = names.iter().fold(builder, bindgen::Builder::allowlist_function);
    builder = request.mapped.keys().fold(builder, |builder, name| builder.blocklist_type(name.replace('_', "(_|::)")));

    Ok((run(builder)?, std::mem::take(&mut cudagen_base::locked(&included))))
}

/// Runs bindgen, which panics on some declarations.
fn run(builder: bindgen::Builder) -> Result<String> {
    let generate =
        || builder.generate().map(|bindings| bindings.to_string()).map_err(|error| refusal(error.to_string()));
    catch_unwind(AssertUnwindSafe(generate)).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Bindings, "bindgen stopped on these declarations")
            .fix("list a plain C header in `headers`"))
    })
}

fn refusal(diagnostics: String) -> Error {
    let lacks_own_headers = ["'stddef.h'", "'stdarg.h'", "'stdbool.h'"].iter().any(|name| diagnostics.contains(name));
    let fix = if lacks_own_headers {
        "install libclang's own headers (Debian, Ubuntu: `apt install libclang-dev`; Windows: `winget install LLVM.LLVM`; \
         elsewhere, `clang`)"
    } else {
        "list in `headers` only what a plain C++ compiler can read by itself: each header includes what it uses, \
         and has its device code behind `#ifdef __CUDACC__`"
    };
    let error = Error::new(ErrorKind::Bindings, "bindgen could not read the declarations");
    error.detail(&diagnostics).caused_by(Diagnostics(diagnostics)).fix(fix)
}

/// Binds a header that needs libclang's own ones, and gives its version in words.
pub fn trial() -> Result<String> {
    let header = "#include <stddef.h>\nsize_t trial(void);\n".to_owned();
    load()?;
    run_bindgen(&Request { header, functions: vec!["trial".into()], ..Request::default() }, &Survey::default())?;
    let path = clang_sys::get_library().map(|library| format!(" at {}", library.path().display()));
    Ok(bindgen::clang_version().full + &path.unwrap_or_default())
}

/// bindgen panics where it cannot load libclang itself.
fn load() -> Result<()> {
    static LIBRARY: OnceLock<Result<Arc<clang_sys::SharedLibrary>, String>> = OnceLock::new();
    match LIBRARY.get_or_init(|| clang_sys::load_manually().map(Arc::new)) {
        Ok(library) => clang_sys::set_library(Some(library.clone())),
        Err(reason) => {
            return Err(Error::new(ErrorKind::Bindings, "bindgen needs libclang, which was not found")
                .detail(reason)
                .fix(INSTALL));
        }
    };
    Ok(())
}

#[derive(Debug)]
struct Callbacks {
    included: Arc<Mutex<Vec<PathBuf>>>,
    mapped: BTreeMap<String, String>,
}

impl ParseCallbacks for Callbacks {
    fn include_file(&self, path: &str) {
        cudagen_base::locked(&self.included).push(path.into());
    }

    /// bindgen panics at a character that does not fit a byte. It takes such a macro for a number, and the compiler gives the value.
    fn modify_macro(&self, _: &str, tokens: &mut Vec<Token>) {
        for token in tokens.iter_mut().filter(|token| token.kind == TokenKind::Literal && token.raw.ends_with(b"'")) {
            if !token.raw.starts_with(b"'") || !token.raw.is_ascii() || token.raw.len() > br"'\xff'".len() {
                token.raw = b"1"[..].into();
            }
        }
    }

    fn add_derives(&self, info: &DeriveInfo<'_>) -> Vec<String> {
        (info.kind == TypeKind::Enum).then(|| "Default".to_owned()).into_iter().collect()
    }

    /// A mapped type has to be `Copy`. More is assumed only of the crates that are made for this.
    fn blocklisted_type_implements_trait(&self, name: &str, wanted: DeriveTrait) -> Option<ImplementsTrait> {
        let name = name.rsplit(' ').next().unwrap_or(name).replace("::", "_");
        let is_number = |path: &String| {
            ["::half::", "::float8::"].iter().any(|prefix| path.starts_with(prefix)) || !path.contains("::")
        };
        let certain = wanted == DeriveTrait::Copy || self.mapped.get(&name).is_none_or(is_number);
        Some(if certain { ImplementsTrait::Yes } else { ImplementsTrait::No })
    }

    /// As doc comments, C comments would be run as doctests and checked for broken links.
    fn process_comment(&self, comment: &str) -> Option<String> {
        Some(format!("```text\n{}\n```", comment.replace("```", "'''")))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sample_names_the_version_of_bindgen() {
        let sample = super::sample().unwrap();
        let (_, version) = sample.lines().next().unwrap().split_once("rust-bindgen ").expect(&sample);
        assert!(version.starts_with(|c: char| c.is_ascii_digit()), "{sample}");
    }
}
