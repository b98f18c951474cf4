//! `cargo cudagen cmake generate`

use super::targets::{Target, Type};
use super::{MODULE, owned};
use crate::arch::{Architectures, Available, Dialect, Features, Request, Requirement};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::messages::Messages;
use crate::base::text::join;
use crate::cli::{ToolkitChoice, say};
use crate::cmake::text;
use crate::config::manifest::{self, Manifest};
use crate::config::sources::{self, Accept, Language};
use crate::config::{Kind, Settings};
use crate::cpp::tokens;
use crate::pipeline::Resolver;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const TEMPLATE: &str = include_str!("../../../CMakeLists.txt.in");
/// The toolkit's libraries, by how their headers' names start.
const LIBRARIES: &[(&str, &str)] = &[
    ("cublasLt", "cublasLt"),
    ("cublas", "cublas"),
    ("cufft", "cufft"),
    ("curand.h", "curand"),
    ("cusolver", "cusolver"),
    ("cusparse", "cusparse"),
    ("nvrtc", "nvrtc"),
];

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
    /// Compile separable device code [default: where a source declares device code of another]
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
    let name = join(name.split('-').map(crate::base::identifier::identifier), "-");
    let version = of_package("version").and_then(|text| semver::Version::parse(&text).ok());

    let overrides = arguments.toolkit.overrides(None, "")?;
    let toolchain = Resolver::new(env, messages, overrides).toolchain(&[&manifest.shared.common])?;
    // The project is for other machines too, so this one's GPUs and variables stay out of it.
    let available = Available { gpus: Vec::new(), ..toolchain.available() };
    let select = |spec: Option<&str>| {
        let spec = spec.unwrap_or("auto").to_lowercase().replace("native", "auto");
        Architectures::select(&Request::parse(&spec, Dialect::Cudagen, "`arch`")?, &available)
    };
    let spec = arguments.arch.clone().or(manifest.shared.common.arch.clone());
    let default = select(spec.as_deref())?;

    let mut targets = Vec::new();
    for module in &manifest.modules {
        let module = &mut module.clone();
        module.common.include_dependencies(env, &root)?;
        let mut own = select(
            module
                .common
                .arch
                .as_deref()
                .filter(|_| module.common.arch != manifest.shared.common.arch)
                .or(spec.as_deref()),
        )
        .map(Some);
        if let (Ok(Some(selected)), Some(requires)) = (&own, &module.common.requires) {
            own = Requirement::parse(requires).and_then(|requirement| selected.satisfying(&requirement, &available));
        }
        match own.map_err(|error| module.blame(error))? {
            Some(own) if module.kind != Kind::Cmake => {
                let target = from_module(module, &root, arguments, (own.cmake() != default.cmake()).then_some(own));
                targets.push(target.map_err(|error| module.blame(error))?);
            }
            _ => messages.warn(format!(
                "module `{}` is left out: it is a CMake project already, or no architecture meets its `requires`",
                module.name
            )),
        }
    }
    if manifest.modules.is_empty() {
        targets = from_folder(&name, &root, arguments)?;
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
        ("INSTALLED", join(targets.iter().map(|target| &target.module.name), " ")),
        ("TARGETS", targets.iter().map(|target| target.write(&name, &root, &output)).collect::<Result<_>>()?),
    ];
    owned::write(&[(output.join("CMakeLists.txt"), &fill(&blanks)), (output.join("cmake/Cudagen.cmake"), MODULE)])?;
    say(format_args!(
        "wrote {}; build it with `cmake -S . -B build && cmake --build build`",
        output.join("CMakeLists.txt").display()
    ));
    Ok(())
}

/// Fills the template's blanks in one pass, so that a blank's name inside a user's text stays as it is.
fn fill(blanks: &[(&str, String)]) -> String {
    let (mut text, mut rest) = (String::new(), TEMPLATE);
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

fn from_module(
    module: &Settings,
    root: &Path,
    arguments: &Arguments,
    architectures: Option<Architectures>,
) -> Result<Target> {
    module.validate()?;
    let mut module = Settings { rdc: module.rdc || arguments.rdc, ..module.clone() };
    module.library.headers = sources::headers(&module.library.headers, root)?.files;

    let sources = sources::find(&module.sources, module.accepted_sources(), root)?.files;
    Ok(Target { ty: arguments.ty.unwrap_or(Type::Static), sources, architectures, own_libraries: Vec::new(), module })
}

/// Whether a header has a `__device__` function with no body, which some source must then define for the others.
fn declares_device_function(words: &[&str]) -> bool {
    words
        .split_inclusive(|word| matches!(*word, ";" | "{"))
        .any(|part| part.contains(&"__device__") && part.ends_with(&[")", ";"]) && !part.contains(&"="))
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
    let (mut mains, mut libraries) = (Vec::new(), BTreeSet::new());
    for path in all.iter().chain(&headers) {
        let text = files::read_text(&root.join(path))?;
        let words: Vec<_> = tokens::split(&text).into_iter().map(|token| token.text).collect();
        mains.extend(
            (all.contains(path) && words.windows(3).any(|three| matches!(three, ["int" | "auto", "main", "("])))
                .then(|| path.clone()),
        );
        module.rdc |=
            arguments.rdc || words.windows(2).any(|two| matches!(two, ["extern", "__device__" | "__constant__"]));
        module.rdc |= headers.contains(path) && declares_device_function(&words);
        libraries.extend(words.contains(&"cuInit").then(|| "cuda".to_owned()));
        let included = words
            .iter()
            .filter(|word| word.starts_with('#') && word.contains("include"))
            .filter_map(|line| line.split(['<', '"']).nth(1));
        libraries.extend(
            included
                .filter_map(|header| LIBRARIES.iter().find(|(start, _)| header.starts_with(start)))
                .map(|(_, name)| name.to_string()),
        );
    }
    module.library.link = libraries.into_iter().collect();
    let public = root.join("include").is_dir();
    module.common.include = if public {
        vec!["include".into()]
    } else {
        Vec::from_iter(headers.iter().map(|path| path.with_file_name("")).collect::<BTreeSet<_>>())
    };
    module.library.headers = if public { Vec::new() } else { headers };

    let target = |module: &Settings, ty, sources, own_libraries| Target {
        module: module.clone(),
        ty,
        sources,
        architectures: None,
        own_libraries,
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
    for (path, stem) in mains.iter().zip(crate::plan::unique_names(&mains)) {
        module.name = format!("{name}-{stem}");
        targets.push(target(&module, Type::Executable, vec![path.clone()], own.clone()));
    }
    Ok(targets)
}
