//! What a finished file holds, where it runs, and what its kernels use. The field names are those of the JSON report.

pub(crate) mod baseline;
mod blocks;
pub(super) mod command;
pub(crate) mod coverage;
pub(crate) mod html;
pub(crate) mod listing;
pub(crate) mod read;
mod summary;

use crate::cli::occupancy::hardware::{Hardware, THREADS_PER_BLOCK};
use crate::cli::occupancy::{Demand, Resource};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::arch::{Arch, Capability};
use cudagen_config::toolchain::{Version, releases};
use cudagen_cpp::demangle;
use cudagen_nvcc::signatures;
use read::cubin::{self, Resources};
use read::{Form, Image, UnknownKinds};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Far above NVIDIA's largest libraries, and low enough for a report that fits in memory.
const MOST_ROWS: usize = 1_000_000;

/// An image without its code.
#[derive(Serialize)]
pub(crate) struct Summary {
    pub file: String,
    pub fatbin: usize,
    pub kind: Form,
    /// The architecture, as in `sm_90a` or `compute_90`.
    pub arch: String,
    pub bytes: u64,
    pub unpacked_bytes: u64,
    pub relocatable: bool,
    #[serde(skip)]
    pub target: Arch,
    /// The toolkit that made the machine code, where it says so.
    #[serde(skip)]
    pub toolkit: Option<Version>,
    #[serde(skip)]
    pub is_in_program: bool,
    /// The oldest CUDA release whose driver loads it.
    #[serde(skip)]
    pub needs: Option<Version>,
    #[serde(skip)]
    pub kernels: Vec<ImageKernel>,
}

/// A kernel as one image has it.
pub(crate) struct ImageKernel {
    pub symbol: String,
    /// PTX has none.
    pub resources: Option<Resources>,
}

/// One kernel on one architecture. With only PTX it has no figures, because the driver decides them.
#[derive(Serialize)]
pub(crate) struct Kernel {
    pub name: String,
    pub signature: String,
    pub symbol: String,
    pub arch: String,
    pub file: String,
    #[serde(flatten)]
    pub resources: Option<Resources>,
    pub occupancy: Option<f64>,
    pub limited_by: Option<Resource>,
    pub best_block_size: Option<u32>,
    #[serde(skip)]
    pub model: Option<(Demand, Hardware)>,
}

/// What occupancy is worked out for.
#[derive(Clone, Default, PartialEq, Serialize, serde::Deserialize)]
pub(crate) struct Launch {
    /// A compute capability; `None` is each image's own.
    pub gpu: Option<String>,
    /// The block size. `None` stands for each kernel's best.
    pub block: Option<u32>,
    pub dynamic_shared_bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Inspection {
    pub images: Vec<Summary>,
    pub gpus: Vec<coverage::Verdict>,
    pub launch: Launch,
    pub kernels: Vec<Kernel>,
    pub skipped: Vec<Skipped>,
}

/// A file's fatbin entries of one kind that cannot be read.
#[derive(Serialize)]
pub(crate) struct Skipped {
    pub file: String,
    pub kind: u64,
}

impl Skipped {
    const TILE_IR: u64 = 128;

    pub fn note(&self) -> String {
        let what = match self.kind {
            Self::TILE_IR => "Tile IR".to_owned(),
            other => format!("code of the unknown kind {other}"),
        };
        format!("{} holds {what}, which is skipped; the file may run on more GPUs than a report shows", self.file)
    }
}

/// Calls `visit` with each image of a file, and returns the kinds of its other entries.
fn each_image(path: &Path, visit: &mut dyn FnMut(Image) -> Result<()>) -> Result<UnknownKinds> {
    // Opening a pipe would wait for ever.
    let is_file = path.metadata().map_err(|error| files::failed("read", path, error))?.is_file();
    if !is_file {
        return Err(Error::new(ErrorKind::Input, format!("{} is not a regular file", path.display()))
            .fix("name a file that a build made"));
    }
    let file = std::fs::File::open(path).map_err(|error| files::failed("read", path, error))?;
    let mut unknown = UnknownKinds::new();
    read::images(file, &mut unknown, visit).map_err(|error| error.within(path.display()))?;
    Ok(unknown)
}

/// Collects images, each fatbin once: an `rlib` and a library with debug information hold theirs twice.
#[derive(Default)]
pub(crate) struct Collector {
    fatbins: BTreeMap<(String, usize), (blake3::Hasher, Vec<Summary>)>,
    rows: usize,
    /// The block sizes that a package's kernels require, by the names of the files.
    blocks: BTreeMap<String, blocks::BySymbol>,
    skipped: Vec<Skipped>,
}

impl Collector {
    #[cfg(any(test, fuzzing))]
    pub fn add_all(&mut self, reader: impl std::io::Read + std::io::Seek) -> Result<()> {
        read::images(reader, &mut UnknownKinds::new(), &mut |image| self.add("", image))
    }

    fn add(&mut self, file: &str, image: Image) -> Result<()> {
        let Image { fatbin, form, arch, stored_bytes, packed_for, content, is_in_program } = image;
        let mut toolkit = None;
        let (relocatable, needs, kernels) = match form {
            Form::MachineCode => {
                let cubin = cubin::parse(&content, arch.capability())?;
                toolkit = cubin.toolkit;
                let kernels = cubin
                    .kernels
                    .into_iter()
                    .map(|(symbol, resources)| ImageKernel { symbol, resources: Some(resources) });
                (cubin.relocatable, cubin.toolkit.map(releases::for_machine_code), kernels.collect())
            }
            Form::Ptx => {
                let symbols = signatures::kernels_of_ptx(&String::from_utf8_lossy(&content)).into_iter();
                let needs = read::ptx_header(&content).map(|(version, _)| releases::for_ptx(version));
                (false, needs, symbols.map(|symbol| ImageKernel { symbol, resources: None }).collect())
            }
            Form::Lto => (true, None, Vec::new()),
        };
        self.rows += 1 + Vec::len(&kernels);
        if self.rows > MOST_ROWS {
            return Err(Error::new(ErrorKind::Input, format!("it has more than {MOST_ROWS} images and kernels"))
                .fix("read it with cuobjdump"));
        }
        let (hash, images) = self.fatbins.entry((file.to_owned(), fatbin)).or_default();
        hash.update(form.name(arch).as_bytes()).update(&content);
        images.push(Summary {
            file: file.to_owned(),
            fatbin,
            kind: form,
            arch: form.name(arch),
            bytes: stored_bytes,
            unpacked_bytes: stored_bytes.max(content.len() as u64),
            relocatable,
            target: arch,
            toolkit,
            is_in_program,
            needs: needs.max(packed_for),
            kernels,
        });
        Ok(())
    }

    /// With `gpu`, only the code that it would load is listed, with its occupancy there.
    pub fn finish(self, gpu: Option<Capability>, launch: Launch) -> Inspection {
        let mut seen = BTreeSet::new();
        let mut fatbins = Vec::new();
        for (hash, images) in self.fatbins.into_values() {
            if seen.insert(*hash.finalize().as_bytes()) {
                fatbins.push(images);
            }
        }
        for (number, images) in fatbins.iter_mut().enumerate() {
            for image in images {
                image.fatbin = number;
            }
        }
        let loaded = loaded(&fatbins);
        let mut kernels = Vec::new();
        for images in &loaded {
            let has_machine_code = images.iter().any(|image| image.kind == Form::MachineCode);
            let listed: Vec<_> = match gpu {
                Some(gpu) => coverage::chosen(images, gpu).into_iter().collect(),
                None => images.iter().filter(|image| image.kind == Form::MachineCode || !has_machine_code).collect(),
            };
            for image in listed {
                let hardware = Hardware::of(gpu.unwrap_or(image.target.capability())).ok();
                for kernel in &image.kernels {
                    let bounds = self.blocks.get(&image.file).and_then(|all| all.get(&kernel.symbol));
                    kernels.push(Kernel::new(image, kernel, bounds, hardware, &launch));
                }
            }
        }
        kernels.sort_by(|a, b| b.trouble().cmp(&a.trouble()).then_with(|| (&a.name, &a.arch).cmp(&(&b.name, &b.arch))));
        let gpus = coverage::of(&loaded, gpu);
        Inspection { images: fatbins.into_iter().flatten().collect(), gpus, launch, kernels, skipped: self.skipped }
    }
}

/// The fatbins that matter to the driver: not those without kernels, nor the inputs of a device link beside its result.
fn loaded(fatbins: &[Vec<Summary>]) -> Vec<&[Summary]> {
    let is_relocatable = |images: &[Summary]| images.iter().any(|image| image.relocatable);
    let mut kept: Vec<_> = fatbins.iter().map(Vec::as_slice).collect();
    let has_kernels = |images: &&[Summary]| images.iter().any(|image| !image.kernels.is_empty());
    if kept.iter().any(has_kernels) {
        kept.retain(has_kernels);
    }
    let linked = kept.iter().filter(|images| !is_relocatable(images)).flat_map(|images| images.iter());
    let linked: BTreeSet<_> = linked.flat_map(|image| &image.kernels).map(|kernel| &kernel.symbol).collect();
    let is_linked_in = |images: &[Summary]| {
        let mut symbols = images.iter().flat_map(|image| &image.kernels).map(|kernel| &kernel.symbol);
        // A program has been through its device link, which drops the device runtime's own kernels.
        images[0].is_in_program || symbols.any(|symbol| linked.contains(symbol))
    };
    kept.into_iter().filter(|images| !is_relocatable(images) || !is_linked_in(images)).collect()
}

pub(crate) struct InputFile {
    pub path: PathBuf,
    /// What the report calls it.
    pub name: String,
}

pub(crate) fn of(files: &[InputFile], gpu: Option<Capability>, launch: Launch) -> Result<Inspection> {
    Ok(collect(files)?.finish(gpu, launch))
}

fn collect(files: &[InputFile]) -> Result<Collector> {
    let mut collector = Collector::default();
    for InputFile { path, name } in files {
        let unknown = each_image(path, &mut |image| collector.add(name, image))?;
        collector.skipped.extend(unknown.into_iter().map(|kind| Skipped { file: name.clone(), kind }));
    }
    if collector.fatbins.is_empty() && !collector.skipped.is_empty() {
        return Err(Error::new(ErrorKind::Input, "found no CUDA code of a kind that cudagen reads")
            .list("skipped", collector.skipped.iter().map(|one| format!("kind {} in {}", one.kind, one.file)))
            .fix("if the file is not damaged, update cudagen or read it with cuobjdump"));
    }
    if collector.fatbins.is_empty() {
        return Err(Error::new(ErrorKind::Input, "found no CUDA code")
            .list("looked in", files.iter().map(|file| file.path.display()))
            .fix(
                "if a shared library holds the kernels, name that; the linker drops a module that a program never uses",
            ));
    }
    Ok(collector)
}

impl Kernel {
    fn new(
        image: &Summary,
        ImageKernel { symbol, resources }: &ImageKernel,
        bounds: Option<&blocks::Bounds>,
        hardware: Option<Hardware>,
        launch: &Launch,
    ) -> Self {
        let threads = bounds.map_or(1..=THREADS_PER_BLOCK, blocks::Bounds::threads);
        let demand = resources.as_ref().map(|resources| Demand {
            registers: resources.registers,
            shared_bytes: resources.shared_bytes.saturating_add(launch.dynamic_shared_bytes),
            barriers: resources.barriers,
            min_threads: resources.required_threads.unwrap_or(1).max(*threads.start()),
            max_threads: resources.max_threads.unwrap_or(THREADS_PER_BLOCK).min(*threads.end()),
        });
        let model = demand.zip(hardware);
        let best = model.map(|(demand, hardware)| demand.best(&hardware));
        let chosen = model.zip(launch.block).map(|((demand, hardware), block)| demand.at(&hardware, block));
        let chosen = chosen.as_ref().or(best.as_ref());
        Self {
            name: demangle::name(symbol),
            signature: demangle::signature(symbol),
            symbol: symbol.clone(),
            arch: image.arch.clone(),
            file: image.file.clone(),
            resources: resources.clone(),
            occupancy: chosen.map(|found| found.occupancy),
            limited_by: chosen.map(|found| found.limited_by),
            best_block_size: best.filter(|best| best.blocks_per_sm > 0).map(|best| best.block),
            model,
        }
    }

    /// Larger is worse: spills, then idle warps, then stack, then registers.
    fn trouble(&self) -> Option<(u64, u32, u64, u32)> {
        let resources = self.resources.as_ref()?;
        let idle = 1.0 - self.occupancy.unwrap_or(1.0);
        Some((resources.spill_bytes.unwrap_or(0), (idle * 1000.0) as u32, resources.stack_bytes, resources.registers))
    }
}
