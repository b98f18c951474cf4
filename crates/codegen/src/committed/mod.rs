//! Bindings that a package keeps in its repository: its Rust API, and the facts which that API rests on.
//!
//! A build that has them needs no bindgen, and gives the same API for any architectures. Users keep these files, so
//! every later version must read formats 2 and 3. Their Rust stands inside that of `emit/images.rs`, so its imports,
//! `Kernels.0`, `Templates`, `Filled`, and whatever is public in `runtime` must stay.

mod branches;
mod describe;
mod differences;
pub mod facts;
mod file;
mod old_launchers;
mod second_format;
#[cfg(test)]
mod tests;

pub use describe::FileText;
pub use differences::Build;
pub use file::{Committed, Format, REWRITE, Stored};
