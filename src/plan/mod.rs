//! Decides what to run for a module and where each result goes. Nothing here does I/O.

pub(crate) mod flags;
pub(crate) mod quoting;

use crate::arch::Architectures;
use crate::base::error::{Error, ErrorKind, Result};
use crate::config::sources::Language;
use crate::config::{Kind, Launcher, Module};
use crate::toolchain::Target;
use flags::Profile;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Where a module's results go.
#[derive(Clone, Debug)]
pub(crate) struct Outputs {
    /// For one result for each source, and for what a link step needs.
    pub folder: PathBuf,
    /// For the module's single result, where the user named it.
    pub file: Option<PathBuf>,
    pub bindings: Option<PathBuf>,
    /// The static library's name, without `lib` and `.a`.
    pub library: String,
}

#[derive(Debug)]
pub(crate) struct Source {
    /// As nvcc is given it.
    pub path: String,
    /// A Rust name that no other source of the module has.
    pub name: String,
    pub language: Language,
    /// Everything but the architectures, the action, the input and the outputs.
    pub flags: Vec<String>,
    pub output: PathBuf,
}

/// The step that joins the sources' device code.
#[derive(Debug)]
pub(crate) struct DeviceLink {
    pub flags: Vec<String>,
    pub output: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub module: Module,
    pub architectures: Architectures,
    pub gencode: Vec<String>,
    pub user_flags: Vec<String>,
    pub sources: Vec<Source>,
    pub device_link: Option<DeviceLink>,
    pub archive: Option<PathBuf>,
    pub outputs: Outputs,
    /// Whether an edit may be compiled apart from the rest of its source.
    pub incremental: bool,
}

impl Plan {
    /// Whether the sources' signatures are needed.
    pub fn is_described(&self) -> bool {
        self.outputs.bindings.is_some() && self.module.kind != Kind::Ptx
    }
}

pub(crate) struct Planner<'a> {
    pub root: &'a Path,
    pub target: &'a Target,
    pub profile: &'a Profile,
}

impl Planner<'_> {
    pub fn plan(&self, module: &Module, files: &[PathBuf], selected: &Architectures, outputs: Outputs) -> Result<Plan> {
        let architectures = built_for(module, selected)?;
        let user_flags = flags::user_flags(module)?;
        let all_cuda = flags::values_of(&user_flags, "-x", "--x").iter().any(|language| language == "cu");
        let linked = module.links_device_code() && module.kind != Kind::Ptx;
        let extension = match module.kind {
            Kind::Static if self.target.is_msvc() => "obj",
            Kind::Static => "o",
            kind => kind.name(),
        };
        let in_folder = |name: &str| outputs.folder.join(format!("{name}.{extension}"));
        let result =
            |name: &str, is_final: bool| outputs.file.clone().filter(|_| is_final).unwrap_or_else(|| in_folder(name));

        let mut sources = Vec::new();
        for (path, name) in files.iter().zip(unique_names(files)) {
            let language = if all_cuda { Language::Cuda } else { language(path, module.kind)? };
            let flags = flags::common(module, &user_flags, language, self.profile, self.target);
            let output = result(&name, module.kind != Kind::Static && !linked);
            sources.push(Source { path: quoting::input(path, self.root)?, name, language, flags, output });
        }
        let has_device_code = sources.iter().any(|source| source.language == Language::Cuda);
        let device_link = (linked && has_device_code).then(|| DeviceLink {
            flags: self.device_link_flags(module, &architectures, &user_flags),
            // No source's name has a hyphen.
            output: result("device-link", module.kind == Kind::Fatbin),
        });
        let archive = (module.kind == Kind::Static).then(|| {
            let name = if self.target.is_msvc() {
                format!("{}.lib", outputs.library)
            } else {
                format!("lib{}.a", outputs.library)
            };
            outputs.file.clone().unwrap_or_else(|| outputs.folder.join(name))
        });
        let gencode = flags::images(module, &architectures);
        let has_launchers = module.kind == Kind::Fatbin && module.launcher == Launcher::Cudarc;
        Ok(Plan {
            incremental: has_launchers && module.incremental.unwrap_or(self.profile.is_dev),
            module: module.clone(),
            architectures,
            gencode,
            user_flags,
            sources,
            device_link,
            archive,
            outputs,
        })
    }

    fn device_link_flags(&self, module: &Module, architectures: &Architectures, user: &[String]) -> Vec<String> {
        let mut flags = vec!["-dlink".to_owned()];
        flags.extend(module.lto.then(|| "-dlto".to_owned()));
        flags.extend(architectures.gencode());
        flags.push(match module.kind {
            Kind::Fatbin => "-fatbin".to_owned(),
            _ => quoting::for_host_compiler(flags::object_flag(self.profile, self.target)),
        });
        flags.extend(flags::without_language(user).cloned());
        flags
    }
}

/// The images that a module of this kind can have of the selected ones.
pub(crate) fn built_for(module: &Module, selected: &Architectures) -> Result<Architectures> {
    match module.kind {
        Kind::Ptx => Ok(selected.lowest_as_ptx()),
        Kind::Fatbin | Kind::Static if module.links_device_code() => selected.without_ptx().ok_or_else(|| {
            Error::new(
                ErrorKind::Architecture,
                format!("a device link (`rdc`, `lto`) gives machine code only, but only PTX is selected: {selected}"),
            )
            .fix(format!("select machine code, as in CUDAGEN_ARCH={}", selected.lowest()))
        }),
        _ => Ok(selected.clone()),
    }
}

fn language(path: &Path, kind: Kind) -> Result<Language> {
    match Language::of(path) {
        Some(language) if language == Language::Cuda || kind == Kind::Static => Ok(language),
        Some(_) => Err(Error::new(
            ErrorKind::Input,
            format!("{} is host code, which a {} module cannot hold", path.display(), kind.name()),
        )
        .fix("set `kind = \"static\"`; or, if it is CUDA under another ending, add `flags = [\"-x\", \"cu\"]`")),
        None => {
            Err(Error::new(ErrorKind::Input, format!("{} is not a .cu, .cpp, .cc, .cxx or .c file", path.display()))
                .fix("leave it out of the sources; headers are found and watched without being listed"))
        }
    }
}

/// Each file's base name; where several share one, with as much of the path as tells them apart.
pub(crate) fn unique_names(files: &[PathBuf]) -> Vec<String> {
    let name = |path: &PathBuf, folders: usize, with_extension: bool| {
        let whole = if with_extension { path.clone() } else { path.with_extension("") };
        let parts: Vec<_> = whole.iter().map(|part| part.to_string_lossy()).collect();
        crate::base::identifier::identifier(&parts[parts.len().saturating_sub(folders + 1)..].join("_"))
    };
    let mut names: Vec<_> = files.iter().map(|path| name(path, 0, false)).collect();
    let deepest = files.iter().map(|path| path.iter().count()).max().unwrap_or(0);
    for round in 1..=deepest + 1 {
        // Case is ignored, because constants are upper case and some file systems ignore it too.
        let mut users = BTreeMap::<_, Vec<_>>::new();
        names.iter().enumerate().for_each(|(index, name)| users.entry(name.to_uppercase()).or_default().push(index));
        for clashing in users.values().filter(|indices| indices.len() > 1) {
            for (number, &index) in clashing.iter().enumerate() {
                names[index] = match round.cmp(&deepest) {
                    std::cmp::Ordering::Less => name(&files[index], round, false),
                    std::cmp::Ordering::Equal => name(&files[index], round, true),
                    std::cmp::Ordering::Greater => format!("{}_{}", names[index], number + 1),
                };
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn sources_with_one_base_name_get_different_names() {
        let files = ["k/a/x.cu", "k/b/x.cu", "k/y.cu", "z.cu", "z.cpp", "2d-blur.cu", "m-n.cu", "M_N.cu"];
        let names = super::unique_names(&files.map(Into::into));
        assert_eq!(names, ["a_x", "b_x", "y", "z_cu", "z_cpp", "_2d_blur", "m_n_cu_1", "M_N_cu_2"]);
    }
}
