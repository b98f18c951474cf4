//! Where a new project gets cudagen from: by default, where this binary came from.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, secrets};
use std::path::Path;
use toml_edit::{DocumentMut, InlineTable};

/// The value of the `cudagen` build-dependency.
pub(super) fn dependency(env: &Environment, given: Option<&str>) -> Result<InlineTable> {
    match given {
        Some(url) if url.contains("://") => Ok(git(url.strip_prefix("git+").unwrap_or(url))),
        Some(path) => checkout(&env.absolute(path)).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("`--cudagen {path}` is neither a git URL nor a folder with cudagen's Cargo.toml"),
            )
            .fix("give the path of a cudagen checkout, or a URL such as https://… or ssh://…")
        }),
        None => installed_from().or_else(|| checkout(env!("CARGO_MANIFEST_DIR").as_ref())).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("this command was built from {}, which is not here", env!("CARGO_MANIFEST_DIR")),
            )
            .fix("say where projects get cudagen from: `--cudagen PATH_OR_GIT_URL`")
        }),
    }
}

fn checkout(folder: &Path) -> Option<InlineTable> {
    let manifest: DocumentMut = files::read_text(&folder.join("Cargo.toml")).ok()?.parse().ok()?;
    let is_cudagen = manifest.get("package")?.get("name")?.as_str()? == env!("CARGO_PKG_NAME");
    is_cudagen.then_some(InlineTable::from_iter([("path", folder.to_str()?)]))
}

/// Reads Cargo's own spelling: `URL?branch=NAME#COMMIT`.
fn git(url: &str) -> InlineTable {
    let (url, commit) = url.split_once('#').map_or((url, None), |(url, commit)| (url, Some(("rev", commit))));
    let (url, query) = url.split_once('?').map_or((url, None), |(url, query)| (url, query.split_once('=')));
    let pin = commit.or(query.filter(|(key, _)| ["branch", "tag", "rev"].contains(key)));
    [("git", url)].into_iter().chain(pin).collect()
}

/// `cargo install` notes each binary's source beside its `bin` folder.
fn installed_from() -> Option<InlineTable> {
    let notes = std::env::current_exe().ok()?.parent()?.with_file_name(".crates.toml");
    let notes: DocumentMut = files::read_text(&notes).ok()?.parse().ok()?;
    let (package, _) = notes.get("v1")?.as_table()?.iter().find(|(package, _)| package.starts_with("cudagen "))?;
    // The new project's manifest will be shared with others.
    Some(git(&secrets::without_login(package.split_once("(git+")?.1.trim_end_matches(')'))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_git_source_keeps_its_commit() {
        let table = |url| super::git(url).to_string();
        assert_eq!(table("file:///r?branch=main#abc"), r#"{ git = "file:///r", rev = "abc" }"#);
        assert_eq!(table("file:///r?tag=v1"), r#"{ git = "file:///r", tag = "v1" }"#);
    }
}
