//! Finds a pack's file in the crate, in the cache, at a mirror or at its address, and unpacks it.

use super::{Contents, Pack, container, failure};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::download::{Mirror, Network, http};
use std::path::{Path, PathBuf};

/// Where one module's packs are.
pub struct Store<'a> {
    pub env: &'a Environment,
    pub folder: PathBuf,
    pub url: Option<&'a str>,
}

impl Store<'_> {
    /// The pack's file, if it needs no download.
    pub fn local(&self, pack: &Pack) -> Option<PathBuf> {
        self.in_crate(pack)
            .or_else(|| pack.pin.cached(self.env))
            .or_else(|| self.in_mirror_folder(pack).filter(|path| pack.pin.verify(path, "").is_ok()))
    }

    pub fn in_crate(&self, pack: &Pack) -> Option<PathBuf> {
        Some(self.folder.join(&pack.file)).filter(|path| path.is_file() && !http::is_lfs_pointer(path))
    }

    fn in_mirror_folder(&self, pack: &Pack) -> Option<PathBuf> {
        let Ok(Some(Mirror::Folder(folder))) = Mirror::read(self.env) else { return None };
        Some(folder.join(&pack.file))
    }

    /// Gets a pack that is not [`local`](Self::local) from the mirror's server, or else from the crate's own address.
    pub fn download(&self, network: &Network, pack: &Pack) -> Result<PathBuf> {
        self.check_size(pack)?;
        let fetch = |url: &str| {
            network.check_online().map_err(|error| error.within(&pack.file))?;
            http::fetch(self.env, network, &url.replace("{file}", &pack.file), &pack.pin)
        };
        let from_origin = || fetch(self.url.ok_or_else(|| self.missing(pack))?);
        let from_mirror = match Mirror::read(self.env)? {
            Some(Mirror::Server(url)) if network.offline.is_none() => fetch(&url),
            Some(Mirror::Folder(folder)) => {
                let path = folder.join(&pack.file);
                pack.pin.verify(&path, &path.to_string_lossy()).map(|()| path)
            }
            Some(Mirror::Server(_)) | None => return from_origin(),
        };
        from_mirror.or_else(|at_mirror| {
            from_origin()
                .map_err(|error| error.within(format_args!("at the mirror, {}; after that", at_mirror.summary())))
        })
    }

    fn missing(&self, pack: &Pack) -> Error {
        let path = self.folder.join(&pack.file);
        if http::is_lfs_pointer(&path) {
            return failure(format!("{} is only a Git LFS pointer, and there is no `prebuilt-url`", path.display()))
                .fix("in a clone, run `git lfs pull`; Cargo never does, so the crate's author must say where the pack is");
        }
        failure(format!("{} is missing, and there is no `prebuilt-url`", path.display()))
            .fix("the crate's author must include the file in the package, or say where it is")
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
        let path = self.local(pack).map_or_else(|| self.download(&Network::read(self.env)?, pack), Ok)?;
        pack.pin.verify(&path, &path.to_string_lossy()).map_err(|error| error.of_kind(ErrorKind::Prebuilt))?;
        container::unpack(&path, folder).map_err(|error| error.within(&pack.file))
    }
}
