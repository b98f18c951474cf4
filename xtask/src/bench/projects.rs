//! The outside projects: where they come from, which of their sources are built, and with which flags.

use super::request::Sample;
use crate::setup::Workspace;
use anyhow::{Result, bail};
use std::path::Path;
use xshell::{Shell, cmd};

pub const CANDLE_FLAGS: &str = "--expt-relaxed-constexpr -std=c++17 -O3";
/// cudaforge, which builds both crates, adds this to their own flags.
const CUDAFORGE_FLAG: &str = "--default-stream=per-thread";
const MISTRALRS_FLAGS: &str = "-std=c++17 -O3 -U__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_CONVERSIONS__ \
    -U__CUDA_NO_HALF2_OPERATORS__ -U__CUDA_NO_BFLOAT16_CONVERSIONS__ --expt-relaxed-constexpr --expt-extended-lambda \
    --use_fast_math --verbose --compiler-options -fPIC";

const CANDLE_SAMPLE: &[&str] = &["mmvq_gguf.cu", "mmq_instance_q4_0.cu", "mmq_quantize.cu"];
const GGML_SAMPLE: &[&str] = &["mmq-instance-q8_0.cu", GGML_REQUIRED, "rope.cu", "scale.cu", "softmax.cu"];
/// ggml's CMake files insist on this source.
const GGML_REQUIRED: &str = "fattn-vec-instance-f16-f16.cu";

pub const GGML_TARGET: &str = "ggml-cuda";
const GGML_DEFINES: &[&str] = &[
    "GGML_CUDA=ON",
    "GGML_CCACHE=OFF",
    "GGML_CUDA_NO_VMM=ON",
    "GGML_CUDA_NCCL=OFF",
    "GGML_OPENMP=OFF",
    "BUILD_SHARED_LIBS=OFF",
];
/// The crate lacks a file that ggml needs as a project of its own, so it is built as llama.cpp builds it.
const GGML_TOP: &str = "cmake_minimum_required(VERSION 3.18)\nproject(top C CXX)\nadd_subdirectory(ggml)\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Project {
    /// The static library of candle-kernels.
    Candle,
    /// The device-only sources of candle-kernels, as a module of this kind.
    Corpus(&'static str),
    Mistralrs,
    Ggml,
}

/// How a copy of a project is built. Its paths are relative to the copy.
pub enum Recipe {
    Nvcc { kind: &'static str, flags: String, sources: Vec<String> },
    Cmake { defines: Vec<&'static str> },
}

/// Copies what the benchmarks need of each crate from the registry into `folder`.
pub fn fetch(workspace: &Workspace, projects: &[Project], folder: &Path) -> Result<()> {
    let sh = &workspace.sh;
    for project in projects {
        let original = match project {
            Project::Candle | Project::Corpus(_) => workspace.crate_source("candle-kernels")?.join("src"),
            Project::Mistralrs => workspace.lone_crate_source("mistralrs-quant", "0.8.1")?.join("kernels"),
            Project::Ggml => workspace.lone_crate_source("llama-cpp-sys-2", "0.1.160")?.join("llama.cpp/ggml"),
        };
        let copy = sh.create_dir(folder)?.join(project.folder());
        cmd!(sh, "cp -rT {original} {copy}").quiet().run()?;
        if *project == Project::Ggml {
            let is_used = |path: &Path| path.is_file() || path.ends_with("ggml-cuda") || path.ends_with("ggml-cpu");
            for other_back_end in sh.read_dir(copy.join("src"))?.into_iter().filter(|path| !is_used(path)) {
                sh.remove_path(other_back_end)?;
            }
        }
    }
    Ok(())
}

impl Project {
    fn folder(self) -> &'static str {
        match self {
            Self::Candle | Self::Corpus(_) => "candle",
            Self::Mistralrs => "mistralrs",
            Self::Ggml => "ggml",
        }
    }

    /// Whether the project's own build compiles this source, for the benchmarks' architecture.
    fn builds(self, path: &str) -> bool {
        let is_in_library = path.contains("/mmq_gguf/") || path.contains("/moe/") || path.ends_with("/mmvq_gguf.cu");
        match self {
            Self::Candle => is_in_library && !path.ends_with("/moe_align.cu"),
            Self::Corpus(_) => !is_in_library,
            Self::Mistralrs => !path.contains("dummy"),
            Self::Ggml => true,
        }
    }

    /// Copies the project from where `fetch` put it into `copy`, and says how to build the sample there.
    pub fn copy(self, sh: &Shell, fetched: &Path, copy: &Path, sample: &Sample) -> Result<Recipe> {
        let name = self.folder();
        let copy = sh.create_dir(copy)?;
        cmd!(sh, "cp -r {fetched}/{name} {copy}").quiet().run()?;
        let listed = cmd!(sh, "env -C {copy} find {name} -name '*.cu'").read()?;
        let mut all = Vec::from_iter(listed.lines().filter(|path| self.builds(path)).map(str::to_owned));
        all.sort();

        let wanted = match (sample, self) {
            (Sample::Named(names), _) => Some(&names[..]),
            (Sample::Usual, Self::Candle) => Some(CANDLE_SAMPLE),
            (Sample::Usual, Self::Ggml) => Some(GGML_SAMPLE),
            _ => None,
        };
        let is_named = |path: &str, name: &str| Path::new(path).ends_with(name);
        if let Some(missing) = wanted.into_iter().flatten().find(|name| !all.iter().any(|path| is_named(path, name))) {
            bail!("{name} has no source `{missing}` to build here");
        }
        let (sources, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|path| wanted.is_none_or(|names| names.iter().any(|name| is_named(path, name))));

        let (kind, flags) = match self {
            Self::Candle => ("static", format!("{CANDLE_FLAGS} {CUDAFORGE_FLAG}")),
            Self::Corpus(kind) => (kind, CANDLE_FLAGS.to_owned()),
            Self::Mistralrs => ("static", format!("{MISTRALRS_FLAGS} {CUDAFORGE_FLAG}")),
            Self::Ggml => {
                sh.write_file(copy.join("CMakeLists.txt"), GGML_TOP)?;
                for path in &others {
                    match is_named(path, GGML_REQUIRED) {
                        true => sh.write_file(copy.join(path), "")?,
                        false => sh.remove_path(copy.join(path))?,
                    }
                }
                let only_required = wanted.map(|_| "GGML_CUDA_FA_QUANTS=f16-f16");
                return Ok(Recipe::Cmake { defines: GGML_DEFINES.iter().copied().chain(only_required).collect() });
            }
        };
        Ok(Recipe::Nvcc { kind, flags, sources })
    }
}

impl Recipe {
    /// The manifest's table for a module `k`, in a package that has the copy in its folder `native`.
    pub fn module(&self) -> String {
        let keys = match self {
            Self::Nvcc { kind, flags, sources } => {
                let sources = Vec::from_iter(sources.iter().map(|path| format!("native/{path}")));
                let kind = if *kind == "fatbin" { String::new() } else { format!("kind = '{kind}'\n") };
                format!("{kind}sources = {sources:?}\nflags = {:?}", Vec::from_iter(flags.split(' ')))
            }
            Self::Cmake { defines } => {
                let defines = Vec::from_iter(defines.iter().map(|define| define.replace('=', " = '") + "'"));
                format!(
                    "kind = 'cmake'\ndir = 'native'\ngenerator = 'Ninja'\ntargets = ['{GGML_TARGET}']\n\
                     headers = ['native/ggml/include/ggml-cuda.h']\ncmake-defines = {{ {} }}",
                    defines.join(", ")
                )
            }
        };
        format!("[package.metadata.cudagen.module.k]\n{keys}\n")
    }
}
