//! Links the modules of several crates into one program, as Cargo would, without compiling a build script for each.

use crate::support::{Output, Run, Space, write};
use std::process::Command;

/// A library crate whose script has run.
pub struct Library {
    name: String,
    script: Output,
}

impl Library {
    /// Runs the script of the package `native` in this version. Its Rust is the module `ops`, and then `rust`.
    pub fn build(space: &Space, name: &str, version: &str, rust: &str) -> Self {
        Self::build_with(space, name, script(space, name, version), rust)
    }

    pub fn build_with(space: &Space, name: &str, mut script: Command, rust: &str) -> Self {
        let library = Self { name: name.to_owned(), script: script.succeeds() };
        let source = space.outside(&format!("{name}.rs"));
        write(&source, &format!("include!({:?});\n{rust}", space.outside(&format!("{name}/cudagen/ops.rs"))));
        let mut rustc = space.command("rustc");
        rustc.args(["--edition=2024", "--crate-type=rlib", "--out-dir"]).arg(space.outside("")).arg(source);
        rustc.args(library.values("rustc-link-search").flat_map(|folder| ["-L", folder]));
        rustc.args(library.values("rustc-link-lib").flat_map(|library| ["-l", library])).succeeds();
        library
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        let start = format!("cargo::{key}=");
        self.script.stdout.lines().filter_map(move |line| line.strip_prefix(&start))
    }

    /// The variables that Cargo gives to a dependent's script, if the crate has `links = "base"`.
    pub fn metadata(&self) -> Vec<(String, String)> {
        let pairs = self.values("metadata").filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (format!("DEP_BASE_{}", key.to_uppercase()), value.to_owned())).collect()
    }
}

pub fn script(space: &Space, out: &str, version: &str) -> Command {
    let mut script = space.script(out);
    script.env("CARGO_PKG_NAME", "native").env("CARGO_PKG_VERSION", version).env("CARGO_MANIFEST_LINKS", "base");
    script.env("OPT_LEVEL", "0");
    script
}

/// Two versions of a package, in the second of which `file` says 64 for 16.
pub fn two_versions(space: &Space, file: &str, rust: &str) -> [Library; 2] {
    let old = Library::build(space, "old", "1.0.0", rust);
    let new = Library::build(space.replace(file, "16", "64"), "new", "2.0.0", rust);
    space.replace(file, "64", "16");
    [old, new]
}

/// One command for GNU ld and one for the linker that rustc prefers. A dependent gets the folders, but no arguments.
pub fn links(space: &Space, libraries: &[Library], values: &str) -> [Command; 2] {
    let uses = String::from_iter(libraries.iter().map(|library| format!("use {} as _;", library.name)));
    let source = space.outside("main.rs");
    write(&source, &format!("{uses} fn main() {{ print!(\"{{:?}}\", unsafe {{ ({values}) }}) }}"));
    [Some("-Clink-arg=-fuse-ld=bfd"), None].map(|linker| {
        let mut rustc = space.command("rustc");
        rustc
            .args(["--edition=2024", "-Dlinker-messages", "-o"])
            .arg(space.outside("program"))
            .arg(&source)
            .args(linker);
        for library in libraries {
            rustc.arg("--extern").arg(format!("{0}={1}/lib{0}.rlib", library.name, space.outside("").display()));
            rustc.args(library.values("rustc-link-search").flat_map(|folder| ["-L", folder]));
        }
        rustc
    })
}

/// What a program prints that depends on these crates. Both linkers must agree.
#[track_caller]
pub fn run(space: &Space, libraries: &[Library], values: &str) -> String {
    let folders = libraries.iter().flat_map(|library| library.values("rustc-link-search"));
    let folders = folders.filter_map(|folder| folder.strip_prefix("native="));
    // Cargo gives the loader only the folders below its own.
    let folders = std::env::join_paths(folders.filter(|folder| folder.contains("/cudagen/"))).unwrap();
    let [first, second] = links(space, libraries, values).map(|mut rustc| {
        rustc.succeeds();
        space.command(space.outside("program")).env("LD_LIBRARY_PATH", &folders).succeeds().stdout
    });
    assert_eq!(first, second, "the linkers disagree");
    first
}

#[track_caller]
pub fn assert_clash(space: &Space, libraries: &[Library], values: &str, name: &str) {
    for mut rustc in links(space, libraries, values) {
        rustc.fails().says(&[&format!("cudagen: two crates define `{name}"), "fix: rename it"]);
    }
}
