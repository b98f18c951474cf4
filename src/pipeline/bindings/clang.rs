//! The options with which clang sees a header as the module's sources did, wherever the user gave them.

use cudagen_config::Common;
use cudagen_config::flags::Opt;
use cudagen_nvcc::Nvcc;

const CHANGE_LAYOUTS: &[&str] =
    &["-fshort-enums", "-fshort-wchar", "-fpack-struct", "-funsigned-char", "-fsigned-char"];

/// The preprocessor's options, with absolute paths, and those that change the layout of types.
pub(crate) fn options(nvcc: &Nvcc, common: &Common) -> Vec<String> {
    let values = |option| nvcc.host_flags.values(option).chain(nvcc.flags.values(option));
    let mut options = common.preprocessor_options(nvcc.root());
    for (option, spelling) in
        [(Opt::IncludePath, "-I"), (Opt::SystemInclude, "-isystem"), (Opt::PreInclude, "-include")]
    {
        options.extend(
            values(option).flat_map(|path| [spelling.to_owned(), nvcc.root().join(path).display().to_string()]),
        );
    }
    for (option, spelling) in [(Opt::DefineMacro, "-D"), (Opt::UndefineMacro, "-U")] {
        options.extend(values(option).map(|name| format!("{spelling}{name}")));
    }
    let all = nvcc.host_flags.arguments().chain(nvcc.flags.without(Opt::CompilerOptions));
    options
        .extend(all.filter(|argument| CHANGE_LAYOUTS.iter().any(|flag| argument.starts_with(flag))).map(str::to_owned));
    options
}

pub(crate) fn standard(nvcc: &Nvcc, common: &Common) -> String {
    format!("-std={}", nvcc.flags.value(Opt::Std).or(common.std.as_deref()).unwrap_or("c++17"))
}
