//! Works out how each real source sees a header: in which language, with which flags, and under which macros.
//!
//! Sources nearly always agree, so there is usually one view, and finding that out takes no compiler.

use super::macros::{Macros, directives, keep_with_uses, macro_line, marks_the_inside, names_set_in, words_of};
use super::profile::ProfileFilter;
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::sources::Language;
use cudagen_cpp::marker::marked_file;
use cudagen_nvcc::Nvcc;
use cudagen_nvcc::signatures::host_probe::HostView;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The predefined macros that follow from nvcc or from flags, by how they start. libclang has its own of the others.
const OF_FLAGS: &[&str] = &[
    "__NVCC",
    "__CUDACC_VER",
    "__CUDA_API_VER",
    "__CUDA_ARCH_LIST__",
    "_OPENMP",
    "__OPTIMIZE",
    "__FAST_MATH__",
    "__SANITIZE",
    "__AVX",
    "__SSE3",
    "__SSSE3",
    "__SSE4",
    "__FMA",
    "__F16C",
    "__BMI",
    "__AMX",
    "__ARM_FEATURE",
];
/// The macros by which a header tells that it is compiled as CUDA.
const OF_CUDA: &[&str] = &["__CUDACC__", "__NVCC__"];

/// Headers may count on what nvcc includes in every CUDA source.
const PRELUDE: &str = "#include <cuda_runtime.h>\n";

/// One source of a library.
#[derive(Clone)]
pub(in crate::pipeline) struct Unit {
    pub path: PathBuf,
    pub language: Language,
    /// nvcc's arguments that preprocess it as its build does.
    pub arguments: Vec<String>,
    /// The macros that its build gives it apart from `arguments`.
    pub macros: Macros,
    /// The files that it included.
    pub read: BTreeSet<PathBuf>,
}

impl Unit {
    /// Its arguments with its macros, and without an architecture.
    pub(super) fn preprocessing_flags(&self) -> Flags {
        let option =
            |(name, value): (&String, &Option<String>)| match value.as_ref().and_then(|value| value.split_once(' ')) {
                Some((parameters, value)) => format!("-D{name}{parameters}={value}"),
                None => format!("-U{name}"),
            };
        // The host compiler takes these in order, and a later `-D` must not draw a warning.
        let macros = self.macros.iter().flat_map(|one| [format!("-U{}", one.0), option(one)]);
        let arguments = self.arguments.iter().filter(|argument| !argument.starts_with("-gencode")).cloned();
        Flags::nvcc(arguments.chain(macros.map(|option| cudagen_config::plan::quoting::for_host_compiler(&option))))
    }
}

/// What preprocessing a view showed.
pub(super) struct Seen {
    /// The user's own files among those that it included.
    pub own_files: Vec<PathBuf>,
    /// The predefined macros that follow from nvcc or from flags.
    pub predefined: Macros,
    /// Each of the wanted files that another file included, with the macros that other files had set since the last.
    entries: Vec<(PathBuf, Macros)>,
}
codec! { struct Seen { own_files, predefined, entries } }

/// All the ways in which the sources see some headers.
pub(super) struct Views {
    pub all: Vec<View>,
    /// The headers, and the user's files that they include.
    pub own_files: Vec<PathBuf>,
    /// The macros that all sources give the headers.
    pub agreed: Macros,
    /// The values that the sources give each macro that the headers mention.
    pub given: BTreeMap<String, BTreeSet<Option<String>>>,
    /// The predefined macros that the headers use, and that bindgen can be given.
    pub predefined: Macros,
}

#[derive(Hash)]
pub(super) struct View {
    /// The headers alone, under the source's macros.
    pub headers: HostView,
    /// The source itself, which takes longer, for headers that do not compile without the rest of it.
    pub source: Option<HostView>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Role {
    Whole,
    /// It sees what the headers show only to the library's own sources. Constants are bound as its users see them.
    WithoutConstants,
    /// It is C++, and answers what a C source cannot be asked.
    BesideC,
}

/// The views of `headers`. `fallback` serves where no source includes one, and `text` includes those that it is given.
pub(super) fn of_headers(
    nvcc: &Nvcc,
    headers: &[PathBuf],
    units: &[Unit],
    fallback: &HostView,
    text: &dyn Fn(&[PathBuf]) -> String,
) -> Result<Views> {
    let with_prelude = |view: &HostView| HostView { text: format!("{PRELUDE}{}", view.text), ..view.clone() };
    let own_files = preprocess(nvcc, &with_prelude(fallback), &[])?.own_files;
    let words = words_of(&own_files);
    let tells_cuda_apart = OF_CUDA.iter().any(|name| words.contains(*name));
    let units = without_profile(nvcc, units, headers, &own_files);
    let readings = readings(nvcc, headers, &units, &own_files)?;
    let given = given_macros(&readings);
    let only_value = |(name, values): (&String, &BTreeSet<Option<String>>)| {
        let value = values.first().filter(|_| values.len() == 1)?;
        let is_set_by_all =
            readings.iter().all(|reading| !reading.words.contains(name) || reading.macros.contains_key(name));
        (is_set_by_all && !marks_the_inside(name, value.as_deref())).then(|| (name.clone(), value.clone()))
    };
    let agreed: Macros = given.iter().filter_map(only_value).into_map();

    let mut all = Vec::<View>::new();
    let mut predefined = None::<Macros>;
    for reading in &readings {
        let unit = reading.unit;
        // The host compiler alone answers sooner than nvcc does, and alike for a header that does not tell them apart.
        let language = if unit.language == Language::Cuda && tells_cuda_apart { Language::Cuda } else { Language::Cxx };
        let view = |language, text| HostView { language, arguments: unit.arguments.clone(), text };
        let others: Vec<_> = headers.iter().filter(|header| !unit.read.contains(*header)).cloned().collect();
        // The headers that this source does not include are read under the macros of the sources that do.
        let mut of_others = agreed.clone();
        of_others.retain(|name, _| !reading.words.contains(name) && !reading.macros.contains_key(name));
        let source = format!("{}#include \"{}\"\n", directives(&unit.macros), unit.path.display());
        let whole_source = view(unit.language, source.clone() + &directives(&of_others) + &text(&others));

        for inside in [false, true].into_iter().filter(|inside| !inside || reading.is_inside()) {
            let role = if inside { Role::WithoutConstants } else { Role::Whole };
            let all_headers = PRELUDE.to_owned() + &directives(&of_others) + &reading.text(inside, headers, text);
            let as_cpp = view(language, all_headers);
            // What a header shows to CUDA sources only may be device code, which bindgen cannot read.
            if !inside && all.iter().all(|known| known.headers != as_cpp) {
                let mut own =
                    if language == Language::Cuda { Macros::new() } else { used_predefined(nvcc, &as_cpp, &words)? };
                own.retain(|name, _| !reading.macros.contains_key(name));
                keep_common(&mut predefined, own);
            }
            let views = if unit.language == Language::C {
                let as_c = view(Language::C, reading.text(inside, &reading.included, text));
                let beside = View { headers: as_cpp, source: None, role: if inside { role } else { Role::BesideC } };
                vec![beside, View { headers: as_c, source: Some(view(Language::C, source.clone())), role }]
            } else {
                vec![View { headers: as_cpp, source: Some(whole_source.clone()), role }]
            };
            for view in views {
                if all.iter().all(|known| known.headers != view.headers || known.role != view.role) {
                    all.push(view);
                }
            }
        }
    }
    if all.is_empty() {
        all.push(View { headers: with_prelude(fallback), source: None, role: Role::Whole });
    }
    Ok(Views { all, own_files, agreed, given, predefined: predefined.unwrap_or_default() })
}

/// The units, with only those arguments of Cargo's profile that can change what they or the headers declare.
pub(super) fn without_profile(nvcc: &Nvcc, units: &[Unit], headers: &[PathBuf], own_files: &[PathBuf]) -> Vec<Unit> {
    let mut filter = ProfileFilter::new(nvcc);
    for path in headers.iter().chain(own_files) {
        filter.add_bound(path);
    }
    for unit in units {
        for path in unit.read.iter().chain([&unit.path]) {
            filter.add_read(path);
        }
    }
    units.iter().map(|unit| Unit { arguments: filter.apply(&Flags::nvcc(&unit.arguments)), ..unit.clone() }).collect()
}

/// How one source reads the bound headers.
struct Reading<'a> {
    unit: &'a Unit,
    /// The bound headers that it includes.
    included: Vec<PathBuf>,
    /// The identifiers of those headers and of the user's files that they include.
    words: Rc<BTreeSet<String>>,
    /// The macros among those words that its build or its other files set, and those that these macros use.
    macros: Macros,
    /// The files in its order, each with the macros that are set before it, if some are set between two files.
    entries: Vec<(PathBuf, Macros)>,
}

impl Reading<'_> {
    fn is_inside(&self) -> bool {
        self.macros.iter().any(|(name, rest)| marks_the_inside(name, rest.as_deref()))
    }

    /// The text that includes `headers` as the source does. Unless `inside` is set, it does so as a user of the library.
    fn text(&self, inside: bool, headers: &[PathBuf], include: &dyn Fn(&[PathBuf]) -> String) -> String {
        let set = |macros: &Macros| {
            let mut macros = macros.clone();
            macros.retain(|name, rest| inside || !marks_the_inside(name, rest.as_deref()));
            directives(&macros)
        };
        if self.entries.is_empty() {
            return set(&self.macros) + &include(headers);
        }
        let entries = self.entries.iter().map(|(file, macros)| set(macros) + &include(std::slice::from_ref(file)));
        let others: Vec<_> = headers.iter().filter(|header| !self.included.contains(header)).cloned().collect();
        entries.collect::<String>() + &include(&others)
    }
}

/// `own_files` are the bound headers and the user's files that they include.
fn readings<'a>(
    nvcc: &Nvcc,
    headers: &[PathBuf],
    units: &'a [Unit],
    own_files: &[PathBuf],
) -> Result<Vec<Reading<'a>>> {
    let mut readings = Vec::new();
    let mut set_in = BTreeMap::new();
    let mut words_in = BTreeMap::new();
    for unit in units {
        let included: Vec<_> = headers.iter().filter(|header| unit.read.contains(*header)).cloned().collect();
        if included.is_empty() {
            continue;
        }
        let shared: BTreeSet<_> =
            own_files.iter().filter(|path| unit.read.contains(*path)).chain(&included).cloned().into_set();
        let listed = Vec::from_iter(shared.iter().cloned());
        let words = Rc::clone(words_in.entry(listed.clone()).or_insert_with(|| Rc::new(words_of(&listed))));
        let others =
            unit.read.iter().chain([&unit.path]).filter(|path| !shared.contains(*path) && !nvcc.is_system(path));
        // A compiler that takes a precompiled header does not list the files in it.
        let mut is_set_elsewhere = Flags::nvcc(&unit.arguments).has(Opt::PreInclude);
        for path in others {
            let names: &Vec<String> = set_in.entry(path).or_insert_with(|| names_set_in(path));
            is_set_elsewhere |= names.iter().any(|name| words.contains(name));
        }
        let mut entries = Vec::new();
        if is_set_elsewhere {
            let text = format!("{}#include \"{}\"\n", directives(&unit.macros), unit.path.display());
            let view = HostView { language: unit.language, arguments: unit.arguments.clone(), text };
            entries = preprocess(nvcc, &view, &listed)?.entries;
        }
        let mut macros = unit.macros.clone();
        if let Some((_, first)) = entries.first_mut() {
            *first = macros.clone().into_iter().chain(first.clone()).into_map();
        }
        macros.extend(entries.iter().flat_map(|(_, set)| set.clone()));
        keep_with_uses(&mut macros, |name| words.contains(name));
        for (_, set) in &mut entries {
            set.retain(|name, _| macros.contains_key(name));
        }
        if entries.iter().skip(1).all(|(_, set)| set.is_empty()) {
            entries.clear();
        }
        readings.push(Reading { unit, included, words, macros, entries });
    }
    Ok(readings)
}

fn given_macros(readings: &[Reading]) -> BTreeMap<String, BTreeSet<Option<String>>> {
    let mut given = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, value) in readings.iter().flat_map(|reading| &reading.macros) {
        given.entry(name.clone()).or_default().insert(value.clone());
    }
    given
}

/// The one view of a C or C++ source's own declarations.
pub(super) fn of_source(nvcc: &Nvcc, view: HostView) -> Result<Views> {
    let seen = preprocess(nvcc, &view, &[])?;
    let words = words_of(&seen.own_files);
    let mut predefined = seen.predefined;
    predefined.retain(|name, _| words.contains(name));
    let all = vec![View { headers: view, source: None, role: Role::Whole }];
    Ok(Views { all, own_files: seen.own_files, agreed: Macros::new(), given: BTreeMap::new(), predefined })
}

fn used_predefined(nvcc: &Nvcc, view: &HostView, words: &BTreeSet<String>) -> Result<Macros> {
    if !words.iter().any(|word| follows_flags(word)) {
        return Ok(Macros::new());
    }
    let mut predefined = preprocess(nvcc, view, &[])?.predefined;
    predefined.retain(|name, _| words.contains(name));
    Ok(predefined)
}

fn follows_flags(name: &str) -> bool {
    OF_FLAGS.iter().any(|start| name.starts_with(start))
}

fn keep_common(common: &mut Option<Macros>, next: Macros) {
    match common {
        Some(common) => common.retain(|name, value| next.get(name) == Some(value)),
        None => *common = Some(next),
    }
}

/// Preprocesses a view through the cache, noting how it enters the `wanted` files.
fn preprocess(nvcc: &Nvcc, view: &HostView, wanted: &[PathBuf]) -> Result<Seen> {
    let tracking = cudagen_exec::TrackedSource { path: "", variant: &view.text, search_path: &nvcc.search_path };
    let tracked = nvcc.executor.cache.memoize_tracked(&(&nvcc.tool, view, wanted), &tracking, |_| {
        let (text, read) = view.preprocess(nvcc)?;
        let whole = |path: &Path| files::tidy(&nvcc.root().join(path));
        let own_files = read.iter().filter(|path| !nvcc.is_system(path)).map(|path| whole(path)).collect();
        let mut seen = Seen { own_files, predefined: Macros::new(), entries: Vec::new() };
        let mut place = Place::Predefined;
        let mut places = HashMap::new();
        let mut entered = BTreeSet::new();
        let mut set = Macros::new();
        // A system header between two wanted files leaves this set.
        let mut is_inside_wanted = false;
        for line in text.lines().filter(|line| line.starts_with('#')) {
            if let Some(file) = marked_file(line) {
                place = *places.entry(file).or_insert_with(|| match file {
                    _ if file.starts_with('<') => Place::Predefined,
                    _ if wanted.contains(&whole(file.as_ref())) => Place::Wanted,
                    _ if nvcc.is_system(file) => Place::System,
                    _ => Place::Other,
                });
                if place == Place::Wanted && entered.insert(file) && !is_inside_wanted {
                    seen.entries.push((whole(file.as_ref()), std::mem::take(&mut set)));
                }
                is_inside_wanted = place == Place::Wanted || is_inside_wanted && place == Place::System;
            } else if let Some((name, value)) = macro_line(line) {
                match place {
                    Place::Predefined if follows_flags(name) => &mut seen.predefined,
                    Place::Other => &mut set,
                    _ => continue,
                }
                .insert(name.to_owned(), value.map(str::to_owned));
            }
        }
        Ok((seen, read))
    })?;
    nvcc.executor.watch(&tracked.watched);
    Ok(tracked.value)
}

/// The kind of file that a line of preprocessed text comes from.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Predefined,
    Wanted,
    System,
    Other,
}
