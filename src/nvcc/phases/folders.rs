//! Takes the absolute paths of a project's folders out of text, so that copies of the project share their results.

use super::script::Command;
use std::path::Path;

/// Starts each placeholder. No compiler's message and no user's path is expected to hold it.
const MARK: &str = "@cudagen";

/// The folders that a command names, each standing for a numbered placeholder.
#[derive(Default)]
pub(super) struct Folders(Vec<(String, String)>);

impl Folders {
    /// The source's own folder and the include path, as far as they are absolute and not the system's.
    pub fn of(source: &str, preprocess: &Command, is_system: impl Fn(&str) -> bool) -> Self {
        let mut named = vec![Path::new(source).parent().and_then(Path::to_str).unwrap_or_default()];
        let mut arguments = preprocess.arguments.iter();
        while let Some(argument) = arguments.next() {
            let options = ["-I", "-isystem", "-iquote", "-idirafter"];
            match options.iter().find_map(|option| argument.strip_prefix(option)) {
                Some("") => named.extend(arguments.next().map(String::as_str)),
                folder => named.extend(folder),
            }
        }
        // A line marker would spell a quote or a backslash in another way than the command does.
        named.retain(|folder| {
            folder.starts_with('/') && folder.len() > 1 && !folder.contains(['"', '\\']) && !is_system(folder)
        });
        let numbered =
            |(index, folder): (usize, &str)| (folder.trim_end_matches('/').to_owned(), format!("{MARK}{index}@"));
        let mut folders: Vec<_> = named.into_iter().enumerate().map(numbered).collect();
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        Self(folders)
    }

    /// Replaces the folders in a message or an argument.
    pub fn hidden(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (folder, placeholder) in &self.0 {
            text = text.replace(&format!("{folder}/"), &format!("{placeholder}/"));
            if let Some(start) = text.strip_suffix(folder) {
                text = format!("{start}{placeholder}");
            }
        }
        text
    }

    /// Replaces the folders in the line markers of preprocessed text, and nowhere else.
    pub fn hidden_in_markers(&self, text: String) -> String {
        if self.0.is_empty() {
            return text;
        }
        let mut result = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let marker =
                matches!(line.as_bytes(), [b'#', b' ', b'0'..=b'9', ..]).then(|| line.split_once('"')).flatten();
            let found = marker.and_then(|(number, path)| {
                let below = |(folder, _): &&(String, String)| {
                    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
                };
                self.0
                    .iter()
                    .find(below)
                    .map(|(folder, placeholder)| [number, "\"", placeholder, &path[folder.len()..]])
            });
            match found {
                Some(parts) => result.extend(parts),
                None => result.push_str(line),
            }
        }
        result
    }

    /// Puts this project's folders where the placeholders stand.
    pub fn shown(&self, text: &str) -> String {
        if !text.contains(MARK) {
            return text.to_owned();
        }
        self.0.iter().fold(text.to_owned(), |text, (folder, placeholder)| text.replace(placeholder, folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(root: &str) -> Folders {
        let arguments =
            [&format!("-I{root}/src/inc"), "-isystem", "/usr/include", "-Irelative"].map(str::to_owned).into();
        Folders::of(&format!("{root}/src/k.cu"), &Command { program: "cc".into(), arguments }, |path| {
            path.starts_with("/usr")
        })
    }

    #[test]
    fn copies_of_a_project_have_the_same_markers_and_their_own_strings_and_messages() {
        let text = |root: &str| {
            format!(
                "# 1 \"{root}/src/inc/h.h\" 1\n# 2 \"/usr/include/s.h\"\n# 3 \"{root}/src2/x.h\"\nf(\"{root}/src/k.cu\");\n"
            )
        };
        let hidden = folders("/a").hidden_in_markers(text("/a"));
        assert_eq!(hidden, text("/a").replacen("/a/src/inc", "@cudagen1@", 1));
        assert_eq!(
            folders("/b").shown(&folders("/a").hidden("/a/src/k.cu(3): in /a/src/inc/h.h")),
            "/b/src/k.cu(3): in /b/src/inc/h.h"
        );
    }
}
