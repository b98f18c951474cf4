//! One target of a generated CMake project.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_cmake::text;
use cudagen_config::arch::Architectures;
use cudagen_config::flags::Opt;
use cudagen_config::plan::quoting::{for_host_compiler, for_preprocessor};
use cudagen_config::sources::Language;
use cudagen_config::{Cudart, DeviceLinking, Kind, Settings};
use cudagen_link::runtimes;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// NVIDIA's libraries that FindCUDAToolkit has no target for.
const NOT_IN_TOOLKIT: &[&str] = &["cudnn", "nccl", "cutensor"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Type {
    Static,
    Shared,
    Executable,
}

pub(super) struct Target {
    /// The settings, in which `headers` lists the files to install.
    pub module: Settings,
    /// The folder where the module's relative paths start.
    pub root: PathBuf,
    pub ty: Type,
    pub sources: Vec<PathBuf>,
    /// The sources that are CUDA under another ending.
    pub as_cuda: Vec<PathBuf>,
    /// The target's own architectures, where they are not the project's.
    pub architectures: Option<Architectures>,
    pub own_libraries: Vec<String>,
    /// The C++ that follows a source's own text, by the source's whole path.
    pub instances: BTreeMap<PathBuf, String>,
    /// Whether its users go without its macros, because they have been given those that they do not set themselves.
    pub keeps_macros: bool,
    /// Whether its device code joins the device link of a target that uses it.
    pub leaves_device_link: bool,
}

/// One command, on one line where it fits. Nothing where there are no items.
fn command(name: &str, head: &str, items: &[String]) -> String {
    let line = format!("{name}({head} {})\n", items.join(" "));
    match items.len() {
        0 => String::new(),
        _ if line.len() <= 100 => line,
        _ => format!("{name}({head}\n  {})\n", items.join("\n  ")),
    }
}

impl Target {
    pub fn new(module: Settings, root: &Path, ty: Type, sources: Vec<PathBuf>) -> Self {
        Self {
            module,
            root: root.to_owned(),
            ty,
            sources,
            as_cuda: Vec::new(),
            architectures: None,
            own_libraries: Vec::new(),
            instances: BTreeMap::new(),
            keeps_macros: false,
            leaves_device_link: false,
        }
    }

    /// A path of the module as the project in `output` names it.
    fn place(&self, path: &Path, output: &Path) -> Result<String> {
        let path = text::path(&files::path_between(output, &files::tidy(&self.root.join(path))));
        if path.contains([';', '>', '\\']) || path.contains("$<") {
            return Err(Error::new(ErrorKind::Config, format!("CMake cannot use the path {path:?}"))
                .fix("rename it, leaving out `;`, `>`, `$<` and `\\`"));
        }
        Ok(path)
    }

    /// The same path from the root, for use inside a quoted argument.
    fn whole_place(&self, path: &Path, output: &Path) -> Result<String> {
        let place = text::escaped(&self.place(path, output)?);
        Ok(if Path::new(&place).is_absolute() { place } else { format!("${{PROJECT_SOURCE_DIR}}/{place}") })
    }

    /// The files to compile, as arguments. A source with instances gives way to a file that includes it, and `text`
    /// gets the command that writes that file. It goes into the build folder, where no `sources` pattern finds it.
    fn compiled_files(&self, output: &Path, text: &mut String) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        for (source, stem) in self.sources.iter().zip(cudagen_config::plan::unique_names(&self.sources)) {
            let Some(instances) = self.instances.get(&files::tidy(&self.root.join(source))) else {
                arguments.push(text::argument(&self.place(source, output)?));
                continue;
            };
            let file = format!("\"${{PROJECT_BINARY_DIR}}/instances/{}/{stem}.cu\"", self.module.name);
            let code = text::escaped(instances).replace(r"\n", "\n");
            let include = format!("#include \\\"{}\\\"", self.whole_place(source, output)?);
            *text += &format!("file(GENERATE OUTPUT {file} CONTENT \"\n{include}\n{code}\")\n");
            arguments.push(file);
        }
        Ok(arguments)
    }

    pub fn write(&self, project: &str, output: &Path) -> Result<String> {
        let module = &self.module;
        let name = &self.module.name;
        let place = |path: &PathBuf| self.place(path, output);
        let places =
            |paths: &[PathBuf]| paths.iter().map(|path| Ok(text::argument(&place(path)?))).collect::<Result<Vec<_>>>();
        let is_ptx = module.kind == Kind::Ptx;
        let is_program = self.ty == Type::Executable && module.kind != Kind::Ptx;
        let scope = format!("{name} {}", if is_program { "PRIVATE" } else { "PUBLIC" });

        let mut text = String::from("\n");
        let compiled = self.compiled_files(output, &mut text)?;
        if is_program {
            text += &command("add_executable", name, &compiled);
        } else {
            let ty = if is_ptx {
                "OBJECT"
            } else if self.ty == Type::Shared {
                "SHARED"
            } else {
                "STATIC"
            };
            text += &command("add_library", &format!("{name} {ty}"), &compiled);
            text += &format!("add_library({project}::{name} ALIAS {name})\n");
        }
        if !self.as_cuda.is_empty() {
            text += &format!(
                "set_source_files_properties({} PROPERTIES LANGUAGE CUDA)\n",
                places(&self.as_cuda)?.join(" ")
            );
        }
        let year = module.common.std.as_deref().unwrap_or("c++17").trim_start_matches("c++");
        text += &command(
            "target_compile_features",
            &scope,
            &[format!("cxx_std_{year}"), format!("{}cuda_std_{year}", if is_program { "" } else { "PRIVATE " })],
        );
        text += &command("set_target_properties", &format!("{name} PROPERTIES"), &self.properties(is_program));

        let mut folders = Vec::new();
        for folder in &module.common.include {
            let whole = self.whole_place(folder, output)?;
            folders.push(format!("\"$<BUILD_INTERFACE:{}>\"", whole.trim_end_matches("/.")));
        }
        folders.extend((!is_program).then(|| "\"$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>\"".to_owned()));
        text += &command("target_include_directories", &scope, &folders);
        text += &self.flags(&if self.keeps_macros { format!("{name} PRIVATE") } else { scope.clone() })?;
        text += &command("target_link_libraries", &scope, &self.libraries());
        text += &self.link_options(&scope);

        if !is_program {
            let names: BTreeSet<_> = module.library.headers.iter().map(|path| path.file_name()).collect();
            if names.len() < module.library.headers.len() {
                // Headers of one name keep their folders, or one would replace the other.
                for header in &module.library.headers {
                    let folder = text::escaped(&text::path(header.parent().unwrap_or(header)));
                    text += &format!(
                        "install(FILES {} DESTINATION \"${{CMAKE_INSTALL_INCLUDEDIR}}/{folder}\")\n",
                        text::argument(&place(header)?)
                    );
                }
            } else if !names.is_empty() {
                text += &command(
                    "install",
                    "FILES",
                    &[places(&module.library.headers)?, vec!["TYPE INCLUDE".into()]].concat(),
                );
            }
            for folder in
                module.common.include.iter().filter(|folder| folder.ends_with("include") && folder.is_relative())
            {
                text += &format!("install(DIRECTORY {} TYPE INCLUDE)\n", text::argument(&(place(folder)? + "/")));
            }
        }
        Ok(text)
    }

    fn properties(&self, is_program: bool) -> Vec<String> {
        let module = &self.module;
        let resolves = module.device_linking() != DeviceLinking::None
            && module.kind != Kind::Ptx
            && !is_program
            && !self.leaves_device_link
            && self.ty == Type::Static;
        let switches = [
            ("POSITION_INDEPENDENT_CODE", !is_program),
            ("CUDA_PTX_COMPILATION", module.kind == Kind::Ptx),
            ("CUDA_SEPARABLE_COMPILATION", module.device_linking() != DeviceLinking::None),
            // So that a program with no CUDA code of its own can link it.
            ("CUDA_RESOLVE_DEVICE_SYMBOLS", resolves && module.sources.entries != [PathBuf::from(".")]),
        ];
        let mut properties: Vec<_> =
            switches.iter().filter(|(_, on)| *on).map(|(name, _)| format!("{name} ON")).collect();
        match module.library.cudart {
            Cudart::Static => {}
            other => properties.push(format!("CUDA_RUNTIME_LIBRARY {}", other.in_cmake())),
        }
        match &self.architectures {
            Some(own) if module.kind == Kind::Ptx => {
                properties.push(format!("CUDA_ARCHITECTURES {}", own.lowest_as_ptx().cmake()))
            }
            Some(own) => properties.push(format!("CUDA_ARCHITECTURES {}", text::argument(&own.cmake()))),
            None => {}
        }
        properties
    }

    fn flags(&self, scope: &str) -> Result<String> {
        let module = &self.module;
        let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.=".contains(c));
        module.common.flags.refuse_reserved()?;
        // nvcc reads commas and shell syntax in other values, so those need their own spelling for it.
        let (plain, others): (Vec<_>, Vec<_>) =
            module.common.macro_options().partition(|option| option.starts_with("-D") && is_plain(option));
        let definitions: Vec<_> = plain.iter().map(|option| option[2..].to_owned()).collect();

        let mut for_nvcc = for_preprocessor(others.clone());
        for_nvcc.extend(module.common.host_flags.iter().map(|flag| for_host_compiler(flag)));
        for_nvcc.extend(module.common.flags.arguments().map(str::to_owned));
        let has_host_sources = self.sources.iter().any(|path| Language::of(path) != Some(Language::Cuda));
        let for_host = if has_host_sources { [others, module.common.host_flags.clone()].concat() } else { Vec::new() };
        let lists =
            [("CUDA", for_nvcc), ("C,CXX", for_host)].into_iter().filter(|(_, arguments)| !arguments.is_empty());
        let options: Vec<_> = lists.map(|(languages, arguments)| text::options_for(languages, &arguments)).collect();
        Ok(command("target_compile_definitions", scope, &definitions)
            + &command("target_compile_options", &format!("{} PRIVATE", module.name), &options))
    }

    fn link_options(&self, scope: &str) -> String {
        let common = &self.module.common;
        let name = &self.module.name;
        let host_flags = common.host_flags.iter().cloned().chain(common.flags.handed_on(Opt::CompilerOptions));
        // A flag such as `-fopenmp` brings its library only if the link has it too.
        let for_host_link = |flag: String| text::in_expression_of("HOST_LINK", &flag);
        let options: Vec<_> = host_flags.filter(|flag| runtimes::calls_for_library(flag)).map(for_host_link).collect();
        let mut text = command("target_link_options", scope, &options);
        if self.module.library.whole_archive && self.ty == Type::Static && self.module.kind == Kind::Static {
            let add = |option: String| format!("  target_link_options({name} INTERFACE \"$<HOST_LINK:{option}>\")\n");
            let file = format!("$<TARGET_FILE:{name}>");
            text += &format!(
                "if(MSVC)\n{}else()\n{}endif()\n",
                add(format!("/WHOLEARCHIVE:{file}")),
                add(format!("-Wl$<COMMA>--whole-archive$<COMMA>{file}$<COMMA>--no-whole-archive"))
            );
        }
        text
    }

    fn libraries(&self) -> Vec<String> {
        let runtime = self.module.library.cudart.library();
        let named = self.module.library.link.iter().map(|name| if name == "cuda" { "cuda_driver" } else { name });
        let toolkit = named
            .chain(runtime.filter(|_| self.module.kind != Kind::Ptx))
            .map(|name| if NOT_IN_TOOLKIT.contains(&name) { name.to_owned() } else { format!("CUDA::{name}") });
        // A C++ link brings the mathematical functions along, and a link of C alone does not.
        let is_all_c = self.sources.iter().all(|path| Language::of(path) == Some(Language::C));
        let mathematics = is_all_c.then(|| "$<$<PLATFORM_ID:Linux>:m>".to_owned());
        self.own_libraries.iter().cloned().chain(toolkit).chain(mathematics).collect()
    }
}
