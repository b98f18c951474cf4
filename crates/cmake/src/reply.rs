//! Reads what CMake's File API says about a configured project.

use super::file_api::{arguments, items, paths, text};
use super::sources::{self, CompiledSource};
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::ambient;
use cudagen_link::{line, runtimes};
use jzon::JsonValue as Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What it takes to build, link and bind the wanted targets.
#[derive(Clone, Default)]
pub struct Description {
    /// The wanted targets, and all that they depend on.
    pub targets: Vec<Target>,
    /// Every library that the project has.
    pub libraries: Vec<String>,
    /// The arguments of a user's link line, in order.
    pub link_arguments: Vec<String>,
    /// The flags of that line that concern only the project's own programs.
    pub left_out: Vec<String>,
    /// Objects of object libraries, which a user links directly.
    pub objects: Vec<PathBuf>,
    /// The `-I` and `-D` options that a user gets.
    pub options: Vec<String>,
    pub cmake_files: Vec<PathBuf>,
    /// The folders of the targets' sources, and those that they search for headers.
    pub folders: BTreeSet<PathBuf>,
}
codec! { struct Description { targets, libraries, link_arguments, left_out, objects, options, cmake_files, folders } }

#[derive(Clone)]
pub struct Target {
    pub name: String,
    pub artifacts: Vec<PathBuf>,
    pub sources: Vec<PathBuf>,
    /// Those of the sources that the build writes itself.
    pub generated: Vec<PathBuf>,
    /// The sources that CMake compiles itself.
    pub compiled: Vec<CompiledSource>,
    pub is_shared: bool,
    /// The arguments that nvcc gets, as far as CMake knows them; `None` without CUDA sources.
    pub cuda_arguments: Option<Vec<String>>,
    /// The compile flags that may call for a library, such as `-fopenmp`.
    pub runtime_flags: Vec<String>,
    /// The link line of a shared library.
    pub link_arguments: Vec<String>,
}
codec! {
    struct Target { name, artifacts, sources, generated, compiled, is_shared, cuda_arguments, runtime_flags, link_arguments }
}

/// `named` are the targets that the user asked for.
pub fn read(source: &Path, build: &Path, build_type: &str, named: &[&str]) -> Result<Description> {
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

    let mut needed: BTreeSet<_> = items(&probe["dependencies"]).map(|dependency| text(&dependency["id"])).into_set();
    // CMake sees no dependency on a library whose file is named inside a linker's option.
    let LinkLine { kept: link_arguments, left_out } = users_link_line(&probe);
    let linked = line::parse(&link_arguments, build);
    let is_linked = |path: &PathBuf| linked.iter().any(|item| item.file() == Some(path));
    let mentioned = all.iter().filter(|target| paths(&target["artifacts"], build).iter().any(is_linked));
    needed.extend(mentioned.map(|target| text(&target["id"])));
    while let Some(more) = all
        .iter()
        .filter(|target| needed.contains(text(&target["id"])))
        .flat_map(|target| items(&target["dependencies"]))
        .find(|dependency| !needed.contains(text(&dependency["id"])))
    {
        needed.insert(text(&more["id"]));
    }
    let wanted: Vec<_> = all.iter().filter(|target| needed.contains(text(&target["id"]))).collect();
    let describe = |target: &&Value| Target {
        name: text(&target["name"]).to_owned(),
        artifacts: paths(&target["artifacts"], build),
        sources: paths(&target["sources"], source),
        generated: items(&target["sources"])
            .filter(|item| item["isGenerated"] == true)
            .map(|item| files::tidy(&source.join(text(&item["path"]))))
            .collect(),
        compiled: sources::of_target(target, source),
        is_shared: target["type"] == "SHARED_LIBRARY",
        cuda_arguments: cuda_arguments(target),
        runtime_flags: runtime_flags(target),
        link_arguments: arguments(items(&target["link"]["commandFragments"])),
    };

    let inputs = load(text(&index["reply"]["cmakeFiles-v1"]["jsonFile"]))?;
    let own_inputs = items(&inputs["inputs"]).filter(|input| input["isGenerated"] != true && input["isCMake"] != true);
    Ok(Description {
        libraries: all
            .iter()
            .filter(|target| text(&target["type"]).ends_with("_LIBRARY"))
            .map(|target| text(&target["name"]).to_owned())
            .collect(),
        link_arguments,
        left_out,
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
            .into_set(),
        cmake_files: own_inputs.map(|input| files::tidy(&source.join(text(&input["path"])))).collect(),
        targets: wanted.iter().map(describe).collect(),
    })
}

fn cuda_arguments(target: &Value) -> Option<Vec<String>> {
    let groups: Vec<_> = items(&target["compileGroups"]).filter(|group| group["language"] == "CUDA").collect();
    // To CMake, what FindCUDA compiles is an object from outside, with a name like `ops_generated_ops.cu.o`.
    let is_from_find_cuda = |source: &Value| {
        let name = files::name(text(&source["path"]).as_ref());
        name.contains("_generated_") && (name.ends_with(".o") || name.ends_with(".obj"))
    };
    (!groups.is_empty() || items(&target["sources"]).any(is_from_find_cuda))
        .then(|| arguments(groups.iter().flat_map(|group| items(&group["compileCommandFragments"]))))
}

fn runtime_flags(target: &Value) -> Vec<String> {
    let mut all = Vec::new();
    for group in items(&target["compileGroups"]) {
        let flags = Flags::nvcc(arguments(items(&group["compileCommandFragments"])));
        all.extend(flags.without(Opt::CompilerOptions).map(str::to_owned).chain(flags.handed_on(Opt::CompilerOptions)));
    }
    all.retain(|flag| runtimes::calls_for_library(flag));
    all
}

struct LinkLine {
    kept: Vec<String>,
    left_out: Vec<String>,
}

/// The probe's link line, and the flags that are taken out of it.
///
/// What a target asks of its users always stays. The flags that come from variables such as `CMAKE_CXX_FLAGS` are for
/// the project's own programs, and stay only if they concern the libraries, which `-O3` and `-static` do not.
fn users_link_line(probe: &Value) -> LinkLine {
    const WITH_VALUE: &[&str] = &["-Xlinker", "-u", "-z", "-T", "-l", "-L"];
    const FOR_LIBRARIES: &[&str] = &["-Wl,", "-pthread", "-l", "-L"];
    let mut kept = Vec::new();
    let mut left_out = Vec::new();
    for fragment in items(&probe["link"]["commandFragments"]) {
        let is_from_variable = fragment["role"] == "flags" && !fragment["backtrace"].is_number();
        let mut words = arguments(std::iter::once(fragment)).into_iter();
        while let Some(word) = words.next() {
            let is_library = !word.starts_with('-') && (word.ends_with(".a") || word.ends_with(".so"));
            let concerns_libraries = is_library
                || FOR_LIBRARIES.iter().any(|start| word.starts_with(start))
                || runtimes::calls_for_library(&word);
            if WITH_VALUE.contains(&word.as_str()) {
                kept.push(word);
                kept.extend(words.next());
            } else if is_from_variable && !concerns_libraries || ambient::asks_for_lto(&word) {
                left_out.push(word);
            } else {
                kept.push(word);
            }
        }
    }
    LinkLine { kept, left_out }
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
    cudagen_base::distinct(options)
}
