//! Turns what a build script left into a pack that depends on nothing of this machine.

use super::linker_script;
use super::versions::{self, Needed};
use crate::cli::inspect::read;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, Result};
use cudagen_base::{files, json};
use cudagen_binary::archive;
use cudagen_config::download::http::Pin;
use cudagen_config::toolchain::{Target, Version};
use cudagen_link::driver_stub::DRIVER;
use cudagen_link::entries::Entry;
use cudagen_link::lazy::LazyLibrary;
use cudagen_link::libraries::Libraries;
use cudagen_link::pack::needs::{CXX_LIBRARY, MSVC, System};
use cudagen_link::pack::{self, Contents, Index, Pack, container};
use lzma_rust2::{Lzma2Options, Lzma2Writer};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// The parts of the C library, which every program has.
const ALWAYS_THERE: &[&str] = &["c", "m", "dl", "rt", "pthread", "util", "gcc", "gcc_s"];
const C_LIBRARY: &str = "libc.so.6";
const LINK_PATH: &[&str] = &["-Wl,-rpath-link", "-Wl,--rpath-link"];

pub(super) struct Draft {
    pack: Pack,
    contents: Contents,
    /// Where each of the contents' files is on this machine.
    originals: Vec<PathBuf>,
    /// Where the shared libraries that it needs are on this machine, if the link line says so.
    shared: BTreeMap<String, PathBuf>,
}

pub(super) fn read(env: &Environment, path: &Path) -> Result<Draft> {
    let text = files::read_text(path)?;
    let unreadable = || {
        pack::failure("the build script's answer cannot be read")
            .fix("use the command of the same cudagen as the package")
    };
    let pack = Index::parse(&text)?.packs.pop().ok_or_else(unreadable)?;
    let value = jzon::parse(&text).map_err(|_| unreadable())?["draft"].take();
    let contents = Contents::from_json(&value["contents"]).ok_or_else(unreadable)?;
    refuse_native(&pack, &json::texts(&value["host-flags"]).unwrap_or_default())?;
    if let Some(option) = pack.options.iter().find(|option| option.starts_with("-I{OUT_DIR}/cudagen/")) {
        return Err(pack::failure(format!("it exports `{option}`, and a pack carries no headers"))
            .fix("export those headers from the source folder, or remove `export`"));
    }

    let target = Target { triple: pack.target.clone(), host: json::text(&value["host"]).ok_or_else(unreadable)? };
    let libraries =
        Libraries { version: pack.toolkit, folders: json::paths(&value["libraries"]).ok_or_else(unreadable)? };
    let env = &env.with([("RUSTC_LINKER", json::text(&value["linker"]))]);
    let mut draft = Draft {
        pack,
        contents: Contents { files: Vec::new(), link: Vec::new(), ..contents.clone() },
        originals: Vec::new(),
        shared: BTreeMap::new(),
    };
    draft.contents.rust = draft.carry(&contents.rust, "module.rs");
    for image in &contents.files {
        draft.carry(image, &files::name(image));
    }
    draft.contents.relocatable =
        contents.relocatable.iter().map(|path| draft.carry(path, &files::name(path))).collect();
    if !contents.link.is_empty() {
        let folder = PathBuf::from(json::text(&value["folder"]).ok_or_else(unreadable)?);
        draft.link(contents.link, &folder, &libraries, &System { env, target: &target, toolkit: None })?;
    }
    draft.pack.conditions.driver = draft.originals.iter().filter_map(|path| oldest_driver(path)).max();
    Ok(draft)
}

/// The oldest driver that can unpack the images in a file, if their compression asks for one.
fn oldest_driver(path: &Path) -> Option<Version> {
    let mut oldest = None;
    let mut note = |image: read::Image| {
        oldest = oldest.max(image.packed_for);
        Ok(())
    };
    // A file that holds no device code, such as the module's Rust, is an error there and of no concern here.
    let _ = read::images(File::open(path).ok()?, &mut read::UnknownKinds::new(), &mut note);
    oldest
}

fn refuse_native(pack: &Pack, host_flags: &[String]) -> Result<()> {
    let words = pack.settings.values().chain(host_flags).flat_map(|text| text.split([' ', ',', '\'']));
    // `-mtune=native` only orders the instructions, which every processor still has.
    let is_native = |word: &&str| {
        ["-march=native", "-mcpu=native", "-mfpu=native", "-arch=native", "-xHost"]
            .iter()
            .any(|flag| word.contains(flag))
    };
    match words.into_iter().find(is_native) {
        None => Ok(()),
        Some(flag) => Err(pack::failure(format!(
            "it is compiled with `{flag}`, so it may not run on another processor"
        ))
        .fix(
            "name a processor, as in `-march=x86-64-v3`; a CMake project has an option for that, such as GGML_NATIVE",
        )),
    }
}

impl Draft {
    /// Adds a file to the pack, unless it is there already. Returns its name in the pack.
    fn carry(&mut self, original: &Path, name: &str) -> PathBuf {
        if let Some(index) = self.originals.iter().position(|known| known == original) {
            return self.contents.files[index].clone();
        }
        self.originals.push(original.to_owned());
        self.contents.files.push(name.into());
        name.into()
    }

    fn need(&mut self, library: &str) {
        self.pack.needs.entry(library.to_owned()).or_default();
    }

    /// Returns the name under which the loader looks for the library.
    fn need_file(&mut self, library: &Path) -> String {
        let name = versions::soname(library);
        self.need(&name);
        self.shared.insert(name.clone(), library.to_owned());
        name
    }

    /// `folder` is the module's own.
    fn link(&mut self, entries: Vec<Entry>, folder: &Path, libraries: &Libraries, system: &System) -> Result<()> {
        let is_msvc = system.target.is_msvc();
        if !system.target.triple.ends_with("linux-gnu") && !is_msvc {
            return Err(pack::failure(format!(
                "a module with host code can be prebuilt only for Linux with glibc or for MSVC, and not for {}",
                system.target.triple
            ))
            .fix("give only the `fatbin` and `ptx` modules the key `prebuilt`"));
        }
        let mut entries = if is_msvc { entries } else { linker_script::expanded(entries, system)? }.into_iter();
        while let Some(entry) = entries.next() {
            let portable = match entry {
                Entry::Module { path, whole } => Entry::Module { path: self.carry(&path, &files::name(&path)), whole },
                Entry::Archive { path, whole } => {
                    Entry::Archive { path: self.carry(&path, &format!("{}.a", self.originals.len())), whole }
                }
                Entry::Shared(path) if path.starts_with(folder) => {
                    return Err(pack::failure(format!(
                        "it builds the shared library {}, which a pack cannot carry",
                        files::name(&path)
                    ))
                    .fix("build static libraries, as with `cmake-defines = { BUILD_SHARED_LIBS = false }`"));
                }
                Entry::Shared(path) => Entry::Shared(self.need_file(&path).into()),
                Entry::Toolkit(name) => {
                    let is_lazy = self.pack.settings.get("load").is_some_and(|load| load == "lazy");
                    match is_lazy.then(|| LazyLibrary::find(libraries, system.target, &name)).transpose()?.flatten() {
                        Some(library) => Entry::Lazy(library),
                        None => {
                            self.toolkit_library(&name, libraries, system.target)?;
                            Entry::Toolkit(name)
                        }
                    }
                }
                // Whoever links Rust for Windows has its SDK.
                Entry::Library(_) | Entry::Runtimes if is_msvc => entry,
                Entry::Argument(ref argument) if is_msvc && !argument.get(1..).unwrap_or("").contains(['/', '\\']) => {
                    entry
                }
                Entry::Library(name) if name == "stdc++" => {
                    self.need(CXX_LIBRARY);
                    Entry::Shared(CXX_LIBRARY.into())
                }
                Entry::Library(name) => {
                    match name.split_once('=') {
                        Some((_, file)) => self.need(file),
                        None if ALWAYS_THERE.contains(&name.as_str()) => {}
                        None => self.need(&format!("-l{name}")),
                    }
                    Entry::Library(name)
                }
                // Like a search folder, `-rpath-link` only tells this machine's linker where libraries are.
                Entry::Argument(argument) if LINK_PATH.iter().any(|option| argument.starts_with(option)) => {
                    if !argument.contains('=') {
                        entries.next();
                    }
                    continue;
                }
                Entry::Argument(argument) if argument.contains(['/', '\\']) => {
                    return Err(pack::failure(format!(
                        "it is linked with `{argument}`, which names a file of this machine"
                    ))
                    .fix("have the project link without that option, or build this module from source"));
                }
                // The libraries that were found in these folders are entries of their own.
                Entry::Search(_) | Entry::RunPath(_) => continue,
                Entry::Runtimes => {
                    let chosen = self.pack.settings.get("CXXSTDLIB").cloned();
                    self.need(&chosen.as_ref().map_or(CXX_LIBRARY.to_owned(), |name| format!("-l{name}")));
                    self.contents.link.push(chosen.map_or(Entry::Shared(CXX_LIBRARY.into()), Entry::Library));
                    self.contents.link.extend(["dl", "rt", "pthread"].map(|name| Entry::Library(name.into())));
                    continue;
                }
                other => other,
            };
            self.contents.link.push(portable);
        }
        if is_msvc {
            self.pack.needs.insert(MSVC.into(), system.msvc_version()?.to_string());
            return Ok(());
        }
        self.note_what_libraries_must_have(system)
    }

    fn note_what_libraries_must_have(&mut self, system: &System) -> Result<()> {
        if system.find(C_LIBRARY).is_none() {
            return Err(pack::failure(format!("the linker for {} does not find {C_LIBRARY}", system.target.triple))
                .fix("name that target's compiler as `linker` in Cargo's configuration"));
        }
        self.need(C_LIBRARY);
        self.need("libm.so.6");
        let archives = self.originals.iter().filter(|path| path.extension().is_some_and(|ending| ending == "a"));
        let symbols = versions::undefined_symbols(archives.map(PathBuf::as_path))?;
        for (name, needed) in &mut self.pack.needs {
            let Some(path) = self.shared.get(name).cloned().or_else(|| system.find(name)) else { continue };
            let Needed { versions, symbols } = versions::needed_of(&path, &symbols)?;
            *needed = versions;
            if !symbols.is_empty() {
                self.pack.conditions.symbols.insert(name.clone(), symbols);
            }
        }
        Ok(())
    }

    /// A static library of the toolkit is carried, and a shared one is needed.
    fn toolkit_library(&mut self, name: &str, libraries: &Libraries, target: &Target) -> Result<()> {
        if let Some(path) = libraries.lib(name).filter(|_| target.is_msvc()) {
            self.carry(&path, &files::name(&path));
            libraries.dll(name).iter().for_each(|dll| self.need(&files::name(dll)));
            return Ok(());
        }
        if name == "cuda" && !target.is_msvc() {
            self.need(DRIVER);
            self.shared.extend(libraries.driver(target).map(|path| (DRIVER.to_owned(), path)));
            return Ok(());
        }
        if let Some(path) = libraries.shared(name) {
            self.need_file(&path);
            return Ok(());
        }
        let path = libraries.archive(name).ok_or_else(|| {
            pack::failure(format!("CUDA {} has no library `{name}`", libraries.version))
                .fix("run `cargo build`, which says how to get it")
        })?;
        self.carry(&path, &files::name(&path));
        libraries.companion(name).map_or(Ok(()), |companion| self.toolkit_library(companion, libraries, target))
    }

    /// The pack's name has a part of its hash, so that an upload never replaces what an earlier release pins.
    pub fn write_into(mut self, folder: &Path) -> Result<Pack> {
        let staging = files::temporary_dir(folder)?;
        let partial = staging.path().join("pack");
        // A thin archive only names files of this machine.
        for (number, path) in self.originals.iter_mut().enumerate() {
            if archive::thin_members(path).is_some() {
                let filled = staging.path().join(number.to_string());
                files::write(&filled, archive::read(path)?)?;
                *path = filled;
            }
        }
        let sizes = self
            .originals
            .iter()
            .map(|path| Ok(path.metadata().map_err(|error| files::failed("read", path, error))?.len()));
        let sizes = Error::gather(sizes)?;
        let too_large = || {
            pack::failure(format!("module `{}` is too large for a pack", self.pack.module))
                .fix("choose fewer architectures for each pack")
        };
        if sizes.iter().sum::<u64>() > container::MOST_UNPACKED_BYTES {
            return Err(too_large());
        }
        self.compress(&partial, &sizes).map_err(|error| files::failed("write", &partial, error))?;
        let pin = Some(Pin::of(&partial)?).filter(|pin| pin.size <= container::MOST_BYTES).ok_or_else(too_large)?;
        let file = format!("{}-cuda{}-{}.pack", self.pack.module, self.pack.toolkit, &pin.hash[..12]);
        std::fs::rename(&partial, folder.join(&file))
            .map_err(|error| files::failed("write", &folder.join(&file), error))?;
        Ok(Pack { file, pin, ..self.pack })
    }

    fn compress(&self, path: &Path, sizes: &[u64]) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(container::signature().as_bytes())?;
        let mut options = Lzma2Options::with_preset(6);
        options.lzma_options.dict_size = container::DICTIONARY;
        let mut stream = Lzma2Writer::new(file, options);
        let mut header = self.contents.to_json();
        header["sizes"] = sizes.into();
        writeln!(stream, "{}", header.dump())?;
        for original in &self.originals {
            io::copy(&mut File::open(original)?, &mut stream)?;
        }
        stream.finish()?.flush()
    }
}
