//! Follows the programs that a project runs while it is configured.

use super::notes::{Doubt, Notes};
use super::questions::{Query, Question};
use crate::trace::Call;
use cudagen_base::files;
use std::path::{Path, PathBuf};

/// The keywords of `execute_process`, each of which ends a command.
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "COMMAND", "WORKING_DIRECTORY", "TIMEOUT", "RESULT_VARIABLE", "RESULTS_VARIABLE", "OUTPUT_VARIABLE", "ERROR_VARIABLE",
    "INPUT_FILE", "OUTPUT_FILE", "ERROR_FILE", "OUTPUT_QUIET", "ERROR_QUIET", "COMMAND_ECHO", "ENCODING",
    "OUTPUT_STRIP_TRAILING_WHITESPACE", "ERROR_STRIP_TRAILING_WHITESPACE", "ECHO_OUTPUT_VARIABLE", "ECHO_ERROR_VARIABLE",
    "COMMAND_ERROR_IS_FATAL", "ENVIRONMENT", "ENVIRONMENT_MODIFICATION",
];
/// The commands of git that only report.
#[rustfmt::skip]
const GIT_REPORTS: &[&str] = &[
    "describe", "diff", "diff-files", "diff-index", "log", "ls-files", "name-rev", "rev-list", "rev-parse", "show", "status",
];
/// The programs that only report, whatever their arguments are.
const REPORTING_PROGRAMS: &[&str] = &["getconf", "lsb_release", "nproc", "pkg-config", "pkgconf", "uname"];

impl Notes<'_> {
    /// Asks whether the programs of an `execute_process` are still the same.
    pub fn ask_about_programs(&mut self, call: &Call) {
        for word in call.after(&["COMMAND"]) {
            let program = self.program(word).and_then(|path| self.outside(&path));
            self.questions.extend(program.map(Question::Installed));
        }
    }

    pub fn add_process(&mut self, call: &Call) -> Result<(), Doubt> {
        let words = call.words().skip_while(|word| *word != "COMMAND").skip(1);
        let words = Vec::from_iter(words.take_while(|word| !KEYWORDS.contains(word)));
        let name = words.first().copied().unwrap_or_default();
        let doubt = || Doubt::about(call, &format!("runs {}", files::name(name.as_ref())));
        let is_plain = call.after(&["COMMAND"]).count() == 1
            && call.after(&["INPUT_FILE", "OUTPUT_FILE", "ERROR_FILE"]).all(|file| file == "/dev/null")
            && !call.words().any(|word| word.starts_with("ENVIRONMENT"))
            // The trace does not say whether a semicolon was quoted, as it is in git's formats.
            && !call.arguments.iter().any(|argument| argument.contains(';') && argument.contains('%'));
        let program = self.program(name).filter(|_| is_plain).ok_or_else(doubt)?;
        let arguments = &words[1..];
        let folder = self.build.join(call.after(&["WORKING_DIRECTORY"]).next().unwrap_or_default());
        self.ask_about_programs(call);

        if program.ends_with("nvcc") || self.compilers().contains(&program) {
            // Its output may name temporary files, so it is judged by its inputs.
            let is_in_build = self.is_in_folder(&folder);
            let uses_files = |word: &&str| {
                ["-o", "-c", "-S"].contains(word)
                    || ["-I", "-i", "-L", "-B", "@"].iter().any(|start| word.starts_with(start))
                    || !word.starts_with('/') && folder.join(word).is_file()
            };
            if arguments.iter().any(|word| word.ends_with("-run")) || !is_in_build && arguments.iter().any(uses_files) {
                return Err(doubt());
            }
            return self.add_compilation(call, arguments.iter().map(|word| word.to_string()).collect());
        }

        let module_folder = self.folder.to_string_lossy();
        let changes = self.environment.values().flatten().map(String::as_str);
        let needs_build_tree = words.iter().copied().chain(changes).any(|text| text.contains(&*module_folder))
            || self.is_in_folder(&folder) && folder != self.build;
        if needs_build_tree || !only_reports(&files::name(&program), arguments) {
            return Err(doubt());
        }
        self.asks_git |= program.ends_with("git");
        self.ask(Question::Output(Query {
            program,
            arguments: arguments.iter().map(|word| word.to_string()).collect(),
            folder: files::relative(&folder, &self.build),
            variables: self.environment.clone(),
        }));
        Ok(())
    }

    /// A name is looked up only while the project has left `PATH` alone.
    fn program(&self, word: &str) -> Option<PathBuf> {
        match word {
            _ if Path::new(word).has_root() => Some(word.into()),
            _ if word.is_empty() || word.contains('/') || self.environment.contains_key("PATH") => None,
            _ => self.env.which(word),
        }
    }
}

/// Whether a command is known to change nothing, so that running it again is harmless and shows all that it did.
fn only_reports(program: &str, arguments: &[&str]) -> bool {
    match (program, arguments) {
        (_, ["--version"]) => true,
        ("git", ["-C", _, rest @ ..] | rest) => match rest {
            ["config", "--get", ..] | ["branch", "--show-current"] => true,
            ["symbolic-ref", options @ .., "HEAD"] => {
                options.iter().all(|option| ["-q", "--quiet", "--short"].contains(option))
            }
            [command, options @ ..] => {
                GIT_REPORTS.contains(command) && !options.iter().any(|word| word.starts_with("--output"))
            }
            [] => false,
        },
        // This is how ggml's projects ask for the first line of a compiler's version.
        ("sh", ["-c", "$@ --version | head -1" | "\"$@\" --version | head -1", "_", _]) => true,
        _ => REPORTING_PROGRAMS.iter().any(|name| program == *name || program.ends_with(&format!("-{name}"))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_command_that_changes_nothing_is_run_again() {
        let reports = |line: &str| {
            let words = Vec::from_iter(line.split(' '));
            super::only_reports(words[0], &words[1..])
        };
        for line in [
            "git -C a describe --dirty",
            "git diff-index --quiet HEAD -- .",
            "python3 --version",
            "pkg-config --libs z",
        ] {
            assert!(reports(line), "{line}");
        }
        for line in
            ["git submodule update", "git diff --output=a", "git symbolic-ref -d HEAD", "python3 a.py --version", "git"]
        {
            assert!(!reports(line), "{line}");
        }
    }
}
