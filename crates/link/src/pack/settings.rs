//! A module's settings as a table of text, by which a pack is matched with a build.
//!
//! Indexes store this text, so the spelling of a setting never changes. A setting that has its default is left out,
//! and so a key that a later release adds does not make the earlier packs stale.

use super::Anchors;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::shell::Shell;
use cudagen_base::switch;
use cudagen_base::text::join;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::sources::{self, Accept};
use cudagen_config::toolchain::Target;
use cudagen_config::variables::{CLOCK, FOR_NVCC, NAMING_NVCC, OF_HOST_COMPILER, read_by_nvcc};
use cudagen_config::{
    Bindings, CmakeProject, Common, Cudart, DeviceLinking, Enums, HostLibrary, Launcher, Load, Module, Product,
    SourcePatterns, dependency,
};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub type Settings = BTreeMap<String, String>;

const FOR_HOST_CODE: &[&str] = &["CFLAGS", "CXXFLAGS", "CXXSTDLIB", "CC_SHELL_ESCAPED_FLAGS"];
const FOR_CMAKE: &[&str] = &["CUDAFLAGS", "ASMFLAGS", "FFLAGS", "LDFLAGS", "CMAKE_TOOLCHAIN_FILE"];

/// The module's git dependencies must not have been added to its `include` yet.
pub fn of(module: &Module, env: &Environment, root: &Path, anchors: &Anchors) -> Result<Settings> {
    let mut table = Table { settings: Settings::new(), anchors };
    table.add("kind", [module.product.kind().name()]);
    table.add_common(&module.common);
    table.add_switch("rdc", module.product.device_linking() == DeviceLinking::Relocatable);
    table.add_switch("lto", module.product.device_linking() == DeviceLinking::Optimised);
    match &module.product {
        Product::Fatbin { sources, bindings, launchers, .. } => {
            table.add_sources(sources, Accept::CudaOnly, root)?;
            table.add_bindings(bindings);
            table.add("launcher", (launchers.launcher == Launcher::None).then_some("none"));
            table.add("launcher", (launchers.launcher == Launcher::Driver).then_some("driver"));
            table.add("cudarc-path", &launchers.cudarc_path);
            table.add("runtime", &launchers.runtime);
            table.add("incremental", launchers.has_public_images.then_some("false"));
        }
        Product::Ptx { sources, relocatable, bindings } => {
            table.add_sources(sources, Accept::CudaOnly, root)?;
            table.add_switch("rdc", *relocatable);
            table.add("constants", &bindings.constants);
        }
        Product::Static { sources, bindings, library, .. } => {
            table.add_sources(sources, Accept::AnyLanguage, root)?;
            table.add_library(library, bindings);
        }
        Product::Cmake { project, bindings, library } => {
            table.add_project(project);
            table.add_library(library, bindings);
        }
    }
    table.add_variables(module, env)?;
    Ok(table.settings)
}

/// Names the first setting that differs.
pub fn difference(old: &Settings, new: &Settings) -> Option<String> {
    let key = old.keys().chain(new.keys()).find(|key| old.get(*key) != new.get(*key))?;
    let words = |table: &Settings| table.get(key).and_then(|text| shlex::split(text)).unwrap_or_default();
    let old = words(old);
    let new = words(new);
    let only_in = |one: &[String], other: &[String]| one.iter().find(|word| !other.contains(word)).cloned();
    Some(match (only_in(&old, &new), only_in(&new, &old)) {
        (Some(used), _) | (_, Some(used)) if key == "uses" => {
            format!("the device code of {} has changed", used.rsplit_once('=').map_or(&*used, |(name, _)| name))
        }
        (None, Some(_)) if is_variable(key) && old.is_empty() => format!("{key} is set, and was not for the pack"),
        (Some(_), None) if is_variable(key) && new.is_empty() => format!("{key} was set for the pack, and is not now"),
        (Some(old), Some(new)) => format!("`{key}` has `{new}` in place of `{old}`"),
        (None, Some(new)) => format!("`{key}` now has `{new}`"),
        (Some(old), None) => format!("`{key}` no longer has `{old}`"),
        (None, None) => format!("`{key}` is in another order"),
    })
}

/// The variables that this build has and a pack was made without.
pub(crate) fn added_variables<'a>(old: &Settings, new: &'a Settings) -> Vec<&'a String> {
    new.keys().filter(|key| is_variable(key) && !old.contains_key(*key)).collect()
}

/// Whether a key is a variable of the environment, which other people's builds are unlikely to have.
pub fn is_variable(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_uppercase() || first == '_')
}

struct Table<'a> {
    settings: Settings,
    anchors: &'a Anchors,
}

impl Table<'_> {
    fn add(&mut self, key: &str, words: impl IntoIterator<Item: AsRef<str>>) {
        for word in words {
            self.add_word(key, &self.anchors.abbreviated(word.as_ref()));
        }
    }

    fn add_word(&mut self, key: &str, word: &str) {
        let text = self.settings.entry(key.to_owned()).or_default();
        if !text.is_empty() {
            text.push(' ');
        }
        text.push_str(&Shell::Posix.quote(word));
    }

    fn add_switch(&mut self, key: &str, is_on: bool) {
        self.add(key, is_on.then_some("true"));
    }

    fn add_paths(&mut self, key: &str, paths: &[PathBuf]) {
        for path in paths {
            // A folder of the system is the same wherever the crate lies.
            let spelled = self.anchors.spell(path);
            let is_fixed = path.has_root() && Anchors::is_outside(&spelled);
            self.add_word(key, &if is_fixed { path.to_string_lossy().into_owned() } else { spelled });
        }
    }

    fn add_pairs(&mut self, key: &str, pairs: &BTreeMap<String, String>) {
        for (name, value) in pairs {
            self.add(key, [format!("{name}={value}")]);
        }
    }

    fn add_common(&mut self, common: &Common) {
        // Each field is named, so that a new one cannot be forgotten. Those after `std` do not change the files.
        let Common {
            requires,
            dependencies,
            include,
            defines: _,
            undefines: _,
            flags,
            host_flags,
            export,
            device_code_used,
            std,
            arch: _,
            required_features: _,
            optional: _,
            cuda: _,
            toolkit: _,
            incremental: _,
            split: _,
            prebuilt: _,
            prebuilt_url: _,
            uses: _,
            downloads: _,
            used_folders: _,
            device_libraries: _,
        } = common;
        self.add("requires", requires);
        self.add_paths("include", include);
        self.add("defines", common.macro_options());
        self.add("flags", flags.arguments());
        self.add("host-flags", host_flags);
        self.add("std", std);
        self.add_switch("export", *export);
        self.add_pairs("uses", device_code_used);
        for (name, dependency) in dependencies {
            let key = format!("dependencies.{name}");
            self.add(&key, &dependency.rev);
            self.add_paths(&key, dependency.path.as_slice());
            self.add(&key, dependency.include.iter().map(|folder| folder.to_string_lossy()));
        }
    }

    fn add_sources(&mut self, patterns: &SourcePatterns, accept: Accept, root: &Path) -> Result<()> {
        self.add_paths("sources", &sources::find(patterns, accept, root)?.files);
        for instances in patterns.instances.iter().filter(|instances| !instances.is_off) {
            let lists = instances.parameters.iter().map(|(name, arguments)| format!("{name}={}", arguments.join("|")));
            let requires = instances.requires.as_deref().unwrap_or_default();
            self.add_word("instances", &format!("{}<{}>{requires}", instances.template, join(lists, ",")));
        }
        Ok(())
    }

    fn add_bindings(&mut self, bindings: &Bindings) {
        self.add_paths("bindings", bindings.folder.as_slice());
        self.add_pairs("types", &bindings.types);
        self.add_pairs("rename", &bindings.rename);
        self.add("constants", &bindings.constants);
        self.add("allow", &bindings.selection.allow);
        self.add("block", &bindings.selection.block);
    }

    fn add_library(&mut self, library: &HostLibrary, bindings: &Bindings) {
        let HostLibrary { headers, link, cudart, load, whole_archive, is_unbound } = library;
        self.add_bindings(bindings);
        self.add("enums", (bindings.enums == Enums::Constants).then_some("constants"));
        self.add_paths("headers", headers);
        self.add("link", link);
        self.add("cudart", (*cudart == Cudart::Shared).then_some("shared"));
        self.add("cudart", (*cudart == Cudart::None).then_some("none"));
        self.add("load", (*load == Load::Lazy).then_some("lazy"));
        self.add_switch("whole-archive", *whole_archive);
        self.add("bind", is_unbound.then_some("false"));
    }

    fn add_project(&mut self, project: &CmakeProject) {
        let CmakeProject { dir, targets, defines, preset, force_arch, generator: _, is_uncached: _, trace: _ } =
            project;
        self.add_paths("dir", dir.as_slice());
        self.add("targets", targets);
        self.add_pairs("cmake-defines", defines);
        self.add("preset", preset);
        self.add_switch("force-arch", *force_arch);
    }

    fn add_variables(&mut self, module: &Module, env: &Environment) -> Result<()> {
        self.add("CUDAGEN_DEBUG", env.get("CUDAGEN_DEBUG").filter(|value| !switch::is_off(value)));
        for name in read_by_nvcc() {
            // Neither the compiler that made a pack nor the time at which it did is a setting.
            if FOR_NVCC.contains(&name) {
                // conda names its host compiler here.
                self.add(name, Flags::nvcc(env.arguments(name)?).without(Opt::CompilerBindir));
            } else if !OF_HOST_COMPILER.contains(&name) && name != CLOCK {
                self.add(name, env.get(name));
            }
        }
        for name in NAMING_NVCC {
            self.add(name, Flags::nvcc(options_in(env.get(name))).without(Opt::CompilerBindir));
        }
        for name in module.common.dependencies.keys().map(|name| dependency::variable(name)) {
            self.add(&name, env.get(&name));
        }
        let target = Target::detect(env);
        if module.product.bindings().is_some() {
            self.add("BINDGEN_EXTRA_CLANG_ARGS", target.variable(env, "BINDGEN_EXTRA_CLANG_ARGS"));
        }
        let names = match module.product {
            Product::Fatbin { .. } | Product::Ptx { .. } => return Ok(()),
            Product::Static { .. } => FOR_HOST_CODE.to_vec(),
            Product::Cmake { .. } => {
                for name in ["CC", "CXX"] {
                    self.add(name, options_in(target.variable(env, name)));
                }
                [FOR_HOST_CODE, FOR_CMAKE].concat()
            }
        };
        let features = env.unwatched("CARGO_CFG_TARGET_FEATURE").filter(|_| target.is_msvc());
        self.add("crt-static", features.filter(|list| list.contains("crt-static")).map(|_| "true"));
        // The library is named after the package.
        self.add("package", env.unwatched("CARGO_PKG_NAME"));
        for name in names {
            self.add(name, target.variable(env, name));
        }
        Ok(())
    }
}

/// The options that follow the compiler's name in a variable such as `CC="gcc -m64"`.
fn options_in(command: Option<String>) -> impl Iterator<Item = String> {
    let words = command.and_then(|text| shlex::split(&text)).unwrap_or_default();
    words.into_iter().skip_while(|word| !word.starts_with('-'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_difference_names_the_word_that_differs() {
        let table = |text: &str| [("defines".to_owned(), text.to_owned())].into();
        let said = ["-DA '-DB=a b'", "-DA -DC", "-DA", "'-DB=a b' -DA"]
            .map(|new| super::difference(&table("-DA '-DB=a b'"), &table(new)));
        let expected = [
            "",
            "`defines` has `-DC` in place of `-DB=a b`",
            "`defines` no longer has `-DB=a b`",
            "`defines` is in another order",
        ];
        assert_eq!(said.map(Option::unwrap_or_default), expected);
    }
}
