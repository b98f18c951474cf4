//! `cargo cudagen compile`

use super::{ToolkitChoice, inspect, timings};
use crate::pipeline::{Overrides, Pipeline, Resolver};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_codegen::emit;
use cudagen_config::plan::Destination;
use cudagen_config::sources::{self, Language};
use cudagen_config::{Budgets, DeviceLinking, Kind, Launcher, Launchers, Settings, keys};
use cudagen_cpp::depfile;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Files, folders or globs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// One file (several sources are linked into it), or a folder for one result for each source
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to build [default: by OUT's ending: .ptx, .a or .lib, else fatbin]
    #[arg(long, value_parser = choice(&[("fatbin", Kind::Fatbin), ("ptx", Kind::Ptx), ("static", Kind::Static)]))]
    kind: Option<Kind>,
    /// The architectures, such as "80;90a" [default: CUDAGEN_ARCH, else auto]
    #[arg(long, value_name = "SPEC")]
    arch: Option<String>,
    /// Also write the Rust bindings
    #[arg(long, value_name = "OUT.rs")]
    bindings: Option<PathBuf>,
    /// What the bindings launch kernels with
    #[arg(long, default_value = "cudarc", value_parser = choice(Launcher::NAMES))]
    launcher: Launcher,
    /// A header to bind, for a static library
    #[arg(long = "header", value_name = "FILE")]
    headers: Vec<PathBuf>,
    /// A folder to search for headers
    #[arg(short = 'I', value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// A macro to define
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
    /// The C++ standard [default: c++17]
    #[arg(long)]
    std: Option<String>,
    /// Compile relocatable device code, and link it
    #[arg(long)]
    rdc: bool,
    /// As --rdc, with optimisation across files
    #[arg(long)]
    lto: bool,
    /// Fail if a kernel spills registers
    #[arg(long)]
    deny_spills: bool,
    /// Accept the spills of the kernels whose name matches
    #[arg(long, value_name = "GLOB")]
    allow_spills: Vec<String>,
    /// Fail if a kernel uses more registers than this
    #[arg(long, value_name = "COUNT")]
    max_registers: Option<u32>,
    /// Fail if a kernel uses more bytes of stack than this
    #[arg(long, value_name = "BYTES")]
    max_stack: Option<u32>,
    /// Also write a make rule that lists every file that was read
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    /// The rule's target, if not OUT
    #[arg(long, hide = true)]
    depfile_target: Option<PathBuf>,
    /// How many compilers run at once [default: the number of cores]
    #[arg(short, long)]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    toolkit: ToolkitChoice,
    /// More arguments for nvcc
    #[arg(last = true, value_name = "NVCC_FLAGS")]
    flags: Vec<String>,
}

fn choice<T: Copy + Send + Sync + 'static>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(choices.iter().map(|(name, _)| *name));
    names.try_map(|word| choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value).ok_or("not a choice"))
}

pub(super) fn run(env: &Environment, messages: &Messages, arguments: &Arguments) -> Result<()> {
    let output = env.absolute(&arguments.output);
    let root = env.current_dir();
    let is_folder = output.is_dir() || arguments.output.to_string_lossy().ends_with(std::path::is_separator);
    let mut settings = arguments.settings();
    if sources::find(&settings.sources, settings.accepted_sources(), root)?.files.len() > 1 && !is_folder {
        match settings.kind {
            Kind::Fatbin => settings.rdc = true,
            Kind::Ptx => {
                return Err(Error::new(ErrorKind::Config, "several sources cannot become one PTX file")
                    .fix("give `-o` a folder, with `/` at its end"));
            }
            Kind::Static | Kind::Cmake => {}
        }
    }
    arguments.given_keys().try_for_each(|key| keys::check_use(key, settings.kind))?;
    let module = settings.to_module()?;
    let bindings = arguments.bindings.as_ref().map(|path| env.absolute(path));
    refuse_to_overwrite_sources([Some(&output), bindings.as_ref()].into_iter().flatten())?;
    if bindings.as_ref() == Some(&output) {
        return Err(Error::new(ErrorKind::Config, "`-o` and `--bindings` name the same file").fix("give each its own"));
    }

    let folder = if is_folder { output.clone() } else { output.with_file_name("") };
    let work = files::temporary_dir(&folder)?;
    if let Some(path) = &bindings {
        files::create_dir(&path.with_file_name(""))?;
    }
    let jobs = arguments.jobs.map(usize::from);
    let overrides = Overrides { jobs, ..arguments.toolkit.overrides(arguments.arch.as_deref(), "--arch")? };
    let resolver = Resolver::new(env, messages, overrides);
    let heading = timings::heading_for_compile(env, &arguments.output);
    let pipeline = Pipeline::open_with_journal(&resolver, &[&module.common], work.path(), heading)?;
    let file = match settings.kind {
        _ if !is_folder => Some(output),
        Kind::Static => Some(folder.join(pipeline.toolchain.target.archive_name(&module.name))),
        Kind::Fatbin if settings.device_linking() != DeviceLinking::None => {
            Some(folder.join(format!("{}.fatbin", module.name)))
        }
        // Each source has a result of its own.
        Kind::Fatbin | Kind::Ptx | Kind::Cmake => None,
    };
    let folder = if file.is_some() { work.path().to_owned() } else { folder };
    let destination = Destination { folder, file, bindings, library: module.name.clone(), is_linked_by_rustc: false };
    let selected = resolver.architectures(&pipeline.toolchain, &module.common)?;
    let artifacts = pipeline.build(&[pipeline.prepare(&module, &selected, destination)?])?;
    // A library or relocatable PTX may hold only functions, and the bindings of a fatbin have warned already.
    let is_meant_to_launch = match settings.kind {
        Kind::Fatbin => arguments.bindings.is_none(),
        Kind::Ptx => !settings.rdc,
        Kind::Static | Kind::Cmake => false,
    };
    if is_meant_to_launch {
        for path in artifacts.iter().flat_map(|artifacts| &artifacts.code).filter(|path| has_no_kernel(path)) {
            messages.warn(format!(
                "{} has no kernel; a template becomes one only where the source instantiates it, \
                 as in `template __global__ void fill<float>(float*);`",
                files::relative(path, root).display()
            ));
        }
    }
    let Some(path) = &arguments.depfile else { return Ok(()) };
    let target = arguments.depfile_target.as_ref().unwrap_or(&arguments.output);
    files::write(&env.absolute(path), depfile::rule(target, messages.watched().iter().filter(|path| path.is_file())))
}

fn has_no_kernel(path: &Path) -> bool {
    let file = inspect::InputFile { path: path.to_owned(), name: String::new() };
    let inspection = inspect::of(&[file], None, inspect::Launch::default());
    inspection.is_ok_and(|found| found.skipped.is_empty() && found.images.iter().all(|image| image.kernels.is_empty()))
}

impl Arguments {
    /// The manifest keys of the options that were given, and that only some kinds use.
    fn given_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            self.lto.then_some("lto"),
            self.deny_spills.then_some("deny-spills"),
            self.max_registers.map(|_| "max-registers"),
            self.max_stack.map(|_| "max-stack"),
            self.allow_spills.first().map(|_| "allow-spills"),
            self.headers.first().map(|_| "headers"),
        ];
        keys.into_iter().flatten()
    }

    fn settings(&self) -> Settings {
        let by_ending = match self.output.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("ptx") => Kind::Ptx,
            Some("a" | "lib") => Kind::Static,
            _ => Kind::Fatbin,
        };
        let define = |text: &String| match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (text.clone(), None),
        };
        let stem = self.output.file_stem().map_or("kernels".into(), |stem| stem.to_string_lossy());
        let mut settings = Settings {
            name: cudagen_base::identifier::identifier(&stem).chars().take(64).collect(),
            kind: self.kind.unwrap_or(by_ending),
            rdc: self.rdc,
            lto: self.lto,
            budgets: Budgets {
                deny_spills: Some(self.deny_spills),
                allow_spills: self.allow_spills.clone(),
                max_registers: self.max_registers,
                max_stack: self.max_stack,
                ..Budgets::default()
            },
            launchers: Launchers { launcher: self.launcher, ..Launchers::default() },
            ..Settings::default()
        };
        settings.common.incremental = Some(false);
        settings.sources.entries = self.files.clone();
        settings.library.headers = self.headers.clone();
        settings.common.include = self.include.clone();
        settings.common.defines = self.defines.iter().map(define).collect();
        settings.common.flags.extend_from_setting(&self.flags);
        settings.common.std = self.std.clone();
        settings
    }
}

fn refuse_to_overwrite_sources<'a>(outputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let is_hand_written_rust = |path: &Path| {
        path.extension().is_some_and(|ending| ending == "rs")
            && files::read_text(path).is_ok_and(|text| !text.is_empty() && !emit::is_generated(&text))
    };
    for path in outputs.filter(|path| path.is_file()) {
        if Language::of(path).is_some() || sources::is_header(path) || is_hand_written_rust(path) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{} is a source file, and would be overwritten", path.display()),
            )
            .fix("choose another name for the output, or remove that file first"));
        }
    }
    Ok(())
}
