//! Compiles a source by the quickest way that is safe for it, for a module or for a build tool's command.

pub mod compile;
pub mod launcher;
pub mod phases;

/// A file that nvcc really wrote, for unit tests. The folder's README says how each was made.
#[cfg(test)]
fn captured(name: &str) -> String {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/nvcc");
    cudagen_base::files::read_text(&folder.join(name)).unwrap()
}
