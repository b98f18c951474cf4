//! Builds the program with Cargo, or runs only its build scripts.

use super::Arguments;
use super::cargo_inputs::{self, directives};
use super::executable::{self, Executable};
use super::program::ending_with_parent;
use crate::cli::{cargo, say};
use crate::pipeline::Mode;
use crate::script::request::{self, BuildRequest, Topic};
use crate::script::watched::{self, Record};
use cargo_metadata::{Message, Metadata};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use cudagen_base::{files, process};
use cudagen_codegen::Reliance;
use cudagen_config::sources;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// What the build scripts have recorded of each module, by the record's file.
pub(super) type Records = BTreeMap<PathBuf, Record>;

pub(super) struct Builder<'a> {
    env: &'a Environment,
    arguments: &'a Arguments,
    manifest: PathBuf,
    pub graph: Metadata,
    /// The folder of the request.
    folder: &'a Path,
    /// What each script of the last build has printed, by its `OUT_DIR`. An earlier build may have left records too.
    outputs: BTreeMap<PathBuf, String>,
    /// The user's files and folders that the last build has read by other means than cudagen.
    pub other_inputs: BTreeSet<PathBuf>,
    /// The same among its own products.
    generated_inputs: BTreeSet<PathBuf>,
    /// The files that the last failure has named.
    pub blamed: Vec<PathBuf>,
    has_built: bool,
}

fn blamed_in(request: &BuildRequest) -> Vec<PathBuf> {
    request.answers(Topic::Blamed).into_iter().flat_map(|(_, paths)| paths).collect()
}

impl<'a> Builder<'a> {
    pub fn new(env: &'a Environment, arguments: &'a Arguments, folder: &'a Path) -> Result<Self> {
        files::write(&folder.join(watched::INHERITED), watched::digests_of_variables(env))?;
        files::write(&folder.join(watched::OUTDATED), "")?;
        files::create_dir(&folder.join(watched::IMAGES))?;
        Ok(Self {
            env,
            arguments,
            manifest: arguments.cargo.manifest(env)?,
            graph: arguments.cargo.graph(env)?,
            folder,
            outputs: BTreeMap::new(),
            other_inputs: BTreeSet::new(),
            generated_inputs: BTreeSet::new(),
            blamed: Vec::new(),
            has_built: false,
        })
    }

    /// The folders of the packages that the user can edit.
    pub fn folders(&self) -> Vec<PathBuf> {
        cargo_inputs::local_packages(&self.graph).filter_map(|one| Some(one.manifest_path.parent()?.into())).collect()
    }

    /// Returns `None` if Cargo has failed, and said why.
    pub fn build(&mut self) -> Result<Option<Executable>> {
        let Arguments { cargo: options, bin, example, profile, .. } = self.arguments;
        // A manifest that cannot be read fails the build too.
        if let Ok(graph) = options.graph(self.env) {
            self.graph = graph;
        }
        let request = BuildRequest::send(Mode::Watch, &self.folders(), self.folder)?;
        let mut command = options.command(self.env, "run", &self.manifest)?;
        for (option, value) in [("bin", bin), ("example", example), ("profile", profile)] {
            command.args(value.iter().map(|value| format!("--{option}={value}")));
        }
        command.arg("--message-format=json-render-diagnostics").env(request::VARIABLE, self.folder);
        executable::set_runner(&mut command, options.target.as_deref());
        let printed = process::capture(ending_with_parent(&mut command).stderr(Stdio::inherit()))?.stdout;
        self.has_built |= cargo::messages(&printed).any(|message| matches!(message, Message::BuildFinished(_)));
        if !self.has_built {
            let summary = "Cargo could not choose a program to build; its own words are above";
            return Err(Error::new(ErrorKind::Config, summary).fix("give the options that `cargo run` would take"));
        }
        self.blamed = blamed_in(&request);
        let Some(executable) = Executable::read(&printed) else { return Ok(None) };

        let out_dirs = cargo::finished_scripts(&printed).map(|script| PathBuf::from(script.out_dir));
        self.outputs = out_dirs.map(|out_dir| (out_dir.clone(), cargo_inputs::output_of_script(&out_dir))).collect();
        let inputs = cargo_inputs::find(&self.graph, &printed, &executable, &self.records());
        let built_in = [self.graph.target_directory.as_std_path(), self.folder];
        let built_in = Vec::from_iter(self.outputs.keys().map(PathBuf::as_path).chain(built_in));
        (self.generated_inputs, self.other_inputs) =
            inputs.into_iter().partition(|path| built_in.iter().any(|folder| path.starts_with(folder)));
        Ok(Some(executable))
    }

    /// Runs the scripts of these records as Cargo did. Returns whether all succeeded, and shows what they said.
    pub fn run_scripts<'r>(&mut self, records: impl Iterator<Item = &'r Record>) -> Result<bool> {
        let request = BuildRequest::send(Mode::Reload, &self.folders(), self.folder)?;
        self.outdate_scripts()?;
        self.blamed.clear();
        let mut seen = BTreeSet::new();
        for record in records.filter(|record| seen.insert(record.out_dir())) {
            let mut command = self.env.command(&record.script);
            let finished =
                process::capture(ending_with_parent(command.current_dir(&record.folder).envs(&record.variables)))?;
            directives(&finished.stdout, "warning").for_each(say);
            if !finished.status.success() {
                say(finished.stderr.trim_end());
                self.blamed = blamed_in(&request);
                return Ok(false);
            }
            self.outputs.insert(record.out_dir().to_owned(), finished.stdout);
        }
        Ok(true)
    }

    /// Cargo goes by dates, which an editor may set back, and it knows nothing of the runs in between.
    pub fn outdate_scripts(&self) -> Result<()> {
        files::write(&self.folder.join(watched::OUTDATED), format!("{:?}", std::time::SystemTime::now()))
    }

    pub fn records(&self) -> Records {
        let mut all = Records::new();
        for (out_dir, printed) in &self.outputs {
            let paths = files::children(&watched::folder_of_script(self.folder, out_dir));
            for (index, path) in paths.into_iter().enumerate() {
                let Some(mut record) = Record::read(&path) else { continue };
                if index == 0 {
                    record.module.host_side.extend(self.own_outputs(out_dir, printed));
                }
                all.insert(path, record);
            }
        }
        all
    }

    /// What a script gives the program by other means than cudagen, perhaps from the same headers.
    fn own_outputs(&self, out_dir: &Path, printed: &str) -> Vec<Reliance> {
        let entries = files::children(out_dir).into_iter().filter(|path| !path.ends_with("cudagen"));
        let all = entries
            .flat_map(|path| if path.is_dir() { sources::files_below(&path).unwrap_or_default() } else { vec![path] });
        let is_used = |path: &PathBuf| {
            self.generated_inputs.contains(path)
                || path.extension().is_some_and(|ending| ending == "a" || ending == "so")
        };
        let of_file = |path: PathBuf| Reliance {
            subject: format!("{}, which the build script writes,", files::name(&path)),
            value: files::content_hash(&files::read(&path).unwrap_or_default()),
        };
        let of_directive = |name| Reliance {
            subject: format!("a `{name}` of the build script"),
            value: join(directives(printed, name), "\n"),
        };
        all.filter(is_used).map(of_file).chain(["rustc-env", "rustc-cfg", "metadata"].map(of_directive)).collect()
    }
}
