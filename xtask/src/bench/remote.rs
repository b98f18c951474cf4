//! A shared cache and an executor, with real servers on this machine's loopback address.

use super::bundle::Bundle;
use super::cluster;
use super::measure::{Usage, own_usage, seconds};
use super::ninja::{Ninja, cores};
use super::projects::{Project, Recipe};
use super::request::{Sample, Selection, Tool};
use super::sources;
use anyhow::{Result, ensure};
use servers::{Minio, free_port};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use xshell::{Cmd, cmd};

const CACHE: &str = "CUDAGEN_REMOTE_CACHE";
pub const EXECUTOR: &str = "CUDAGEN_REMOTE_EXECUTOR";
const WRITE: (&str, &str) = ("CUDAGEN_REMOTE_WRITE", "1");
const EVERY_STEP: (&str, &str) = ("CUDAGEN_REMOTE_MIN_SECONDS", "0");
/// With these, a build's bytes do not depend on its cores.
const AS_RELEASE: [(&str, &str); 2] = [("CUDAGEN_INCREMENTAL", "0"), ("CUDAGEN_SPLIT", "false")];
const COMMANDS: usize = 200;

/// A copy of ggml, as one machine has it.
pub struct Checkout<'a> {
    bundle: &'a Bundle<'a>,
    pub folder: PathBuf,
    recipe: Recipe,
}

impl<'a> Checkout<'a> {
    pub fn new(bundle: &'a Bundle, name: &str, sample: &Sample) -> Result<Self> {
        let folder = bundle.work_folder(&format!("remote-{name}"))?;
        Ok(Self { bundle, recipe: bundle.copy(Project::Ggml, &folder, sample)?, folder })
    }

    pub fn script(&self) -> Result<Cmd<'_>> {
        Ok(self.bundle.script(&self.folder, &self.recipe.module())?.env("CUDAGEN_BASE_DIR", &self.folder))
    }

    pub fn forget(&self) -> Result<()> {
        Ok(self.bundle.workspace.sh.remove_path(self.folder.join("cache"))?)
    }

    fn libraries(&self) -> Result<String> {
        let sh = &self.bundle.workspace.sh;
        let _folder = sh.push_dir(self.folder.join("out/cudagen/k/build"));
        Ok(cmd!(sh, "sh -c 'find . -name \"*.o\" | sort | xargs sha256sum'").read()?)
    }
}

/// The counts of `cache stats` for the cache in a package's folder. It is an error if a request has failed.
pub fn counts(bundle: &Bundle, package: &Path) -> Result<serde_json::Value> {
    let counts = counts_with_failures(bundle, package)?;
    ensure!(counts["failed"] == 0, "a request failed: {counts}");
    Ok(counts)
}

fn counts_with_failures(bundle: &Bundle, package: &Path) -> Result<serde_json::Value> {
    let command = bundle.command();
    let stats =
        cmd!(bundle.workspace.sh, "{command} cache stats --json").env("CUDAGEN_CACHE_DIR", package.join("cache"));
    Ok(serde_json::from_str::<serde_json::Value>(&stats.read()?)?["remote"].take())
}

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    selection.cases_among(&["cache", "execute", "silent", "memory", "cores", "cluster"])?;
    let cases = selection.cases_or(&["cache", "execute", "silent"]);
    let sample = &selection.request.sample;
    if cases.contains(&"cache") || cases.contains(&"execute") {
        let first = Checkout::new(bundle, "first", sample)?;
        let cold = own_usage(first.script()?.envs(AS_RELEASE))?;
        let libraries = first.libraries()?;
        println!("\n| Case, with {} jobs | Wall | The client's CPU | Ratio | Goal | Remote results |", cores());
        println!("|---|---|---|---|---|---|");
        println!("| remote, with no server | {:.1} s | {:.1} s | | | |", cold.wall, cold.cpu());
        if cases.contains(&"cache") {
            from_cache(bundle, selection, &first, &cold)?;
        }
        if cases.contains(&"execute") {
            let casd = bundle.casd(cores().parse()?, &[])?;
            first.forget()?;
            let usage = own_usage(first.script()?.envs(AS_RELEASE).env(EXECUTOR, casd.address()))?;
            ensure!(first.libraries()? == libraries, "the workers made other bytes than this machine");
            print_row(&first, "execute", &usage, &cold, 0.15)?;
        }
    }
    for case in cases {
        match case {
            "silent" => without_answer(bundle)?,
            "memory" => memory(bundle)?,
            "cores" => cluster::run(bundle, sample, true)?,
            "cluster" => cluster::run(bundle, sample, false)?,
            _ => {}
        }
    }
    Ok(())
}

fn print_row(checkout: &Checkout, case: &str, usage: &Usage, cold: &Usage, goal: f64) -> Result<()> {
    let ratio = usage.cpu() / cold.cpu();
    let missed = if ratio > goal { ", **missed**" } else { "" };
    let counts = counts(checkout.bundle, &checkout.folder)?;
    println!(
        "| remote/{case} | {:.1} s | {:.1} s | {ratio:.3} | {goal:.2}{missed} | {counts} |",
        usage.wall,
        usage.cpu()
    );
    Ok(())
}

fn from_cache(bundle: &Bundle, selection: &Selection, first: &Checkout, cold: &Usage) -> Result<()> {
    let workspace = bundle.workspace;
    let minio = Minio::start(&workspace.minio()?)?;
    let _keys = minio.variables().map(|(name, value)| workspace.sh.push_env(name, value));
    let address = (CACHE, "s3://team/cudagen");
    seconds(first.script()?.envs(AS_RELEASE).envs([address, WRITE]))?;
    let second = Checkout::new(bundle, "second", &selection.request.sample)?;
    print_row(&second, "cache", &own_usage(second.script()?.envs([address]))?, cold, 0.10)?;
    if !selection.request.peers.contains(&Tool::Sccache) {
        return Ok(());
    }
    let store = [("SCCACHE_BUCKET", "team"), ("SCCACHE_REGION", "us-east-1"), ("SCCACHE_ENDPOINT", &minio.endpoint)];
    let _store = store.map(|(name, value)| workspace.sh.push_env(name, value));
    for (case, folder) in [("cold", "a"), ("at the same path", "a"), ("in another checkout", "b")] {
        let folder = first.folder.join("sccache").join(folder);
        let ninja = Ninja::new(workspace, Tool::Sccache, &first.recipe, &first.folder.join("native"), &folder)?;
        println!("| Ninja with sccache on the same store, {case} | {:.1} s | | | | |", ninja.cold()?.0);
    }
    Ok(())
}

/// Each command is a process of its own, which is the hardest case.
fn without_answer(bundle: &Bundle) -> Result<()> {
    let sh = &bundle.workspace.sh;
    let command = bundle.command();
    let build = |address: Option<String>| {
        let folder = bundle.work_folder("remote-silent")?;
        for number in 0..COMMANDS {
            sh.write_file(folder.join(format!("{number}.c")), format!("int value = {number};"))?;
        }
        let objects = (0..COMMANDS).map(|number| format!("{number}.o"));
        let make = cmd!(sh, "make -C {folder} {objects...}").arg(format!("CC='{}' wrap cc", command.display()));
        let make = make.env("CUDAGEN_CACHE_DIR", folder.join("cache")).envs([WRITE, EVERY_STEP]);
        seconds(make.envs(address.iter().flat_map(|address| [(CACHE, address), (EXECUTOR, address)])))
    };
    // The system takes connections for a listener that accepts none.
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let alone = build(None)?;
    println!("\n| {COMMANDS} commands of `wrap`, one after another | Wall | Added | Goal |\n|---|---|---|---|");
    for (case, port) in [("dead", free_port()?), ("silent", silent.local_addr()?.port())] {
        let time = build(Some(format!("grpc://127.0.0.1:{port}")))?;
        println!("| remote/silent, a {case} cache and executor | {time:.1} s | {:.1} s | 10 s |", time - alone);
    }
    Ok(())
}

fn memory(bundle: &Bundle) -> Result<()> {
    let casd = bundle.casd(cores().parse()?, &[])?;
    let package = bundle.work_folder("remote-memory")?;
    let module = sources::write(bundle, &package, "static", 1440)?;
    println!("\n| 1,440 sources | Wall | The helpers' peaks together | Goal | The script's peak | Remote results |");
    println!("|---|---|---|---|---|---|");
    for (case, executor) in [("executed and stored", casd.address()), ("fetched", String::new())] {
        bundle.workspace.sh.remove_path(package.join("cache"))?;
        let script = bundle.script(&package, &module)?.env(CACHE, casd.address()).env(EXECUTOR, executor);
        let Usage { wall, peak_mebibytes, mebibytes_of_helpers, .. } = own_usage(script.envs([WRITE, EVERY_STEP]))?;
        // With so many short actions, casd now and then runs a tool that it is still copying.
        let counts = counts_with_failures(bundle, &package)?;
        println!(
            "| remote/memory, {case} | {wall:.1} s | {mebibytes_of_helpers} MiB | 300 MB | {peak_mebibytes} MiB | {counts} |"
        );
    }
    Ok(())
}
