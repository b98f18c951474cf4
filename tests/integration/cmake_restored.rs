//! A driven CMake project's configured tree comes from the cache, while configuring would give the same tree.

use crate::support::{Output, Run, Space, cmakes, write};
use std::path::PathBuf;
use std::process::Command;

const MODULE: &str = "[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nbind = false\n";
const RESTORED: &str = "its configured tree was restored";
/// CMake says these while it configures, and while it detects a compiler.
const CONFIGURES: &str = "Configuring done";
const DETECTS: &str = "compiler identification";

/// A project whose library returns what its CMake code has put into `value`.
struct Project {
    space: Space,
    cmake: PathBuf,
    generator: &'static str,
}

impl Project {
    fn new(cmake: PathBuf, generator: &'static str, code: &str) -> Self {
        let space = Space::in_folder("a b").package(MODULE, "");
        let rest = "configure_file(value.in value.h)\nadd_library(ops STATIC ops.c)\n\
                    target_include_directories(ops PRIVATE ${CMAKE_BINARY_DIR})\n";
        space.write(
            "native/CMakeLists.txt",
            &format!("cmake_minimum_required(VERSION 3.18)\nproject(p C)\n{code}\n{rest}"),
        );
        space.write("native/value.in", "#define VALUE \"@value@\"");
        space.write("native/ops.c", "#include <value.h>\nconst char* value(void) { return VALUE; }");
        Self { space, cmake, generator }
    }

    fn with_newest_cmake(code: &str) -> Self {
        let (cmake, generator) = cmakes().pop().unwrap();
        Self::new(cmake, generator, code)
    }

    /// The build script, as after `cargo clean`.
    fn after_clean(&self, out: &str) -> Command {
        for old in ["out", "other"] {
            let _ = std::fs::remove_dir_all(self.space.outside(old));
        }
        let mut script = self.space.script(out);
        script.env("CMAKE", &self.cmake).env("CMAKE_GENERATOR", self.generator);
        script
    }

    fn build_dir(&self, out: &str) -> PathBuf {
        self.space.outside(out).join("cudagen/m/build")
    }

    fn value(&self, out: &str) -> String {
        let space = &self.space;
        space.write(
            "../main.c",
            "#include <stdio.h>\nconst char* value(void);\nint main(void) { fputs(value(), stdout); }",
        );
        space
            .command("cc")
            .arg("../main.c")
            .arg(self.build_dir(out).join("libops.a"))
            .args(["-o", "../main"])
            .succeeds();
        space.command(space.outside("main")).succeeds().stdout
    }

    /// The files that say how the project is built.
    fn rules(&self, out: &str) -> Vec<String> {
        let names =
            ["CMakeCache.txt", "compile_commands.json", "build.ninja", "Makefile", "CMakeFiles/ops.dir/build.make"];
        names.iter().filter_map(|name| std::fs::read_to_string(self.build_dir(out).join(name)).ok()).collect()
    }
}

#[track_caller]
fn assert_restored(output: &Output) {
    output.says(&[RESTORED]).never_says(CONFIGURES);
}

#[test]
fn a_restored_tree_is_a_fresh_one_and_its_build_tool_takes_it() {
    for (cmake, generator) in cmakes() {
        let code =
            "find_package(Threads REQUIRED)\nfile(GLOB all CONFIGURE_DEPENDS *.c)\nset(value ${CMAKE_BINARY_DIR})";
        let project = Project::new(cmake, generator, code);
        project.after_clean("out").succeeds().says(&[CONFIGURES, "no tree with these settings"]);
        assert_restored(&project.after_clean("out").succeeds());

        assert_restored(&project.after_clean("other").env("PROFILE", "release").succeeds());
        assert_eq!(project.value("other"), project.build_dir("other").to_str().unwrap());
        // CMake writes a new index of its replies whenever it runs.
        let replies = || {
            let mut list = project.space.command("ls");
            list.arg(project.build_dir("other").join(".cmake/api/v1/reply")).succeeds().stdout
        };
        let restored_replies = replies();
        let restored_rules = project.rules("other");
        assert_restored(&project.after_clean("other").succeeds());
        assert_eq!(replies(), restored_replies, "{generator} ran CMake");

        let fresh = project.after_clean("other").env("CUDAGEN_CACHE", "off").succeeds();
        fresh.says(&[CONFIGURES, "CUDAGEN_CACHE is off"]);
        assert_ne!(replies(), restored_replies);
        assert_eq!(project.rules("other"), restored_rules, "{generator}");
    }
}

#[test]
fn whatever_cmake_read_calls_for_a_fresh_configure_once_it_changes() {
    let project = Project::with_newest_cmake(
        r#"set(outside ${CMAKE_SOURCE_DIR}/../outside)
        include(${outside}/included.cmake)
        file(READ ${outside}/read.txt read)
        file(GLOB globbed RELATIVE ${outside}/parts ${outside}/parts/*.txt)
        if(EXISTS ${outside}/tested)
          set(tested yes)
        endif()
        find_library(LIBRARY thing HINTS ${outside}/early ${outside}/late)
        file(RELATIVE_PATH library ${outside} ${LIBRARY})
        find_package(Maybe QUIET PATHS ${outside}/prefix)
        set(value "${included} ${read} ${globbed} ${tested} $ENV{FOR_THE_PROJECT} ${library} ${Maybe_FOUND}")"#,
    );
    let space = &project.space;
    space.write("outside/included.cmake", "set(included 1)").write("outside/read.txt", "1");
    space.write("outside/late/libthing.a", "");
    project.after_clean("out").succeeds();
    assert_eq!(project.value("out"), "1 1    late/libthing.a 0");

    for (name, text, reason, value) in [
        ("included.cmake", "set(included 2)", "included.cmake changed", "2 1    late/libthing.a 0"),
        ("read.txt", "2", "read.txt changed", "2 2    late/libthing.a 0"),
        ("parts/a.txt", "", "*.txt changed", "2 2 a.txt   late/libthing.a 0"),
        ("tested", "", "tested changed", "2 2 a.txt yes  late/libthing.a 0"),
        ("early/libthing.a", "", "early changed", "2 2 a.txt yes  early/libthing.a 0"),
        ("prefix/lib/cmake/maybe-1/MaybeConfig.cmake", "", "`maybe` changed", "2 2 a.txt yes  early/libthing.a 1"),
    ] {
        space.write(&format!("outside/{name}"), text);
        project.after_clean("out").succeeds().says(&[CONFIGURES, reason]);
        assert_eq!(project.value("out"), value);
    }
    project.after_clean("out").env("FOR_THE_PROJECT", "on").succeeds().says(&["the variable FOR_THE_PROJECT changed"]);
    assert_eq!(project.value("out"), "2 2 a.txt yes on early/libthing.a 1");

    // A source's text is none of CMake's business, and the tree from before the variable is still there.
    space.replace("native/ops.c", "VALUE;", "VALUE \"!\";");
    assert_restored(&project.after_clean("out").succeeds());
    assert_eq!(project.value("out"), "2 2 a.txt yes  early/libthing.a 1!");
}

#[test]
fn a_program_that_only_reports_is_asked_again() {
    let project = Project::with_newest_cmake(
        "execute_process(COMMAND ${CMAKE_C_COMPILER} -Wl,-v ERROR_VARIABLE linker)\n\
         execute_process(COMMAND git log -1 --format=%s WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}\n\
         OUTPUT_VARIABLE value OUTPUT_STRIP_TRAILING_WHITESPACE)",
    );
    let git = |words: &str| project.space.command("git").args(words.split(' ')).succeeds();
    git("init -q");
    for subject in ["one", "two"] {
        git(&format!("-c user.name=a -c user.email=a@example.com commit -q --allow-empty -m {subject}"));
        let reason = if subject == "one" { "no tree" } else { "the output of `git log -1 --format=%s` changed" };
        project.after_clean("out").succeeds().says(&[CONFIGURES, reason]);
        assert_restored(&project.after_clean("other").succeeds());
        assert_eq!(project.value("other"), subject);
    }
}

#[test]
fn a_project_that_runs_a_program_keeps_only_its_compilers() {
    for (cmake, generator) in cmakes() {
        let code = "execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/../say.sh OUTPUT_VARIABLE said)\n\
                    set(value \"${said} ${CMAKE_C_COMPILER_ID} ${CMAKE_OBJCOPY} $ENV{CC}\")";
        let project = Project::new(cmake, generator, code);
        write(&project.space.path("say.sh"), "printf one");
        project.after_clean("other").succeeds().says(&[DETECTS, "only its detected compilers are saved", "runs sh"]);
        let first = project.value("other");
        let commands = project.rules("other").remove(1);

        write(&project.space.path("say.sh"), "printf two");
        project.after_clean("out").succeeds().says(&[CONFIGURES, "detected before"]).never_says(DETECTS);
        assert_eq!(project.value("out"), first.replace("one", "two"), "{generator}");
        assert_eq!(project.rules("out")[1].replace("/out/", "/other/"), commands);
    }
}

#[test]
fn what_cannot_be_checked_is_never_restored() {
    for (code, doubt) in [
        ("file(WRITE ${CMAKE_SOURCE_DIR}/../written.txt text)", "writes outside the build tree"),
        ("string(TIMESTAMP value)", "gives another result each time"),
        ("include(CheckCSourceRuns)\ncheck_c_source_runs(\"int main(void) { return 0; }\" RUNS)", "runs a program"),
        (
            "include(CheckIncludeFile)\nset(CMAKE_REQUIRED_INCLUDES ${CMAKE_SOURCE_DIR})\ncheck_include_file(own.h HAS)",
            "compiles a check with",
        ),
        (
            "include(CheckTypeSize)\nset(CMAKE_EXTRA_INCLUDE_FILES ${CMAKE_SOURCE_DIR}/own.h)\ncheck_type_size(own SIZE)",
            "compiles a check with",
        ),
        (
            "include(CheckIncludeFile)\nset(ENV{CPATH} ${CMAKE_SOURCE_DIR})\ncheck_include_file(own.h HAS)",
            "compiles a check with",
        ),
        ("set(text \"int main() {}\")\ntry_compile(WORKS SOURCE_FROM_VAR a.c text)", "a variable's text"),
        (
            "set(a ${CMAKE_BINARY_DIR}/a.c)\nfile(WRITE ${a} \"#include <${CMAKE_SOURCE_DIR}/own.h>\")\n\
             try_compile(WORKS SOURCES ${a})\nfile(REMOVE ${a})",
            "compiles a check with",
        ),
        ("execute_process(COMMAND ${CMAKE_C_COMPILER} -Iinc -v WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})", "runs"),
    ] {
        let project = Project::with_newest_cmake(code);
        project.after_clean("out").succeeds().says(&[doubt]);
        project.after_clean("out").succeeds().says(&[CONFIGURES, doubt]).never_says(RESTORED);
    }
    let project = Project::with_newest_cmake("");
    project.after_clean("out").succeeds();
    project.space.manifest(&format!("{MODULE}cache = false"));
    for _ in 0..2 {
        project
            .after_clean("out")
            .succeeds()
            .says(&[DETECTS, "configures it, because the module sets `cache = false`"]);
    }
}

#[test]
fn a_copy_is_made_again_whatever_its_date() {
    for copied in ["parts/part.txt", "parts/"] {
        let code = format!("file(COPY {copied} DESTINATION .)\nfile(READ ${{CMAKE_BINARY_DIR}}/part.txt value)");
        let project = Project::with_newest_cmake(&code);
        for value in ["1", "2"] {
            project.space.write("native/parts/part.txt", value);
            project.space.command("touch").args(["-d", "@1", "native/parts/part.txt"]).succeeds();
            project.after_clean("out").succeeds();
            assert_eq!(project.value("out"), value);
        }
        assert_restored(&project.after_clean("out").succeeds());
    }
}

#[test]
fn what_is_worked_out_from_the_build_folders_path_stays_in_that_folder() {
    for code in [
        "set(value out)\nset(here ${CMAKE_BINARY_DIR})\nif(here MATCHES /other/cudagen)\nset(value other)\nendif()",
        "string(REGEX REPLACE \".*/(.*)/cudagen/m/build\" \"\\\\1\" value ${CMAKE_BINARY_DIR})",
    ] {
        let project = Project::with_newest_cmake(code);
        project.after_clean("out").succeeds();
        assert_restored(&project.after_clean("out").succeeds());
        project.after_clean("other").succeeds().says(&["examines the path of its build folder"]);
        assert_eq!(project.value("other"), "other");
    }
}

#[test]
fn cuda_is_restored_too() {
    for (cmake, generator) in cmakes() {
        let code = "enable_language(CUDA)\nfind_package(CUDAToolkit REQUIRED)\ninclude(more.cmake)\n\
                    set(value \"${CMAKE_CUDA_COMPILER_VERSION} ${CMAKE_CUDA_ARCHITECTURES}\")";
        let project = Project::new(cmake, generator, code);
        project.space.write("native/more.cmake", "");
        project.after_clean("out").succeeds();
        let value = project.value("out");
        assert_restored(&project.after_clean("other").succeeds());
        assert_eq!(project.value("other"), value);

        project.space.write("native/more.cmake", "string(RANDOM unused)");
        project.after_clean("out").succeeds().says(&[DETECTS]);
        project.after_clean("other").succeeds().says(&[CONFIGURES]).never_says(DETECTS);
        assert_eq!(project.value("other"), value);
    }
}
