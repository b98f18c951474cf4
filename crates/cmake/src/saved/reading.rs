//! Goes through a trace, and hands each command that reaches outside CMake to the code that understands it.

use super::notes::{Doubt, Notes, Origin};
use super::questions::Question;
use crate::trace::{self, Call, Line};
use cudagen_base::files;
use std::collections::BTreeMap;
use std::path::Path;

/// How the paths start, below CMake's `Modules`, of the code that examines the system and the compilers.
#[rustfmt::skip]
const OF_DETECTION: &[&str] = &[
    "Compiler/", "Linker/", "Platform/", "CMakeDetermine", "CMakeTest", "CMakeCompilerId", "CMakeParseImplicit",
    "CMakeFindBinUtils", "CMakeUnixFindMake", "CMakeNinjaFindMake", "Internal/CMakeDetermine", "Internal/CMakeCUDA",
    "Internal/CMakeNVCC", "Internal/FeatureTesting",
];
/// How the names of the variables end that steer a search or describe a compiler.
const OF_INTEREST: &[&str] = &[
    "_PATH",
    "ROOT",
    "_DIR",
    "_PREFIX",
    "_COMPILE",
    "_LINK",
    "_COMPILER",
    "_DIRECTORIES",
    "_ARCHITECTURE",
    "_INCLUDE_FILES",
];
/// The words with which a condition looks at a file.
const FILE_TESTS: &[&str] = &["EXISTS", "IS_DIRECTORY", "IS_SYMLINK", "IS_READABLE", "IS_WRITABLE", "IS_EXECUTABLE"];

/// Fills `notes` with what the commands learned, up to the first that raises a doubt.
pub(super) fn read(trace: &str, notes: &mut Notes) -> Result<(), Doubt> {
    let mut origins = BTreeMap::new();
    let mut projects_last = None;
    let mut lines = trace::lines(trace).peekable();
    let mut last_file = "";
    let mut origin = Origin::Project;
    while let Some(line) = lines.next() {
        let line = line.ok_or_else(unreadable)?;
        if line.quoted_file != last_file {
            last_file = line.quoted_file;
            origin = *origins.entry(last_file).or_insert_with(|| notes.enter(&line.file().unwrap_or_default()));
        }
        if origin == Origin::Project {
            projects_last = Some(line);
        }
        let next = lines.peek().copied().flatten();
        notes.add(&Step { line, origin, projects_last, next })?;
    }
    Ok(())
}

fn unreadable() -> Doubt {
    Doubt("CMake's trace has a line of an unknown form".into())
}

/// Whether a file is a part of CMake's detection. `build` holds what that generates.
pub(super) fn is_of_detection(file: &Path, cmake_root: &Path, build: &Path) -> bool {
    let starts_like = |name: &Path| OF_DETECTION.iter().any(|start| name.to_string_lossy().starts_with(start));
    let is_generated = |name: &Path| {
        let first = name.to_string_lossy();
        ["CMakeScratch/", "CMakeTmp/"].iter().any(|start| first.starts_with(start))
            || first.starts_with(char::is_numeric)
    };
    file.strip_prefix(cmake_root.join("Modules")).is_ok_and(starts_like)
        || file.strip_prefix(build.join("CMakeFiles")).is_ok_and(is_generated)
}

/// A line of the trace in its surroundings.
struct Step<'a> {
    line: Line<'a>,
    origin: Origin,
    /// The project's latest command, which has led to this one.
    projects_last: Option<Line<'a>>,
    next: Option<Line<'a>>,
}

impl Notes<'_> {
    /// Notes a file from which a command has run for the first time.
    fn enter(&mut self, file: &Path) -> Origin {
        self.ask_about_code(file);
        if is_of_detection(file, &self.cmake_root, &self.build) {
            return Origin::Detection;
        }
        if file.ends_with("CMakeLists.txt") {
            self.source_folders.extend(file.parent().map(Path::to_owned));
        }
        if file.starts_with(&self.cmake_root) { Origin::Module } else { Origin::Project }
    }

    fn add(&mut self, step: &Step) -> Result<(), Doubt> {
        let Step { line, origin, .. } = *step;
        let call = || line.call().ok_or_else(unreadable);
        let is_trusted = origin == Origin::Detection;
        // A command that a project has redefined keeps its name with an underscore in front.
        let command = line.command.trim_start_matches('_').to_ascii_lowercase();
        if origin == Origin::Project {
            self.note_computed(&command, &line);
            self.folder_use.note(&command, &line);
        }
        match command.as_str() {
            "set" | "unset" | "list" if is_of_interest(line.variable(), origin) => self.add_assignment(&call()?),
            "set" | "unset" | "list" | "foreach" | "else" => {}
            "if" | "elseif" | "while" if line.has("EXISTS") || line.has("IS_") => {
                let call = call()?;
                if call.has("IS_NEWER_THAN") && !is_trusted {
                    return Err(Doubt::about(&call, "compares the dates of files"));
                }
                call.after(FILE_TESTS).try_for_each(|word| self.add_test(&call, word))?;
            }
            "string" if !is_trusted && (line.has("[\"TIMESTAMP\"") || line.has("[\"RANDOM\"")) => {
                return Err(Doubt::about(&call()?, "gives another result each time"));
            }
            "string" if is_of_interest(line.variable(), origin) => self.add_assignment(&call()?),
            "get_filename_component" if line.has("\"REALPATH\"") => {
                let call = call()?;
                self.add_lookup(&call, call.argument(1))?;
            }
            "include" if line.has("\"OPTIONAL\"") && !line.has(&format!("[\"{}", self.cmake_root.display())) => {
                let call = call()?;
                // CMake's modules name their like without a path, and those are found through `CMAKE_MODULE_PATH`.
                if origin == Origin::Project || call.argument(0).starts_with('/') {
                    self.add_lookup(&call, call.argument(0))?;
                }
            }
            "file" => self.add_file_command(&call()?, origin)?,
            "configure_file" => self.add_configure_file(&call()?)?,
            "aux_source_directory" => {
                let call = call()?;
                self.add_glob(&call, &format!("{}/*", call.argument(0)), false)?;
            }
            "add_subdirectory" | "export" => self.check_generated_paths(&call()?)?,
            "add_library" if line.has("\"IMPORTED\"") || line.has("\"ALIAS\"") => {
                self.imported.insert(call()?.argument(0).to_owned());
            }
            "find_file" | "find_library" | "find_path" | "find_program" => self.add_search(&call()?)?,
            "find_package" => self.add_package_search(&call()?, step.next.and_then(|next| next.file()).as_deref())?,
            "execute_process" if is_trusted => self.ask_about_programs(&call()?),
            "execute_process" => self.add_process(&call()?)?,
            "site_name" => self.ask(Question::Content("/proc/sys/kernel/hostname".into())),
            _ if is_trusted => {}
            "try_compile" => self.add_check(&call()?, step.projects_last.and_then(|line| line.call()).as_ref())?,
            "try_run" | "exec_program" => return Err(Doubt::about(&call()?, "runs a program")),
            "cmake_host_system_information" | "build_name" => {
                return Err(Doubt::about(&call()?, "examines the machine"));
            }
            "cmake_pkg_config"
            | "cmake_instrumentation"
            | "load_cache"
            | "load_command"
            | "make_directory"
            | "output_required_files"
            | "subdirs"
            | "use_mangled_mesa"
            | "write_file" => {
                return Err(Doubt::about(&call()?, "uses files in a way that is not followed"));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_assignment(&mut self, call: &Call) {
        let name_index = usize::from(!call.command.ends_with("set"));
        let name = call.argument(name_index);
        let words = call.arguments.iter().skip(name_index + 1);
        self.add_values(name, &mut words.flat_map(|argument| argument.split(';')));
        // The script that cudagen starts with changes only what concerns the network, and may hold a password.
        let is_ours = call.file.parent().is_some_and(|folder| files::name(folder).starts_with(files::TEMPORARY_PREFIX));
        if let Some(name) = name.strip_prefix("ENV{").and_then(|rest| rest.strip_suffix('}'))
            && name_index == 0
            && !is_ours
        {
            self.environment.insert(name.to_owned(), call.arguments.get(1).filter(|value| !value.is_empty()).cloned());
        }
    }

    /// The trace shows a command's arguments, but not the result that it puts into one of them.
    fn note_computed(&mut self, command: &str, line: &Line) {
        const WITH_RESULT: &[&str] = &[
            "cmake_path",
            "execute_process",
            "file",
            "foreach",
            "get_directory_property",
            "get_filename_component",
            "get_property",
            "get_target_property",
            "separate_arguments",
            "string",
        ];
        let has_result = WITH_RESULT.contains(&command) || command == "list" && line.has("[\"TRANSFORM\"");
        if has_result && ["_PATH\"", "ROOT\"", "_DIR\""].iter().any(|end| line.has(end)) {
            self.computed.extend(line.call().into_iter().flat_map(|call| call.arguments));
        }
    }
}

fn is_of_interest(name: &str, origin: Origin) -> bool {
    name.starts_with("ENV{")
        || name.ends_with("_ROOT")
        || name.ends_with("_DIR")
        || name.starts_with("CMAKE_")
            && (OF_INTEREST.iter().any(|end| name.ends_with(end))
                || origin != Origin::Detection && name.contains("_FLAGS"))
}
