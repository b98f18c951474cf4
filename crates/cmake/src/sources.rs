//! Says how each of a project's sources was compiled, so that its headers can be read as that source read them.

use super::dependencies::Object;
use super::file_api::{arguments, items, paths, text};
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::sources::Language;
use jzon::JsonValue as Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The host compiler's flags that can change a layout or a predefined macro, by how they start.
const SHAPING_FLAGS: &[&str] = &[
    "-fshort-",
    "-fpack-struct",
    "-funsigned-",
    "-fsigned-",
    "-fno-signed-char",
    "-fno-unsigned-char",
    "-fms-extensions",
    "-fopenmp",
    "-ffast-math",
    "-fno-exceptions",
    "-fno-rtti",
    "-m",
    "-O",
    "/Zp",
    "/J",
    "/arch:",
];

/// A source of a target, with the options that CMake compiles it with.
#[derive(Clone)]
pub struct CompiledSource {
    pub path: PathBuf,
    /// CMake's name for the language.
    language: String,
    pub include: Vec<PathBuf>,
    /// The `-D` and `-U` options, in order.
    pub macros: Vec<String>,
    /// The files that are included before the source's own text.
    pub pre_include: Vec<String>,
    /// The host compiler's flags that can change what a header means.
    pub host_flags: Vec<String>,
    /// The language standard, as in `gnu++20`.
    pub standard: Option<String>,
    /// The files that it included, of which only C sources list the system's. They are known once it has been compiled.
    pub read: BTreeSet<PathBuf>,
}
codec! { struct CompiledSource { path, language, include, macros, pre_include, host_flags, standard, read } }

impl CompiledSource {
    pub fn language(&self) -> Language {
        match self.language.as_str() {
            "C" => Language::C,
            "CUDA" => Language::Cuda,
            _ => Language::Cxx,
        }
    }

    /// nvcc's option for its standard. nvcc knows no dialect of GNU's, no `c++latest`, and nothing before C++11.
    pub fn standard_for_nvcc(&self) -> Option<String> {
        let (_, year) = self.standard.as_deref()?.split_once("++")?;
        ["14", "17", "20"].contains(&year).then(|| format!("-std=c++{year}"))
    }

    /// Notes what the source included, given the objects of its name.
    pub(crate) fn note_read(&mut self, target: &str, objects: &[&Object]) {
        let folder = format!("{target}.dir");
        let of_target = objects.iter().filter(|object| object.name.split(['/', '\\']).any(|part| part == folder));
        let mut found: Vec<_> = of_target.map(|object| &object.read).collect();
        // Two folders may hold sources of one name. Most compilers list the source among what they read.
        if found.iter().any(|read| read.contains(&self.path)) {
            found.retain(|read| read.contains(&self.path));
        }
        self.read = found.into_iter().flatten().cloned().into_set();
    }

    /// Adds the files of the source's own precompiled header, given all of them. The source's own list lacks those.
    pub(crate) fn note_precompiled(&mut self, headers: &[&Object]) {
        for header in headers {
            if self.pre_include.iter().any(|file| header.read.contains(Path::new(file))) {
                self.read.extend(header.read.iter().cloned());
            }
        }
    }
}

/// The C, C++ and CUDA sources of a target, from its description in the File API.
pub(crate) fn of_target(target: &Value, source_dir: &Path) -> Vec<CompiledSource> {
    let all = paths(&target["sources"], source_dir);
    let mut sources = Vec::new();
    for group in items(&target["compileGroups"]) {
        let language = text(&group["language"]);
        let words = arguments(items(&group["compileCommandFragments"]));
        let (flags, host) = match language {
            "CUDA" => {
                let flags = Flags::nvcc(words);
                let host = flags.handed_on(Opt::CompilerOptions);
                (flags, host)
            }
            // CMake hands clang a precompiled header as `-Xclang -include -Xclang FILE`.
            "C" | "CXX" => (Flags::host(words.iter().filter(|word| *word != "-Xclang")), words),
            _ => continue,
        };
        let handed_on = Flags::host(if language == "CUDA" { host.clone() } else { Vec::new() });
        let values = |option| flags.values(option).chain(handed_on.values(option));
        let mut macros: Vec<_> = items(&group["defines"]).map(|item| format!("-D{}", text(&item["define"]))).collect();
        macros.extend(values(Opt::DefineMacro).map(|value| format!("-D{value}")));
        macros.extend(values(Opt::UndefineMacro).map(|value| format!("-U{value}")));
        let mut include = paths(&group["includes"], source_dir);
        let folders = [Opt::IncludePath, Opt::SystemInclude, Opt::QuoteInclude].into_iter().flat_map(values);
        include.extend(folders.map(PathBuf::from).filter(|folder| folder.is_absolute()));
        let of_msvc = || host.iter().rev().find_map(|flag| flag.get(1..)?.strip_prefix("std:"));
        let template = CompiledSource {
            path: PathBuf::new(),
            language: language.to_owned(),
            include,
            macros,
            pre_include: values(Opt::PreInclude).map(str::to_owned).collect(),
            host_flags: host.iter().filter(|flag| is_shaping(flag)).cloned().collect(),
            standard: flags.value(Opt::Std).or_else(of_msvc).map(str::to_owned),
            read: BTreeSet::new(),
        };
        let members = items(&group["sourceIndexes"]).filter_map(|index| all.get(index.as_usize()?));
        sources.extend(members.map(|path| CompiledSource { path: path.clone(), ..template.clone() }));
    }
    sources
}

fn is_shaping(flag: &str) -> bool {
    // clang's `-mllvm` takes the next word with it.
    flag != "-mllvm" && SHAPING_FLAGS.iter().any(|start| flag.starts_with(start))
}
