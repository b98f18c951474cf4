//! Takes the absolute paths of folders out of text, so that other checkouts and other machines get the same text.

use super::script::Command;
use crate::header_folders::HeaderFolders;
use cudagen_base::{files, search};
use cudagen_cpp::marker::Marker;
use std::path::Path;

/// Starts each placeholder. No compiler's message and no user's path is expected to hold it.
pub const MARK: &str = "@cuda";

/// Folders that each stand for a numbered placeholder, with the longest path first.
#[derive(Clone, Default)]
pub struct Folders(Vec<Folder>);

#[derive(Clone)]
struct Folder {
    path: String,
    placeholder: String,
    is_system: bool,
}

/// The include path of a command.
fn include_folders(preprocess: &Command) -> Vec<&str> {
    let mut named = Vec::new();
    let mut arguments = preprocess.arguments.iter();
    while let Some(argument) = arguments.next() {
        match ["-I", "-isystem", "-iquote", "-idirafter"].iter().find_map(|option| argument.strip_prefix(option)) {
            Some("") => named.extend(arguments.next().map(String::as_str)),
            folder => named.extend(folder),
        }
    }
    named
}

impl Folders {
    pub const NONE: Self = Self(Vec::new());

    /// The folders in `own` and the include path, as far as they are absolute and not the system's.
    pub fn of_project(own: &[&Path], preprocess: &Command, is_system: impl Fn(&str) -> bool) -> Self {
        let named = own.iter().filter_map(|folder| folder.to_str()).chain(include_folders(preprocess));
        let mut folders = Self::default();
        for (number, path) in named.filter(|path| Path::new(path).is_absolute() && !is_system(path)).enumerate() {
            folders.add(path, format!("{MARK}gen{number}@"), false);
        }
        folders
    }

    /// The folders of the toolkit's headers, and of the host compiler's where those come with a toolkit, as conda's do.
    pub fn of_system(preprocess: &Command, headers: &HeaderFolders) -> Self {
        let of_host =
            headers.defaults.iter().filter(|folder| !folder.starts_with("/usr")).filter_map(|folder| folder.to_str());
        let named = include_folders(preprocess).into_iter().chain(of_host).filter(|path| headers.is_system(path));
        let mut folders = Self::default();
        for (number, path) in named.enumerate() {
            // gcc spells a system header by its real path where that is shorter.
            let real = Path::new(path).canonicalize().unwrap_or_else(|_| files::tidy(path.as_ref()));
            for spelling in [path, &real.to_string_lossy()] {
                folders.add(spelling, format!("{MARK}{number}@"), true);
            }
        }
        folders
    }

    fn add(&mut self, path: &str, placeholder: String, is_system: bool) {
        // MSVC's markers get this spelling when they are read.
        let path = if cfg!(windows) { files::with_slashes(&files::tidy(path.as_ref())) } else { path.to_owned() };
        let path = path.trim_end_matches('/');
        // A line marker would spell a quote or a backslash in another way than the command does.
        if !path.is_empty() && !path.contains(['"', '\\']) {
            let place = self.0.partition_point(|folder| folder.path.len() >= path.len());
            self.0.insert(place, Folder { path: path.to_owned(), placeholder, is_system });
        }
    }

    pub fn with(mut self, others: &Self) -> Self {
        for Folder { path, placeholder, is_system } in &others.0 {
            self.add(path, placeholder.clone(), *is_system);
        }
        self
    }

    /// The length of the longest path.
    pub fn longest(&self) -> usize {
        self.0.first().map_or(0, |folder| folder.path.len())
    }

    /// Replaces the folders in a message or an argument.
    pub fn hidden(&self, text: &str) -> String {
        let mut text = files::with_slashes(text.as_ref());
        for Folder { path, placeholder, .. } in &self.0 {
            text = text.replace(&format!("{path}/"), &format!("{placeholder}/"));
            if let Some(start) = text.strip_suffix(path) {
                text = format!("{start}{placeholder}");
            }
        }
        text
    }

    /// Replaces the folders in the line markers of preprocessed text, and nowhere else.
    pub fn hidden_in_markers(&self, text: String) -> String {
        self.0.iter().fold(text, |text, folder| folder.hidden_in(text, false))
    }

    /// As [`Self::hidden_in_markers`], and also where a system header's `__FILE__` stands, as in its `assert`s.
    pub fn hidden_in_text(&self, text: String) -> String {
        self.0.iter().fold(text, |text, folder| folder.hidden_in(text, folder.is_system))
    }

    /// Puts this machine's folders where the placeholders stand.
    pub fn shown(&self, text: &str) -> String {
        let mut text = text.to_owned();
        if search::contains(&text, MARK) {
            for folder in &self.0 {
                text = search::replace(&text, &folder.placeholder, &folder.path);
            }
        }
        text
    }
}

impl Folder {
    fn hidden_in(&self, text: String, in_own_names: bool) -> String {
        let mut result = String::new();
        let mut copied = 0;
        // The quoted path of the last marker that named this folder, and where that marker ends.
        let mut file = "";
        let mut marker_end = 0;
        for at in search::matches(&text, &format!("\"{}/", self.path)) {
            let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
            let line = &text[line_start..at + search::find(&text.as_bytes()[at..], "\n").unwrap_or(text.len() - at)];
            if let Some(path) = Marker::parse(line)
                .filter(|marker| line_start + marker.file_start == at + 1)
                .and_then(|marker| marker.file)
            {
                marker_end = at + path.len() + 2;
                file = &text[at..marker_end];
            } else if !in_own_names
                || file.is_empty()
                || !text[at..].starts_with(file)
                || search::contains(&text[marker_end..at], "\n# ")
            {
                continue;
            }
            result.extend([&text[copied..=at], &self.placeholder]);
            copied = at + 1 + self.path.len();
        }
        if copied == 0 { text } else { result + &text[copied..] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(arguments: &[&str]) -> Command {
        Command { program: "cc".into(), arguments: arguments.iter().map(|word| word.to_string()).collect() }
    }

    fn of_project(root: &str) -> Folders {
        let preprocess = command(&[&format!("-I{root}/src/inc"), "-isystem", "/usr/include", "-Irelative"]);
        Folders::of_project(&[format!("{root}/src").as_ref()], &preprocess, |path| path.starts_with("/usr"))
    }

    #[test]
    fn copies_of_a_project_have_the_same_markers_and_their_own_strings_and_messages() {
        let text = "# 1 \"/a/src/inc/h.h\" 1\n# 2 \"/usr/include/s.h\"\n# 3 \"/a/src2/x.h\"\nf(\"/a/src/k.cu\");\n";
        assert_eq!(of_project("/a").hidden_in_text(text.into()), text.replacen("/a/src/inc", "@cudagen1@", 1));
        assert_eq!(
            of_project("/b").shown(&of_project("/a").hidden("/a/src/k.cu(3): in /a/src/inc/h.h")),
            "/b/src/k.cu(3): in /b/src/inc/h.h"
        );
    }

    #[test]
    fn a_toolkits_header_loses_its_own_name_and_a_users_string_stays() {
        let kit = tempfile::tempdir().unwrap();
        let kit = kit.path().canonicalize().unwrap();
        files::create_dir(&kit.join("bin")).unwrap();
        let in_kit = |text: &str| text.replace("/kit", kit.to_str().unwrap());
        let headers = HeaderFolders::new(&[kit.join("include")], Vec::new(), &[], "/project".as_ref());
        let folders = Folders::of_system(&command(&[&in_kit("-I/kit/bin/../include"), "-I/project"]), &headers);
        let text = "# 1 \"/kit/bin/../include/a.h\"\nf(\"/kit/bin/../include/a.h\");\n\
                    # 2 \"/kit/include/b.h\" 3\n# 3 \"k.cu\"\ng(\"/kit/include/b.h\");\n";
        let expected =
            "# 1 \"@cuda0@/a.h\"\nf(\"@cuda0@/a.h\");\n# 2 \"@cuda0@/b.h\" 3\n# 3 \"k.cu\"\ng(\"/kit/include/b.h\");\n";
        assert_eq!(folders.hidden_in_text(in_kit(text)), in_kit(expected));
    }
}
