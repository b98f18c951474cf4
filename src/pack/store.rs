//! Finds a pack's file in the crate, in the cache or at its address, and unpacks it.

use super::{Contents, Pack, container, failure};
use crate::base::environment::Environment;
use crate::base::error::{ErrorKind, Result};
use crate::download::{self, http};
use std::path::{Path, PathBuf};

/// Where one module's packs are.
pub(crate) struct Store<'a> {
    pub env: &'a Environment,
    pub folder: PathBuf,
    pub url: Option<&'a str>,
}

impl Store<'_> {
    /// The pack's file, if it needs no download.
    pub fn local(&self, pack: &Pack) -> Option<PathBuf> {
        Some(self.folder.join(&pack.file)).filter(|path| path.is_file()).or_else(|| pack.pin.cached(self.env))
    }

    pub fn download(&self, pack: &Pack) -> Result<PathBuf> {
        self.check_size(pack)?;
        http::fetch(self.env, &self.address(pack)?, &pack.pin)
    }

    fn address(&self, pack: &Pack) -> Result<String> {
        self.url.map(|url| url.replace("{file}", &pack.file)).ok_or_else(|| {
            failure(format!("{} is missing, and there is no `prebuilt-url`", self.folder.join(&pack.file).display()))
                .fix("the crate's author must include the file in the package, or say where it is")
        })
    }

    fn check_size(&self, pack: &Pack) -> Result<()> {
        match pack.pin.size > container::MOST_BYTES {
            true => Err(failure(format!("{} has over {} GiB", pack.file, container::MOST_BYTES >> 30))),
            false => Ok(()),
        }
    }

    /// Replaces `folder` with the pack's files.
    pub fn unpack(&self, pack: &Pack, folder: &Path) -> Result<Contents> {
        self.check_size(pack)?;
        let path = match self.local(pack) {
            Some(path) => path,
            None => {
                self.address(pack)?;
                download::check_online(self.env).map_err(|error| error.within(&pack.file))?;
                self.download(pack)?
            }
        };
        pack.pin.verify(&path, &path.to_string_lossy()).map_err(|error| error.of_kind(ErrorKind::Prebuilt))?;
        container::unpack(&path, folder).map_err(|error| error.within(&pack.file))
    }
}
