//! Each top-level folder of `src` imports only those below it.

use crate::support::ROOT;
use std::collections::BTreeSet;
use std::path::Path;

/// From the lowest layer to the highest, as in ARCHITECTURE.md.
const LAYERS: &[&str] = &[
    "base",
    "binary",
    "download",
    "arch",
    "cpp",
    "interface",
    "config",
    "toolchain",
    "exec",
    "plan",
    "nvcc",
    "codegen",
    "link",
    "pack",
    "launcher",
    "cmake",
    "pipeline",
    "script",
    "cli",
];

/// What describes a build needs nothing that reads C++ or runs a compiler, so the two can be compiled side by side.
const CONFIGURATION: &[&str] = &["base", "download", "arch", "config", "toolchain"];

/// The layers that may import fewer than all those below them.
const NARROW: &[(&str, &[&str])] = &[
    ("binary", &["base"]),
    ("exec", &["base", "binary"]),
    ("cpp", &["base"]),
    ("interface", &["base", "cpp"]),
    ("download", CONFIGURATION),
    ("arch", CONFIGURATION),
    ("config", CONFIGURATION),
    ("toolchain", CONFIGURATION),
    ("plan", CONFIGURATION),
    ("link", &["base", "binary", "arch", "config", "toolchain"]),
    ("pack", &["base", "binary", "download", "arch", "config", "toolchain", "link"]),
    ("codegen", &["base", "arch", "cpp", "interface", "config"]),
];

/// The top-level names that a file reaches. `depth` is the number of `super`s that lead from it to the crate's root.
fn imports(code: &str, depth: usize) -> BTreeSet<String> {
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let through_super = "super::".repeat(depth);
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
    let source = Path::new(ROOT).join("src");
    let top: BTreeSet<_> =
        source.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(top, LAYERS.iter().chain(&["bin", "lib.rs"]).map(|name| name.to_string()).collect());

    let mut violations = Vec::new();
    for (index, layer) in LAYERS.iter().enumerate() {
        let mut allowed = LAYERS[..index].to_vec();
        if let Some((_, narrow)) = NARROW.iter().find(|(name, _)| name == layer) {
            allowed.retain(|name| narrow.contains(name));
        }
        for path in glob::glob(&format!("{}/{layer}/**/*.rs", source.display())).unwrap().flatten() {
            let relative = path.strip_prefix(&source).unwrap();
            let depth = relative.iter().count() - usize::from(path.ends_with("mod.rs"));
            let code = std::fs::read_to_string(&path).unwrap();
            // In a test module, `super` leads one step less far.
            let (product, tests) = code.split_once("#[cfg(test)]\nmod tests {").unwrap_or((&code, ""));
            let all = imports(product, depth).into_iter().chain(imports(tests, depth + 1));
            let wrong = all.filter(|name| name != layer && !allowed.contains(&name.as_str()));
            violations.extend(wrong.map(|name| format!("{} imports `crate::{name}`", relative.display())));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}
