//! `cargo cudagen toolkit`: NVIDIA's own wheels, in the user's data folder.

mod wheels;

use super::{print, print_json, say};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_config::toolchain::search::{has_version, installed_toolkits, nvcc_below, toolkits_dir};
use cudagen_config::toolchain::{Target, Toolkit, Version, driver, wheel};
use serde_json::json;
use std::path::{Path, PathBuf};

/// Older wheels hold no nvcc.
const FIRST_WITH_NVCC: Version = Version::new(13, 0);
/// Pinned together through the `cuda-toolkit` package; nvcc's own wheel leaves its parts unpinned.
const COMPILER: &[&str] = &["nvcc", "cudart", "cccl", "crt", "nvvm"];
/// Newer ones read what older compilers write.
const INSPECTORS: &[&str] = &["nvidia-cuda-cuobjdump", "nvidia-cuda-nvdisasm"];
/// The maths libraries, whose wheels hold no static archives.
const ONLY_SHARED: &[&str] = &["cublas", "cufft", "curand", "cusolver", "cusparse", "npp"];
/// The libraries that were asked for, one to a line.
const LIBRARIES_FILE: &str = "libraries.txt";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Download NVIDIA's packages with pip or uv. They come under NVIDIA's own licence
    Install {
        /// Such as 13, 13.0 or 13.0.2 [default: the newest that the driver fully supports]
        version: Option<String>,
        /// Also install libraries, such as cublas,curand,cufft, or tileiras for tile kernels
        #[arg(long, value_name = "LIBRARIES", value_delimiter = ',')]
        with: Vec<String>,
        /// Also install the runtime and those libraries for another CPU's Linux, to cross-compile
        #[arg(long, value_name = "CPU", value_parser = ["aarch64", "x86_64"])]
        cross: Option<String>,
    },
    /// Show the toolkits that `install` placed
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a toolkit that `install` placed
    Remove {
        /// As `list` shows it, or enough of its numbers to fit only one
        version: String,
    },
}

pub(super) fn run(env: &Environment, command: &Command) -> Result<()> {
    match command {
        Command::Install { version, with, cross } => {
            let folder = install(env, version.as_deref(), with)?;
            cross.iter().try_for_each(|cpu| add_target(env, &folder, cpu))?;
            print(folder.display())
        }
        Command::List { json } => list(env, *json),
        Command::Remove { version } => remove(env, version),
    }
}

fn libraries(folder: &Path) -> Vec<String> {
    files::read_text(&folder.join(LIBRARIES_FILE)).unwrap_or_default().lines().map(str::to_owned).collect()
}

fn list(env: &Environment, as_json: bool) -> Result<()> {
    let installed = installed_toolkits(env);
    if as_json {
        let describe = |folder: &PathBuf| {
            let nvcc = nvcc_below(folder).map(|nvcc| nvcc.to_string_lossy().into_owned());
            json!({ "version": files::name(folder), "path": folder.to_string_lossy(), "nvcc": nvcc, "libraries": libraries(folder) })
        };
        return print_json(json!({ "toolkits": installed.iter().map(describe).collect::<Vec<_>>() }));
    }
    if installed.is_empty() {
        say("no toolkit is installed; `cargo cudagen toolkit install` gets one");
    }
    installed.iter().try_for_each(|folder| {
        print(format!("{:<10}{}  {}", files::name(folder), folder.display(), libraries(folder).join(",")).trim_end())
    })
}

fn remove(env: &Environment, version: &str) -> Result<()> {
    let installed = installed_toolkits(env);
    let [folder] = installed.iter().filter(|folder| has_version(folder, version)).collect::<Vec<_>>()[..] else {
        return Err(Error::new(
            ErrorKind::Config,
            format!("`{version}` is not the version of exactly one installed toolkit"),
        )
        .list("installed", installed.iter().map(|folder| files::name(folder)))
        .fix("give a version as `cargo cudagen toolkit list` shows it"));
    };
    // Moved away first, so that an interrupted removal leaves no half toolkit to be found.
    let bin = files::temporary_dir(&folder.with_file_name(""))?;
    rename(folder, &bin.path().join("removed"))?;
    say(format_args!("removed CUDA {}", files::name(folder)));
    Ok(())
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    std::fs::rename(from, to).map_err(|error| files::failed("move", from, error))
}

fn install(env: &Environment, version: Option<&str>, with: &[String]) -> Result<PathBuf> {
    let mut wanted = with.iter().map(|name| package_of(name)).collect::<Result<Vec<_>>>()?;
    let driver = driver::detect(env).0.map(|driver| driver.cuda_version());
    let mut range = version_range(version, driver)?;
    let parent = toolkits_dir(env).ok_or_else(|| {
        Error::new(ErrorKind::Config, "there is no home folder to install to").fix("set CUDAGEN_HOME")
    })?;

    let present =
        version.and_then(|version| installed_toolkits(env).into_iter().find(|folder| has_version(folder, version)));
    if let Some(folder) = present.filter(|folder| nvcc_below(folder).is_some()) {
        if wanted.iter().all(|name| libraries(&folder).contains(name)) {
            say(format_args!("CUDA {} is installed already", files::name(&folder)));
            return Ok(folder);
        }
        range = format!("=={}", files::name(&folder));
    }
    loop {
        let staging = files::temporary_dir(&parent)?;
        let new = staging.path().join("new");
        let release = download(env, &new, &range, &wanted)?;
        let folder = parent.join(&release);
        // The same release is here already with other libraries, which must not get lost.
        let lost: Vec<_> = libraries(&folder).into_iter().filter(|name| !wanted.contains(name)).collect();
        if lost.is_empty() {
            if folder.exists() {
                rename(&folder, &staging.path().join("old"))?;
            }
            rename(&new, &folder)?;
            say(format_args!(
                "installed CUDA {release}; builds use it unless a variable or PATH leads to another nvcc"
            ));
            return Ok(folder);
        }
        if lost.len() == libraries(&folder).len() && wanted.is_empty() {
            say(format_args!("CUDA {release} is installed already"));
            return Ok(folder);
        }
        wanted.extend(lost);
    }
}

/// The name that `cuda-toolkit` has for the package with this library in it.
fn package_of(library: &str) -> Result<String> {
    let name = library.to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Error::new(ErrorKind::Config, format!("{library:?} is not a library's name"))
            .fix("write it as in `--with cublas,curand`"));
    }
    if let Some(shared) = ONLY_SHARED.iter().find(|family| name.starts_with(**family) && name.contains("_static")) {
        return Err(Error::new(ErrorKind::Config, format!("NVIDIA's wheels have no static library `{library}`"))
            .fix(format!("install `{shared}` and link it as a shared library, or get the toolkit from conda-forge or NVIDIA's installer")));
    }
    let family = ["cublas", "cufft", "cusolver", "npp", "nvrtc"].into_iter().find(|family| name.starts_with(family));
    Ok(family.unwrap_or(name.trim_end_matches("_static")).to_owned())
}

/// A version specifier for pip.
fn version_range(asked: Option<&str>, driver: Option<Version>) -> Result<String> {
    let older =
        "get CUDA 12 from conda-forge (`cuda-nvcc` and `cuda-cudart-dev`), your distribution or NVIDIA's installer";
    let Some(asked) = asked else {
        return match driver {
            None => Ok(format!(">={FIRST_WITH_NVCC}")),
            Some(driver) if driver >= FIRST_WITH_NVCC => Ok(format!(">={FIRST_WITH_NVCC},<{}.{}", driver.major, driver.minor + 1)),
            Some(driver) => Err(Error::new(ErrorKind::Tool, format!(
                "this machine's driver supports CUDA {driver}, and NVIDIA's wheels hold nvcc only from {FIRST_WITH_NVCC} on"
            ))
            .fix(format!("{older}; or update the driver; or, to build for other machines, name a version: `toolkit install 13.0`"))),
        };
    };
    match asked
        .split('.')
        .map(|number| number.parse::<u32>().ok().filter(|_| !number.starts_with('+')))
        .collect::<Option<Vec<_>>>()
    {
        Some(numbers) if numbers[0] < FIRST_WITH_NVCC.major => Err(Error::new(
            ErrorKind::Tool,
            format!("NVIDIA's wheels for CUDA {asked} hold no nvcc; they do from {FIRST_WITH_NVCC} on"),
        )
        .fix(older)),
        Some(numbers) if numbers.len() <= 4 => Ok(format!("=={asked}.*")),
        _ => Err(Error::new(ErrorKind::Config, format!("`{asked}` is not a version"))
            .fix("write it as in 13, 13.0 or 13.0.2")),
    }
}

/// Fills `folder` with a toolkit that was seen to work, and gives its release.
fn download(env: &Environment, folder: &Path, range: &str, libraries: &[String]) -> Result<String> {
    let parts = join(COMPILER.iter().copied().chain(libraries.iter().map(String::as_str)), ",");
    let packages: Vec<_> = [format!("cuda-toolkit[{parts}]{range}")]
        .into_iter()
        .chain(INSPECTORS.iter().map(|name| name.to_string()))
        .collect();
    wheels::download(env, folder, &packages, None)?;

    let about = |path: &PathBuf| {
        Some((
            files::name(path).strip_prefix("cuda_toolkit-")?.strip_suffix(".dist-info")?.to_owned(),
            path.join("METADATA"),
        ))
    };
    let found = files::children(folder).iter().find_map(about).zip(nvcc_below(folder));
    let ((release, metadata), nvcc) = found.ok_or_else(|| {
        Error::new(ErrorKind::Tool, "NVIDIA's packages for this platform hold no nvcc")
            .fix("use NVIDIA's installer, or conda-forge's `cuda-nvcc`")
    })?;
    // Installers only warn about a part that does not exist.
    let metadata = files::read_text(&metadata)?;
    let offered: Vec<_> = metadata.lines().filter_map(|line| line.strip_prefix("Provides-Extra: ")).collect();
    if let Some(unknown) = libraries.iter().find(|name| !offered.contains(&name.as_str())) {
        return Err(Error::new(
            ErrorKind::Config,
            format!("CUDA {release} has no part `{unknown}`, so nothing was installed"),
        )
        .fix(format!("choose among {}", offered.join(", "))));
    }
    let target = Target::detect(env);
    let toolkit = Toolkit::probe(env, &target, &nvcc, "the download")?;
    wheel::complete(toolkit.root())?;
    if target.is_msvc() {
        cudagen_link::libraries::Libraries::of(&toolkit).complete(env, &target)?;
    }
    files::write(&folder.join(LIBRARIES_FILE), libraries.join("\n"))?;
    Ok(release)
}

/// Puts another CPU's libraries where NVIDIA's own cross packages would.
fn add_target(env: &Environment, folder: &Path, cpu: &str) -> Result<()> {
    let root =
        |folder: &Path| files::children(&folder.join("nvidia")).into_iter().rfind(|below| below.join("lib").is_dir());
    let missing = || {
        Error::new(ErrorKind::Tool, format!("NVIDIA's packages for {cpu} hold no libraries"))
            .fix("use NVIDIA's own cross packages")
    };
    let target = root(folder).ok_or_else(missing)?.join("targets").join(if cpu == "aarch64" {
        "sbsa-linux"
    } else {
        "x86_64-linux"
    });
    let staging = files::temporary_dir(folder)?;
    let parts = join(["cudart".into()].into_iter().chain(libraries(folder)), ",");
    let packages = staging.path().join("packages");
    let new = staging.path().join("new");
    wheels::download(env, &packages, &[format!("cuda-toolkit[{parts}]=={}", files::name(folder))], Some(cpu))?;
    files::create_dir(&new)?;
    rename(&root(&packages).ok_or_else(missing)?.join("lib"), &new.join("lib"))?;
    // Once this folder exists, nvcc looks in it for headers too.
    files::link("../../include".as_ref(), &new.join("include"))?;
    files::create_dir(&target.with_file_name(""))?;
    files::remove_dir(&target)?;
    rename(&new, &target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_the_newest_that_the_driver_fully_supports() {
        let range = |asked, driver: Option<&str>| {
            version_range(asked, driver.and_then(Version::parse)).unwrap_or_else(|error| error.summary().to_owned())
        };
        assert_eq!(range(None, None), ">=13.0");
        assert_eq!(range(None, Some("13.2")), ">=13.0,<13.3");
        assert_eq!(range(Some("13.5"), Some("12.4")), "==13.5.*");
        assert!(range(None, Some("12.4")).contains("driver supports CUDA 12.4"));
        assert!(range(Some("12.6"), None).contains("hold no nvcc"));
        assert!(range(Some("13; rm"), None).contains("not a version"));
    }
}
