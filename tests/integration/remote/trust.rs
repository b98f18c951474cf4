//! Secrets, TLS, wrong settings, and `doctor`.

use super::{CACHE, EXECUTOR, KERNELS, TOKEN, WRITE, casd, nginx};
use crate::support::{ROOT, Run, Space, projects_target};
use servers::{SECRET, free_port};

#[test]
fn a_build_script_has_no_client_for_the_network() {
    let space = Space::new();
    let tree = space.cargo("tree --package cudagen --edges normal,build --prefix none").current_dir(ROOT).succeeds();
    for client in ["cudagen-remote", "tokio", "tonic", "reqwest", "rustls"] {
        tree.says(&["cudagen-exec"]).never_says(client);
    }
}

#[test]
fn a_malformed_address_or_a_missing_helper_fails_the_build_with_its_fix() {
    let space = Space::new().package("[@.module.k]\nkind = 'ptx'\nsources = ['k.cu']", "");
    space.write("k.cu", KERNELS);
    let script = |address: &str| {
        let mut command = space.on("client", space.script("out"));
        command.env(CACHE, address);
        command
    };
    let wrong = script(&format!("ci:{SECRET}@cache.example:9092")).fails();
    wrong
        .says(&["CUDAGEN_REMOTE_CACHE cannot be `***@cache.example:9092`", "no scheme", "s3://BUCKET"])
        .never_says(SECRET);
    space
        .cudagen("exec -- true")
        .env(EXECUTOR, "https://127.0.0.1")
        .fails()
        .says(&["speaks gRPC", "grpcs://HOST:PORT"]);

    let folder = space.outside("shared").display().to_string();
    let install = ["cargo install --path", "--features remote"];
    let mut without = script(&folder);
    without.env_remove("CUDAGEN_EXECUTABLE").env_remove("CARGO_HOME").env("PATH", space.path_with("nothing"));
    without.fails().says(&["cargo-cudagen, which is not on PATH"]).says(&install);
    script(&folder).env("CUDAGEN_EXECUTABLE", "false").fails().says(&["lacks the feature `remote`"]).says(&install);
    script(&folder).env("CUDAGEN_EXECUTABLE", "echo").fails().says(&["is of another version"]).says(&install);
    script(&folder).env("CUDAGEN_EXECUTABLE", "/nowhere").fails().says(&["names /nowhere, which is no program"]);
    without.env(CACHE, "").succeeds();
}

#[test]
fn a_certificate_is_verified_and_doctor_tries_all_three_roles() {
    let casd = casd();
    let nginx = nginx(casd.port);
    let space = Space::new();
    let doctor = |host: &str| {
        let mut command = space.on("client", space.cudagen("doctor --json"));
        command.env(CACHE, format!("https://{host}:{}/a", nginx.https)).env(TOKEN, SECRET).env("NO_PROXY", host);
        command.env(EXECUTOR, format!("grpcs://{host}:{}", nginx.grpcs)).env("SSL_CERT_FILE", nginx.certificate());
        command
    };
    let statuses = |command: &mut std::process::Command, expected: &str| {
        let report = command.succeeds().says(&[expected]).json();
        let last = report["checks"].as_array().unwrap().iter().rev().take(3).rev();
        Vec::from_iter(last.map(|check| check["status"].as_str().unwrap())).join(" ")
    };
    assert_eq!(statuses(&mut doctor("127.0.0.1"), "nobody has written"), "warning skipped ok");
    assert_eq!(statuses(doctor("127.0.0.1").env(WRITE, "1"), "steps of a trial"), "ok ok ok");
    let other = super::nginx(casd.port);
    for command in [doctor("127.0.0.1").env("SSL_CERT_FILE", other.certificate()), &mut doctor("localhost")] {
        assert_eq!(statuses(command.env(WRITE, "1"), "invalid peer certificate"), "warning warning warning");
    }
    doctor("127.0.0.1").env("CUDAGEN_REMOTE_HEADERS", "no value").fails().says(&["NAME=VALUE"]);
}

#[test]
fn no_secret_reaches_a_file_a_message_or_a_command_line() {
    let nginx = nginx(free_port().unwrap());
    let space = Space::new().package("[@.module.k]\nkind = 'ptx'\nsources = ['k.cu']", "fn main() {}");
    let logging =
        format!("#!/bin/sh\necho \"$@\" >>\"$0.log\"\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_cargo-cudagen"));
    space.write("../helper.sh", &logging).command("install").args(["../helper.sh", "../helper"]).succeeds();
    let package = space.program().file_name().unwrap().to_string_lossy().into_owned();
    for (value, path) in [("= 3", "cache"), ("= 4", "rubbish")] {
        space.write("k.cu", &KERNELS.replace("= 2", value));
        let mut cargo = space.on("client", space.cargo("check -vv"));
        cargo
            .env(CACHE, format!("http://ci:{SECRET}@127.0.0.1:{}/{path}", nginx.http))
            .env(WRITE, "1")
            .env(TOKEN, SECRET);
        cargo
            .env("CUDAGEN_REMOTE_HEADERS", format!("x-key={SECRET}"))
            .env("CUDAGEN_EXECUTABLE", space.outside("helper"));
        cargo.succeeds().never_says(SECRET);
    }
    let counts = space.remote_counts("client");
    assert!(counts["stored"] != 0 && counts["failed"] != 0, "{counts}");
    let of_package =
        |folder: &str| glob::glob(&format!("{}/debug/{folder}/{package}-*", projects_target().display())).unwrap();
    let mut grep = space.command("grep");
    grep.args(["-rl", SECRET]).arg(space.outside("")).arg(nginx.data());
    assert_eq!(grep.args(of_package("build").chain(of_package(".fingerprint")).flatten()).ends_with(&[1]).stdout, "");
}
