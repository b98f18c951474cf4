#![allow(clippy::disallowed_methods)]

fn main() -> Result<(), Box<dyn std::error::Error>> {
    cudagen::build()?;

    println!("cargo::rerun-if-env-changed=CORPUS_DIR");
    let corpus = std::env::var("CORPUS_DIR").map_err(|_| "CORPUS_DIR is not set; build this through `cargo xtask`")?;
    cudagen::Build::new()
        .file(format!("{corpus}/*.cu"))
        .exclude("mmvq_gguf.cu")
        .flags(["--expt-relaxed-constexpr", "-std=c++17", "-O3"])
        .map_type("__half", "half::f16")
        .map_type("__nv_bfloat16", "half::bf16")
        .fatbin("corpus")?;
    Ok(())
}
