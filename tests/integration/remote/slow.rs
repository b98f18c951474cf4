//! The servers that take long to install.

use super::{CACHE, EVERY_STEP, EXECUTOR, KERNELS, WRITE};
use crate::support::{Run, Space, provided};
use servers::{BuildGrid, Minio, SECRET};

#[test]
#[ignore = "slow: needs MinIO"]
fn a_bucket_serves_and_names_what_is_wrong_with_it() {
    let minio = Minio::start(provided("TEST_MINIO").as_ref()).unwrap();
    let space = Space::new();
    space.write("k.cu", KERNELS);
    let compile = |machine: &str, address: &str| {
        let mut command = space.compile_on(machine);
        command.env(CACHE, address).envs(minio.variables());
        command
    };
    compile("writer", "s3://team/a b/c").env(WRITE, "1").succeeds().never_says("could not");
    assert_eq!(compile("reader", "s3://team/a b/c/").succeeds().local_steps(), [""; 0]);
    assert!(space.bytes("writer.fatbin") == space.bytes("reader.fatbin"));
    assert_eq!(compile("elsewhere", "s3://team").succeeds().never_says("could not").local_steps().len(), 2);
    let pasted = compile("pasted", "s3://team/a b/c").env("AWS_SECRET_ACCESS_KEY", format!("{SECRET}\n")).succeeds();
    assert_eq!(pasted.local_steps(), [""; 0]);
    compile("lost", "s3://other").succeeds().says(&["could not be read: NoSuchBucket"]);
    let refused = compile("stranger", "s3://team").env("AWS_SECRET_ACCESS_KEY", "some-other-key").succeeds();
    refused.says(&["SignatureDoesNotMatch"]).never_says("some-other-key").never_says(SECRET);
}

/// Google's store cannot run here. Its XML API gets and puts objects as any HTTP server does, which nginx stands in for.
#[test]
#[ignore = "slow: belongs with the other buckets"]
fn googles_client_reads_what_a_writer_has_stored() {
    let nginx = super::nginx(servers::free_port().unwrap());
    let space = Space::new();
    space.write("k.cu", KERNELS);
    space.compile_on("writer").env(CACHE, nginx.data().join("cache/team")).env(WRITE, "1").succeeds();
    let mut reader = space.compile_on("reader");
    reader.env(CACHE, "gs://cache/team").env("GOOGLE_BASE_URL", format!("http://127.0.0.1:{}", nginx.http));
    reader.env("GOOGLE_BEARER_TOKEN", SECRET);
    assert_eq!(reader.succeeds().never_says("could not").local_steps(), [""; 0]);
}

#[test]
#[ignore = "slow: needs BuildGrid"]
fn a_scheduler_spreads_the_steps_over_its_workers_and_one_without_any_is_given_up() {
    let mut grid = BuildGrid::start(provided("TEST_BUILDGRID").as_ref(), provided("TEST_BUILDBOX").as_ref()).unwrap();
    let space = Space::new();
    let address = grid.address();
    let compile = |machine: &str| {
        let mut command = space.on(machine, space.cudagen(&format!("compile k.cu -o {machine}.a --arch 75,80,90")));
        command.env(EXECUTOR, &address).env("CUDAGEN_REMOTE_PLATFORM", "OSFamily=linux").envs([EVERY_STEP]);
        command
    };
    space.write("k.cu", KERNELS);
    assert_eq!(compile("alone").succeeds().says(&["no worker took an action"]).count("the build goes on"), 1);
    for _ in 0..2 {
        grid.add_worker(provided("TEST_BUILDBOX_WORKERS").as_ref()).unwrap();
    }
    let remote = compile("client").env(CACHE, &address).env(WRITE, "1").succeeds();
    assert_eq!(remote.never_says("could not").local_steps(), [""; 0]);
    assert!(space.bytes("client.a") == space.bytes("alone.a"));
    let logs = grid.logs_of_workers().unwrap();
    assert!(logs.iter().all(|log| log.contains("Runner exited")), "{logs:?}");

    let fetched = compile("reader").env(CACHE, &address).env(EXECUTOR, "").succeeds();
    assert!(fetched.local_steps().is_empty() && space.bytes("reader.a") == space.bytes("alone.a"));
    space.cudagen("doctor").env(EXECUTOR, &address).succeeds().says(&["ran 5 steps of a trial"]);
}
