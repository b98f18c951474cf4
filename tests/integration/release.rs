//! What users depend on, as snapshots in `tests/snapshots`; and the package as they get it.
//!
//! A changed snapshot may only gain. `SNAPSHOTS=overwrite cargo xtask test release` writes them anew.

use crate::support::{CUDARC, ROOT, Run, Space, projects_target, write};
use std::path::Path;

#[track_caller]
fn assert_snapshot(name: &str, text: &str) {
    let path = Path::new(ROOT).join("tests/snapshots").join(name);
    if std::env::var("SNAPSHOTS").as_deref() == Ok("overwrite") {
        write(&path, text);
    }
    let old = std::fs::read_to_string(path).unwrap();
    let only_in = |a: &str, b: &str| {
        a.lines().filter(|line| !b.lines().any(|other| other == *line)).collect::<Vec<_>>().join("\n")
    };
    assert!(old == text, "{name} lost:\n{}\nand gained:\n{}", only_in(&old, text), only_in(text, &old));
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
    assert_snapshot("generated.txt", &declarations(&projects_target().join("doc/snapshot")));
    space.cargo("doc --no-deps --lib").current_dir(ROOT).succeeds();
    assert_snapshot("api.txt", &declarations(&projects_target().join("doc/cudagen")));
}

#[test]
fn the_help_texts_stay() {
    let (space, mut all, mut waiting) = (Space::new(), String::new(), vec![String::new()]);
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
    assert_snapshot("help.txt", &all);
}

#[test]
#[ignore = "slow: compiles the command twice more"]
fn installed_from_the_package_or_from_git_it_scaffolds_a_project_that_builds() {
    let (space, name) = (Space::new(), concat!("cudagen-", env!("CARGO_PKG_VERSION")));
    space.cargo("package --allow-dirty --no-verify").current_dir(ROOT).succeeds();
    let outside = tempfile::tempdir().unwrap();
    let unpacked = outside.path().join(name);
    space
        .command("tar")
        .arg("-xf")
        .arg(projects_target().join(format!("package/{name}.crate")))
        .arg("-C")
        .arg(outside.path())
        .succeeds();
    assert!(["LICENSE-MIT", "LICENSE-APACHE", "README.md"].iter().all(|file| unpacked.join(file).is_file()));
    let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm all";
    space.command("sh").args(["-c", commit]).current_dir(&unpacked).succeeds();

    for (kind, source) in [("path", unpacked.display().to_string()), ("git", format!("file://{}", unpacked.display()))]
    {
        space.cargo(&format!("install --debug --locked --features cli --root {kind} --{kind} {source}")).succeeds();
        let project = outside.path().join(format!("from-{kind}"));
        space.command(space.path(kind).join("bin/cargo-cudagen")).arg("new").arg(&project).succeeds();
        assert!(
            std::fs::read_to_string(project.join("Cargo.toml")).unwrap().contains(&format!("{kind} = \"{source}\""))
        );
        space.cargo("build").current_dir(project).succeeds();
    }
}
