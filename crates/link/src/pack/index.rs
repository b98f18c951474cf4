//! `index.json`, which lists a crate's packs.

use super::bookkeeping::{INDEX, LARGEST_INDEX};
use super::settings::Settings;
use super::{Conditions, Inputs, failure, is_file_name, newer_format};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::text::join;
use cudagen_base::{files, json};
use cudagen_config::arch::{Arch, Architectures};
use cudagen_config::download::http::{self, Pin};
use cudagen_config::toolchain::Version;
use jzon::{JsonValue, object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The newest format of the index. Format 2 added the [`Conditions`], and the `searches` of the inputs.
pub const FORMAT: u32 = 2;
const MOST_PACKS: usize = 10_000;

#[derive(Default)]
pub struct Index {
    pub packs: Vec<Pack>,
}

/// What the index says of one pack.
#[derive(Clone)]
pub struct Pack {
    /// The format in which it was first listed, which tells how much was recorded.
    pub format: u32,
    pub file: String,
    pub pin: Pin,
    pub module: String,
    pub target: String,
    pub toolkit: Version,
    /// All that the toolkit can compile for, by which `native` and `portable` are resolved without it.
    pub supported: BTreeSet<Arch>,
    pub architectures: Architectures,
    /// The package's features that were on.
    pub features: Vec<String>,
    /// The libraries that the pack is linked with but does not carry, each with the symbol versions that it needs.
    pub needs: BTreeMap<String, String>,
    /// A hash of what its exported device code was compiled from. This is empty if it exports none.
    pub device_code: String,
    /// The `-I` and `-D` options that an exported CMake project gives its users, with its folders abbreviated.
    pub options: Vec<String>,
    /// The module's `prebuilt-url` when the pack was made, for `fetch`, which does not see what a script says in code.
    pub url: Option<String>,
    pub settings: Settings,
    pub inputs: Rc<Inputs>,
    pub conditions: Conditions,
}

impl Index {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(INDEX)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = Self::path(folder);
        let remake = "the crate's author must run `cargo cudagen prebuild`, and publish what it writes";
        let index = match path.metadata() {
            Err(_) => Err(failure("it is missing").fix_by_command(remake)),
            Ok(file) if file.len() > LARGEST_INDEX => Err(failure(format!("it has over {} MiB", LARGEST_INDEX >> 20))),
            Ok(_) if http::is_lfs_pointer(&path) => {
                Err(failure("it is a pointer of Git LFS, which Cargo does not fetch")
                    .fix("the crate's author must keep the index out of Git LFS"))
            }
            Ok(_) => Self::parse(&files::read_text(&path)?),
        };
        index.map_err(|error| error.within(path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let damaged = |how: &str| {
            failure(format!("it is damaged: {how}"))
                .fix_by_command("restore it, or remove it and run `cargo cudagen prebuild`")
        };
        let document = jzon::parse(text.trim_start_matches('\u{feff}')).map_err(|error| damaged(&error.to_string()))?;
        match document["format"].as_u32() {
            Some(1..=FORMAT) => {
                Self::from_json(&document).ok_or_else(|| damaged("a field is missing or has a wrong value"))
            }
            Some(other) => Err(newer_format(other, FORMAT)),
            None => Err(damaged("it has no `format`")),
        }
    }

    fn from_json(document: &JsonValue) -> Option<Self> {
        let mut inputs = Vec::new();
        for value in document["inputs"].as_array()? {
            inputs.push(Rc::new(Inputs::from_json(value)?));
        }
        let mut packs = Vec::new();
        for value in document["packs"].as_array().filter(|packs| packs.len() <= MOST_PACKS)? {
            let hash = json::text(&value["blake3"])
                .filter(|hash| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
            let supported: BTreeSet<_> = value["supported"].as_str()?.split(' ').filter_map(Arch::parse).into_set();
            // Without such an architecture, `portable` would select nothing.
            let is_usual = |arch: &Arch| *arch == Arch::plain(arch.capability) && !arch.capability.is_tegra();
            let toolkit = Version::parse(value["cuda"].as_str()?)?;
            let conditions = &value["conditions"];
            packs.push(Pack {
                format: value["format"].as_u32().unwrap_or(1),
                file: json::text(&value["file"]).filter(|name| is_file_name(name) && name.ends_with(".pack"))?,
                pin: Pin { size: value["size"].as_u64()?, hash },
                module: json::text(&value["module"])?,
                target: json::text(&value["target"])?,
                toolkit,
                supported: Some(supported).filter(|all| all.iter().any(is_usual))?,
                architectures: Architectures::from_image_names(value["architectures"].as_str()?, "the prebuilt pack")?
                    .built_with(toolkit),
                features: json::texts(&value["features"])?,
                needs: json::table(&value["needs"]).filter(|needs| needs.keys().all(|name| is_file_name(name)))?,
                device_code: json::text(&value["device-code"])?,
                options: json::texts(&value["options"])?,
                url: json::text(&value["url"]),
                settings: json::table(&value["settings"])?,
                inputs: inputs.get(value["inputs"].as_usize()?)?.clone(),
                conditions: if conditions.is_null() {
                    Conditions::default()
                } else {
                    Conditions::from_json(conditions)?
                },
            });
        }
        Some(Self { packs })
    }

    /// Packs that were made from the same files share one list of them.
    pub fn to_json(&self) -> JsonValue {
        let mut inputs = Vec::<&Inputs>::new();
        let mut packs = Vec::new();
        for pack in &self.packs {
            let position = inputs.iter().position(|known| **known == *pack.inputs).unwrap_or(inputs.len());
            if position == inputs.len() {
                inputs.push(&pack.inputs);
            }
            packs.push(object! {
                "format": pack.format,
                "file": pack.file.as_str(),
                "size": pack.pin.size,
                "blake3": pack.pin.hash.as_str(),
                "module": pack.module.as_str(),
                "target": pack.target.as_str(),
                "cuda": pack.toolkit.to_string(),
                "architectures": pack.architectures.to_string(),
                "supported": join(&pack.supported, " "),
                "features": json::of_texts(&pack.features),
                "needs": json::of_table(&pack.needs),
                "device-code": pack.device_code.as_str(),
                "options": json::of_texts(&pack.options),
                "url": pack.url.clone(),
                "settings": json::of_table(&pack.settings),
                "inputs": position,
                "conditions": pack.conditions.to_json(),
            });
        }
        let inputs = JsonValue::Array(inputs.into_iter().map(Inputs::to_json).collect());
        // The command may be newer than the cudagen of the package, which must still be able to read its own packs.
        let format = self.packs.iter().map(|pack| pack.format).max().unwrap_or(FORMAT);
        object! { format: format, packs: JsonValue::Array(packs), inputs: inputs }
    }
}
