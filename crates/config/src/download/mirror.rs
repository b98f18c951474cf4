//! A place of the user's choice that has packs under their file names.

use super::cargo_config::starting_folder;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use std::path::PathBuf;

const VARIABLE: &str = "CUDAGEN_PREBUILT_MIRROR";

pub enum Mirror {
    Folder(PathBuf),
    /// An address in which `{file}` stands for a pack's name.
    Server(String),
}

impl Mirror {
    pub fn read(env: &Environment) -> Result<Option<Self>> {
        let Some(value) = env.get(VARIABLE) else { return Ok(None) };
        if ["https://", "http://"].iter().any(|scheme| value.starts_with(scheme)) {
            let url =
                if value.contains("{file}") { value } else { format!("{}/{{file}}", value.trim_end_matches('/')) };
            return Ok(Some(Self::Server(url)));
        }
        let folder = starting_folder(env).join(value.strip_prefix("file://").unwrap_or(&value));
        if folder.is_dir() {
            return Ok(Some(Self::Folder(folder)));
        }
        Err(Error::new(ErrorKind::Config, format!("{VARIABLE} is `{value}`, which is no folder and no HTTP address"))
            .fix("write it as in /srv/packs or https://example.com/packs"))
    }
}
