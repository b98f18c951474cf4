//! What users depend on, and the package as they get it.
//!
//! Each folder of `tests/snapshots` holds what one release offered. Those files never change, and the product must
//! still offer all that is in them.

use crate::support::{CUDARC, ROOT, Run, Space, projects_target, write};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What a release offered and a later one has changed, each with an upgrade step in `CHANGELOG.md`.
const WITHDRAWN: &[&str] = &[
    // Safe code could have the driver read a bare address, and write to a buffer that was held for reading.
    "struct.Raw: pub fn at(stream: &'a Arc<CudaStream>, address: u64) -> Self",
    "struct.Raw: pub struct Raw<'a, T> { /* private fields */ }",
    "struct.Raw: impl<'a, T: Debug> Debug for Raw<'a, T>",
    "struct.Raw: impl<T> Clone for Raw<'_, T>",
    "struct.Raw: impl<T> Copy for Raw<'_, T>",
    "struct.Raw: impl<T> DevicePtr<T> for Raw<'_, T>",
    "struct.Raw: impl<T> DeviceSlice<T> for Raw<'_, T>",
    "struct.Held: pub struct Held<'a, T> { /* private fields */ }",
    "struct.Held: impl<'a, T: Debug> Debug for Held<'a, T>",
    "struct.Held: pub fn raw(&self) -> Raw<'_, T>",
];

/// `promises` splits a snapshot into the single things that users may rely on.
#[track_caller]
fn assert_keeps_promises(name: &str, text: &str, promises: fn(&str) -> BTreeSet<String>) {
    // This is the file to copy into a new folder of `tests/snapshots` at a release.
    write(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("snapshots").join(name), text);
    let releases: Vec<_> = Path::new(ROOT).join("tests/snapshots").read_dir().unwrap().flatten().collect();
    assert!(!releases.is_empty());
    for release in releases {
        let released = promises(&std::fs::read_to_string(release.path().join(name)).unwrap());
        assert!(released.len() > 50, "{name} was misread");
        let lost: Vec<_> = released
            .difference(&promises(text))
            .filter(|promise| !WITHDRAWN.iter().any(|line| in_one_spelling(line) == **promise))
            .cloned()
            .collect();
        assert!(lost.is_empty(), "{name} has lost since {}: {lost:#?}", release.file_name().display());
    }
}

/// Each declaration. An enum that may gain variants makes one promise for each of them.
fn api_promises(snapshot: &str) -> BTreeSet<String> {
    let split = |line: &str| match line.split_once('{').filter(|(head, _)| head.contains("#[non_exhaustive]pub enum")) {
        Some((head, variants)) => variants.split(',').map(|variant| format!("{head}{variant}")).collect(),
        None => vec![line.to_owned()],
    };
    snapshot.lines().flat_map(|line| split(&in_one_spelling(line))).collect()
}

/// rustdoc spells `Self` and the bounds of an iterator's items in another way for a type from another crate.
fn in_one_spelling(line: &str) -> String {
    let page = line.split(':').next().unwrap();
    let line = line.replace("Self", page.rsplit('.').next().unwrap());
    match line.split_once("where <impl IntoIterator as IntoIterator>::") {
        Some((head, bound)) => head.replace("IntoIterator", &format!("IntoIterator<{}>", bound.trim_end_matches(','))),
        None => line,
    }
}

/// Each command's subcommands, options, arguments and choices, without their descriptions.
fn help_promises(snapshot: &str) -> BTreeSet<String> {
    let mut command = "";
    let mut promises = BTreeSet::new();
    for line in snapshot.lines() {
        let indent = line.len() - line.trim_start().len();
        if line.starts_with("$ ") {
            command = line;
        } else if (2..=6).contains(&indent) {
            promises.insert(format!("{command}: {}", line.trim_start().split("  ").next().unwrap()));
        } else if let Some((choice, _)) = line.trim_start().strip_prefix("- ").and_then(|rest| rest.split_once(':')) {
            promises.insert(format!("{command}: {choice}"));
        }
    }
    promises
}

/// Each documented item's declaration, and the headers of its implementations, as rustdoc shows them.
fn declarations(folder: &Path) -> String {
    let mut all = std::collections::BTreeSet::new();
    for page in glob::glob(&format!("{}/**/*.html", folder.display())).unwrap().flatten() {
        let html = std::fs::read_to_string(&page).unwrap();
        // What follows differs between releases of Rust.
        let own = html
            .split("id=\"synthetic-implementations\"")
            .next()
            .unwrap()
            .split("id=\"blanket-implementations\"")
            .next()
            .unwrap();
        let (inherent, traits) = own.split_once("id=\"trait-implementations\"").unwrap_or((own, ""));
        let between = |text: &str, start: &str, end: &str| {
            text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let parts = [
            between(inherent, "item-decl\">", "</pre>"),
            between(inherent, "<h4 class=\"code-header\">", "</h4>"),
            between(traits, "<h3 class=\"code-header\">", "</h3>"),
        ];
        for part in parts.concat() {
            // rustdoc folds a long enum under a count of its variants.
            let part =
                match part.split_once("<summary").and_then(|(a, rest)| Some((a, rest.split_once("</summary>")?.1))) {
                    Some((before, after)) => format!("{before}{after}"),
                    None => part,
                };
            let text: String = part
                .split('<')
                .enumerate()
                .map(|(index, piece)| if index == 0 { piece } else { piece.split_once('>').unwrap().1 })
                .collect();
            let text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
            if !text.contains("StructuralPartialEq") {
                let words =
                    text.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(").replace(", )", ")");
                all.insert(format!("{}: {words}\n", page.file_stem().unwrap().display()));
            }
        }
    }
    all.into_iter().collect()
}

#[test]
fn the_api_of_the_library_and_of_a_generated_module_stays() {
    let space = Space::new().package(
        &format!(
            "[lib]\nname = 'snapshot'\n[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']\nincremental = false"
        ),
        "fn main() {}",
    );
    space
        .fixture("stored/package/cuda", "cuda")
        .write("src/lib.rs", "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/k.rs\"));");
    space.cargo("doc --no-deps --lib").succeeds();
    assert_keeps_promises("generated.txt", &declarations(&projects_target().join("doc/snapshot")), api_promises);
    space.cargo("doc --no-deps --lib").current_dir(ROOT).succeeds();
    assert_keeps_promises("api.txt", &declarations(&projects_target().join("doc/cudagen")), api_promises);
}

#[test]
fn the_commands_and_options_stay() {
    let space = Space::new();
    let mut all = String::new();
    let mut waiting = vec![String::new()];
    while let Some(words) = waiting.pop() {
        let help = space.cudagen(&format!("{words} --help")).env_remove("COLUMNS").succeeds().stdout;
        assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
        let listed =
            help.split("Commands:\n").skip(1).flat_map(|rest| rest.lines().take_while(|line| !line.is_empty()));
        let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        waiting.extend(
            names
                .filter(|name| *name != "help")
                .map(|name| format!("{words} {name}"))
                .collect::<Vec<_>>()
                .into_iter()
                .rev(),
        );
        all += &format!("$ cargo cudagen{words} --help\n{help}\n");
    }
    assert_keeps_promises("help.txt", &all, help_promises);
}

#[test]
#[ignore = "slow: compiles the command twice more"]
fn installed_from_the_package_or_from_git_it_scaffolds_a_project_that_builds() {
    let space = Space::new();
    let outside = tempfile::tempdir().unwrap();
    let repository = outside.path().join("repository");
    let copy = "git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | \
                tar -x --one-top-level=\"$0\" && cd \"$0\" && git init -q && git add . && \
                git -c user.name=test -c user.email=test@example.invalid commit -qm all";
    space.command("sh").args(["-c", copy]).arg(&repository).current_dir(ROOT).succeeds();
    let unpacked = unpacked_packages(&space, outside.path());
    assert!(["LICENSE-MIT", "LICENSE-APACHE", "README.md"].iter().all(|file| unpacked.join(file).is_file()));

    for (kind, source) in
        [("path", unpacked.display().to_string()), ("git", format!("file://{}", repository.display()))]
    {
        let mut install = space.cargo(&format!("install --debug --features cli --{kind} {source} cudagen --root"));
        install.arg(space.path(kind)).current_dir(outside.path()).succeeds();
        let project = outside.path().join(format!("from-{kind}"));
        space.command(space.path(kind).join("bin/cargo-cudagen")).arg("new").arg(&project).succeeds();
        assert!(
            std::fs::read_to_string(project.join("Cargo.toml")).unwrap().contains(&format!("{kind} = \"{source}\""))
        );
        space.cargo("build").current_dir(project).succeeds();
    }
}

/// Packages every crate and unpacks it in `folder`, below which Cargo then takes them in place of a registry's.
/// Returns the folder of `cudagen` itself.
fn unpacked_packages(space: &Space, folder: &Path) -> PathBuf {
    let parts = Path::new(ROOT).join("crates").read_dir().unwrap().flatten();
    let parts = Vec::from_iter(parts.map(|part| format!("cudagen-{}", part.file_name().display())));
    let mut package = space.cargo("package --allow-dirty --no-verify --package cudagen");
    package.args(parts.iter().flat_map(|part| ["--package", part])).current_dir(ROOT).succeeds();

    let unpack = |package: &str| {
        let name = format!("{package}-{}", env!("CARGO_PKG_VERSION"));
        let archive = projects_target().join(format!("package/{name}.crate"));
        space.command("tar").arg("-xf").arg(archive).arg("-C").arg(folder).succeeds();
        folder.join(name)
    };
    let patches = String::from_iter(parts.iter().map(|part| format!("{part}.path = {:?}\n", unpack(part))));
    write(&folder.join(".cargo/config.toml"), &format!("[patch.crates-io]\n{patches}"));
    unpack("cudagen")
}
