//! Toolkits, host compilers, drivers and GPUs.

use crate::support::{EMPTY_KERNEL, Run, Space, toolkit};

#[test]
fn the_toolkit_is_searched_in_the_documented_order() {
    let space = Space::new();
    let order = [
        "CUDAGEN_TOOLKIT",
        "CUDACXX",
        "NVCC",
        "CUDAToolkit_ROOT",
        "CUDA_HOME",
        "CUDA_PATH",
        "CUDA_ROOT",
        "PATH",
        "CONDA_PREFIX",
    ];
    for (index, name) in order.iter().enumerate() {
        space.nvcc(&format!("{name}/bin/nvcc"), &format!("release=20.{index}"));
    }
    space.nvcc("VIRTUAL_ENV/lib/python3.12/site-packages/nvidia/cu13/bin/nvcc", "release=20.9");
    space.nvcc("home/toolkits/20.10.1/nvidia/cu20/bin/nvcc", "release=20.10");
    space.nvcc("home/toolkits/20.2.1/nvidia/cu20/bin/nvcc", "release=20.2");
    space.nvcc("flag/bin/nvcc", "release=21.0");

    let winner = |first: usize, flag: &str| {
        let mut command = space.cudagen(&format!("arch --json {flag}"));
        command.env_remove("CUDAGEN_TOOLKIT").env("PATH", space.path_with("none"));
        for name in order.iter().chain(&["VIRTUAL_ENV"]).skip(first) {
            let value =
                if *name == "PATH" { space.path_with("PATH/bin") } else { space.outside(name).display().to_string() };
            command.env(name, value);
        }
        command.succeeds().json()["toolkit"]["version"].clone()
    };
    assert_eq!(winner(0, "--toolkit ../flag"), "21.0");
    for first in 0..=10 {
        assert_eq!(winner(first, ""), format!("20.{first}"));
    }
}

#[test]
fn folders_come_from_nvcc_itself_through_wrappers_and_links() {
    let space = Space::new();
    std::os::unix::fs::symlink(toolkit().nvcc(), space.path("nvcc")).unwrap();
    for nvcc in [space.nvcc("wrapper/bin/nvcc", ""), space.path("nvcc")] {
        let report = space.cudagen("arch --json").env("CUDAGEN_TOOLKIT", nvcc).succeeds().json();
        let root = std::fs::canonicalize(report["toolkit"]["root"].as_str().unwrap());
        assert_eq!(root.unwrap(), toolkit().root().canonicalize().unwrap());
    }
    assert!(toolkit().library_dirs().iter().any(|folder| folder.join("libcudart_static.a").exists()));
}

#[test]
fn a_wrong_setting_is_an_error_and_a_wrong_hint_a_warning() {
    let space = Space::new();
    space
        .cudagen("arch")
        .env("CUDAGEN_TOOLKIT", "/nowhere")
        .fails()
        .says(&["CUDAGEN_TOOLKIT names `/nowhere`", "fix: "]);
    space
        .cudagen("arch --toolkit /bin/true")
        .fails()
        .says(&["--toolkit: /bin/true does not answer `--version` as nvcc does"]);
    let mut hinted = space.cudagen("arch");
    hinted.env_remove("CUDAGEN_TOOLKIT").env("CUDA_HOME", "/nowhere").env("CUDA_PATH", toolkit().root());
    hinted.succeeds().says(&["warning: CUDA_HOME=/nowhere: no nvcc there"]);
}

#[test]
fn searched_toolkits_must_meet_the_projects_requirement() {
    let space = Space::new().package("[@]\ncuda = '>=50.2'", "");
    space.nvcc("old/bin/nvcc", "release=50.1");
    space.nvcc("new/bin/nvcc", "release=50.2\ncodes=sm_130 sm_90");
    let arch = |words| {
        let mut command = space.cudagen(words);
        command.env_remove("CUDAGEN_TOOLKIT").env("PATH", space.path_with("old/bin"));
        command
    };
    arch("arch").fails().says(&["found no CUDA toolkit `>=50.2`", "is CUDA 50.1", "cargo cudagen toolkit install"]);
    let future = arch("arch portable --format cmake").env("CONDA_PREFIX", space.outside("new")).succeeds();
    assert_eq!(future.stdout, "90-real;130\n");
}

#[test]
fn gpus_come_from_the_driver_library() {
    let space = Space::new();
    let arch = |spec: &str, gpus: &str| {
        let mut command = space.cudagen(&format!("arch {spec}"));
        command.env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", gpus);
        command
    };
    let expected = "-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_86,code=sm_86 -gencode=arch=compute_86,code=compute_86\n";
    assert_eq!(arch("auto", "8.6,7.5,8.6").succeeds().stdout, expected);
    let report = arch("auto --json", "9.0").succeeds().json();
    assert_eq!(report["gpus"], serde_json::json!([{ "name": "Stand-in GPU", "capability": "9.0" }]));
    assert!(report["origin"].as_str().unwrap().contains("native"));
    arch("auto", "").succeeds().says(&["no GPU found, so building for the portable list", "CUDAGEN_ARCH"]);
    arch("native", "").fails().says(&["no GPU is visible"]);
    arch("90", "8.6").succeeds().says(&["will not run on this machine's Stand-in GPU (compute capability 8.6)"]);
}

#[test]
fn nvidia_smi_serves_where_the_library_does_not_and_honours_visible_devices() {
    let space = Space::new();
    space.tool("bin/nvidia-smi", "gpus=8.6,7.5,9.0\ncuda=99.0");
    // A library without the driver's functions hides this machine's own, if it has one.
    std::fs::create_dir(space.outside("empty")).unwrap();
    space.command("cc").args(["-shared", "-x", "c", "/dev/null", "-o", "../empty/libcuda.so.1"]).succeeds();
    for (visible, expected) in
        [(None, "75-real;86-real;90\n"), (Some("1,GPU-0"), "75-real;86\n"), (Some("2,9,0"), "90\n")]
    {
        let mut command = space.cudagen("arch native --format cmake");
        command.env("PATH", space.path_with("bin")).env("LD_LIBRARY_PATH", space.outside("empty"));
        command.env_remove("CUDA_VISIBLE_DEVICES").envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list)));
        assert_eq!(command.succeeds().stdout, expected);
    }
}

#[test]
fn an_older_driver_is_a_warning_with_its_consequence() {
    let space = Space::new();
    let nvcc = space.nvcc("bin/nvcc", "release=12.8");
    let with_driver = |version: &str| {
        let mut command = space.cudagen("arch");
        command.env("CUDAGEN_TOOLKIT", &nvcc).env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", "9.0");
        command.env("STAND_IN_DRIVER", version).succeeds()
    };
    with_driver("12040").says(&["driver supports CUDA 12.4: machine code will load here, but PTX will not"]);
    with_driver("11080").says(&["nothing from this build will load here"]);
    with_driver("12080").never_says("warning");
    with_driver("13000").never_says("warning");
}

#[test]
fn a_host_compiler_that_is_too_new_is_passed_over_or_named() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL);
    let real = which::which("g++").unwrap();
    let too_new = space.tool("bin/g++", &format!("real={}\nextra=-D__GNUC__=99", real.display()));
    space.tool("bin/g++-11", &format!("real={}\nlog={}", real.display(), space.path("log").display()));

    space.cudagen("compile k.cu -o k.ptx").env("PATH", space.outside("bin")).succeeds();
    assert!(space.read("log").contains("k.cu"));
    let named = space.cudagen("compile k.cu -o k.ptx").env("CUDAHOSTCXX", too_new).fails();
    named.says(&["CUDAHOSTCXX: ", "is gcc 99, and CUDA", "fix: point CUDAHOSTCXX at g++"]);
    space
        .cudagen("compile k.cu -o k.ptx")
        .env("PATH", "/nowhere")
        .fails()
        .says(&["found no C++ compiler", "apt install g++"]);
}

#[test]
fn a_driver_that_needs_a_reboot_is_not_taken_for_no_gpu() {
    let space = Space::new();
    space.tool("bin/nvidia-smi", "failure=Failed to initialize NVML: Driver/library version mismatch");
    let through_smi = ("PATH", space.path_with("bin"));
    let through_library = ("LD_LIBRARY_PATH", space.driver().display().to_string());
    for variable in [through_smi, through_library] {
        let command = |words| {
            let mut command = space.cudagen(words);
            command.env(variable.0, &variable.1).env("STAND_IN_INIT", "803");
            command
        };
        command("arch auto").succeeds().says(&["version mismatch", "portable list", "reboot"]).never_says("no GPU");
        command("arch native").fails().says(&["version mismatch", "fix: reboot"]);
    }
    let report = space.cudagen("doctor --json").env("PATH", space.path_with("bin")).ends_with(&[0, 1]);
    report.says(&["version mismatch", "reboot", "not known until the driver works"]);
}
