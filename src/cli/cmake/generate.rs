//! `cargo cudagen cmake generate`

use super::modules::{self, Choices};
use super::needs::Needs;
use super::targets::{Target, Type};
use super::{MODULE, owned};
use crate::cli::{ToolkitChoice, say};
use crate::pipeline::Resolver;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::messages::Messages;
use cudagen_base::text::join;
use cudagen_base::{distinct, files};
use cudagen_cmake::text;
use cudagen_config::arch::{Available, Features, Requirement};
use cudagen_config::flags::Flags;
use cudagen_config::manifest::{self, Manifest};
use cudagen_config::sources::{self, Accept, Language};
use cudagen_config::{Kind, Settings};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const TEMPLATE: &str = include_str!("../../../CMakeLists.txt.in");
const CXX20_FOR_OLD_CMAKE: &str = "
# CMake before 3.25.2 does not know that nvcc has C++20.
if(NOT cuda_std_20 IN_LIST CMAKE_CUDA_COMPILE_FEATURES)
  list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
  set(CMAKE_CUDA20_COMPILE_FEATURES cuda_std_20)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
";

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// A package with cudagen modules, or a folder of .cu and .cpp files
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The folder to write CMakeLists.txt to [default: PATH]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// What to make of the sources [default: static, and an executable of each source that has a main]
    #[arg(long = "type", value_enum)]
    ty: Option<Type>,
    /// The project's name [default: the package's or the folder's]
    #[arg(long)]
    name: Option<String>,
    /// The project's default architectures [default: the manifest's, else auto]
    #[arg(long, value_name = "SPEC")]
    arch: Option<String>,
    /// Compile separable device code [default: where a source uses another's device code, or a kernel launches one]
    #[arg(long)]
    rdc: bool,
    #[command(flatten)]
    toolkit: ToolkitChoice,
}

pub(super) fn run(env: &Environment, messages: &Messages, arguments: &Arguments) -> Result<()> {
    let root = env.absolute(&arguments.path);
    if !root.is_dir() {
        return Err(Error::new(ErrorKind::Config, format!("{} is not a folder", root.display()))
            .fix("give the folder of the package or of the sources"));
    }
    let output = arguments.output.as_ref().map_or(root.clone(), |folder| env.absolute(folder));
    let path = manifest::in_folder(&root);
    let manifest = if path.is_file() { Manifest::read(&path)? } else { Manifest::default() };
    let package = files::read_text(&path).ok().and_then(|text| text.parse::<toml_edit::DocumentMut>().ok());
    let of_package = |key: &str| Some(package.as_ref()?.get("package")?.get(key)?.as_str()?.to_owned());
    let name = arguments.name.clone().or(of_package("name")).unwrap_or_else(|| files::name(&root));
    let name = join(name.split('-').map(cudagen_base::identifier::identifier), "-");
    let version = of_package("version").and_then(|text| semver::Version::parse(&text).ok());

    let overrides = arguments.toolkit.overrides(None, "")?;
    let resolver = Resolver { root: root.clone(), ..Resolver::new(env, messages, overrides) };
    let toolchain = resolver.toolchain(&[&manifest.shared.common])?;
    // The project is for other machines too, so this one's GPUs and variables stay out of it.
    let available = Available { gpus: Vec::new(), ..toolchain.available() };
    let spec = arguments.arch.clone().or(manifest.shared.common.arch.clone());
    let default = modules::select(spec.as_deref(), &available)?;

    let ty = arguments.ty.unwrap_or(Type::Static);
    let mut targets =
        Choices { resolver, available: &available, default: &default, ty, rdc: arguments.rdc }.targets(&manifest)?;
    if manifest.modules.is_empty() {
        targets = from_folder(&name, &root, arguments)?;
        if let Some(requires) = targets.first().and_then(|target| target.module.common.requires.clone()) {
            let own = default.satisfying(&Requirement::parse(&requires)?, &available)?.ok_or_else(|| {
                let summary = format!("the sources use instructions that need `{requires}`, which {default} lacks");
                Error::new(ErrorKind::Architecture, summary)
                    .fix("choose another `--arch`, or put those instructions behind `#if __CUDA_ARCH__ >= …`")
            })?;
            for target in targets.iter_mut().filter(|_| own.cmake() != default.cmake()) {
                target.architectures = Some(own.clone());
            }
        }
    }
    if targets.is_empty() {
        return Err(Error::new(ErrorKind::Config, "there is no module to make a CMake target of")
            .fix("give the folder of the sources instead"));
    }
    // CMake versions that refuse `90a` in the variable take it as a target's property.
    let suffixed = default.all().iter().any(|arch| arch.features() != Features::Plain);
    for target in targets.iter_mut().filter(|_| suffixed) {
        target.architectures.get_or_insert(default.clone());
    }

    let has_c = targets.iter().flat_map(|target| &target.sources).any(|path| Language::of(path) == Some(Language::C));
    let has_cxx20 = targets.iter().any(|target| target.module.common.std.as_deref() == Some("c++20"));
    let detect = [("ARCH", &spec), ("CUDA", &manifest.shared.common.cuda)]
        .into_iter()
        .filter_map(|(keyword, value)| Some(format!(" {keyword} {}", text::argument(value.as_ref()?))));
    files::create_dir(&output)?;
    let blanks = [
        ("NAME", name.clone()),
        (
            "VERSION",
            version.map_or("0.1.0".into(), |version| format!("{}.{}.{}", version.major, version.minor, version.patch)),
        ),
        ("LANGUAGES", if has_c { "C CXX CUDA" } else { "CXX CUDA" }.into()),
        ("DETECT_ARGUMENTS", detect.collect()),
        (
            "ARCHITECTURES",
            if suffixed { default.minimum().number().to_string() } else { default.cmake().replace(';', " ") },
        ),
        ("CXX20", if has_cxx20 { CXX20_FOR_OLD_CMAKE } else { "" }.into()),
        ("INSTALLED", join(targets.iter().map(|target| &target.module.name), " ")),
        ("TARGETS", targets.iter().map(|target| target.write(&name, &output)).collect::<Result<_>>()?),
    ];
    owned::write(&[(output.join("CMakeLists.txt"), &fill(&blanks)), (output.join("cmake/Cudagen.cmake"), MODULE)])?;
    say(format_args!("wrote {}; build it with `{}`", output.join("CMakeLists.txt").display(), super::BUILD));
    Ok(())
}

/// Fills the template's blanks in one pass, so that a blank's name inside a user's text stays as it is.
fn fill(blanks: &[(&str, String)]) -> String {
    let mut text = String::new();
    let mut rest = TEMPLATE;
    while let Some((before, after)) = rest.split_once('@') {
        let filled = blanks
            .iter()
            .find_map(|(name, value)| Some((value.as_str(), after.strip_prefix(name)?.strip_prefix('@')?)));
        let (value, next) = filled.unwrap_or(("@", after));
        text.extend([before, value]);
        rest = next;
    }
    text + rest
}

/// An executable for each source that has a `main`, and a library of the rest.
fn from_folder(name: &str, root: &Path, arguments: &Arguments) -> Result<Vec<Target>> {
    let mut module = Settings { name: name.to_owned(), kind: Kind::Static, ..Settings::default() };
    module.sources.entries = vec![".".into()];
    let all = sources::find(&module.sources, Accept::AnyLanguage, root)
        .map_err(|error| error.fix("give a folder with .cu or .cpp files, or a package with cudagen modules"))?
        .files;
    let headers: Vec<_> = sources::files_below(root)?
        .iter()
        .filter(|path| sources::is_header(path))
        .map(|path| files::relative(path, root))
        .collect();
    let needs = Needs::of(root, &all, &headers)?;
    module.rdc = arguments.rdc || needs.rdc;
    module.common.requires = needs.requires().map(str::to_owned);
    module.common.std = needs.cxx20.then(|| "c++20".into());
    module.common.flags = Flags::nvcc(needs.nvcc_flags);
    module.common.host_flags.extend(needs.openmp.then(|| "-fopenmp".to_owned()));
    module.library.link = needs.libraries.into_iter().map(str::to_owned).collect();
    let public = root.join("include").is_dir();
    let usual = if public {
        BTreeSet::from(["include".into()])
    } else {
        headers.iter().map(|path| path.with_file_name("")).collect()
    };
    module.common.include = distinct(usual.into_iter().chain(needs.include));
    module.library.headers = if public { Vec::new() } else { headers };

    let Needs { sources: all, mains, as_cuda, .. } = needs;
    let target = |module: &Settings, ty, sources: Vec<PathBuf>, own_libraries| Target {
        as_cuda: as_cuda.iter().filter(|path| sources.contains(path)).cloned().collect(),
        own_libraries,
        ..Target::new(module.clone(), root, ty, sources)
    };
    if mains.len() <= 1 && arguments.ty == Some(Type::Executable) || mains.len() == 1 && arguments.ty.is_none() {
        return Ok(vec![target(&module, Type::Executable, all, Vec::new())]);
    }
    let rest: Vec<_> = all.into_iter().filter(|path| !mains.contains(path)).collect();
    let own: Vec<_> = (!rest.is_empty()).then(|| name.to_owned()).into_iter().collect();
    let mut targets: Vec<_> = own
        .iter()
        .map(|_| {
            target(
                &module,
                arguments.ty.filter(|ty| *ty == Type::Shared).unwrap_or(Type::Static),
                rest.clone(),
                Vec::new(),
            )
        })
        .collect();
    for (path, stem) in mains.iter().zip(cudagen_config::plan::unique_names(&mains)) {
        module.name = format!("{name}-{stem}");
        targets.push(target(&module, Type::Executable, vec![path.clone()], own.clone()));
    }
    Ok(targets)
}
