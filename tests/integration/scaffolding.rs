//! `new` and `init`.

use crate::support::{EMPTY_KERNEL, ROOT, Run, Space, assert_has, projects_target};

fn lock_versions(space: &Space, folder: &str) {
    std::fs::copy(format!("{ROOT}/Cargo.lock"), space.path(folder).join("Cargo.lock")).unwrap();
}

#[test]
fn each_template_builds_and_says_one_clear_thing_without_a_gpu() {
    let space = Space::new();
    for template in ["kernel", "static", "cmake"] {
        let name = format!("scaffolded-{template}");
        space.cudagen(&format!("new {name} --template {template}")).succeeds();
        lock_versions(&space, &name);
        for words in ["build", "clippy -- -D warnings"] {
            space.cargo(words).current_dir(space.path(&name)).succeeds().never_says("warning");
        }
        let run = space.command(projects_target().join("debug").join(&name)).ends_with(&[1]);
        assert!(run.stderr.starts_with("error: no ") && run.stderr.lines().count() == 2, "{}", run.stderr);
    }
    let test = space.cargo("test").current_dir(space.path("scaffolded-kernel")).output().unwrap();
    assert_has(
        &String::from_utf8_lossy(&test.stdout),
        &["this test needs a GPU, but ", "\nfix: ", "0 passed; 1 failed"],
    );
}

#[test]
fn new_never_overwrites_and_refuses_what_would_not_build() {
    let space = Space::new();
    space.write("app/src/main.rs", "mine");
    space.cudagen("new app").fails().says(&["nothing was written", "src/main.rs"]);
    assert!(space.read("app/src/main.rs") == "mine" && !space.path("app/Cargo.toml").exists());

    space.cudagen("new 3d").fails().says(&["--name"]);
    space.cudagen("new other --cudagen /nowhere").fails().says(&["neither a git URL nor a folder"]);
    space.cudagen("new 3d --name solid --cudagen 'https://example.com/a\"b.git'").succeeds();
    assert_has(&space.read("3d/Cargo.toml"), &["name = \"solid\"", "git = 'https://example.com/a\"b.git'"]);
}

#[test]
fn init_adds_to_a_package_and_keeps_what_is_there() {
    let space = Space::new();
    let original = "# mine\n[package]\nname = \"initialised\"   # spaced\nedition = \"2021\"\n\n[workspace]\n";
    space.write("Cargo.toml", original).write("gpu/deep/k.cu", EMPTY_KERNEL);
    let include = "mod kernels { include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/kernels.rs\")); }";
    space.write("src/main.rs", &format!("{include} fn main() {{ print!(\"{{:?}}\", kernels::SYMBOLS); }}"));
    space.cudagen("init").succeeds().says(&[include]);
    assert_has(
        &space.read("Cargo.toml"),
        &[
            "# mine\n[package]\nname = \"initialised\"   # spaced\n",
            "sources = [\"gpu/**/*.cu\"]",
            "[profile.dev.build-override]\ndebug = false",
        ],
    );
    lock_versions(&space, "");
    assert_eq!(space.cargo("run").succeeds().stdout, "[\"_Z7nothingv\"]");
    space.cudagen("init").fails().says(&["already"]);

    space.write("other/Cargo.toml", original).write("other/build.rs", "fn main() {}");
    space.cudagen("init other --template static").succeeds().says(&["cudagen::build()", "created cuda/saxpy.cu"]);
    assert_eq!(space.read("other/build.rs"), "fn main() {}");
}
