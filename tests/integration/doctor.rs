//! `cargo cudagen doctor` and `devices`

use crate::support::{Output, Run, Space, assert_has, toolkit};
use serde_json::json;

/// One check's status, and all its words.
fn check(output: &Output, name: &str) -> (String, String) {
    // The stand-in driver prints what it loads.
    let report: serde_json::Value = serde_json::from_str(&output.stdout[output.stdout.find('{').unwrap()..]).unwrap();
    let checks = report["checks"].as_array().unwrap();
    assert!(
        checks
            .iter()
            .all(|check| check["fix"].is_string() == (check["status"] == "error" || check["status"] == "warning")),
        "{report:#}"
    );
    let found = checks.iter().find(|check| check["name"] == name).unwrap();
    (found["status"].as_str().unwrap().into(), found.to_string())
}

#[track_caller]
fn assert_check(output: &Output, name: &str, status: &str, words: &[&str]) {
    let (found, text) = check(output, name);
    assert_eq!(found, status, "{text}");
    assert_has(&text, words);
}

#[test]
fn a_machine_without_a_gpu_is_healthy_and_every_toolkit_is_listed() {
    let space = Space::new();
    let other = space.nvcc("other/bin/nvcc", "release=20.1");
    let mut doctor = space.cudagen("doctor --json");
    let output = doctor.env("CUDA_PATH", space.outside("other")).succeeds();
    assert_check(
        &output,
        "toolkit",
        "ok",
        &["from: CUDAGEN_TOOLKIT", "CUDA 20.1", &format!("export CUDAGEN_TOOLKIT={}", other.display())],
    );
    assert_check(&output, "host compiler", "ok", &["supports gcc up to"]);
    for name in ["glibc", "CMake", "libclang", "trial compile"] {
        assert_check(&output, name, "ok", &[]);
    }
    assert_check(&output, "trial launch", "skipped", &[]);
    assert_check(&doctor.env("CUDA_HOME", "/nowhere").succeeds(), "toolkit", "warning", &["export CUDA_HOME="]);
    let text = space.cudagen("doctor").succeeds().stdout;
    assert!(text.lines().all(|line| line.chars().count() <= 100 || !line.trim().contains(' ')), "{text}");
}

#[test]
fn what_stops_a_build_fails_the_doctor() {
    let space = Space::new();
    let doctor = |name: &str, value: &std::path::Path| space.cudagen("doctor --json").env(name, value).ends_with(&[1]);
    assert_check(&doctor("CUDAGEN_TOOLKIT", "/nowhere".as_ref()), "toolkit", "error", &["toolkit install"]);
    assert_check(&doctor("CUDAGEN_ARCH", "35".as_ref()), "architectures", "error", &["CUDA 11.8"]);
    assert_check(&doctor("CUDAGEN_TOOLKIT", &space.nvcc("nvcc", "exit=1")), "trial compile", "error", &["command: "]);
    let real = which::which("g++").unwrap();
    let too_new = space.tool("new/g++", &format!("real={}\nextra=-D__GNUC__=99", real.display()));
    assert_check(
        &doctor("CUDAHOSTCXX", &too_new),
        "host compiler",
        "error",
        &["gcc 99", &format!("export CUDAHOSTCXX={}", real.display())],
    );

    // The declarations of a new glibc.
    let header = "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 42\nextern \"C\" double rsqrt(double) noexcept(true);";
    space.write("glibc/features.h", header);
    if toolkit().version() < cudagen::Version::new(13, 2) {
        assert_check(&doctor("CPATH", &space.path("glibc")), "glibc", "error", &["2.42", "toolkit install 13.2"]);
    } else {
        crate::support::skipped("CUDA 13.2 and later suit a new glibc");
    }
}

#[test]
fn cmake_and_libclang_are_errors_only_where_the_package_needs_them() {
    let space = Space::new().package("", "");
    let doctor = || {
        let mut command = space.cudagen("doctor --json");
        command.env("CMAKE", "/nowhere").env("LIBCLANG_PATH", &space.root);
        command
    };
    for (manifest, status, exit) in
        [("", "warning", 0), ("[@.module.e]\nkind = 'cmake'\nheaders = ['e.h']", "error", 1)]
    {
        space.manifest(manifest);
        let output = doctor().ends_with(&[exit]);
        assert_check(&output, "CMake", status, &["apt install cmake"]);
        assert_check(&output, "libclang", status, &["apt install libclang-dev"]);
    }
}

#[test]
fn a_packages_own_settings_count() {
    let space = Space::new().package("[@.module.k]\nsources = ['gone']\noptional = true", "");
    assert_check(&space.cudagen("doctor --json").ends_with(&[1]), "module", "error", &["`gone` matches no file"]);
    assert_check(
        &space.without_toolkit(space.cudagen("doctor --json")).succeeds(),
        "toolkit",
        "warning",
        &["optional"],
    );
}

#[test]
fn what_stops_a_launch_is_a_warning_with_its_fix() {
    let space = Space::new();
    let doctor = |variables: &[(&str, &str)]| {
        let mut command = space.cudagen("doctor --json");
        command
            .env("LD_LIBRARY_PATH", space.driver())
            .env("STAND_IN_GPUS", "9.0")
            .envs(variables.iter().copied())
            .succeeds()
    };
    let newer = space.nvcc("nvcc", "release=13.5");
    let output =
        doctor(&[("CUDAGEN_TOOLKIT", newer.to_str().unwrap()), ("STAND_IN_DRIVER", "13000"), ("STAND_IN_LOAD", "222")]);
    assert_check(&output, "driver", "warning", &["but its PTX does not", "620", "toolkit install 13.0"]);
    assert_check(&output, "trial launch", "warning", &["cuModuleLoadData failed on GPU 0 with error 222"]);
    assert_check(&doctor(&[("STAND_IN_DRIVER", "11080")]), "driver", "warning", &["nothing that it builds loads"]);
    assert_check(&doctor(&[("STAND_IN_INIT", "803")]), "driver", "warning", &["reboot"]);
    assert_check(&doctor(&[("STAND_IN_GPUS", "3.5")]), "GPU", "warning", &["CUDA 11.8 is the last"]);
    assert_check(&doctor(&[("STAND_IN_GPUS", "8.6")]), "GPU", "warning", &["export CUDAGEN_ARCH=86"]);

    space.write("stubs/libcuda.so", "");
    let path = format!("/opt/kept:{}", space.path("stubs").display());
    assert_check(
        &doctor(&[("LD_LIBRARY_PATH", &path)]),
        "loader path",
        "warning",
        &["export LD_LIBRARY_PATH=/opt/kept\""],
    );
}

#[test]
fn devices_shows_the_drivers_figures() {
    let space = Space::new();
    let devices =
        |words, gpus| space.cudagen(words).env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", gpus).succeeds();
    let report = devices("devices --json", "8.6,14.0").json();
    let fields = ["capability", "architecture", "sms", "memory_bytes", "peak_bytes_per_second"];
    assert_eq!(
        json!(fields.map(|field| &report["gpus"][0][field])),
        json!(["8.6", "Ampere", 28, 12u64 << 30, 360_000_000_000u64])
    );
    assert!(report["gpus"][1]["architecture"].is_null());
    devices("devices", "8.6").says(&["Stand-in GPU, compute capability 8.6 (Ampere, sm_86)", "12.0 GiB", "360 GB/s"]);
    assert_eq!(devices("devices", "").says(&["no GPU"]).stdout, "");
}
