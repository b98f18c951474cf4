//! Works out from a crate's files what the packs of format 1 did not record.
//!
//! The text is not preprocessed or evaluated, so this finds too much, which at worst means a build from source.

use super::{Anchors, Conditions, Index, Inputs, Pack, Variables, coverage};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::{files, search};
use cudagen_config::toolchain::Version;
use cudagen_config::toolchain::compatibility::FIRST_WITH_ZSTD;
use cudagen_config::variables;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

/// The first toolkit that has `--compress-mode`.
const FIRST_WITH_COMPRESS_MODE: Version = Version::new(12, 8);
/// The words with which a CMake project examines the machine.
const EXAMINING: &[&str] = &["try_run", "_source_runs", "execute_process", "host_system_information", "/proc/"];

/// What the files of one list of inputs say.
struct Reading {
    original: Rc<Inputs>,
    inputs: Rc<Inputs>,
    variables: Variables,
    examines_machine: bool,
}

impl Index {
    /// The index as a build sees it, with all that can still be found out about the older packs of this module.
    pub fn read_for(folder: &Path, module: &str, anchors: &Anchors) -> Result<Self> {
        let mut index = Self::read(folder)?;
        complete(index.packs.iter_mut().filter(|pack| pack.module == module), anchors);
        Ok(index)
    }
}

/// Fills in the packs that lack their [`Conditions`]. The result is for this build alone, and is never stored.
fn complete<'a>(packs: impl Iterator<Item = &'a mut Pack>, anchors: &Anchors) {
    let mut readings = Vec::<Reading>::new();
    for pack in packs.filter(|pack| pack.format == 1) {
        let known = readings.iter().position(|reading| Rc::ptr_eq(&reading.original, &pack.inputs));
        let position = known.unwrap_or_else(|| {
            readings.push(read(&pack.inputs, anchors));
            readings.len() - 1
        });
        pack.conditions = conditions(pack, &readings[position], anchors);
        pack.inputs = readings[position].inputs.clone();
    }
}

fn conditions(pack: &Pack, reading: &Reading, anchors: &Anchors) -> Conditions {
    let kind = pack.settings.get("kind").map_or("", String::as_str);
    let doubt = if kind == "fatbin" && !pack.settings.contains_key("launcher") {
        Some("it has the launch code of cudagen 0.2")
    } else if !pack.device_code.is_empty() {
        Some("cudagen 0.2 did not record the device variables that it exports")
    } else if reading.examines_machine || !reading.variables.is_empty() {
        Some("cudagen 0.2 did not record what its CMake project found on the author's machine")
    } else {
        None
    };
    let asks_for_zstd = |text: &String| text.contains("compress-mode") && !text.contains("speed");
    let may_use_zstd = pack.settings.values().any(asks_for_zstd) || pack.inputs.mention(anchors, "compress-mode");
    Conditions {
        variables: reading.variables.clone(),
        other_code_for: coverage::other_code_by_text(&pack.inputs, anchors, &pack.architectures, &pack.supported),
        driver: (pack.toolkit >= FIRST_WITH_COMPRESS_MODE && may_use_zstd).then_some(FIRST_WITH_ZSTD),
        doubt: doubt.map(str::to_owned),
        ..pack.conditions.clone()
    }
}

fn read(original: &Rc<Inputs>, anchors: &Anchors) -> Reading {
    let mut inputs = Inputs::clone(original);
    let mut names_of_variables = BTreeSet::new();
    let mut examines_machine = false;
    for spelled in original.files.keys() {
        let text = files::read_text(&anchors.find(spelled)).unwrap_or_default();
        names_of_variables.extend(variables::named_by_cmake(&text));
        if spelled.ends_with(".cmake") || spelled.ends_with("CMakeLists.txt") {
            examines_machine |= EXAMINING.iter().any(|word| text.to_lowercase().contains(word));
            inputs.searches.headers.extend(names_in_cmake(&text).map(str::to_owned));
        } else {
            inputs.searches.headers.extend(names_in_directives(&text).map(str::to_owned));
        }
    }
    // A file that is asked for by name may no longer be left out.
    let is_named = |spelled: &&String| inputs.searches.headers.contains(&files::name(spelled.as_ref()));
    let seen_by_cmake = original.others.iter().filter(|(_, hash)| !hash.is_empty()).map(|(spelled, _)| spelled);
    inputs.searches.tested = seen_by_cmake.filter(is_named).map(|spelled| (spelled.clone(), true)).into_map();
    Reading {
        original: original.clone(),
        inputs: inputs.into(),
        variables: Variables::unset(names_of_variables),
        examines_machine,
    }
}

/// The text in quotes or angle brackets on the preprocessor's lines.
fn names_in_directives(text: &str) -> impl Iterator<Item = &str> {
    let lines = search::matches(text, "#").filter_map(|at| text[at + 1..].lines().next()).map(str::trim_start);
    let lines = lines.filter(|line| ["if", "elif", "define", "include"].iter().any(|word| line.starts_with(word)));
    let names = lines.flat_map(|line| line.split(['"', '<', '>']).skip(1).step_by(2));
    names.filter(|name| !name.is_empty() && !name.contains([' ', '(']))
}

/// The relative paths on the lines that test or read a file.
fn names_in_cmake(text: &str) -> impl Iterator<Item = &str> {
    let looks = |line: &&str| ["exists", "file(", "depends"].iter().any(|word| line.to_lowercase().contains(word));
    let words = text.lines().filter(looks).flat_map(|line| line.split([' ', '\t', '(', ')', '"']));
    words.map(|word| word.rsplit("}/").next().unwrap_or(word)).filter(|word| word.contains('.') && !word.contains('$'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_from_the_lines_that_look_for_files() {
        let source =
            "#include <vector>\n # if HAS(\"a.cfg\") || __has_include(<b/c>)\nputs(\"no.h\");\n#if A < 1 && B > 2";
        assert_eq!(Vec::from_iter(names_in_directives(source)), ["vector", "a.cfg", "b/c"]);
        let project = "file(STRINGS ../Cargo.toml x)\nif(EXISTS \"${DIR}/fast.flag\")\nadd_library(e e.cpp)";
        assert_eq!(Vec::from_iter(names_in_cmake(project)), ["../Cargo.toml", "fast.flag"]);
    }
}
