//! Divides what a module's build gave into the device code that a running program can reload, and all the rest.

use super::{Artifacts, Prepared};
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_binary::elf::Elf;
use cudagen_codegen::Reliance;
use cudagen_config::{Product, sources};
use cudagen_cpp::interface::Images;
use cudagen_engine::phases::{embed, host_side};
use cudagen_link::entries::Entry;
use std::path::{Path, PathBuf};

#[derive(Clone, Default)]
pub(crate) struct LiveModule {
    /// A program can take new device code while all of this stays the same. The values are hashes.
    pub host_side: Vec<Reliance>,
    pub units: Vec<Unit>,
}

/// The device code of one source, or of one device link.
#[derive(Clone, PartialEq)]
pub(crate) struct Unit {
    pub name: String,
    /// The first has the variables, and serves every kernel that no other one does.
    pub images: Vec<Image>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Image {
    /// The name of its copy, which is its size and its hash with a hyphen between them.
    pub file: String,
    pub serves: Vec<String>,
}

impl LiveModule {
    fn rely_on(&mut self, subject: String, value: String) {
        self.host_side.push(Reliance { subject, value });
    }

    /// The next build overwrites the images, so `store` gets copies.
    fn add_unit(&mut self, name: &str, images: &Images<impl AsRef<[u8]>>, store: &Path) -> Result<()> {
        let mut unit = Unit { name: name.to_owned(), images: Vec::new() };
        for (index, bytes) in images.all().iter().map(AsRef::as_ref).enumerate() {
            let file = format!("{}-{}", bytes.len(), files::content_hash(bytes));
            if !store.join(&file).exists() {
                files::write(&store.join(&file), bytes)?;
            }
            unit.images.push(Image { file, serves: images.served_by(index).cloned().collect() });
        }
        self.units.push(unit);
        Ok(())
    }
}

impl Prepared<'_> {
    pub fn live_module(&self, artifacts: &Artifacts, store: &Path) -> Result<LiveModule> {
        let mut live = LiveModule { host_side: artifacts.host_side.clone(), units: Vec::new() };
        match &self.module.product {
            Product::Fatbin { .. } => self.add_images(&mut live, artifacts, store)?,
            Product::Ptx { .. } => {
                for path in &artifacts.images {
                    let subject = format!("{}, which the program holds as text,", files::name(path));
                    live.rely_on(subject, files::read_text(path)?);
                }
                self.add_rust(&mut live)?;
            }
            Product::Static { .. } | Product::Cmake { .. } => {
                self.add_objects(&mut live, store)?;
                self.add_rust(&mut live)?;
                self.add_link_line(&mut live, &artifacts.entries.all);
            }
        }
        live.host_side.iter_mut().for_each(|one| one.value = files::content_hash(one.value.as_bytes()));
        Ok(live)
    }

    fn add_images(&self, live: &mut LiveModule, artifacts: &Artifacts, store: &Path) -> Result<()> {
        let Some(plan) = self.compilation().map(|compilation| &compilation.plan) else { return Ok(()) };
        if let Some(link) = &plan.device_link {
            return live.add_unit(&self.module.name, &Images::new(files::read(&link.output)?), store);
        }
        for (source, paths) in plan.sources.iter().zip(&artifacts.of_sources) {
            let mut contents = paths.all().iter().map(|path| files::read(path)).collect::<Result<Vec<_>>>()?;
            live.add_unit(&source.path, &paths.map(|(index, _)| std::mem::take(&mut contents[index])), store)?;
        }
        Ok(())
    }

    /// Each object, with the name under which a user knows it.
    fn objects(&self) -> Result<Vec<(String, PathBuf)>> {
        if let Some(plan) = self.compilation().map(|compilation| &compilation.plan) {
            let linked = plan.device_link.iter().map(|link| (self.module.name.clone(), link.output.clone()));
            return Ok(plan.sources.iter().map(|one| (one.path.clone(), one.output.clone())).chain(linked).collect());
        }
        let folder = &self.destination.folder;
        let mut objects = Vec::new();
        for path in [files::children(folder), sources::files_below(&folder.join("build"))?].concat() {
            let Some(stem) = path.to_str().and_then(|text| text.strip_suffix(".o")) else { continue };
            let name = match stem.rsplit_once("/CMakeFiles/").and_then(|(_, rest)| rest.split_once(".dir/")) {
                Some((target, source)) => format!("{source} in {target}"),
                None => files::relative(&path, folder).display().to_string(),
            };
            objects.push((name, path));
        }
        Ok(objects)
    }

    fn add_objects(&self, live: &mut LiveModule, store: &Path) -> Result<()> {
        let noted = host_side::noted(self.nvcc().executor);
        for (name, path) in self.objects()? {
            let bytes = files::read(&path)?;
            let hash = files::content_hash(&bytes);
            let images = embed::images_of(&bytes);
            if let Some(host_side) = noted.get(&hash) {
                live.rely_on(format!("host code or a declaration in {name}"), host_side.clone());
            } else {
                let object = Elf::parse(&bytes);
                let mut defined = object.iter().flat_map(Elf::definitions);
                let is_device_link = defined.any(|(symbol, _)| symbol.name.starts_with("__cudaRegisterLinkedBinary"));
                if !is_device_link {
                    let aside = if images.is_some() { ", which plain nvcc compiles," } else { "" };
                    live.rely_on(format!("{name}{aside}"), object.as_ref().and_then(Elf::fingerprint).unwrap_or(hash));
                    continue;
                }
            }
            if let Some(images) = images {
                live.add_unit(&name, &images, store)?;
            }
        }
        Ok(())
    }

    fn add_rust(&self, live: &mut LiveModule) -> Result<()> {
        let Some(path) = &self.destination.bindings else { return Ok(()) };
        let subject = format!("the Rust of module `{}`", self.module.name);
        live.host_side.push(Reliance::on_rust(&subject, &files::read_text(path)?));
        Ok(())
    }

    fn add_link_line(&self, live: &mut LiveModule, entries: &[Entry]) {
        let mut line = format!("{entries:?}");
        for entry in entries {
            if let Entry::Archive { path, .. } | Entry::Shared(path) = entry
                && !path.starts_with(&self.destination.folder)
            {
                line += &files::tool_stamp(path);
            }
        }
        live.rely_on(format!("a library of module `{}`", self.module.name), line);
    }
}
