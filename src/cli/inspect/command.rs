//! `cargo cudagen inspect`

use super::summary;
use crate::cli::inspect::baseline::Baseline;
use crate::cli::inspect::coverage::Runs;
use crate::cli::inspect::{self, InputFile, Inspection, Launch, blocks, html, listing};
use crate::cli::{JSON_VERSION, ToolkitChoice, cargo, devices, occupancy, page, print, print_json, print_report, say};
use crate::pipeline::Mode;
use crate::script::request::Topic;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::manifest;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A fatbin, cubin, PTX, object, archive, program or library; or a package's folder [default: this package]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Answer for one GPU, such as rtx4090, 8.9 or native; fails if it cannot run all of the code
    #[arg(long, value_name = "GPU")]
    gpu: Option<String>,
    /// The block size for occupancy [default: each kernel's best]
    #[arg(long, value_name = "THREADS", value_parser = occupancy::command::block_size())]
    block: Option<u32>,
    /// Dynamic shared memory for each block, for occupancy
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u64,
    /// List every kernel, and not just the worst
    #[arg(long)]
    all: bool,
    /// Print one kernel's PTX
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["sass", "json", "html", "baseline"])]
    ptx: Option<String>,
    /// Print one kernel's machine code
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["json", "html", "baseline"])]
    sass: Option<String>,
    /// Also write the report as one web page
    #[arg(long, value_name = "PAGE", num_args = 0..=1, default_missing_value = "cudagen-report.html")]
    html: Option<PathBuf>,
    /// List what got worse since an earlier `--json` report, and fail if anything did
    #[arg(long, value_name = "OLD.json")]
    baseline: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    toolkit: ToolkitChoice,
    #[command(flatten)]
    cargo: cargo::Options,
}

#[derive(Default)]
struct Inputs {
    title: String,
    files: Vec<InputFile>,
    blocks: BTreeMap<String, blocks::BySymbol>,
}

pub(crate) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let gpu = arguments.gpu.as_deref().map(|text| devices::capability(env, text, "--gpu")).transpose()?;
    let baseline = arguments.baseline.as_ref().map(|path| Baseline::read(path, JSON_VERSION)).transpose()?;
    if let Some(path) = &arguments.html {
        // `--html PROGRAM` reads as if it named the input.
        page::check_path(path, "put the file to inspect before `--html`, and give the page a name that ends in .html")?;
    }
    let inputs = arguments.inputs(env)?;
    let mut collector = inspect::collect(&inputs.files)?;
    collector.blocks = inputs.blocks;
    let launch =
        Launch { gpu: gpu.map(|gpu| gpu.to_string()), block: arguments.block, dynamic_shared_bytes: arguments.shared };
    let inspection = collector.finish(gpu, launch);
    for skipped in &inspection.skipped {
        say(format_args!("note: {}", skipped.note()));
    }
    if let Some(name) = &arguments.ptx {
        return print(listing::ptx(&inputs.files, &listing::symbol(&inspection, name)?, gpu)?.trim_end());
    }
    if let Some(name) = &arguments.sass {
        let find = |tool: &str| arguments.toolkit.program(env, tool);
        return print(listing::sass(env, &find, &inputs.files, &listing::symbol(&inspection, name)?, gpu)?.trim_end());
    }

    let regressions = baseline.map(|baseline| baseline.regressions(&inspection)).transpose()?;
    if arguments.json {
        let mut report = serde_json::json!(inspection);
        report["regressions"] = serde_json::json!(regressions);
        print_json(report)?;
    } else if let Some(regressions) = &regressions {
        print_report(summary::of_regressions(regressions))?;
    } else {
        print_report(summary::of(&inputs.title, &inspection, arguments.all))?;
    }
    if let Some(path) = &arguments.html {
        files::write(&env.absolute(path), html::page(&inputs.title, &inspection))?;
        say(format_args!("wrote {}", path.display()));
    }
    if gpu.is_some() {
        refuse_unless_it_runs(&inspection)?;
    }
    match regressions.map_or(0, |found| found.len()) {
        0 => Ok(()),
        count => Err(Error::new(ErrorKind::Budget, format!("regressions against the baseline: {count}"))
            .fix("mend them, or accept them by writing the baseline again with `--json`")),
    }
}

fn refuse_unless_it_runs(inspection: &Inspection) -> Result<()> {
    let Some(gpu) = inspection.gpus.iter().find(|gpu| gpu.runs >= Runs::Partly) else { return Ok(()) };
    let lacking =
        inspection.images.iter().filter(|image| gpu.runs == Runs::Partly && gpu.lacking.contains(&image.fatbin));
    let symbols: std::collections::BTreeSet<_> =
        lacking.flat_map(|image| &image.kernels).map(|kernel| &kernel.symbol).collect();
    let what = if gpu.runs == Runs::No { "it" } else { "some of it" };
    Err(Error::new(
        ErrorKind::Input,
        format!("{what} will not run on compute capability {} (\"no kernel image is available\")", gpu.capability),
    )
    .list(
        "among the kernels that it lacks",
        symbols.iter().take(10).map(|symbol| cudagen_cpp::demangle::name(symbol).escape_debug().to_string()),
    )
    .fix(format!("build with {} among the architectures (CUDAGEN_ARCH)", gpu.capability.replace('.', ""))))
}

impl Arguments {
    fn inputs(&self, env: &Environment) -> Result<Inputs> {
        let mut titles = Vec::new();
        let mut inputs = Inputs::default();
        let own = self.files.is_empty().then(|| self.cargo.manifest(env)).transpose()?;
        for path in self.files.iter().chain(&own) {
            let manifest = env.absolute(if path.is_dir() { manifest::in_folder(path) } else { path.clone() });
            if !manifest.ends_with("Cargo.toml") {
                titles.push(path.display().to_string());
                inputs.files.push(InputFile { path: path.clone(), name: path.display().to_string() });
                continue;
            }
            if !manifest.is_file() {
                return Err(Error::new(ErrorKind::Input, format!("there is no {}", manifest.display()))
                    .fix("name a package's folder, or the files to inspect"));
            }
            let outcome = self.cargo.send(env, &manifest, Mode::Inspect)?;
            outcome.failure.map_or(Ok(()), Err)?;
            titles.push(files::name(&manifest.with_file_name("")));
            for (module, paths) in outcome.request.answers(Topic::Code) {
                for path in paths {
                    let name = format!("{module}/{}", files::name(&path));
                    inputs.blocks.entry(name.clone()).or_default().extend(blocks::beside(&path)?);
                    inputs.files.push(InputFile { path, name });
                }
            }
        }
        Ok(Inputs { title: titles.join(", "), ..inputs })
    }
}
