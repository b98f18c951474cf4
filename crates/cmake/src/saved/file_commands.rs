//! Follows the commands that read, test, list and write files.

use super::notes::{Doubt, Notes, Origin};
use super::questions::Question;
use crate::trace::Call;
use cudagen_base::{files, search};
use std::path::{Path, PathBuf};

/// The forms of `file` that only work on text.
const WITHOUT_FILES: &[&str] = &["RELATIVE_PATH", "TO_CMAKE_PATH", "TO_NATIVE_PATH"];

impl Notes<'_> {
    pub fn add_file_command(&mut self, call: &Call, origin: Origin) -> Result<(), Doubt> {
        let first = call.argument(1);
        match call.argument(0) {
            form if WITHOUT_FILES.contains(&form) => Ok(()),
            "READ" | "STRINGS" | "SIZE" | "MD5" => self.add_read(call, first),
            form if form.starts_with("SHA") => self.add_read(call, first),
            "REAL_PATH" if !call.has("BASE_DIRECTORY") => self.add_lookup(call, first),
            form @ ("GLOB" | "GLOB_RECURSE") => {
                call.glob_patterns().into_iter().try_for_each(|pattern| self.add_glob(call, pattern, form != "GLOB"))
            }
            _ if origin == Origin::Detection => Ok(()),
            "WRITE" | "APPEND" => {
                let text = call.arguments.get(2..).unwrap_or_default().concat();
                self.generated.entry(first.into()).or_default().push(text);
                self.check_written(call, first)
            }
            "LOCK" => self.check_written(call, first),
            "MAKE_DIRECTORY" | "REMOVE" | "REMOVE_RECURSE" | "RENAME" | "TOUCH" | "TOUCH_NOCREATE" => {
                let mut paths = call.words().skip(1).take_while(|word| !["RESULT", "NO_REPLACE"].contains(word));
                paths.try_for_each(|path| self.check_written(call, path))
            }
            "COPY_FILE" => {
                self.add_read(call, first)?;
                self.check_written(call, call.argument(2))
            }
            "COPY" | "INSTALL" => {
                for word in call.words().skip(1).take_while(|word| *word != "DESTINATION") {
                    self.add_copied(call, word)?;
                }
                match call.argument(1) {
                    "DESTINATION" => Err(Doubt::about(call, "uses files in a way that is not followed")),
                    _ => call.after(&["DESTINATION"]).try_for_each(|path| self.check_generated(call, path)),
                }
            }
            "GENERATE" | "CONFIGURE" => {
                if let Some(input) = call.after(&["INPUT"]).next().filter(|_| !call.has("CONTENT")) {
                    if input.contains("$<") {
                        return Err(Doubt::about(call, "reads a file whose name is made later"));
                    }
                    self.add_read(call, input)?;
                }
                call.after(&["OUTPUT"]).take(1).try_for_each(|path| self.check_generated(call, path))
            }
            "DOWNLOAD" | "UPLOAD" => Err(Doubt::about(call, "uses the network")),
            _ => Err(Doubt::about(call, "uses files in a way that is not followed")),
        }
    }

    /// The paths outside the module's folder that an argument may mean.
    fn reached(&self, call: &Call, word: &str) -> Result<Vec<PathBuf>, Doubt> {
        let mut all = Vec::new();
        for path in self.resolve(call, word) {
            if ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder)) && word != "/dev/null" {
                return Err(Doubt::about(call, "examines the machine"));
            }
            // From another build folder, this would be another file.
            if path.starts_with(&self.build) && !files::tidy(&path).starts_with(self.folder) {
                return Err(Doubt::about(call, "looks beside the build tree"));
            }
            all.extend(self.outside(&path));
        }
        Ok(all)
    }

    fn add_read(&mut self, call: &Call, word: &str) -> Result<(), Doubt> {
        self.reached(call, word)?.iter().for_each(|path| self.ask_about_code(path));
        Ok(())
    }

    fn add_copied(&mut self, call: &Call, word: &str) -> Result<(), Doubt> {
        for path in self.reached(call, word)? {
            self.ask(Question::Kind(path.clone()));
            self.ask(Question::Content(path.clone()));
            if path.is_dir() {
                self.ask(Question::Contents(path));
            }
        }
        Ok(())
    }

    /// Notes that a command depends on whether a path exists, or on where it leads.
    pub fn add_lookup(&mut self, call: &Call, word: &str) -> Result<(), Doubt> {
        let paths = self.reached(call, word)?;
        self.questions.extend(paths.into_iter().map(Question::Kind));
        Ok(())
    }

    /// In a condition, a relative path starts at the folder that CMake runs in.
    pub fn add_test(&mut self, call: &Call, word: &str) -> Result<(), Doubt> {
        self.add_lookup(call, &self.build.join(word).to_string_lossy())
    }

    pub fn add_glob(&mut self, call: &Call, pattern: &str, is_recursive: bool) -> Result<(), Doubt> {
        let first_wildcard = pattern.find(['*', '?', '[']).unwrap_or(pattern.len());
        let (fixed, rest) = pattern.split_at(pattern[..first_wildcard].rfind('/').map_or(0, |at| at + 1));
        if rest.split('/').any(|part| part == "..") {
            return Err(Doubt::about(call, "uses files in a way that is not followed"));
        }
        // Whatever the pattern's folders match lies below the fixed part, so a wider glob from there covers it.
        let is_deep = is_recursive || rest.contains('/');
        let pattern = rest.rsplit('/').next().unwrap_or_default().replace("[^", "[!");
        for folder in self.reached(call, fixed)? {
            if is_deep && self.folder.starts_with(&folder) {
                return Err(Doubt::about(call, "searches a folder that holds the build tree"));
            }
            self.ask(Question::Glob { folder, pattern: pattern.clone(), is_deep });
        }
        Ok(())
    }

    /// A project may keep a configured file among its sources, as long as that is the same for every build folder.
    pub fn add_configure_file(&mut self, call: &Call) -> Result<(), Doubt> {
        self.add_read(call, call.argument(0))?;
        let output = files::tidy(&self.build.join(call.argument(1)));
        let describes_compiler =
            files::name(&call.file).starts_with("CMakeTest") && call.file.starts_with(&self.cmake_root);
        if describes_compiler && files::name(&output).ends_with("Compiler.cmake") {
            self.detected.insert(output.clone());
        }
        if self.is_in_folder(&output) {
            return Ok(());
        }
        let names_folder = |text: String| search::contains(&text, &self.folder.to_string_lossy());
        if files::read_text(&output).map_or(true, names_folder) {
            return Err(Doubt::about(call, "writes outside the build tree"));
        }
        self.written.insert(output);
        Ok(())
    }

    /// For `add_subdirectory` and `export`, which can have CMake generate files anywhere.
    pub fn check_generated_paths(&self, call: &Call) -> Result<(), Doubt> {
        match call.argument(0) {
            _ if call.command.ends_with("add_subdirectory") => self.check_generated(call, call.argument(1)),
            "PACKAGE" => Err(Doubt::about(call, "writes outside the build tree")),
            _ => call.after(&["FILE", "ANDROID_MK"]).try_for_each(|path| self.check_generated(call, path)),
        }
    }

    /// For a path that starts at the current build folder if it is relative.
    fn check_generated(&self, call: &Call, word: &str) -> Result<(), Doubt> {
        let may_be_anywhere = word.starts_with("$<") && !word.starts_with("$<CONFIG>");
        match may_be_anywhere || !self.is_in_folder(&self.build.join(word)) {
            true => Err(Doubt::about(call, "writes outside the build tree")),
            false => Ok(()),
        }
    }

    /// For a path that starts at the current source folder if it is relative.
    fn check_written(&self, call: &Call, word: &str) -> Result<(), Doubt> {
        match self.is_in_folder(word.as_ref()) {
            true => Ok(()),
            false => Err(Doubt::about(call, "writes outside the build tree")),
        }
    }

    pub fn is_in_folder(&self, path: &Path) -> bool {
        let path = files::tidy(path);
        path.starts_with(self.folder) && !path.iter().any(|part| part == "..")
    }
}
