//! Runs bindgen, and turns its failures into errors with a fix.

mod output;

pub(crate) use output::Output;

use super::request::{Diagnostics, Request};
use crate::base::error::{Error, ErrorKind, Result};
use bindgen::CodegenConfig;
use bindgen::callbacks::{DeriveInfo, DeriveTrait, ImplementsTrait, ParseCallbacks, TypeKind};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

const INSTALL: &str = "install libclang (Debian, Ubuntu: `apt install libclang-dev`; Fedora: `dnf install clang-devel`; \
                       conda: `libclang`), or set LIBCLANG_PATH to the folder that holds it";

/// Returns the Rust source, and the files that were included.
pub(crate) fn generate(request: &Request) -> Result<(String, Vec<PathBuf>)> {
    load()?;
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
    builder = request.files.iter().fold(builder, bindgen::Builder::allowlist_file);
    builder = request.functions.iter().fold(builder, bindgen::Builder::allowlist_function);
    builder = request.mapped.keys().fold(builder, |builder, name| builder.blocklist_type(name.replace('_', "(_|::)")));

    let generated = catch_unwind(AssertUnwindSafe(|| builder.generate().map(|bindings| bindings.to_string())));
    match generated {
        Ok(Ok(code)) => {
            Ok((Output::with_distinct_function_names(code)?, std::mem::take(&mut crate::base::locked(&included))))
        }
        Ok(Err(error)) => {
            let diagnostics = error.to_string();
            let error = Error::new(ErrorKind::Bindings, "bindgen could not read the declarations");
            let lacks_own_headers =
                ["'stddef.h'", "'stdarg.h'", "'stdbool.h'"].iter().any(|name| diagnostics.contains(name));
            Err(error.detail(&diagnostics).caused_by(Diagnostics(diagnostics)).fix(if lacks_own_headers {
                "install libclang's own headers (Debian, Ubuntu: `apt install libclang-dev`; elsewhere, `clang`)"
            } else {
                "list in `headers` only what a plain C++ compiler can read, with device code behind `#ifdef __CUDACC__`"
            }))
        }
        Err(_) => Err(Error::new(ErrorKind::Bindings, "bindgen stopped on these declarations")
            .fix("list a plain C header in `headers`")),
    }
}

/// Binds a header that needs libclang's own ones, and gives its version in words.
#[cfg(feature = "cli")]
pub(crate) fn trial() -> Result<String> {
    let header = "#include <stddef.h>\nsize_t trial(void);\n".to_owned();
    generate(&Request { header, functions: vec!["trial".into()], ..Request::default() })?;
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
        crate::base::locked(&self.included).push(path.into());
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
