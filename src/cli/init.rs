//! `cargo cudagen init`

use super::new::{self, Options, Template, create_file, exists};
use super::say;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::sources::{self, Accept};
use cudagen_config::{SourcePatterns, manifest};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use toml_edit::{DocumentMut, Item, Table, TableLike};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The package's folder. Without a Cargo.toml there, this does what `new` does
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let folder = env.absolute(&arguments.path);
    let path = manifest::in_folder(&folder);
    if !exists(&path) || arguments.options.template == Template::CmakeApp {
        return new::create(env, &folder, &arguments.options);
    }
    let (original, mut manifest) = open(&path)?;
    let package = manifest.get("package").ok_or_else(|| {
        Error::new(ErrorKind::Config, format!("{} has no [package]", path.display()))
            .fix("run this in the folder of one of the workspace's members")
    })?;
    if package.get("metadata").is_some_and(|metadata| metadata.get("cudagen").is_some()) {
        return Err(Error::new(
            ErrorKind::Config,
            format!("{} has [package.metadata.cudagen] already", path.display()),
        )
        .fix("to build more, add another [package.metadata.cudagen.module.NAME] table"));
    }
    let script = package
        .get("build")
        .map_or(Some("build.rs"), |build| build.as_str().or(build.as_bool()?.then_some("build.rs")));
    let script = script.map(|script| folder.join(script));

    let rendered = arguments.options.render(env, "template")?;
    let text_of = |wanted: &str| rendered.iter().find(|(path, _)| *path == wanted).map_or("", |(_, text)| text);
    let own_sources =
        if arguments.options.template == Template::Cmake { BTreeSet::new() } else { existing_sources(&folder) };
    let module = adopt(&mut manifest, &parse(text_of("Cargo.toml"), &path)?, &own_sources).ok_or_else(|| {
        Error::new(ErrorKind::Config, format!("{} has a value where Cargo expects a table", path.display()))
            .fix("run `cargo check`")
    })?;

    // Cargo reads profiles only from a workspace's root manifest.
    if manifest.contains_key("workspace") || !new::is_inside_workspace(&folder) {
        share_build_dependencies(&mut manifest);
    }

    for (file, text) in
        rendered.iter().filter(|(file, _)| own_sources.is_empty() && !file.ends_with(".rs") && file.contains('/'))
    {
        if !exists(&folder.join(file)) {
            create_file(&folder.join(file), text)?;
            say(format_args!("created {file}"));
        }
    }
    match script.filter(|script| !exists(script)) {
        Some(script) => create_file(&script, text_of("build.rs"))?,
        None => say("your build script was left as it is; it has to call:\n    cudagen::build()?;"),
    }
    save(&path, &original, &manifest)?;
    say(format_args!(
        "added the module `{module}` to Cargo.toml; to use it, add this to your crate:\n    \
         mod {module} {{ include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/{module}.rs\")); }}"
    ));
    Ok(())
}

/// A manifest's text, and the same for editing.
pub(super) fn open(path: &Path) -> Result<(String, DocumentMut)> {
    let original = String::from_utf8(files::read(path)?)
        .map_err(|_| Error::new(ErrorKind::Config, format!("{} is not UTF-8", path.display())))?;
    parse(&original, path).map(|manifest| (original, manifest))
}

/// Writes a manifest with the line ends and the byte-order mark of the `original`.
pub(super) fn save(path: &Path, original: &str, manifest: &DocumentMut) -> Result<()> {
    let mut text = manifest.to_string();
    if original.contains("\r\n") {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    let mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    // Through a link, so that the link stays one.
    files::write(&path.canonicalize().unwrap_or(path.to_owned()), mark.to_owned() + text.trim_start_matches('\u{feff}'))
}

fn parse(text: &str, path: &Path) -> Result<DocumentMut> {
    text.parse().map_err(|error| {
        Error::new(ErrorKind::Config, format!("{} is not valid TOML", path.display())).detail(format!("{error}"))
    })
}

/// A glob for each top-level folder that holds `.cu` files, and those beside Cargo.toml by name.
fn existing_sources(folder: &Path) -> BTreeSet<String> {
    let found = sources::find(
        &SourcePatterns { entries: vec!["**/*.cu".into()], exclude: Vec::new(), instances: Vec::new() },
        Accept::CudaOnly,
        folder,
    );
    let entry = |path: &PathBuf| {
        let top = path.iter().next().unwrap_or_default().to_string_lossy();
        if path.iter().count() == 1 { top.into_owned() } else { format!("{top}/**/*.cu") }
    };
    found.unwrap_or_default().files.iter().map(entry).collect()
}

/// Copies the template's dependencies and module, keeping what the package has. Gives the module's name.
fn adopt(manifest: &mut DocumentMut, template: &DocumentMut, sources: &BTreeSet<String>) -> Option<String> {
    for section in ["dependencies", "build-dependencies"] {
        for (name, dependency) in template.get(section).and_then(Item::as_table).into_iter().flatten() {
            table_at(manifest.as_table_mut(), &[section])?.entry(name).or_insert(dependency.clone());
        }
    }
    let keys = ["package", "metadata", "cudagen", "module"];
    let modules = keys.iter().try_fold(template.as_item(), |item, key| item.get(key))?;
    let (name, settings) = modules.as_table()?.iter().next()?;
    let module = table_at(manifest.as_table_mut(), &[&keys[..], &[name]].concat())?;
    for (key, value) in settings.as_table()? {
        module.insert(key, value.clone());
    }
    if !sources.is_empty() && module.contains_key("sources") {
        module.insert("sources", toml_edit::value(toml_edit::Array::from_iter(sources)));
    }
    Some(name.to_owned())
}

/// Lets `cargo check` and `cargo build` share one compilation of cudagen, unless the user has chosen otherwise.
fn share_build_dependencies(manifest: &mut DocumentMut) {
    if let Some(table) = table_at(manifest.as_table_mut(), &["profile", "dev", "build-override"]) {
        table.entry("debug").or_insert(toml_edit::value(false));
    }
}

pub(super) fn table_at<'a>(top: &'a mut dyn TableLike, keys: &[&str]) -> Option<&'a mut dyn TableLike> {
    keys.iter().try_fold(top, |table, key| {
        if !table.contains_key(key) {
            let mut empty = Table::new();
            empty.set_implicit(true);
            table.insert(key, Item::Table(empty));
        }
        table.get_mut(key)?.as_table_like_mut()
    })
}

/// Adds a key to the package's shared table, unless it has one. Builds look only where the manifest says.
pub(super) fn name_folder(package: &Path, key: &str, folder: &str) -> Result<()> {
    let path = manifest::in_folder(package);
    let (original, mut manifest) = open(&path)?;
    let table = table_at(manifest.as_table_mut(), &["package", "metadata", "cudagen"]);
    if let Some(table) = table.filter(|table| !table.contains_key(key)) {
        table.insert(key, toml_edit::value(folder));
        save(&path, &original, &manifest)?;
        say(format_args!("added `{key} = \"{folder}\"` to {}", path.display()));
    }
    Ok(())
}
