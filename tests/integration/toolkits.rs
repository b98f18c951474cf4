//! `cargo cudagen toolkit`, with the real installer and NVIDIA's real wheels.

use crate::support::{EMPTY_KERNEL, Run, Space};

#[test]
fn install_picks_what_the_driver_supports_and_remove_takes_it_away() {
    let space = Space::new();
    let installed = || space.cudagen("toolkit list --json").succeeds().json()["toolkits"].clone();
    let mut install = space.cudagen("toolkit install");
    install.env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_DRIVER", "13010");
    install.succeeds().says(&["NVIDIA's licence", "installed CUDA 13.1."]);
    assert!(installed()[0]["version"].as_str().unwrap().starts_with("13.1."));
    space.cudagen("toolkit install 13.1").succeeds().says(&["installed already"]);

    space.write("k.cu", EMPTY_KERNEL).cudagen("compile k.cu -o k.ptx --toolkit 13.1").succeeds();
    assert!(space.read("k.ptx").contains("release 13.1"));

    space.cudagen("toolkit remove ..").fails().says(&["installed:\n  - 13.1."]);
    space.cudagen("toolkit remove 13.1").succeeds();
    assert_eq!(installed(), serde_json::json!([]));
}

#[test]
fn a_failed_install_leaves_nothing() {
    let space = Space::new();
    space.cudagen("toolkit install 13.999").fails().says(&["nothing was installed"]);
    space.cudagen("toolkit install 12.6").fails().says(&["hold no nvcc", "conda-forge"]);
    space.cudagen("toolkit install 13.0").env("PATH", "/nowhere").fails().says(&["neither pip nor uv"]);
    assert_eq!(std::fs::read_dir(space.outside("home/toolkits")).unwrap().count(), 0);
}
