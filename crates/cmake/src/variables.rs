//! Follows the variables of the environment that a project's CMake files name. CMake itself never looks at them again.

use cudagen_base::codec::codec;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_config::variables::named_by_cmake;
use cudagen_exec::Key;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Cargo and editors change these from one build to the next.
const UNSTEADY: &[&str] = &["PATH", "LD_LIBRARY_PATH", "CARGO_MAKEFLAGS", "MAKEFLAGS", "NUM_JOBS"];

pub struct Variable {
    pub name: String,
    /// Only a hash is kept, because the value may be a secret.
    value: Key,
    /// Whether it says which server a download comes from, as in `URL $ENV{MIRROR}/part.tar`.
    pub names_server: bool,
}
codec! { struct Variable { name, value, names_server } }

impl Variable {
    /// This also has Cargo watch the variable.
    pub fn has_changed(&self, env: &Environment) -> bool {
        self.value != value(env, &self.name)
    }
}

/// The variables that these files name, with the values that they have now. Cargo is to watch them.
pub(crate) fn named_in(cmake_files: &[PathBuf], env: &Environment) -> Vec<Variable> {
    let mut names_server = BTreeMap::new();
    for text in cmake_files.iter().filter_map(|path| files::read_text(path).ok()) {
        for name in named_by_cmake(&text).into_iter().filter(|name| !UNSTEADY.contains(&name.as_str())) {
            let reference = format!("$ENV{{{name}}}");
            let starts_address = |(at, _): (usize, &str)| {
                let before = text[..at].trim_end_matches('"').trim_end();
                (before.ends_with("URL") || before.ends_with("GIT_REPOSITORY"))
                    && text[at + reference.len()..].starts_with('/')
            };
            let only_in_addresses = text.contains(&reference) && text.match_indices(&reference).all(starts_address);
            *names_server.entry(name).or_insert(true) &= only_in_addresses;
        }
    }
    names_server
        .into_iter()
        .map(|(name, names_server)| Variable { value: value(env, &name), name, names_server })
        .collect()
}

fn value(env: &Environment, name: &str) -> Key {
    // To CMake, an empty variable is still defined.
    Key::of(&(env.get(name), env.raw(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_is_told_from_a_variable_that_chooses_the_content() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("CMakeLists.txt");
        files::write(&path, "f(URL \"$ENV{MIRROR}/a-$ENV{VERSION}/a.tar\")\nif(DEFINED ENV{WIDE})\nf($ENV{PATH})")
            .unwrap();
        let found = named_in(&[path], &Environment::new([("VERSION", "1")], "/".into()));
        let later = Environment::new([("VERSION", "1"), ("WIDE", "")], "/".into());
        let seen = found.iter().map(|one| (one.name.as_str(), one.names_server, one.has_changed(&later)));
        assert_eq!(Vec::from_iter(seen), [("MIRROR", true, false), ("VERSION", false, false), ("WIDE", false, true)]);
        assert_eq!(later.watched(), ["MIRROR", "VERSION", "WIDE"]);
    }
}
