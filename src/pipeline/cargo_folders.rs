//! Finds Cargo's target folder where `build.build-dir` has moved the build script's output away from it.
//!
//! Cargo tells a script nothing about that folder, except that it puts it on the loader's path.

use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_link::Directive;
use std::path::{Path, PathBuf};

/// The folder of the finished programs, such as `target/debug`, if `OUT_DIR` does not lie in it.
pub(crate) fn separate_artifacts(env: &Environment) -> Option<PathBuf> {
    let out_dir = Path::new(env.raw("OUT_DIR")?);
    let searched: Vec<_> =
        std::env::split_paths(env.raw(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" })?).collect();
    // The path starts with the host's artifacts and the host's `deps`. Both have the profile's name in them.
    let is_pair = |pair: &&[PathBuf]| {
        let holds_script = pair[1].ancestors().nth(2).is_some_and(|build| out_dir.starts_with(build));
        holds_script && pair[0].file_name().is_some_and(|profile| pair[1].ends_with(Path::new(profile).join("deps")))
    };
    let pair = searched.windows(2).find(is_pair)?;
    let target = pair[0].parent()?;
    let build = pair[1].ancestors().nth(2)?;
    let profile = pair[0].file_name()?;
    // With `--target`, both folders have one more level, which is named after the platform.
    let rest = out_dir.strip_prefix(build).ok()?;
    let levels = rest.iter().take(2).position(|part| part == profile)? + 1;
    (target != build).then(|| target.join(PathBuf::from_iter(rest.iter().take(levels))))
}

/// Lets `cargo run` find the shared libraries below `work` where `build.build-dir` puts them outside the target folder.
pub(crate) fn add_loader_paths(env: &Environment, work: &Path, directives: &mut Vec<Directive>) {
    let Some(artifacts) = separate_artifacts(env) else { return };
    let respelled = |directive: &Directive| match directive {
        Directive::LinkSearch(folder) if folder.starts_with(work) => spelled_from(&artifacts, folder),
        _ => None,
    };
    let folders: Vec<_> = directives.iter().filter_map(respelled).collect();
    directives.extend(folders.into_iter().map(Directive::LinkSearch));
}

/// Another spelling of a folder of shared libraries, which starts at `artifacts`.
///
/// `cargo run` and `cargo test` put a searched folder on the loader's path only if it is spelled so.
fn spelled_from(artifacts: &Path, folder: &Path) -> Option<PathBuf> {
    let is_shared = |name: String| name.contains(".so") || name.ends_with(".dll");
    let has_shared = files::children(folder).iter().any(|path| is_shared(files::name(path)));
    has_shared.then(|| artifacts.join(files::path_between(artifacts, folder)))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_target_folder_is_found_only_where_it_is_separate() {
        let find = |out: &str, path: &str| {
            separate_artifacts(&Environment::new([("OUT_DIR", out), ("LD_LIBRARY_PATH", path)], "/".into()))
        };
        let apart = "/other:/p/target/debug:/b/debug/deps:/rust/lib";
        assert_eq!(find("/b/debug/build/x/out", apart), Some("/p/target/debug".into()));
        assert_eq!(find("/b/triple/debug/build/x/out", apart), Some("/p/target/triple/debug".into()));
        assert_eq!(find("/p/target/debug/build/x/out", "/p/target/debug:/p/target/debug/deps"), None);
    }
}
