//! `cargo cudagen new`

use super::{say, source};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::shell::Shell;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The project's folder
    path: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Options {
    #[arg(long, value_enum, default_value_t = Template::Kernel)]
    pub template: Template,
    /// The package's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
    /// Where the project gets cudagen from [default: where this command came from]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    cudagen: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Template {
    /// Kernels that Rust launches through typed methods
    Kernel,
    /// CUDA host code behind extern "C" functions
    Static,
    /// A Rust crate over a CMake library
    Cmake,
    /// A CMake program that calls a Rust crate
    CmakeApp,
}

macro_rules! template_file {
    ($folder:literal, $path:literal) => {
        ($path, include_str!(concat!("../../templates/", $folder, "/", $path)))
    };
}

const BUILD_SCRIPT: (&str, &str) = template_file!("common", "build.rs");
const IGNORE: (&str, &str) = (".gitignore", include_str!("../../templates/common/gitignore"));

impl Template {
    fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Kernel => &[
                template_file!("kernel", "Cargo.toml.in"),
                template_file!("kernel", "kernels/saxpy.cu"),
                template_file!("kernel", "src/main.rs"),
                BUILD_SCRIPT,
                IGNORE,
            ],
            Self::Static => &[
                template_file!("static", "Cargo.toml.in"),
                template_file!("static", "cuda/saxpy.cu"),
                template_file!("static", "src/main.rs"),
                BUILD_SCRIPT,
                IGNORE,
            ],
            Self::Cmake => &[
                template_file!("cmake", "Cargo.toml.in"),
                template_file!("cmake", "native/CMakeLists.txt"),
                template_file!("cmake", "native/include/ops.h"),
                (
                    "native/src/saxpy.cu",
                    concat!("#include \"ops.h\"\n\n", include_str!("../../templates/static/cuda/saxpy.cu")),
                ),
                template_file!("static", "src/main.rs"),
                BUILD_SCRIPT,
                IGNORE,
            ],
            Self::CmakeApp => &[
                template_file!("cmake-app", "CMakeLists.txt.in"),
                template_file!("cmake-app", "src/main.cu"),
                template_file!("cmake-app", "rust/Cargo.toml.in"),
                template_file!("cmake-app", "rust/src/lib.rs"),
                ("rust/cuda/saxpy.cu", include_str!("../../templates/static/cuda/saxpy.cu")),
                ("rust/build.rs", BUILD_SCRIPT.1),
                (".gitignore", "/build\n/rust/target\n"),
            ],
        }
    }
}

impl Options {
    /// Each file's path and text. Only `.in` files have blanks to fill.
    pub fn render(&self, env: &Environment, name: &str) -> Result<Vec<(&'static str, String)>> {
        let dependency = source::dependency(env, self.cudagen.as_deref())?.to_string();
        let render = |(path, text): &(&'static str, &str)| match path.strip_suffix(".in") {
            Some(path) => (path, text.replace("@NAME@", name).replace("@CUDAGEN@", &dependency)),
            None => (*path, text.to_string()),
        };
        let module =
            (self.template == Template::CmakeApp).then(|| ("cmake/Cudagen.cmake", super::cmake::module_text()));
        Ok(self.template.files().iter().map(render).chain(module).collect())
    }
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    create(env, &env.absolute(&arguments.path), &arguments.options)?;
    let is_cmake = arguments.options.template == Template::CmakeApp;
    let build = if is_cmake { super::cmake::BUILD } else { "cargo run" };
    let enter = format!("cd {}", Shell::HOST.quote(&arguments.path.to_string_lossy()));
    say(format_args!("next: {}", Shell::HOST.sequence(&[&enter, build])));
    Ok(())
}

pub(super) fn create(env: &Environment, folder: &Path, options: &Options) -> Result<()> {
    let name = package_name(options.name.clone().unwrap_or_else(|| files::name(folder)))?;
    let mut rendered = options.render(env, &name)?;
    rendered.retain(|(path, _)| *path != IGNORE.0 || !exists(&folder.join(path)));
    let taken: Vec<_> = rendered.iter().map(|(path, _)| folder.join(path)).filter(|path| exists(path)).collect();
    if !taken.is_empty() {
        return Err(Error::new(
            ErrorKind::Config,
            "nothing was written, because some of the project's files exist already",
        )
        .list("they are", taken.iter().map(|path| path.display()))
        .fix("choose another folder; to add CUDA to an existing package, run `cargo cudagen init` in it"));
    }
    for (path, mut text) in rendered {
        if path.ends_with("Cargo.toml") && is_inside_workspace(folder) {
            text += "\n# To join the workspace above, remove this table and the profile, and add the package to its `members`.\n[workspace]\n";
        }
        create_file(&folder.join(path), &text)?;
    }
    say(format_args!("created `{name}` in {}", folder.display()));
    Ok(())
}

pub(super) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Fails rather than replace a file, even one that appeared a moment ago.
pub(super) fn create_file(path: &Path, text: &str) -> Result<()> {
    files::create_dir(&path.with_file_name(""))?;
    let written =
        std::fs::File::create_new(path).and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
    written.map_err(|error| files::failed("create", path, error))
}

fn package_name(name: String) -> Result<String> {
    let as_crate = name.replace('-', "_");
    let taken = ["cudagen", "cudarc", "build", "deps", "examples", "incremental", "test", "std", "core"];
    if name.starts_with('-')
        || cudagen_base::identifier::identifier(&as_crate) != as_crate
        || taken.contains(&name.as_str())
    {
        return Err(Error::new(ErrorKind::Config, format!("{name:?} cannot be the name of this package"))
            .fix("give `--name` one of ASCII letters, digits, `-` and `_` that starts with a letter and that Rust does not reserve"));
    }
    Ok(name)
}

/// Cargo refuses to build a package inside a workspace that does not list it.
pub(super) fn is_inside_workspace(folder: &Path) -> bool {
    let manifests = folder.ancestors().skip(1).filter_map(|above| files::read_text(&above.join("Cargo.toml")).ok());
    manifests
        .filter_map(|text| text.parse::<toml_edit::DocumentMut>().ok())
        .any(|manifest| manifest.contains_key("workspace"))
}
