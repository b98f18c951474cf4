//! Settings that a package inherits from its workspace.

use crate::support::{Run, Space};

#[test]
fn a_package_inherits_its_workspaces_table_and_keeps_it_when_published() {
    let space = Space::in_folder("workspace/member");
    let table = "[workspace]\nmembers = ['member']\n[workspace.metadata.cudagen]\ndefines = { NAME = 'inherited' }\n";
    let member = |keys: &str| {
        let head = "[package]\nname = 'member'\nversion = '1.0.0'\n[package.metadata.cudagen]";
        space.write("Cargo.toml", &format!("{head}\n{keys}\nmodule.k.sources = ['k.cu']"))
    };
    let kernel = || space.served("out").into_keys().collect::<String>();
    space.write("../Cargo.toml", table).write("src/lib.rs", "").write("k.cu", "extern \"C\" __global__ void NAME() {}");

    member("").script("out").succeeds().says(&["has no effect, because no package inherits it"]);
    assert_eq!(kernel(), "NAME");
    let watched = format!("rerun-if-changed={}", space.outside("workspace/Cargo.toml").display());
    member("workspace = true").script("out").succeeds().says(&[&watched]).never_says("has no effect");
    assert_eq!(kernel(), "inherited");

    let publish = || {
        space.cargo("package --no-verify --allow-dirty --target-dir packaged").succeeds();
        space.command("cmake").args(["-E", "tar", "xf", "packaged/package/member-1.0.0.crate"]).succeeds();
        let mut script = space.script("out");
        script.env("CARGO_MANIFEST_DIR", space.path("member-1.0.0"));
        script
    };
    publish().fails().says(&["is in no workspace", "`cargo cudagen inherit`"]);
    space.cudagen("inherit --check").fails().says(&["missing or stale"]);
    space.cudagen("inherit").succeeds();
    space.cudagen("inherit --check").succeeds();
    member("workspace = true").replace("Cargo.toml", "version", "exclude = ['*.toml']\nversion");
    space.cudagen("inherit --check").fails().says(&["leaves out cudagen-workspace.toml"]);
    member("workspace = true");
    publish().succeeds();
    assert_eq!(kernel(), "inherited");

    space.replace("../Cargo.toml", "inherited", "changed");
    space.script("out").fails().says(&["no longer has the settings", "`cargo cudagen inherit`"]);
    std::fs::remove_file(space.path("cudagen-workspace.toml")).unwrap();
    space.write("../Cargo.toml", &format!("{table}include = ['shared']\nflags = ['-include', 'a.h']"));
    space.write("../shared/a.h", "#define inherited from_header").script("out").succeeds();
    assert_eq!(kernel(), "from_header");
    space.cudagen("inherit").fails().says(&["names the path `shared`"]);
}
