//! Reads what CMake's File API says about a configured project.

use crate::base::codec::codec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::config::flags::Flags;
use jzon::JsonValue as Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What it takes to build, link and bind the wanted targets.
#[derive(Clone, Default)]
pub(super) struct Description {
    /// The wanted targets, and all that they depend on.
    pub targets: Vec<Target>,
    /// Every library that the project has.
    pub libraries: Vec<String>,
    /// The arguments of a user's link line, in order.
    pub link_arguments: Vec<String>,
    /// Objects of object libraries, which a user links directly.
    pub objects: Vec<PathBuf>,
    /// The `-I` and `-D` options that a user gets.
    pub options: Vec<String>,
    pub cmake_files: Vec<PathBuf>,
    /// The folders of the targets' sources, and those that they search for headers.
    pub folders: BTreeSet<PathBuf>,
}
codec! { struct Description { targets, libraries, link_arguments, objects, options, cmake_files, folders } }

#[derive(Clone)]
pub(super) struct Target {
    pub name: String,
    pub artifacts: Vec<PathBuf>,
    pub sources: Vec<PathBuf>,
    pub is_shared: bool,
    /// The arguments that nvcc gets; `None` without CUDA sources.
    pub cuda_arguments: Option<Vec<String>>,
}
codec! { struct Target { name, artifacts, sources, is_shared, cuda_arguments } }

impl Target {
    pub fn cuda_flags(&self) -> Option<Flags> {
        self.cuda_arguments.as_ref().map(Flags::nvcc)
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.members()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Fragments are in the shell's own quoting.
fn arguments<'a>(fragments: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let split = |fragment: &Value| {
        let fragment = text(&fragment["fragment"]);
        shlex::split(&if cfg!(windows) { fragment.replace('\\', "/") } else { fragment.to_owned() }).unwrap_or_default()
    };
    fragments.flat_map(split).collect()
}

/// `named` are the targets that the user asked for.
pub(super) fn read(source: &Path, build: &Path, build_type: &str, named: &[&str]) -> Result<Description> {
    let folder = build.join(".cmake/api/v1/reply");
    let unreadable = || {
        Error::new(ErrorKind::Cmake, format!("CMake left no usable description in {}", folder.display()))
            .fix("run `cargo clean` for this package")
    };
    let load = |file: &str| jzon::parse(&files::read_text(&folder.join(file))?).map_err(|_| unreadable());
    let index = files::children(&folder).iter().map(|path| files::name(path)).rfind(|name| name.starts_with("index-"));
    let index = load(&index.ok_or_else(unreadable)?)?;
    let model = load(text(&index["reply"]["codemodel-v2"]["jsonFile"]))?;
    let configuration =
        items(&model["configurations"]).find(|found| text(&found["name"]).eq_ignore_ascii_case(build_type));
    let listed = items(&configuration.unwrap_or(&model["configurations"][0])["targets"]);
    let mut all = listed.map(|target| load(text(&target["jsonFile"]))).collect::<Result<Vec<_>>>()?;
    let probe =
        all.swap_remove(all.iter().position(|target| target["name"] == "cudagen_probe").ok_or_else(unreadable)?);

    let mut needed: BTreeSet<_> = items(&probe["dependencies"]).map(|dependency| text(&dependency["id"])).collect();
    while let Some(more) = all
        .iter()
        .filter(|target| needed.contains(text(&target["id"])))
        .flat_map(|target| items(&target["dependencies"]))
        .find(|dependency| !needed.contains(text(&dependency["id"])))
    {
        needed.insert(text(&more["id"]));
    }
    let wanted: Vec<_> = all.iter().filter(|target| needed.contains(text(&target["id"]))).collect();
    let paths = |list: &Value, base: &Path| {
        items(list).map(|item| files::tidy(&base.join(text(&item["path"])))).collect::<Vec<_>>()
    };
    let describe = |target: &&Value| Target {
        name: text(&target["name"]).to_owned(),
        artifacts: paths(&target["artifacts"], build),
        sources: paths(&target["sources"], source),
        is_shared: target["type"] == "SHARED_LIBRARY",
        cuda_arguments: items(&target["compileGroups"])
            .find(|group| group["language"] == "CUDA")
            .map(|group| arguments(items(&group["compileCommandFragments"]))),
    };

    // Flags for the compiler that drives the link, such as `-O3`, are not the libraries' business.
    let is_for_linker = |fragment: &&Value| {
        fragment["role"] != "flags"
            || fragment["backtrace"].is_number()
            || ["-Wl,", "-Xlinker", "-fopenmp", "-pthread", "-l", "-L"]
                .iter()
                .any(|start| text(&fragment["fragment"]).starts_with(start))
    };
    let inputs = load(text(&index["reply"]["cmakeFiles-v1"]["jsonFile"]))?;
    let own_inputs = items(&inputs["inputs"]).filter(|input| input["isGenerated"] != true && input["isCMake"] != true);
    Ok(Description {
        libraries: all
            .iter()
            .filter(|target| text(&target["type"]).ends_with("_LIBRARY"))
            .map(|target| text(&target["name"]).to_owned())
            .collect(),
        link_arguments: arguments(items(&probe["link"]["commandFragments"]).filter(is_for_linker)),
        objects: paths(&probe["sources"], source)
            .into_iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "o" || ending == "obj"))
            .collect(),
        options: options(&probe, wanted.iter().copied().filter(|target| named.contains(&text(&target["name"])))),
        folders: wanted
            .iter()
            .flat_map(|target| {
                let searched = items(&target["compileGroups"]).flat_map(|group| paths(&group["includes"], source));
                searched.chain(
                    paths(&target["sources"], source).into_iter().filter_map(|path| path.parent().map(Path::to_owned)),
                )
            })
            .collect(),
        cmake_files: own_inputs.map(|input| files::tidy(&source.join(text(&input["path"])))).collect(),
        targets: wanted.iter().map(describe).collect(),
    })
}

/// The options that the probe target gets as a user of the `named` targets, and those that older projects set for
/// such a target's whole folder instead.
fn options<'a>(probe: &'a Value, named: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut options = Vec::new();
    for target in std::iter::once(probe).chain(named) {
        let graph = &target["backtraceGraph"];
        let is_shared_with_users = |item: &&Value| {
            let node = &graph["nodes"][item["backtrace"].as_usize().unwrap_or(usize::MAX)];
            let command = text(&graph["commands"][node["command"].as_usize().unwrap_or(usize::MAX)]);
            let for_folder =
                ["add_definitions", "add_compile_definitions", "add_compile_options", "include_directories"];
            // A fragment with no origin comes from CMAKE_CXX_FLAGS.
            target["id"] == probe["id"]
                || for_folder.contains(&command)
                || command.is_empty() && item["fragment"].is_string()
        };
        for group in items(&target["compileGroups"]) {
            let shared = |key: &str| items(&group[key]).filter(is_shared_with_users).collect::<Vec<_>>().into_iter();
            options.extend(shared("includes").map(|item| format!("-I{}", text(&item["path"]))));
            options.extend(shared("defines").map(|item| format!("-D{}", text(&item["define"]))));
            let is_for_preprocessor = |argument: &String| {
                argument.len() > 2 && ["-D", "-U", "-I"].iter().any(|start| argument.starts_with(start))
            };
            options.extend(arguments(shared("compileCommandFragments")).into_iter().filter(is_for_preprocessor));
        }
    }
    crate::base::distinct(options)
}
