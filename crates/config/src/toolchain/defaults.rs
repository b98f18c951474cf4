//! What a host compiler fills in by itself: the folders that it searches, and the processor that `native` stands for.

use cudagen_base::environment::Environment;
use cudagen_base::files;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Debug, Default, Hash)]
pub struct Defaults {
    /// The folders where it looks for headers without being told, including those that do not exist yet.
    pub header_folders: Vec<PathBuf>,
    /// The options that its driver gave the compiler proper, apart from paths.
    resolved_options: Vec<String>,
    /// Its predefined macros, which name the processor's features.
    macros: String,
}

impl Defaults {
    /// Has gcc or clang print its macros to standard output, and a report of its work to standard error.
    pub(super) fn command(env: &Environment, compiler: &Path, options: &[String]) -> Command {
        let mut command = env.command(compiler);
        command.args(options).args(["-v", "-dM", "-E", "-x", "c++", "-"]).env("LC_ALL", "C");
        command
    }

    pub(super) fn parse(report: &str, macros: &str) -> Self {
        let (before, list) = report.split_once("search starts here:").unwrap_or((report, ""));
        let listed =
            list.lines().take_while(|line| !line.starts_with("End of")).filter_map(|line| line.strip_prefix(' '));
        let missing = before.lines().filter_map(|line| line.strip_prefix("ignoring nonexistent directory "));
        let folders = listed.chain(missing).map(|folder| files::tidy(Path::new(folder.trim_matches('"'))));
        let calls = before.lines().filter(|line| line.starts_with(' ') && line.contains("cc1"));
        let options = calls.flat_map(str::split_whitespace).filter(|word| !word.contains('/'));
        Self {
            header_folders: folders.collect(),
            resolved_options: options.map(str::to_owned).collect(),
            macros: macros.to_owned(),
        }
    }

    /// Describes the processor that it compiles for, without any path.
    pub fn processor(&self) -> String {
        format!("{}\n{}", self.resolved_options.join(" "), self.macros)
    }

    /// MSVC searches only what its variable `INCLUDE` lists.
    pub(super) fn of_msvc(include: &str) -> Self {
        let folders = include.split(';').filter(|folder| !folder.is_empty());
        Self { header_folders: folders.map(PathBuf::from).collect(), ..Self::default() }
    }
}

/// Whether an argument has a compiler optimise for the processor that it runs on.
pub fn asks_for_processor(argument: &str) -> bool {
    argument.starts_with("-m") && argument.contains("=native") || argument == "-xHost"
}

/// Those of a compiler's arguments whose meaning depends on the machine, or which move its folders.
pub(super) fn machine_options(arguments: &[String]) -> Vec<String> {
    const WITH_FOLDER: [&str; 3] = ["--sysroot", "-isysroot", "-B"];
    let joined = ["-stdlib=", "--gcc-toolchain=", "--gcc-install-dir=", "--target=", "-specs=", "--specs="];
    let mut options = Vec::new();
    let mut is_value = false;
    for argument in arguments {
        let is_native = asks_for_processor(argument);
        if is_value || is_native || WITH_FOLDER.iter().chain(&joined).any(|start| argument.starts_with(start)) {
            options.push(argument.clone());
        }
        is_value = WITH_FOLDER.contains(&argument.as_str());
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_folders_and_the_resolved_processor() {
        let report = " /usr/lib/gcc/cc1plus -E - -march=znver3 -mavx2\nignoring nonexistent directory \"/no such\"\n\
                      #include \"...\" search starts here:\n#include <...> search starts here:\n /a\n /b c\n\
                      End of search list.\n /later\n";
        let defaults = Defaults::parse(report, "");
        assert_eq!(defaults.header_folders, ["/a", "/b c", "/no such"].map(PathBuf::from));
        assert_eq!(defaults.resolved_options, ["-E", "-", "-march=znver3", "-mavx2"]);
    }

    #[test]
    fn only_options_that_depend_on_the_machine_are_asked_about() {
        let arguments = ["-O2", "-mcpu=native+sve", "-march=x86-64", "--sysroot", "/s", "-DA=native"].map(String::from);
        assert_eq!(machine_options(&arguments), ["-mcpu=native+sve", "--sysroot", "/s"]);
    }
}
