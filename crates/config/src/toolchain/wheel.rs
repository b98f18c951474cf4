//! Makes NVIDIA's wheels look like an installed toolkit.
//!
//! A wheel cannot hold links, so it lacks `lib64`, `libcudart.so` and `nvvm/lib64/libnvvm.so`.
//! CMake needs the first two, and link-time optimisation the third. On Windows, only the DLL of the third is out of place.

use super::Toolkit;
use cudagen_base::error::Result;
use cudagen_base::files;
use std::path::{Path, PathBuf};

/// Whether a toolkit's folder is a wheel that lacks those names.
pub fn is_incomplete(root: &Path) -> bool {
    cfg!(unix) && !root.join("nvvm/lib64").exists() && !named_like(&root.join("lib"), "libnvvm.so.").is_empty()
}

fn named_like(folder: &Path, start: &str) -> Vec<PathBuf> {
    files::children(folder).into_iter().filter(|path| files::name(path).starts_with(start)).collect()
}

/// Adds the missing names to a wheel's folder that is ours to change.
pub fn complete(root: &Path) -> Result<()> {
    for dll in named_like(&root.join("bin/x86_64"), "nvvm64") {
        let alias = root.join("nvvm/bin").join(files::name(&dll));
        if !alias.exists() {
            files::link(&dll, &alias)?;
        }
    }
    if !is_incomplete(root) {
        return Ok(());
    }
    let mut links = vec![("lib".to_owned(), root.join("lib64")), ("../lib".to_owned(), root.join("nvvm/lib64"))];
    for library in named_like(&root.join("lib"), "lib") {
        let name = files::name(&library);
        links.extend(
            name.split_once(".so.").map(|(stem, _)| (name.clone(), library.with_file_name(format!("{stem}.so")))),
        );
    }
    links
        .iter()
        .filter(|(_, alias)| !alias.exists())
        .try_for_each(|(original, alias)| files::link(original.as_ref(), alias))
}

/// An nvcc that has all it needs: the toolkit's own, or one in a completed copy in `folder`.
pub fn complete_nvcc(toolkit: &Toolkit, folder: &Path) -> Result<PathBuf> {
    if !is_incomplete(toolkit.root()) {
        return Ok(toolkit.nvcc().to_owned());
    }
    copy_completed(toolkit.root(), folder)?;
    Ok(folder.join("bin/nvcc"))
}

/// Makes `folder` a copy of a wheel, out of links, and adds the missing names to it.
pub fn copy_completed(root: &Path, folder: &Path) -> Result<()> {
    files::remove_dir(folder)?;
    files::create_dir(folder)?;
    for part in files::children(root) {
        let copy = folder.join(files::name(&part));
        if ["bin", "lib", "nvvm"].iter().any(|name| part.ends_with(name)) {
            files::create_dir(&copy)?;
            files::children(&part).iter().try_for_each(|file| files::link(file, &copy.join(files::name(file))))?;
        } else {
            files::link(&part, &copy)?;
        }
    }
    complete(folder)
}

/// The nvcc behind one that `complete_nvcc` put in `folder`; any other is given back as it is.
pub fn original_nvcc(nvcc: &Path, folder: &Path) -> PathBuf {
    std::fs::read_link(nvcc).ok().filter(|_| nvcc.starts_with(folder)).unwrap_or_else(|| nvcc.to_owned())
}
