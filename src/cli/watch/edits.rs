//! Decides whether a running program can take a new build's kernels, and which of them differ.
//!
//! Every error here is a reason to restart, in words that can follow "because".

use super::builds::Records;
use super::machine_code::MachineCode;
use super::protocol::{self, KernelId, Plan, Replacement};
use crate::cli::inspect::read::cubin::Resources;
use crate::cli::inspect::read::{self, Form};
use crate::pipeline::live::Unit;
use cudagen_base::files;
use cudagen_binary::number;
use cudagen_codegen::Reliance;
use cudagen_config::arch::Features;
use cudagen_cpp::demangle;
use cudagen_engine::phases::REPLACED;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Cursor;
use std::path::PathBuf;
use std::rc::Rc;

/// A kernel whose code is not that of the program's own build.
#[derive(Clone)]
pub(super) struct Edited {
    pub id: KernelId,
    pub version: String,
    pub original: Resources,
    pub resources: Resources,
    image: String,
    /// Whether that image is the first of its unit. The others hold only constant tables, of which a copy does no harm.
    has_variables: bool,
}

/// The copies of the images, each of which is read once.
pub(super) struct ImageStore {
    folder: PathBuf,
    known: HashMap<String, Rc<[MachineCode]>>,
}

/// Where a unit has a kernel.
struct Location<'a> {
    image: &'a str,
    is_first: bool,
    code: Rc<[MachineCode]>,
}

impl Location<'_> {
    fn version_of(&self, symbol: &str) -> String {
        let hashes = self.code.iter().filter_map(|code| Some(code.kernels.get(symbol)?.hash.to_hex()));
        hashes.fold(String::new(), |all, hash| all + &hash[..32])
    }

    /// Those on the newest architecture.
    fn resources_of(&self, symbol: &str) -> Option<Resources> {
        self.code.iter().rev().find_map(|code| Some(code.kernels.get(symbol)?.resources.clone()))
    }
}

pub(super) fn name_of(symbol: &str) -> String {
    demangle::name(demangle::without_file_prefix(symbol))
}

fn by_subject(all: &[Reliance]) -> BTreeMap<&str, Vec<&str>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    all.iter().for_each(|one| values.entry(one.subject.as_str()).or_default().push(one.value.as_str()));
    values
}

fn compare_host_sides(old: &[Reliance], new: &[Reliance]) -> Result<(), String> {
    let before = by_subject(old);
    let after = by_subject(new);
    let mut subjects = old.iter().chain(new).map(|one| one.subject.as_str());
    match subjects.find(|subject| before.get(subject) != after.get(subject)) {
        None => Ok(()),
        Some(subject) if !before.contains_key(subject) => Err(format!("{subject} is new")),
        Some(subject) if !after.contains_key(subject) => Err(format!("{subject} is gone")),
        Some(subject) => Err(format!("{subject} has changed")),
    }
}

impl ImageStore {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, known: HashMap::new() }
    }

    /// Removes the copies that none of these builds has.
    pub fn keep_only(&mut self, builds: [&Records; 2]) {
        let units = builds.iter().flat_map(|records| records.values()).flat_map(|record| &record.module.units);
        let wanted = BTreeSet::from_iter(units.flat_map(|unit| &unit.images).map(|image| &image.file));
        self.known.retain(|file, _| wanted.contains(file));
        for path in files::children(&self.folder).iter().filter(|path| !wanted.contains(&files::name(path))) {
            let _ = std::fs::remove_file(path);
        }
    }

    /// Returns `None` unless the file is one fatbin whose kernels are all machine code.
    fn read(&mut self, file: &str) -> Option<Rc<[MachineCode]>> {
        if let Some(known) = self.known.get(file) {
            return Some(known.clone());
        }
        let bytes = files::read(&self.folder.join(file)).ok()?;
        let mut all = Vec::new();
        let mut unknown = read::UnknownKinds::new();
        let mut visit = |image: read::Image| {
            all.extend((image.form == Form::MachineCode).then(|| MachineCode::read(image.content, image.arch)));
            Ok(())
        };
        read::images(Cursor::new(&bytes), &mut unknown, &mut visit).ok()?;
        let is_usable = number(&bytes, 8, 8)? + 16 == bytes.len() && unknown.is_empty() && !all.is_empty();
        let mut all = all.into_iter().collect::<Option<Vec<_>>>().filter(|_| is_usable)?;
        all.sort_by_key(|code| code.arch);
        Some(self.known.entry(file.to_owned()).or_insert(all.into()).clone())
    }

    fn locations<'a>(&mut self, unit: &'a Unit) -> Result<BTreeMap<String, Location<'a>>, String> {
        let mut all = BTreeMap::new();
        for (index, image) in unit.images.iter().enumerate() {
            let code =
                self.read(&image.file).ok_or_else(|| format!("{} has kernels that are not machine code", unit.name))?;
            let held = code.iter().flat_map(|code| code.kernels.keys()).filter(|symbol| !symbol.contains(REPLACED));
            for symbol in if index == 0 { Vec::from_iter(held) } else { Vec::from_iter(&image.serves) } {
                all.insert(symbol.clone(), Location { image: &image.file, is_first: index == 0, code: code.clone() });
            }
        }
        Ok(all)
    }

    /// All kernels in which a build differs from the program's own.
    pub fn compare(&mut self, running: &Records, new: &Records) -> Result<Vec<Edited>, String> {
        if !running.keys().eq(new.keys()) {
            return Err("the build script has other modules now".into());
        }
        let mut successors = HashMap::new();
        let mut pairs = Vec::new();
        for (old, new) in running.values().zip(new.values()).map(|(old, new)| (&old.module, &new.module)) {
            compare_host_sides(&old.host_side, &new.host_side)?;
            if !old.units.iter().map(|unit| &unit.name).eq(new.units.iter().map(|unit| &unit.name)) {
                return Err("a module has other sources now".into());
            }
            for (old, new) in old.units.iter().zip(&new.units) {
                // The agent knows an image only by its bytes.
                match successors.insert(&old.images[0].file, &new.images) {
                    Some(twin) if *twin != new.images => {
                        return Err(format!("two builds of {} are no longer alike", old.name));
                    }
                    None if old != new => pairs.push((old, new)),
                    _ => {}
                }
            }
        }
        let edited = pairs.into_iter().map(|(old, new)| self.compare_units(old, new));
        Ok(edited.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn compare_units(&mut self, old: &Unit, new: &Unit) -> Result<Vec<Edited>, String> {
        let originals = self.locations(old)?;
        let locations = self.locations(new)?;
        let [before, after] = [old, new].map(|unit| self.read(&unit.images[0].file).unwrap_or_default());
        compare_variables(&before, &after)?;
        let mut all = Vec::new();
        for (symbol, original) in originals {
            let location =
                locations.get(&symbol).ok_or_else(|| format!("the kernel `{}` is gone", name_of(&symbol)))?;
            let version = location.version_of(&symbol);
            if version == original.version_of(&symbol) {
                continue;
            }
            if original.code.iter().chain(location.code.iter()).any(|code| code.has_function_pointers) {
                return Err(format!("{} has pointers to device functions", new.name));
            }
            let mut variables = location.code.iter().flat_map(|code| &code.variables);
            if let Some((name, _)) = variables.find(|(name, one)| name.starts_with("_ZZ") && one.starts_as_zeros) {
                return Err(format!(
                    "{} has the static variable `{}`, whose type is not known",
                    new.name,
                    name_of(name)
                ));
            }
            let has_variables = location.is_first && location.code.iter().any(|code| !code.variables.is_empty());
            if has_variables && !original.is_first {
                return Err(format!("`{}` was built apart from the variables of its source", name_of(&symbol)));
            }
            let (Some(before), Some(resources)) = (original.resources_of(&symbol), location.resources_of(&symbol))
            else {
                continue;
            };
            let id = KernelId { image: original.image.to_owned(), symbol };
            all.push(Edited {
                id,
                version,
                original: before,
                resources,
                image: location.image.to_owned(),
                has_variables,
            });
        }
        Ok(all)
    }

    pub fn plan(&mut self, edited: &[Edited]) -> Result<Plan, String> {
        let mut plan = Plan::default();
        let mut indices = HashMap::new();
        for one in edited {
            let name = name_of(&one.id.symbol);
            let count = indices.len();
            let image = *indices.entry(&one.image).or_insert(count);
            if image == count {
                let code = self.read(&one.image).unwrap_or_default();
                let cubins = code.iter().map(|code| for_agent(code, one.has_variables)).collect::<Option<_>>();
                let cubins =
                    cubins.ok_or_else(|| format!("the image of `{name}` reaches a variable in an unknown way"))?;
                plan.images.push(protocol::Image { cubins });
            }
            plan.replacements.push(Replacement {
                kernel: one.id.clone(),
                name,
                version: one.version.clone(),
                image: image as u64,
            });
        }
        Ok(plan)
    }
}

/// A variable that is gone does no harm, since the compiler drops those that nothing uses.
fn compare_variables(old: &[MachineCode], new: &[MachineCode]) -> Result<(), String> {
    if !old.iter().map(|code| code.arch).eq(new.iter().map(|code| code.arch)) {
        return Err("the architectures have changed".into());
    }
    for (old, new) in old.iter().zip(new) {
        if let Some((symbol, _)) =
            new.variables.iter().find(|(symbol, variable)| old.variables.get(*symbol) != Some(variable))
        {
            let what = if old.variables.contains_key(symbol) { "has changed" } else { "is new" };
            return Err(format!("the variable `{}` {what}", name_of(symbol)));
        }
    }
    Ok(())
}

fn for_agent(code: &MachineCode, has_variables: bool) -> Option<protocol::Cubin> {
    let (bytes, addresses) =
        if has_variables { code.without_own_variables()? } else { (code.bytes().to_vec(), Vec::new()) };
    let constants = code.variables.iter().filter(|(_, variable)| has_variables && variable.is_constant);
    let gpu = code.arch.capability;
    let oldest_gpu = u64::from(gpu.major * 10 + gpu.minor);
    let newest_gpu = if code.arch.features == Features::Specific { oldest_gpu } else { u64::from(gpu.major * 10 + 9) };
    Some(protocol::Cubin {
        oldest_gpu,
        newest_gpu,
        bytes,
        addresses,
        constants: constants.map(|(name, _)| name.clone()).collect(),
    })
}
