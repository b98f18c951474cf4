//! Finds the toolkit: explicit settings first, then hints, then the usual places.

use super::{Target, Toolkit, Version};
use crate::variables::NAMING_NVCC;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::shell::Shell;
use semver::VersionReq;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const INSTALL: &str = "run `cargo cudagen toolkit install` (NVIDIA's own packages; no root needed), \
                       or set CUDAGEN_TOOLKIT to a toolkit's folder or its nvcc";

const ROOT_VARIABLES: [&str; 4] = ["CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
/// The variables that name the active conda environment and Python virtual environment.
const ENVIRONMENT_VARIABLES: [&str; 2] = ["CONDA_PREFIX", "VIRTUAL_ENV"];

/// What the caller knows about the toolkit that it wants.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub flag: Option<PathBuf>,
    pub project: Option<PathBuf>,
    pub versions: Vec<VersionReq>,
}

pub struct Search<'a> {
    pub env: &'a Environment,
    pub target: &'a Target,
    pub wanted: &'a Wanted,
    pub driver: Option<Version>,
}

/// A place to look, and the compilers found there.
struct Place {
    origin: String,
    compilers: Vec<PathBuf>,
    /// The variable that names this place, if one does.
    variable: Option<&'static str>,
}

impl Place {
    /// Whether the user pointed here for CUDA's sake, so that finding nothing is worth a warning.
    fn is_named(&self) -> bool {
        self.variable.is_some_and(|name| ROOT_VARIABLES.contains(&name))
    }
}

/// One toolkit that the search could have chosen, or why it could not.
pub struct Candidate {
    pub origin: String,
    /// The variable that led here, if it is one that the search may pass over.
    pub hint_variable: Option<&'static str>,
    pub toolkit: Result<Toolkit>,
}

impl Search<'_> {
    pub fn run(&self, warnings: &mut Vec<String>) -> Result<Toolkit> {
        if let Some((origin, value)) = self.explicit_setting() {
            return self.open_explicit(origin, &value);
        }
        let mut tried = Vec::new();
        let mut seen = BTreeSet::new();
        for place in self.places() {
            let mut failures = Vec::new();
            if place.compilers.is_empty() {
                failures.push(format!("{}: no nvcc there", place.origin));
            }
            for nvcc in &place.compilers {
                if !seen.insert(nvcc.canonicalize().ok()) {
                    continue;
                }
                match self.open(nvcc, &place.origin) {
                    Ok(toolkit) => return Ok(toolkit),
                    Err(error) => failures.push(format!("{}: {}", place.origin, error.summary())),
                }
            }
            if place.is_named() {
                warnings.extend(failures.iter().map(|failure| format!("{failure}; looking elsewhere")));
            }
            tried.extend(failures);
        }
        let versions =
            cudagen_base::text::join(self.wanted.versions.iter().map(|wanted| format!(" `{wanted}`")), " and");
        Err(Error::new(ErrorKind::ToolkitMissing, format!("found no CUDA toolkit{versions}"))
            .list("tried", tried)
            .fix_by_command(INSTALL))
    }

    /// What every place that is searched holds, and not just the first.
    pub fn survey(&self) -> Vec<Candidate> {
        let mut found = Vec::new();
        let mut seen = BTreeSet::new();
        for &name in NAMING_NVCC {
            if let Some(value) = self.env.get(name) {
                let toolkit = self.open_explicit(name, &value);
                found.push(Candidate { origin: name.to_owned(), hint_variable: None, toolkit });
            }
        }
        for place in self.places() {
            let candidate =
                |toolkit| Candidate { origin: place.origin.clone(), hint_variable: place.variable, toolkit };
            if place.is_named() && place.compilers.is_empty() {
                found.push(candidate(Err(Error::new(ErrorKind::Toolchain, "no nvcc there"))));
            }
            for nvcc in &place.compilers {
                if seen.insert(nvcc.canonicalize().ok()) {
                    found.push(candidate(self.open(nvcc, &place.origin)));
                }
            }
        }
        found
    }

    fn open(&self, nvcc: &Path, origin: &str) -> Result<Toolkit> {
        Toolkit::probe(self.env, self.target, nvcc, origin).and_then(|found| self.accept(found))
    }

    fn explicit_setting(&self) -> Option<(&'static str, String)> {
        let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let variable = |name: &'static str| Some((name, self.env.get(name)?));
        text(&self.wanted.flag)
            .map(|path| ("--toolkit", path))
            .or_else(|| NAMING_NVCC.iter().copied().find_map(variable))
            .or_else(|| Some(("the build script", text(&self.wanted.project)?)))
    }

    fn open_explicit(&self, origin: &str, value: &str) -> Result<Toolkit> {
        let locate = |word: &str| nvcc_below(&self.env.absolute(word)).or_else(|| self.env.which(word));
        let with_arguments = || {
            let words = Shell::HOST.split(value)?;
            // A launcher in front, as in `NVCC="sccache nvcc"`, is not the toolkit.
            let position = words.iter().position(|word| files::name(word.as_ref()).contains("nvcc"))?;
            Some((locate(&words[position])?, words[position + 1..].to_vec()))
        };
        let installed = || {
            let named = installed_toolkits(self.env).into_iter().find(|folder| has_version(folder, value))?;
            nvcc_below(&named)
        };
        let found = locate(value).or_else(installed).map(|nvcc| (nvcc, Vec::new())).or_else(with_arguments);
        let fix = format!("point {origin} at a toolkit's folder or its nvcc, or leave it out and let cudagen search");
        let Some((nvcc, arguments)) = found else {
            return Err(Error::new(
                ErrorKind::Toolchain,
                format!("{origin} names `{value}`, but there is no nvcc there"),
            )
            .fix_by_command(format!("{fix}; `cargo cudagen toolkit install` gets one")));
        };
        let toolkit = self.open(&nvcc, origin);
        let mut toolkit = toolkit.map_err(|error| error.of_kind(ErrorKind::Toolchain).within(origin).fix(fix))?;
        toolkit.arguments.extend(arguments);
        Ok(toolkit)
    }

    fn accept(&self, toolkit: Toolkit) -> Result<Toolkit> {
        match self.wanted.versions.iter().find(|wanted| !toolkit.version().meets(wanted)) {
            None => Ok(toolkit),
            Some(wanted) => Err(Error::new(
                ErrorKind::Toolchain,
                format!(
                    "{} is CUDA {}, but the project asks for `cuda = \"{wanted}\"`",
                    toolkit.nvcc().display(),
                    toolkit.version()
                ),
            )),
        }
    }

    /// Lazy, so that Cargo watches only the variables that could have changed the answer.
    fn places(&self) -> impl Iterator<Item = Place> + '_ {
        let place = |origin: String, folders: Vec<PathBuf>, variable| Place {
            origin,
            compilers: folders.iter().filter_map(|folder| nvcc_below(folder)).collect(),
            variable,
        };
        let from_variable = move |name: &'static str| {
            let value = self.env.get(name)?;
            // Nix makes `CUDAToolkit_ROOT` a list.
            let folders = value.split(';').map(|folder| self.env.absolute(folder)).collect();
            Some(place(format!("{name}={value}"), folders, Some(name)))
        };
        let on_path = || Place { origin: "PATH".into(), compilers: self.env.which_all("nvcc"), variable: None };
        let installed = move || {
            let mut folders = installed_toolkits(self.env);
            // Newest first, but one that the driver fully supports before one that it does not.
            folders.sort_by_key(|folder| self.driver.is_some_and(|driver| version_in_name(folder) > Some(driver)));
            place("toolkits installed by cudagen".into(), folders, None)
        };
        let usual = move || {
            let (description, folders) = usual_folders(self.env);
            place(description.into(), folders, None)
        };
        ROOT_VARIABLES
            .into_iter()
            .filter_map(from_variable)
            .chain(std::iter::once_with(on_path))
            .chain(ENVIRONMENT_VARIABLES.into_iter().filter_map(from_variable))
            .chain(std::iter::once_with(installed))
            .chain(std::iter::once_with(usual))
    }
}

/// nvcc in a toolkit's folder, its `bin`, a Python environment or a folder of NVIDIA's wheels.
pub fn nvcc_below(folder: &Path) -> Option<PathBuf> {
    let file = super::NVCC;
    let pythons =
        files::children(&folder.join("lib")).into_iter().filter(|path| files::name(path).starts_with("python"));
    let packages =
        pythons.map(|python| python.join("site-packages")).chain([folder.join("Lib/site-packages"), folder.into()]);
    let wheels = packages.flat_map(|packages| files::children(&packages.join("nvidia")).into_iter().rev());
    let bins = [folder.join("bin"), folder.into(), folder.join("Library/bin")].into_iter();
    bins.chain(wheels.map(|wheel| wheel.join("bin"))).map(|bin| bin.join(file)).find(|path| path.is_file())
}

/// The paths at which installing a toolkit would put an nvcc that the search finds, and where there is none yet.
pub(super) fn missing_compilers(env: &Environment) -> Vec<PathBuf> {
    let named = ROOT_VARIABLES.into_iter().chain(ENVIRONMENT_VARIABLES).filter_map(|name| env.get(name));
    let roots = named.map(PathBuf::from).chain(usual_folders(env).1);
    let on_path = std::env::split_paths(env.raw("PATH").unwrap_or_default());
    let folders = roots.map(|root| root.join("bin")).chain(on_path);
    let compilers = folders.map(|folder| env.absolute(folder).join(super::NVCC));
    compilers.filter(|path| !path.exists()).collect()
}

pub fn toolkits_dir(env: &Environment) -> Option<PathBuf> {
    env.data_dir().map(|folder| folder.join("toolkits"))
}

/// The folders that `toolkit install` made, each named after its release, newest first.
pub fn installed_toolkits(env: &Environment) -> Vec<PathBuf> {
    let mut folders = toolkits_dir(env).map(|folder| files::children(&folder)).unwrap_or_default();
    folders.retain(|folder| files::name(folder).starts_with(|c: char| c.is_ascii_digit()));
    newest_first(folders)
}

/// Whether an installed toolkit's release is `version`, or starts with its numbers.
pub fn has_version(folder: &Path, version: &str) -> bool {
    format!("{}.", files::name(folder)).starts_with(&format!("{version}."))
}

fn usual_folders(env: &Environment) -> (&'static str, Vec<PathBuf>) {
    if cfg!(windows) {
        let programs = PathBuf::from(env.unwatched("ProgramFiles").unwrap_or_else(|| r"C:\Program Files".into()));
        let versions = files::children(&programs.join(r"NVIDIA GPU Computing Toolkit\CUDA"));
        return ("Program Files", newest_first(versions));
    }
    let mut versions = files::children(&env.system_path("/usr/local"));
    versions.retain(|folder| files::name(folder).starts_with("cuda-"));
    let others = ["/opt/cuda", "/usr/lib/nvidia-cuda-toolkit"].map(|path| env.system_path(path));
    let folders = [vec![env.system_path("/usr/local/cuda")], newest_first(versions), others.into()].concat();
    ("/usr/local/cuda*, /opt/cuda, /usr/lib/nvidia-cuda-toolkit", folders)
}

fn version_in_name(folder: &Path) -> Option<Version> {
    Version::parse(files::name(folder).trim_start_matches(|c: char| !c.is_ascii_digit()))
}

fn newest_first(mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
    folders.sort_by_key(|folder| Reverse((version_in_name(folder), folder.clone())));
    folders
}
