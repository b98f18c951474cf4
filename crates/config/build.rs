//! Gives the library its own target triple, which Cargo tells only to build scripts.
#![allow(clippy::disallowed_methods)]

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=CUDAGEN_HOST_TRIPLE={}", std::env::var("TARGET")?);
    Ok(())
}
