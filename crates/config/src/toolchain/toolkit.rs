//! One toolkit, described by its own nvcc.

use super::{Target, Version, stand_in};
use crate::arch::{Arch, Features};
use crate::variables::FOR_NVCC;
use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The name of the compiler's file.
pub const NVCC: &str = if cfg!(windows) { "nvcc.exe" } else { "nvcc" };

/// A CUDA toolkit. Compiler, headers and libraries all come from this one.
#[derive(Clone, Debug)]
pub struct Toolkit {
    nvcc: PathBuf,
    version: Version,
    root: PathBuf,
    include_dirs: Vec<PathBuf>,
    library_dirs: Vec<PathBuf>,
    origin: String,
    /// What nvcc needs to find its other parts, and words that followed its name in `CUDACXX` or `NVCC`.
    #[doc(hidden)]
    pub arguments: Vec<String>,
    #[doc(hidden)]
    pub supported: BTreeSet<Arch>,
    banner: String,
    tool_dirs: Vec<PathBuf>,
}

impl Toolkit {
    /// The compiler's path.
    pub fn nvcc(&self) -> &Path {
        &self.nvcc
    }

    /// The toolkit's release.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The folder that holds nvcc's `bin`, seen through links and wrapper scripts.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folders that hold the toolkit's headers.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// The folders that hold the toolkit's libraries, without the driver's stub.
    pub fn library_dirs(&self) -> &[PathBuf] {
        &self.library_dirs
    }

    /// Everything that this nvcc can compile for, lowest first.
    pub fn supported_architectures(&self) -> Vec<Arch> {
        self.supported.iter().copied().collect()
    }

    /// The setting or the place that led to this toolkit.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// One of the programs that ship with nvcc.
    #[doc(hidden)]
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
        self.tool_dirs.iter().map(|folder| folder.join(&file)).find(|path| path.is_file())
    }

    /// Changes whenever a part of the compiler does. Headers are tracked as inputs instead.
    #[doc(hidden)]
    pub fn identity(&self) -> String {
        let tools = ["nvcc", "cicc", "cudafe++", "ptxas", "fatbinary", "nvlink"].map(|name| self.tool(name));
        let others = [self.root.join("bin/nvcc.profile"), self.root.join("nvvm/libdevice/libdevice.10.bc")];
        let parts = tools.into_iter().flatten().chain(others).chain([self.nvcc.clone()]);
        parts.fold(format!("{}{:?}", self.banner, self.arguments), |all, path| all + "\n" + &files::tool_stamp(&path))
    }

    #[doc(hidden)]
    pub fn probe(env: &Environment, target: &Target, nvcc: &Path, origin: &str) -> Result<Self> {
        // nvcc finds its other parts relative to how it was called, so a link from elsewhere fails.
        let resolved = nvcc
            .canonicalize()
            .ok()
            .map(|real| files::tidy(&real))
            .filter(|real| real.with_file_name("nvcc.profile").is_file());
        let nvcc = resolved.filter(|_| !nvcc.with_file_name("nvcc.profile").is_file()).unwrap_or(nvcc.to_owned());
        let ask = |arguments: &[&str]| {
            let mut command = env.command(&nvcc);
            for name in FOR_NVCC {
                command.env_remove(name);
            }
            // These questions are none of the user's commands, so they are not counted.
            command.args(arguments).env(stand_in::INSIDE, "1");
            process::capture(&mut command).map(|finished| finished.output())
        };
        let banner = ask(&["--version"])?;
        let version = banner.split_once("release ").and_then(|(_, rest)| Version::parse(rest));
        let version = version.ok_or_else(|| {
            Error::new(ErrorKind::Toolchain, format!("{} does not answer `--version` as nvcc does", nvcc.display()))
                .detail(&banner)
        })?;
        let help = ask(&["--help"])?;
        let supported = supported(&ask(&["--list-gpu-code"])?, &help);
        if supported.is_empty() {
            return Err(Error::new(
                ErrorKind::Toolchain,
                format!("{} lists no architecture that it supports", nvcc.display()),
            ));
        }

        // Even where it then fails for lack of a host compiler, this prints nvcc's own settings.
        let settings = Settings(ask(&["--dryrun", "-E", "-x", "cu", "cudagen.cu"])?);
        let bin = settings.folder("_HERE_").unwrap_or_else(|| nvcc.with_file_name(""));
        let root = files::tidy(&bin.join(".."));
        let nvcc = if stand_in::is_ours(&nvcc) { bin.join(NVCC) } else { nvcc };
        // Nix keeps each part in a folder of its own, and lists them all.
        let list = env.get("CUDAToolkit_ROOT").filter(|list| list.contains(';')).unwrap_or_default();
        let mut parts: Vec<_> = list.split_terminator(';').map(|part| env.absolute(part)).collect();
        if !parts.iter().any(|part| nvcc.starts_with(part) || root.starts_with(part)) {
            parts.clear();
        }
        let layout = Layout { root: &root, target, parts: &parts };
        let mut include_dirs = layout.include_dirs(&settings);
        let of_parts = parts
            .iter()
            .map(|part| part.join("include"))
            .filter(|folder| folder.is_dir() && !include_dirs.contains(folder));
        let of_parts: Vec<_> = of_parts.collect();
        let arguments = of_parts.iter().map(|folder| format!("-I{}", folder.display())).collect();
        include_dirs.extend(of_parts);
        if !include_dirs.iter().any(|folder| folder.join("cuda_runtime.h").is_file()) {
            return Err(Error::new(
                ErrorKind::Toolchain,
                format!("the toolkit of {} has no cuda_runtime.h", nvcc.display()),
            )
            .list("looked in", include_dirs.iter().map(|folder| folder.display())));
        }
        let library_dirs = layout.library_dirs(&settings);
        let tool_dirs = [Some(bin), settings.folder("CICC_PATH"), Some(root.join("nvvm/bin"))];
        let tool_dirs = tool_dirs.into_iter().flatten().collect();
        let origin = origin.to_owned();
        Ok(Self { nvcc, version, root, include_dirs, library_dirs, origin, arguments, supported, banner, tool_dirs })
    }
}

/// `--list-gpu-code` leaves out the `a` and `f` targets, and old toolkits lack the option.
fn supported(listed: &str, help: &str) -> BTreeSet<Arch> {
    let named = |text: &str, separator| -> BTreeSet<Arch> {
        text.split(separator).filter_map(|word| Arch::parse(word.trim().strip_prefix("sm_")?)).into_set()
    };
    let plain = named(listed, '\n');
    let mut all = named(help, '\'');
    if !plain.is_empty() {
        all.retain(|arch| arch.features != Features::Plain && plain.contains(&Arch::plain(arch.capability)));
    }
    all.into_iter().chain(plain).into_set()
}

/// The `#$ NAME=value` lines of `nvcc --dryrun`.
struct Settings(String);

impl Settings {
    fn value(&self, name: &str) -> Option<&str> {
        let prefix = format!("#$ {name}=");
        self.0.lines().filter_map(|line| line.strip_prefix(&prefix)).next_back().map(str::trim)
    }

    fn folder(&self, name: &str) -> Option<PathBuf> {
        self.value(name).filter(|value| !value.is_empty()).map(|value| files::tidy(Path::new(value)))
    }

    /// The paths in a list of options. Not a shell's quoting: backslashes are Windows separators.
    fn folders(&self, name: &str) -> Vec<PathBuf> {
        let pieces = self.value(name).unwrap_or_default().split('"').enumerate();
        let words = pieces.flat_map(|(n, piece)| if n % 2 == 1 { vec![piece] } else { piece.split(' ').collect() });
        let options = ["-isystem", "-I", "-L", "/LIBPATH:"];
        let paths = words.map(|word| options.iter().find_map(|option| word.strip_prefix(option)).unwrap_or(word));
        paths.filter(|path| !path.is_empty()).map(|path| files::tidy(Path::new(path))).collect()
    }
}

/// Where packagers put things, for when the folders that nvcc names do not exist.
struct Layout<'a> {
    root: &'a Path,
    target: &'a Target,
    parts: &'a [PathBuf],
}

impl Layout<'_> {
    fn target_dirs(&self, below: &str) -> Vec<PathBuf> {
        let cpus = if self.target.cpu() == "aarch64" { vec!["sbsa", "aarch64"] } else { vec![self.target.cpu()] };
        cpus.into_iter().map(|cpu| self.root.join(format!("targets/{cpu}-linux/{below}"))).collect()
    }

    /// Debian keeps nvcc in `PREFIX/lib/nvidia-cuda-toolkit` and everything else in `PREFIX`.
    fn split_prefix(&self) -> Option<&Path> {
        self.root.ancestors().nth(2).filter(|_| self.root.ends_with("lib/nvidia-cuda-toolkit"))
    }

    fn include_dirs(&self, settings: &Settings) -> Vec<PathBuf> {
        let mut named = [settings.folders("INCLUDES"), settings.folders("SYSTEM_INCLUDES")].concat();
        named.retain(|folder| folder.is_dir());
        let has_headers = |folder: &PathBuf| folder.join("cuda_runtime.h").is_file();
        if named.iter().any(has_headers) {
            return named;
        }
        let mut usual = self.target_dirs("include");
        usual.push(self.root.join("include"));
        usual.extend(self.split_prefix().map(|prefix| prefix.join("include")));
        match usual.iter().find(|folder| has_headers(folder)) {
            Some(folder) => [folder.clone(), folder.join("cccl")].into_iter().filter(|path| path.is_dir()).collect(),
            None => [named, usual].concat(),
        }
    }

    fn library_dirs(&self, settings: &Settings) -> Vec<PathBuf> {
        let multiarch = format!("lib/{}-linux-gnu", self.target.cpu());
        let mut folders = self.target_dirs("lib");
        if !self.target.is_cross() {
            folders.splice(0..0, settings.folders("LIBRARIES"));
            folders.extend(["lib64", "lib", &multiarch].map(|name| self.root.join(name)));
        }
        folders.extend(self.target.is_windows().then(|| self.root.join("lib/x64")));
        folders.extend(self.split_prefix().map(|prefix| prefix.join(&multiarch)));
        folders.extend(self.parts.iter().map(|part| part.join("lib")));
        let mut seen = BTreeSet::new();
        let mut distinct = Vec::new();
        for folder in folders.into_iter().filter(|folder| !folder.ends_with("stubs")) {
            let Ok(real) = folder.canonicalize() else { continue };
            if seen.insert(real) {
                distinct.push(folder);
            }
        }
        distinct
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_folders_with_spaces_and_takes_the_last_setting() {
        let text = "#$ TOP=\n#$ TOP=/a b\n#$ INCLUDES=\"-I/a b//include\"  -I/c \"-isystem\" \"/d e\"\n";
        let settings = Settings(text.into());
        assert_eq!(settings.folder("TOP"), Some("/a b".into()));
        assert_eq!(settings.folders("INCLUDES"), ["/a b/include", "/c", "/d e"].map(PathBuf::from));
    }

    #[test]
    fn suffixed_targets_come_from_the_help_text() {
        let found = supported("sm_100\nsm_90\n", "Allowed: 'sm_100a','sm_90a','sm_101a','lto_90a', as in 'sm_52'");
        assert_eq!(cudagen_base::text::join(found, " "), "90 90a 100 100a");
    }
}
