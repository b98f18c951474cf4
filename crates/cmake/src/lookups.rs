//! Reads from CMake's trace what a project itself looked at while it was configured, for a pack to record.
//!
//! CMake's File API lists only the files that it ran, and those that the project declares.

use super::cache_file::CacheFile;
use super::trace::{self, Call};
use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_config::variables;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The variables that decide where the `find_` commands look.
const SEARCH_VARIABLES: &[&str] =
    &["CMAKE_PREFIX_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR"];
/// The packages that are parts of the compilers, or tools.
const OF_COMPILERS: &[&str] = &["Threads", "OpenMP", "CUDA", "CUDAToolkit", "Git"];
/// How the names of the programs end that tell only about themselves, or about the checkout.
const BUILD_TOOLS: &[&str] = &["git", "cmake", "cc", "++", "clang"];
/// How the words start that show an interest in the processor.
#[rustfmt::skip]
const OF_PROCESSOR: &[&str] = &[
    "avx", "sse", "ssse", "fma", "f16c", "amx", "neon", "sve", "simd", "immintrin", "cpuid", "cpuinfo", "lscpu",
];

#[derive(Default)]
pub struct Lookups {
    /// The files whose content it took.
    pub read: BTreeSet<PathBuf>,
    /// The paths of which it asked whether they exist.
    pub tested: BTreeSet<PathBuf>,
    pub globs: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    pub probes: Vec<Probe>,
    /// Whether it has commands that may look at any of its files.
    pub looks_anywhere: bool,
    /// Something that it searched the machine for and did not find, by the name of its entry in CMake's cache.
    pub not_found: Option<String>,
}

/// A command whose outcome may be another on another machine.
pub struct Probe {
    pub command: String,
    pub file: PathBuf,
    pub line: usize,
    pub concerns_processor: bool,
}

impl Call {
    fn only_asks_build_tools(&self) -> bool {
        let is_build_tool = |program: &str| {
            let name = program.trim_end_matches(|character: char| character.is_ascii_digit() || character == '-');
            BUILD_TOOLS.iter().any(|ending| name.ends_with(ending))
        };
        let is_harmless =
            self.after(&["COMMAND"]).all(is_build_tool) || self.words().any(|word| word.contains("--version"));
        is_harmless && !self.words().any(|word| word == "-P" || word.ends_with("=native"))
    }
}

impl Lookups {
    /// `cache` is the text of `CMakeCache.txt`. `is_foreign` tells the files of the system and of cudagen.
    pub fn parse(trace: &str, cache: &str, is_foreign: &dyn Fn(&Path) -> bool) -> Self {
        let cache = CacheFile::parse(cache);
        let root = cache.get("CMAKE_ROOT").unwrap_or("/nowhere");
        let in_module = format!("\"{root}/");
        let mut found = Self { not_found: not_found(&cache), ..Self::default() };
        let mut calls = Vec::<Call>::new();
        let mut folder = PathBuf::new();
        // Nearly all lines come from CMake's own modules, and parsing those would take seconds.
        let lines = trace::lines(trace).flatten();
        let lines = lines.filter(|line| !line.quoted_file.starts_with(&in_module) || line.command == "try_run");
        for call in lines.filter_map(|line| line.call()) {
            if !call.file.starts_with(root) && !is_foreign(&call.file) {
                if call.file.ends_with("CMakeLists.txt") {
                    folder = call.file.with_file_name("");
                }
                found.note(&call, &folder, is_foreign);
                calls.push(call);
            } else if let Some(caller) = calls.last().filter(|caller| caller.command.ends_with("_source_runs"))
                // Such a check runs nothing if its result was given.
                && call.command == "try_run"
            {
                found.add_probe(caller, is_foreign);
            }
        }
        for file in calls.iter().map(|call| &call.file).into_set() {
            found.add_variables(&files::read_text(file).unwrap_or_default(), &calls);
        }
        found
    }

    /// Relative paths start at `folder`.
    fn note(&mut self, call: &Call, folder: &Path, is_foreign: &dyn Fn(&Path) -> bool) {
        let whole = |word: &str| files::tidy(&folder.join(word));
        let is_of_kernel = |word: &str| word.starts_with("/proc/") || word.starts_with("/sys/");
        let first = call.words().next().unwrap_or_default();
        match call.command.as_str() {
            "file" | "if" | "elseif" if call.words().any(is_of_kernel) => self.add_probe(call, is_foreign),
            "file" if first == "GLOB" || first == "GLOB_RECURSE" => {
                for pattern in call.glob_patterns().into_iter().map(whole) {
                    let below = pattern.with_file_name("**").join(files::name(&pattern));
                    self.globs.insert(if first == "GLOB" { pattern } else { below });
                }
            }
            "file" if ["READ", "STRINGS", "SIZE", "MD5", "COPY_FILE"].contains(&first) || first.starts_with("SHA") => {
                self.read.extend(call.words().nth(1).map(whole));
            }
            "if" | "elseif" | "while" => self.tested.extend(call.after(&["EXISTS", "IS_DIRECTORY"]).map(whole)),
            "include" if call.has("OPTIONAL") => self.tested.extend([whole(first)]),
            "aux_source_directory" => self.globs.extend([whole(first).join("*")]),
            "try_run" | "cmake_host_system_information" => self.add_probe(call, is_foreign),
            "execute_process" | "exec_program" if call.command == "exec_program" || !call.only_asks_build_tools() => {
                self.looks_anywhere = true;
                self.add_probe(call, is_foreign);
            }
            "add_custom_command" | "add_custom_target" => self.looks_anywhere = true,
            "find_package" if OF_COMPILERS.contains(&first) => {}
            "find_package" | "find_library" | "find_path" | "find_file" | "pkg_check_modules" | "pkg_search_module" => {
                self.looks_anywhere = true;
                self.variables.extend(SEARCH_VARIABLES.iter().copied().chain(call.after(&["ENV"])).map(str::to_owned));
                if call.command == "find_package" {
                    let upper = first.to_uppercase();
                    self.variables.extend([format!("{first}_ROOT"), format!("{upper}_ROOT"), format!("{first}_DIR")]);
                }
            }
            _ => {}
        }
    }

    fn add_probe(&mut self, call: &Call, is_foreign: &dyn Fn(&Path) -> bool) {
        let text_of = |argument: &String| match Path::new(argument) {
            // A folder's name says nothing, but the project's own script or test program does.
            path if path.is_file() && !is_foreign(path) && !path.starts_with("/proc") => {
                files::name(path) + " " + &files::read_text(path).unwrap_or_default()
            }
            path if path.has_root() => files::name(path),
            _ => argument.clone(),
        };
        let concerns_processor = call.arguments.iter().any(|argument| concerns_processor(&text_of(argument)));
        let Call { command, file, line, .. } = call;
        self.probes.push(Probe { command: command.clone(), file: file.clone(), line: *line, concerns_processor });
    }

    /// The trace has a variable's value and not its name, so the names come from the text.
    fn add_variables(&mut self, text: &str, calls: &[Call]) {
        for reference in variables::cmake_references(text) {
            let Some((start, rest)) = reference.split_once("${") else {
                self.variables.insert(reference.to_owned());
                continue;
            };
            // The part that a CMake variable makes was an argument of some earlier command.
            let end = rest.rsplit('}').next().unwrap_or_default();
            let parts = calls.iter().flat_map(Call::words).filter(|word| variables::is_name(word));
            let parts = parts.flat_map(|word| [word.to_owned(), word.to_uppercase()]);
            self.variables.extend(parts.map(|part| format!("{start}{part}{end}")));
        }
    }
}

fn concerns_processor(text: &str) -> bool {
    let text = text.to_lowercase();
    let mut words = text.split(|character: char| !character.is_ascii_alphanumeric());
    // The `m` is that of a flag such as `-mavx2`.
    let names_it = |word: &str| OF_PROCESSOR.iter().any(|start| word.trim_start_matches('m').starts_with(start));
    text.contains("cpu_supports") || text.contains("=native") || words.any(names_it)
}

fn not_found(cache: &CacheFile) -> Option<String> {
    let missing = cache.entries.iter().filter(|entry| entry.value.ends_with("-NOTFOUND")).map(|entry| entry.name);
    let is_of_tools = |name: &&str| ["CMAKE_", "CUDA", "OpenMP", "GIT_"].iter().any(|start| name.starts_with(start));
    let is_launcher = |name: &&str| name.to_lowercase().contains("ccache");
    missing.into_iter().find(|name| !is_of_tools(name) && !is_launcher(name)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each call is a file, a command and its arguments.
    fn traced(calls: &[&[&str]]) -> Lookups {
        let line = |call: &&[&str]| {
            jzon::object! { args: &call[2..], cmd: call[1], file: call[0], frame: 1, line: 1 }.dump() + "\n"
        };
        Lookups::parse(&String::from_iter(calls.iter().map(line)), "CMAKE_ROOT:INTERNAL=/cmake\n", &|_| false)
    }

    const OWN: &str = "/p/CMakeLists.txt";

    #[test]
    fn only_the_projects_own_commands_count() {
        let trace = traced(&[
            &["/cmake/Modules/M.cmake", "file", "READ", "/etc/issue", "text"],
            &[OWN, "FILE", "GLOB_RECURSE", "all", "CONFIGURE_DEPENDS", "RELATIVE", "/p", "a/*.cu;*.c"],
            &["/p/cmake/version.cmake", "file", "STRINGS", "VERSION", "version"],
            &[OWN, "elseif", "NOT", "EXISTS", "/opt/x"],
        ]);
        assert_eq!(trace.globs, ["/p/**/*.c".into(), "/p/a/**/*.cu".into()].into());
        assert_eq!(trace.read, ["/p/VERSION".into()].into());
        assert_eq!(trace.tested, ["/opt/x".into()].into());
    }

    #[test]
    fn a_probe_is_a_command_that_runs_or_reads_something_of_the_machine() {
        let verdict = |calls: &[&[&str]]| traced(calls).probes.first().map(|probe| probe.concerns_processor);
        let check: &[&str] = &[OWN, "check_c_source_runs", "#include <immintrin.h>", "RUNS"];
        let run: &[&str] = &["/cmake/Modules/M.cmake", "try_run"];
        assert_eq!(verdict(&[check, run]), Some(true));
        assert_eq!(verdict(&[check]), None);
        assert_eq!(verdict(&[&[OWN, "enable_language", "CUDA"], run]), None);
        assert_eq!(verdict(&[&[OWN, "file", "READ", "/proc/cpuinfo", "text"]]), Some(true));
        assert_eq!(verdict(&[&[OWN, "execute_process", "COMMAND", "/usr/bin/git", "rev-parse", "HEAD"]]), None);
        assert_eq!(verdict(&[&[OWN, "execute_process", "COMMAND", "gcc-12", "-march=native", "-dM"]]), Some(true));
        assert_eq!(verdict(&[&[OWN, "execute_process", "COMMAND", "python3", "/simd/assert.py"]]), Some(false));
    }
}
