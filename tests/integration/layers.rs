//! Cargo keeps the crates in their order. Within a crate, each layer imports only those below it.

use crate::support::ROOT;
use std::collections::BTreeSet;
use std::path::Path;

/// The files of a crate that lie in no layer's folder.
const REST: &str = "";

/// Each folder of sources that has several layers, from the lowest to the highest, as in ARCHITECTURE.md.
const LAYERS: &[(&str, &[&str])] = &[
    ("crates/config/src", &["download", "arch", REST, "toolchain", "plan"]),
    ("crates/cpp/src", &[REST, "interface"]),
    ("crates/link/src", &[REST, "pack"]),
    ("crates/engine/src", &[REST, "launcher"]),
    ("src", &[REST, "pipeline", "script", "cli", "bin"]),
];

/// The top-level names that a file reaches. `depth` is the number of `super`s that lead from it to the crate's root.
fn imports(code: &str, depth: usize) -> BTreeSet<String> {
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let through_super = "super::".repeat(depth.max(1));
    let is_path_start = |at: usize| !code[..at].ends_with(['"', '\\', ':', '_']);
    let starts = ["crate::", &through_super].into_iter().flat_map(|prefix| code.match_indices(prefix));
    let name = |(at, prefix): (usize, &str)| {
        code[at + prefix.len()..].split(|c: char| !c.is_alphanumeric()).next().map(str::to_owned)
    };
    starts.filter(|(at, _)| is_path_start(*at)).filter_map(name).collect()
}

#[test]
fn imports_are_found_in_every_form() {
    let code =
        "use crate::base::files;\n// crate::cli\nlet x = super::super::nvcc::f(\"crate::script\");\nuse crate::{a, b};";
    assert_eq!(Vec::from_iter(imports(code, 2)), ["", "base", "nvcc"]);
}

#[test]
fn each_layer_imports_only_those_below_it() {
    let mut violations = Vec::new();
    for (folder, layers) in LAYERS {
        let source = Path::new(ROOT).join(folder);
        assert!(layers.iter().all(|layer| source.join(layer).is_dir()), "{folder} has lost a layer");
        let position = |name: &str| layers.iter().position(|layer| *layer == name);
        let height = |name: &str| position(name).or(position(REST));
        for path in glob::glob(&format!("{}/**/*.rs", source.display())).unwrap().flatten() {
            let relative = path.strip_prefix(&source).unwrap();
            let own = height(relative.iter().next().unwrap().to_str().unwrap());
            let depth = relative.iter().count() - usize::from(path.ends_with("mod.rs"));
            let code = std::fs::read_to_string(&path).unwrap();
            // In a test module, `super` leads one step less far.
            let (product, tests) = code.split_once("#[cfg(test)]\nmod tests {").unwrap_or((&code, ""));
            let all = imports(product, depth).into_iter().chain(imports(tests, depth + 1));
            let wrong = all.filter(|name| height(name) > own);
            violations.extend(wrong.map(|name| format!("{folder}/{} imports `crate::{name}`", relative.display())));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}
