//! Gives one module its place in the program, after the modules before it have theirs.

use super::entries::{Entries, Entry};
use super::libraries::{Archive, Archives, LazyLoading, Line, Linker};
use super::line::Item;
use super::linked::Linked;
use super::options::{Guard, Options};
use super::placement::{self, Placed};
use super::wraps::{self, Method, Wrap};
use super::{Directive, lazy, runtimes, symbols};
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{distinct, files, locked};
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::write::{Machine, Object};
use cudagen_binary::{archive, coff};
use cudagen_config::Load;
use cudagen_config::toolchain::Target;
use std::sync::Mutex;

/// The file in a module's folder that tells other crates of its symbols.
pub const OFFER: &str = "symbols.json";

/// The modules that this script has linked so far.
static EARLIER: Mutex<Vec<Placed>> = Mutex::new(Vec::new());

fn machine(target: &Target) -> Option<Machine> {
    match target.cpu() {
        "x86_64" => Some(Machine::X86_64),
        "aarch64" => Some(Machine::Aarch64),
        _ => None,
    }
}

impl Linked<'_> {
    /// Keeps the module's definitions apart from all others, and returns what rustc must be told.
    pub fn directives(&self, entries: &Entries) -> Result<Vec<Directive>> {
        let machine = machine(self.target);
        let options = Options::read(&entries.all);
        let mut archives = self.archives(&entries.all)?;
        let wraps = self.wrap(&options.wrapped, &entries.all, &mut archives)?;
        let pinned = options.named.iter().cloned().chain(wraps.iter().flat_map(Wrap::pinned)).into_set();
        let mut earlier = locked(&EARLIER);
        let placed = self.place(entries, pinned, &mut archives, &mut earlier)?;
        if self.module.common.export {
            placed.offer.write(&self.folder.join(OFFER))?;
        }

        let mut line = Line { entries: wraps::without_carried_out(&entries.all, &wraps), archives, ..Line::default() };
        line.needed.clone_from(&placed.unresolved);
        if let Some(machine) = machine.filter(|_| self.target.is_windows()) {
            let anchors = placed.objects.values().filter_map(|renaming| renaming.anchor.as_ref());
            let text =
                anchors.map(|anchor| format!("/INCLUDE:{anchor} ")).collect::<String>() + &placed.claims.options();
            line.first.extend((!text.is_empty()).then(|| coff::write::options(machine, &text)));
            let alias =
                |(name, suffix): (&String, &String)| coff::write::alias(machine, name, &format!("{name}{suffix}"));
            line.aliases = placed.aliases.iter().map(alias).collect();
        } else if let Some(machine) = machine {
            line.first.extend(self.references(machine, &options, &placed)?);
            line.first.extend(wraps.iter().filter_map(|wrap| wrap.interposer(machine)));
            line.last = placed.claims.objects(machine);
            let of_linker = wraps.iter().filter(|wrap| wrap.method == Method::Linker);
            let mut indispensable = options.indispensable;
            indispensable.extend(of_linker.map(|wrap| format!("--wrap={}", wrap.name)));
            line.guard = (!indispensable.is_empty()).then(|| Guard::new(machine, self.library, &indispensable));
        }
        line.lazy_loading = self.lazy_loading(machine)?;
        earlier.push(placed);
        let name = format!("{}_{}", self.library, self.number());
        Linker::new(self.env, self.target, self.libraries, self.folder, &name)?.directives(line)
    }

    /// Points the module's Rust at its own loader, if it has one.
    fn lazy_loading(&self, machine: Option<Machine>) -> Result<Option<LazyLoading>> {
        if self.module.product.library().is_none_or(|library| library.load == Load::Eager) {
            return Ok(None);
        }
        let machine =
            machine.filter(|_| !self.target.is_windows() || self.target.cpu() == "x86_64").ok_or_else(|| {
                Error::new(ErrorKind::Config, format!("`load = \"lazy\"` is not available for {}", self.target.triple))
                    .fix("remove it for this target; it serves x86-64, and Linux on aarch64")
            })?;
        let suffix = self.suffix();
        placement::redirect(self.rust_file, &|name| (name == lazy::ENTRY).then(|| suffix.clone()))?;
        Ok(Some(LazyLoading { machine, suffix }))
    }

    /// The archives of the line. A thin one is replaced by a copy, because it finds its members only in its own folder.
    fn archives<'e>(&self, entries: &'e [Entry]) -> Result<Archives<'e>> {
        let mut all = Archives::new();
        for (index, original) in distinct(entries.iter().filter_map(Entry::archive)).into_iter().enumerate() {
            let is_own = original.starts_with(self.folder);
            let mut path = original.to_owned();
            if let Some(members) = archive::thin_members(original) {
                members.iter().for_each(|member| self.messages.watch(member));
                path = self.folder.join(format!("whole/{index}.a"));
                files::write(&path, archive::read(original)?)?;
            }
            all.insert(original, Archive { path, is_own, is_whole: false });
        }
        Ok(all)
    }

    /// An object that refers to all that must be in the program although nothing uses it, if there is any.
    fn references(&self, machine: Machine, options: &Options, placed: &Placed) -> Result<Option<Vec<u8>>> {
        let with_suffix =
            |name: &String| format!("{name}{}", placed.offer.suffixes.get(name).map_or("", String::as_str));
        let anchors = placed.objects.values().filter_map(|renaming| renaming.anchor.clone());
        let names = Vec::from_iter(anchors.chain(options.undefined.iter().map(with_suffix)));
        let mut kept = Vec::new();
        for library in &options.forced {
            let path = match library {
                Item::Shared { path, .. } => Some(path.clone()),
                Item::Named { name, .. } => {
                    let Ok(compiler) = self.target.cc().try_get_compiler() else { continue };
                    runtimes::compilers_file(self.env, compiler.path(), &format!("lib{name}.so"))?
                }
                _ => None,
            };
            let bytes = path.map(|path| files::read(&path)).transpose()?.unwrap_or_default();
            let Some(library) = Elf::parse(&bytes) else { continue };
            let mut offered =
                library.definitions().filter(|(symbol, _)| symbol.is_function() && symbols::is_users(symbol.name));
            kept.extend(offered.next().map(|(symbol, _)| symbol.name.to_owned()));
        }
        if names.is_empty() && kept.is_empty() {
            return Ok(None);
        }
        let mut object = Object::new(machine);
        names.iter().for_each(|name| _ = object.refer_to(name));
        kept.iter().for_each(|name| object.keep(name));
        Ok(Some(object.finish()))
    }
}
