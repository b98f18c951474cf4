//! Has what a project downloads, with FetchContent, ExternalProject or `file(DOWNLOAD)`, follow Cargo's settings.
//!
//! CMake's own switch, `FETCHCONTENT_FULLY_DISCONNECTED`, would also skip local archives, and would keep old content
//! after the project has asked for another version. So offline CMake works as usual, and only its transfers fail.

use super::{Project, text};
use cudagen_base::error::Error;
use cudagen_base::files;
use std::path::Path;
use std::process::Command;

/// libcurl refuses a proxy whose port is no number before it connects to anything, and CMake does not try again.
const REFUSING_PROXY: &str = "http://cudagen:offline";
const PROXY_VARIABLES: &[&str] = &["http_proxy", "https_proxy", "ftp_proxy", "all_proxy"];
/// Makes `origin` a group of remotes that holds only the clone itself. CMake's `git fetch origin` then finds nothing
/// new, so a branch stays where it is, and a commit that the clone lacks is an error.
const NO_FETCH: &str = "'remotes.origin=. .'";

impl Project<'_> {
    pub(crate) fn apply_network_settings(&self, command: &mut Command) {
        self.network.configure(command);
        if self.network.offline.is_none() {
            return;
        }
        for name in PROXY_VARIABLES {
            command.env(name, REFUSING_PROXY).env(name.to_uppercase(), REFUSING_PROXY);
        }
        command.env("no_proxy", "").env("NO_PROXY", "").env("GIT_ALLOW_PROTOCOL", "file");
        let users = self.nvcc.executor.env.unwatched("GIT_CONFIG_PARAMETERS");
        command.env("GIT_CONFIG_PARAMETERS", users.map_or(NO_FETCH.into(), |users| format!("{users} {NO_FETCH}")));
    }

    /// The CMake variables that name the trusted certificates. Before 3.31, CMake checks none unless it is told to.
    pub(crate) fn certificate_defines(&self) -> Vec<(&'static str, String)> {
        let Some(path) = &self.network.certificates else { return Vec::new() };
        vec![("CMAKE_TLS_CAINFO", text::path(path)), ("CMAKE_TLS_VERIFY", "ON".into())]
    }

    /// Adds the advice for a failure that may have been a download.
    pub(crate) fn with_offline_advice(&self, error: Error) -> Error {
        let Some(setting) = &self.network.offline else { return error };
        error.detail(format!(
            "The project can download nothing, because {setting} is set. If it tried to, build it once where the \
             network can be reached, or name a copy in `cmake-defines` as FETCHCONTENT_SOURCE_DIR_<NAME>."
        ))
    }
}

/// FetchContent's sources with the stamps that say they are whole, and the archives of ExternalProject.
pub(crate) fn is_download(path: &Path) -> bool {
    let name = files::name(path);
    let folder = path.with_file_name("");
    match files::name(&folder).as_str() {
        "_deps" => ["-src", "-subbuild", "-tmp"].iter().any(|ending| name.ends_with(ending)),
        "CMakeFiles" => ["fc-stamp", "fc-tmp"].contains(&name.as_str()),
        "src" => path.is_file() && folder.parent().is_some_and(|prefix| files::name(prefix).ends_with("-prefix")),
        _ => false,
    }
}
