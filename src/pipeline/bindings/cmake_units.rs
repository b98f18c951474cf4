//! Turns what CMake says of a source into the terms in which nvcc is asked about its headers.

use super::macros::Macros;
use super::views::Unit;
use cudagen_base::collections::Collect;
use cudagen_base::identifier::macro_name;
use cudagen_cmake::CompiledSource;
use cudagen_config::plan::quoting;
use cudagen_config::sources::Language;

/// nvcc defines these for C and C++ sources too, which CMake gives straight to the host compiler.
const OF_NVCC: &[&str] = &["__NVCC__", "__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__", "__CUDACC_VER_BUILD__"];

/// `options` are the `-I` and `-D` options that the library's users get.
///
/// The unit's arguments start from those, because it is asked about all bound headers, of which its source may include
/// only some. Its macros are the ways in which the source differs from a user.
pub(super) fn unit(source: &CompiledSource, options: &[String]) -> Unit {
    let of_users = macros_of(options);
    let own = macros_of(&source.macros);
    let mut macros: Macros = of_users.keys().map(|name| (name.clone(), None)).chain(own).into_map();
    macros.retain(|name, value| of_users.get(name).unwrap_or(&None) != value);
    let language = source.language();
    if language != Language::Cuda {
        macros.extend(OF_NVCC.iter().map(|name| ((*name).to_owned(), None)));
    }

    let mut options: Vec<_> =
        source.include.iter().map(|folder| format!("-I{}", folder.display())).chain(options.to_vec()).collect();
    // A macro with a reserved name, such as `_FILE_OFFSET_BITS`, acts on the system's headers.
    options.extend(source.macros.iter().filter(|option| option.starts_with("-D_")).cloned());
    options.retain(|option| !option.starts_with("-U"));
    let mut arguments: Vec<_> = options.iter().map(|option| quoting::for_host_compiler(option)).collect();
    arguments.extend(source.host_flags.iter().map(|flag| quoting::for_host_compiler(flag)));
    arguments.extend(source.pre_include.iter().flat_map(|file| ["--pre-include".to_owned(), file.clone()]));
    arguments.extend(source.standard_for_nvcc());
    arguments.extend(["--expt-relaxed-constexpr", "--extended-lambda"].map(str::to_owned));
    Unit { path: source.path.clone(), language, arguments, macros, read: source.read.clone() }
}

fn macros_of(options: &[String]) -> Macros {
    let mut macros = Macros::new();
    for option in options {
        if let Some(name) = option.strip_prefix("-U") {
            macros.insert(name.to_owned(), None);
        } else if let Some(definition) = option.strip_prefix("-D") {
            let (head, value) = definition.split_once('=').unwrap_or((definition, "1"));
            let (name, parameters) = head.split_at(macro_name(head).len());
            macros.insert(name.to_owned(), Some(format!("{parameters} {value}")));
        }
    }
    macros
}
