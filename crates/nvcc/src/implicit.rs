//! The inputs that no command line or dependency file shows: variables, option files and the include path.

use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_base::shell::Shell;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::toolchain::Toolkit;
use cudagen_config::variables::{HEADER_VARIABLES, OF_LOCALE, WITH_ARGUMENTS, read_by_nvcc};
use cudagen_exec::{Key, is_of_microsoft};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The name and value of each variable that is set and could change what nvcc produces.
pub fn variables(env: &Environment, toolkit: Option<&Toolkit>) -> Vec<(String, String)> {
    let profile = toolkit.and_then(|toolkit| files::read_text(&toolkit.root().join("bin/nvcc.profile")).ok());
    let profile = profile.unwrap_or_default();
    let mut names = read_by_profile(&profile);
    names.extend(read_by_nvcc());
    names.into_iter().filter_map(|name| Some((name.to_owned(), env.get(name)?))).collect()
}

/// The variables that an `nvcc.profile` extends or expands without having set them. Packagers add their own.
fn read_by_profile(profile: &str) -> BTreeSet<&str> {
    // nvcc puts its own folders first on these paths, and Cargo and editors change them all the time.
    let mut overridden = BTreeSet::from(["PATH", "LD_LIBRARY_PATH"]);
    let mut read = BTreeSet::new();
    for (left, value) in profile.lines().filter_map(|line| line.split_once('=')) {
        let name = left.trim_end_matches(['+', '?']).trim();
        let expanded = value.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        let is_extended = left.ends_with(['+', '?']) || value.starts_with('+');
        read.extend(expanded.chain(is_extended.then_some(name)).filter(|name| !overridden.contains(name)));
        if !is_extended {
            overridden.insert(name);
        }
    }
    // nvcc itself sets the names that start with an underscore.
    read.retain(|name| {
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    });
    read
}

/// The arguments that reach the tools through variables and option files, however deeply those are nested.
pub fn hidden_arguments(env: &Environment, flags: [&Flags; 2], root: &Path) -> Vec<String> {
    let values = WITH_ARGUMENTS.iter().filter_map(|name| env.get(name));
    let mut hidden: Vec<_> = values.flat_map(|value| split(&value)).collect();
    let mut waiting: Vec<_> = flags.into_iter().chain([&Flags::nvcc(&hidden)]).flat_map(option_files).collect();
    let mut seen = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        let Ok(text) = files::read_text(&root.join(&name)) else { continue };
        if seen.insert(name) {
            let arguments = split(&text);
            waiting.extend(option_files(&Flags::nvcc(&arguments)));
            hidden.extend(arguments);
        }
    }
    hidden
}

fn split(text: &str) -> Vec<String> {
    Shell::HOST.split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

fn option_files(flags: &Flags) -> Vec<String> {
    let all = Flags::nvcc(for_every_tool(flags));
    let responses = all.arguments().filter_map(|argument| argument.strip_prefix('@'));
    all.values(Opt::OptionsFile).chain(responses).map(str::to_owned).collect()
}

/// The arguments, followed by those that they hand on to nvcc's tools.
pub(crate) fn for_every_tool(flags: &Flags) -> Vec<String> {
    use Opt::*;
    let tools = [CompilerOptions, CudafeOptions, CiccOptions, PtxasOptions, FatbinOptions, NvlinkOptions];
    let handed_on = tools.into_iter().flat_map(|option| flags.handed_on(option));
    flags.without(CompilerBindir).map(str::to_owned).chain(handed_on).collect()
}

/// The files that arguments name, such as option files and device libraries.
pub(crate) fn named_files(arguments: &Flags, root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(file_names(arguments, root).iter().map(|name| root.join(name)));
    for folder in arguments.values(Opt::LibraryPath) {
        let libraries = arguments.values(Opt::Library).map(|name| root.join(folder).join(format!("lib{name}.a")));
        paths.extend(libraries.filter(|path| path.is_file()));
    }
    paths
}

/// The parts of arguments that are the names of files, as they are spelled there.
pub(crate) fn file_names(arguments: &Flags, root: &Path) -> Vec<String> {
    let parts = arguments.without(Opt::CompilerBindir).flat_map(|argument| argument.split(['=', ',', '@']));
    parts.filter(|part| root.join(part).is_file()).map(str::to_owned).collect()
}

/// The folders that flags and variables put on the include path, or on the path for `#embed`.
pub fn include_path(env: &Environment, flags: [&Flags; 2], hidden: &Flags) -> Vec<PathBuf> {
    let handed_on = Flags::host(hidden.handed_on(Opt::CompilerOptions));
    let mut folders = Vec::new();
    for flags in flags.into_iter().chain([hidden, &handed_on]) {
        for option in [Opt::IncludePath, Opt::SystemInclude, Opt::QuoteInclude, Opt::AfterInclude] {
            folders.extend(flags.values(option).filter(|folder| !folder.is_empty()).map(PathBuf::from));
        }
        folders.extend(flags.arguments().filter_map(|word| word.strip_prefix("--embed-dir=")).map(PathBuf::from));
    }
    folders.extend(folders_of_variables(env));
    folders
}

/// The variables that `/external:env:` makes lists of include folders.
pub(crate) fn variables_named_by(arguments: &[String]) -> impl Iterator<Item = &str> {
    arguments.iter().filter_map(|argument| argument.strip_prefix(['-', '/'])?.strip_prefix("external:env:"))
}

/// The user's folders that only MSVC's own options and variables put on the include path.
pub(crate) fn include_path_of_msvc(env: &Environment, arguments: &[String]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        match ["/I", "/external:I", "-external:I"].iter().find_map(|option| argument.strip_prefix(option)) {
            Some("") => folders.extend(arguments.get(index + 1).map(PathBuf::from)),
            joined => folders.extend(joined.map(PathBuf::from)),
        }
    }
    let names = ["INCLUDE", "EXTERNAL_INCLUDE"].into_iter().chain(variables_named_by(arguments));
    for list in names.filter_map(|name| env.get(name)) {
        folders.extend(list.split(';').map(PathBuf::from));
    }
    // Visual Studio puts a folder of its own that is not the compiler's there too.
    let is_users = |folder: &PathBuf| !is_of_microsoft(folder) && !folder.ends_with("Auxiliary/VS/include");
    folders.retain(|folder| !folder.as_os_str().is_empty() && is_users(folder));
    folders
}

/// The host compiler lists these among its own folders.
pub fn folders_of_variables(env: &Environment) -> Vec<PathBuf> {
    let lists = Vec::from_iter(HEADER_VARIABLES.iter().filter_map(|name| env.get(name)));
    lists.iter().flat_map(std::env::split_paths).collect()
}

/// Whether an argument of any tool asks for debug information or coverage, which record the project's folder.
pub fn records_folder(argument: &str) -> bool {
    let name = argument.trim_start_matches(['-', '/']);
    let starts = ["debug", "device-debug", "lineinfo", "generate-line-info", "coverage", "fprofile-", "ftest-coverage"];
    let is_host_level = argument.starts_with("-g") && !argument.starts_with("-gen");
    is_host_level
        || argument == "-G"
        || argument.starts_with("-Wa,") && argument.contains("-g")
        || argument.starts_with('-') && starts.iter().any(|start| name.starts_with(start))
        || name != argument && ["Z7", "Zi", "ZI", "FC"].contains(&name)
}

/// The options that cl.exe takes from the environment.
pub fn options_of_msvc(env: &Environment) -> Vec<String> {
    let values = ["CL", "_CL_"].into_iter().filter_map(|name| env.get(name));
    values.flat_map(|value| Shell::Windows.split(&value).unwrap_or(vec![value])).collect()
}

/// Whether cl.exe writes types to a PDB file. Its object is of no use without that, and so cannot be cached.
pub fn writes_pdb(arguments: &[String], env: &Environment) -> bool {
    let asks = |argument: &String| ["-Zi", "/Zi", "-ZI", "/ZI", "-g", "--debug"].contains(&argument.as_str());
    arguments.iter().chain(&options_of_msvc(env)).any(asks)
}

/// Whether an argument of the host compiler's replaces the start of paths, as in `__FILE__`.
pub fn maps_paths(argument: &str) -> bool {
    ["-fmacro-prefix-map=", "-ffile-prefix-map=", "-fdebug-prefix-map="].iter().any(|start| argument.starts_with(start))
}

/// Whether an argument brings in something that cannot be compared between builds.
pub fn is_untrackable(argument: &str) -> bool {
    hides_a_file(argument) || defines_with(argument, &["__TIME__", "__DATE__", "__TIMESTAMP__"])
}

/// Whether an argument has a compiler read or look for a file that it does not report.
pub fn hides_a_file(argument: &str) -> bool {
    ["-fprofile-use", "-fbranch-probabilities", "-fauto-profile"].iter().any(|start| argument.starts_with(start))
        || defines_with(argument, &["__has_include", ".incbin"])
}

fn defines_with(argument: &str, words: &[&str]) -> bool {
    let value = argument.split_once('=').filter(|_| !argument.starts_with("-X")).map(|(_, value)| value);
    value.is_some_and(|value| words.iter().any(|word| value.contains(word)))
}

/// What decides the language and the colours of a compiler's messages.
pub fn locale(env: &Environment) -> Key {
    Key::of(&Vec::from_iter(OF_LOCALE.iter().map(|name| env.raw(name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_reads_what_it_extends_or_expands() {
        let profile = "TOP = $(_HERE_)/..\nPATH += $(TOP)/bin:\nA += -I$(TOP) $(SITE)\nB =+ x\nC ?= y\nD = z\n";
        assert_eq!(Vec::from_iter(read_by_profile(profile)), ["A", "B", "C", "SITE"]);
    }

    #[test]
    fn every_spelling_of_debug_information_records_the_folder() {
        for argument in "-g -g3 -ggdb -gdwarf-4 -gline-tables-only --debug -G -lineinfo /Z7 -Zi --coverage".split(' ') {
            assert!(records_folder(argument), "{argument}");
        }
        for argument in ["-gencode=arch=compute_90,code=sm_90", "-O3", "debug", "/debug/include", "-Ig"] {
            assert!(!records_folder(argument), "{argument}");
        }
    }

    #[test]
    fn option_files_are_followed_through_each_other() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("outer", "-Xcompiler @inner"), ("inner", "-g3 @inner"), ("for-ptxas", "-O0")] {
            files::write(&folder.path().join(name), text).unwrap();
        }
        let env = Environment::new([("OCG_FLAGS", "-optf for-ptxas")], "/".into());
        let hidden = hidden_arguments(&env, [&Flags::nvcc(["-optf=outer"]), &Flags::default()], folder.path());
        assert_eq!(hidden.join(" "), "-optf for-ptxas -O0 -Xcompiler @inner -g3 @inner");
    }
}
