//! What a build script leaves for `cargo cudagen watch`, in the folder of its request.
//!
//! Each script has a folder there, with a JSON file for each module. The two sides may be different versions of
//! cudagen, so a file has a `version`, and the command builds and starts the program again where it cannot read one.

use super::request::{BuildRequest, Topic};
use crate::pipeline::live::LiveModule;
use crate::pipeline::{Artifacts, Prepared, Resolver};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, Result};
use cudagen_base::{files, json};
use jzon::{JsonValue, object};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Once;

const VERSION: u32 = 1;
/// The folder with a copy of each image.
pub(crate) const IMAGES: &str = "images";
/// The command writes this file to have Cargo run the scripts again.
pub(crate) const OUTDATED: &str = "outdated";
/// The [`digests_of_variables`] of the command. A script leaves out those, which may hold secrets.
pub(crate) const INHERITED: &str = "inherited";

/// One module, and how to run its script without Cargo.
#[derive(Clone)]
pub(crate) struct Record {
    pub module: LiveModule,
    /// The user's files and folders that the script has read so far.
    pub inputs: Vec<PathBuf>,
    /// All else that cudagen has had Cargo watch, such as the toolkit's files.
    pub other_watched: Vec<PathBuf>,
    pub script: PathBuf,
    pub folder: PathBuf,
    pub variables: BTreeMap<String, String>,
}

pub(crate) fn folder_of_script(request: &Path, out_dir: &Path) -> PathBuf {
    request.join("scripts").join(files::content_hash(out_dir.as_os_str().as_encoded_bytes()))
}

fn digest_of_variable(env: &Environment, name: &str) -> String {
    files::content_hash(format!("{name}={:?}", env.raw(name)).as_bytes())
}

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) fn digests_of_variables(env: &Environment) -> String {
    cudagen_base::text::join(env.names().map(|name| digest_of_variable(env, name)), "\n")
}

pub(super) fn record(resolver: &Resolver, request: &Path, prepared: &Prepared, artifacts: &Artifacts) -> Result<()> {
    static FIRST_MODULE: Once = Once::new();
    let Resolver { env, messages, .. } = resolver;
    let out_dir = PathBuf::from(env.raw("OUT_DIR").unwrap_or_default());
    let own = folder_of_script(request, &out_dir);
    FIRST_MODULE.call_once(|| drop(files::remove_dir(&own)));

    let inherited = files::read_text(&request.join(INHERITED))?;
    let mut variables = BTreeMap::new();
    // Cargo's jobserver is gone once its build has ended.
    for name in env.names().filter(|name| *name != "CARGO_MAKEFLAGS" && !name.starts_with("CUDAGEN_REMOTE_")) {
        if !inherited.contains(&digest_of_variable(env, name)) {
            variables.insert(name.to_owned(), env.raw(name).unwrap_or_default().to_string_lossy().into_owned());
        }
    }
    messages.watch(&request.join(OUTDATED));
    let is_users =
        |path: &PathBuf| !path.starts_with(&out_dir) && !path.starts_with(request) && !prepared.is_system(path);
    let (inputs, other_watched) = messages.watched().into_iter().partition(is_users);
    let record = Record {
        module: prepared.live_module(artifacts, &request.join(IMAGES))?,
        inputs,
        other_watched,
        script: std::env::current_exe().map_err(|error| files::failed("find", "the build script".as_ref(), error))?,
        folder: resolver.root.clone(),
        variables,
    };
    files::write(&own.join(&prepared.module.name), record.to_json().dump())
}

/// Names the files where compilers have found fault, so that an edit to one is seen wherever it lies.
pub(super) fn record_failure(request: &BuildRequest, root: &Path, error: &Error) -> Result<()> {
    let text = error.to_string();
    let places = text.lines().filter_map(|line| line.trim_start().split(['(', ':']).next());
    let mut blamed = places.map(|path| root.join(path)).filter(|path| path.is_file());
    blamed.try_for_each(|path| request.answer(Topic::Blamed, "", &[&path]))
}

impl Record {
    fn to_json(&self) -> JsonValue {
        let LiveModule { host_side, units } = &self.module;
        let units = units.iter().map(|unit| {
            let images =
                unit.images.iter().map(|one| object! { "file": &*one.file, "serves": json::of_texts(&one.serves) });
            object! { "name": &*unit.name, "images": JsonValue::Array(images.collect()) }
        });
        let host_side = host_side.iter().map(|one| object! { "subject": &*one.subject, "value": &*one.value });
        object! {
            "version": VERSION,
            "host-side": JsonValue::Array(host_side.collect()),
            "other-watched": json::of_paths(&self.other_watched),
            "units": JsonValue::Array(units.collect()),
            "inputs": json::of_paths(&self.inputs),
            "script": self.script.to_string_lossy().as_ref(),
            "folder": self.folder.to_string_lossy().as_ref(),
            "variables": json::of_table(&self.variables),
        }
    }

    #[cfg(all(feature = "cli", target_os = "linux"))]
    pub fn out_dir(&self) -> &Path {
        self.variables.get("OUT_DIR").map_or("", String::as_str).as_ref()
    }

    #[cfg(all(feature = "cli", target_os = "linux"))]
    pub fn read(path: &Path) -> Option<Self> {
        use crate::pipeline::live::{Image, Unit};
        fn list<T>(value: &JsonValue, read: fn(&JsonValue) -> Option<T>) -> Option<Vec<T>> {
            value.as_array()?.iter().map(read).collect()
        }
        let value = jzon::parse(&files::read_text(path).ok()?).ok().filter(|value| value["version"] == VERSION)?;
        let host_side = list(&value["host-side"], |one| {
            Some(cudagen_codegen::Reliance { subject: json::text(&one["subject"])?, value: json::text(&one["value"])? })
        })?;
        let units = list(&value["units"], |unit| {
            let image =
                |one: &JsonValue| Some(Image { file: json::text(&one["file"])?, serves: json::texts(&one["serves"])? });
            Some(Unit { name: json::text(&unit["name"])?, images: list(&unit["images"], image)? })
        })?;
        Some(Self {
            module: LiveModule { host_side, units },
            inputs: json::paths(&value["inputs"])?,
            other_watched: json::paths(&value["other-watched"])?,
            script: value["script"].as_str()?.into(),
            folder: value["folder"].as_str()?.into(),
            variables: json::table(&value["variables"])?,
        })
    }
}
