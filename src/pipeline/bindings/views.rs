//! Works out how each real source sees a header: in which language, with which flags, and under which macros.
//!
//! Sources nearly always agree, so there is usually one view, and finding that out takes no compiler.

use crate::base::codec::codec;
use crate::base::error::Result;
use crate::base::files;
use crate::config::sources::Language;
use crate::cpp::tokens::marked_file;
use crate::exec;
use crate::nvcc::Nvcc;
use crate::nvcc::signatures::host_probe::HostView;
use std::collections::{BTreeMap, BTreeSet};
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

/// Each macro's name, with what follows the name in its `#define`. `None` stands for an `#undef`.
pub(super) type Macros = BTreeMap<String, Option<String>>;

/// One source of a library.
pub(in crate::pipeline) struct Unit {
    pub path: PathBuf,
    pub language: Language,
    /// nvcc's arguments that preprocess it as its build does.
    pub arguments: Vec<String>,
    /// The macros that its build gives it apart from `arguments`.
    pub macros: BTreeMap<String, Option<String>>,
    /// The files that it included.
    pub read: BTreeSet<PathBuf>,
}

/// What preprocessing a view showed.
pub(super) struct Seen {
    /// The user's own files among those that it included.
    pub own_files: Vec<PathBuf>,
    /// The predefined macros that follow from nvcc or from flags.
    pub predefined: Macros,
    /// The macros of the user's files that were set when the first of the wanted headers was entered.
    before_header: Macros,
}
codec! { struct Seen { own_files, predefined, before_header } }

/// All the ways in which the sources see some headers.
pub(super) struct Views {
    pub all: Vec<HostView>,
    /// The macros that all sources give the headers.
    pub agreed: Macros,
    /// The predefined macros that the headers use, and that bindgen can be given.
    pub predefined: Macros,
}

/// The `#define` and `#undef` lines that set these macros.
pub(super) fn directives(macros: &Macros) -> String {
    let line = |(name, rest): (&String, &Option<String>)| match rest {
        Some(rest) => format!("#undef {name}\n#define {name}{rest}\n"),
        None => format!("#undef {name}\n"),
    };
    macros.iter().map(line).collect()
}

/// The views of `headers`. `fallback` serves where no source includes one, and `text` includes those that it is given.
pub(super) fn of_headers(
    nvcc: &Nvcc,
    headers: &[PathBuf],
    units: &[Unit],
    fallback: &HostView,
    text: &dyn Fn(&[PathBuf]) -> String,
) -> Result<Views> {
    let seen = preprocess(nvcc, fallback, &[])?;
    let words = words_of(&seen.own_files);
    let tells_cuda_apart = OF_CUDA.iter().any(|name| words.contains(*name));
    let readings = readings(nvcc, headers, units, &seen.own_files)?;
    let agreed = agreed_macros(&readings);
    let (mut all, mut predefined) = (Vec::<HostView>::new(), None::<Macros>);
    for Reading { unit, included, words: own_words, mut macros } in readings {
        // A source has no say in the headers that it does not include.
        macros.extend(agreed.clone().into_iter().filter(|(name, _)| !own_words.contains(name)));
        // The host compiler alone answers sooner than nvcc does, and alike for a header that does not tell them apart.
        let language = if unit.language == Language::Cuda && !tells_cuda_apart { Language::Cxx } else { unit.language };
        let view = |language, headers| HostView {
            language,
            arguments: unit.arguments.clone(),
            text: directives(&macros) + &text(headers),
        };
        let as_cpp = view(if language == Language::C { Language::Cxx } else { language }, headers);
        if !all.contains(&as_cpp) {
            // What a header shows to CUDA sources only may be device code, which bindgen cannot read.
            let mut own =
                if language == Language::Cuda { Macros::new() } else { used_predefined(nvcc, &as_cpp, &words)? };
            own.retain(|name, _| !macros.contains_key(name));
            keep_common(&mut predefined, own);
            all.push(as_cpp);
        }
        // C has no templates to ask with, so a C source gets both views.
        all.extend((language == Language::C).then(|| view(language, &included)).filter(|view| !all.contains(view)));
    }
    if all.is_empty() {
        all.push(fallback.clone());
    }
    Ok(Views { all, agreed, predefined: predefined.unwrap_or_default() })
}

/// How one source reads the bound headers.
struct Reading<'a> {
    unit: &'a Unit,
    /// The bound headers that it includes.
    included: Vec<PathBuf>,
    /// The identifiers of those headers and of the user's files that they include.
    words: Rc<BTreeSet<String>>,
    /// The macros among those words that its build or its other files set.
    macros: Macros,
}

/// `own_files` are the bound headers and the user's files that they include.
fn readings<'a>(
    nvcc: &Nvcc,
    headers: &[PathBuf],
    units: &'a [Unit],
    own_files: &[PathBuf],
) -> Result<Vec<Reading<'a>>> {
    let (mut readings, mut set_in, mut words_in) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for unit in units {
        let included: Vec<_> = headers.iter().filter(|header| unit.read.contains(*header)).cloned().collect();
        if included.is_empty() {
            continue;
        }
        let shared: Vec<_> = own_files.iter().filter(|path| unit.read.contains(*path)).cloned().collect();
        let words = Rc::clone(words_in.entry(shared).or_insert_with_key(|shared| Rc::new(words_of(shared))));
        let others =
            unit.read.iter().chain([&unit.path]).filter(|path| !own_files.contains(path) && !nvcc.is_system(path));
        let mut set_elsewhere = BTreeSet::new();
        for path in others {
            let names: &Vec<String> = set_in.entry(path).or_insert_with(|| names_set_in(path));
            set_elsewhere.extend(names.iter().filter(|name| words.contains(*name)).cloned());
        }
        let mut macros = unit.macros.clone();
        if !set_elsewhere.is_empty() {
            let text = format!("{}#include \"{}\"\n", directives(&unit.macros), unit.path.display());
            let view = HostView { language: unit.language, arguments: unit.arguments.clone(), text };
            macros.extend(preprocess(nvcc, &view, &included)?.before_header);
        }
        // What the headers' own files define, such as their include guards, they define again in the view.
        macros
            .retain(|name, _| words.contains(name) && (unit.macros.contains_key(name) || set_elsewhere.contains(name)));
        readings.push(Reading { unit, included, words, macros });
    }
    Ok(readings)
}

/// The macros that have one value in all the sources whose headers mention them.
fn agreed_macros(readings: &[Reading]) -> Macros {
    let mut agreed: Macros = readings.iter().flat_map(|reading| reading.macros.clone()).collect();
    agreed.retain(|name, value| {
        readings.iter().all(|reading| !reading.words.contains(name) || reading.macros.get(name) == Some(value))
    });
    agreed
}

/// The one view of a C or C++ source's own declarations.
pub(super) fn of_source(nvcc: &Nvcc, view: HostView) -> Result<Views> {
    let seen = preprocess(nvcc, &view, &[])?;
    let (words, mut predefined) = (words_of(&seen.own_files), seen.predefined);
    predefined.retain(|name, _| words.contains(name));
    Ok(Views { all: vec![view], agreed: Macros::new(), predefined })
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

/// Every identifier in these files. A word in a comment can only cause a needless check.
fn words_of(paths: &[PathBuf]) -> BTreeSet<String> {
    let texts: Vec<_> = paths.iter().filter_map(|path| files::read_text(path).ok()).collect();
    let words: BTreeSet<_> =
        texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')).collect();
    words.into_iter().map(str::to_owned).collect()
}

/// The name and the rest of a `#define` or an `#undef` line.
fn macro_line(line: &str) -> Option<(&str, Option<&str>)> {
    let directive = line.trim_start().strip_prefix('#')?.trim_start();
    let (rest, is_definition) = directive
        .strip_prefix("define")
        .map(|rest| (rest, true))
        .or(directive.strip_prefix("undef").map(|rest| (rest, false)))?;
    let rest = rest.trim_start();
    let (name, value) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
    Some((name, is_definition.then_some(value.trim_end())))
}

fn names_set_in(path: &Path) -> Vec<String> {
    files::read_text(path).unwrap_or_default().lines().filter_map(macro_line).map(|(name, _)| name.to_owned()).collect()
}

/// Preprocesses a view through the cache, noting the macros at the first of `headers`.
fn preprocess(nvcc: &Nvcc, view: &HostView, headers: &[PathBuf]) -> Result<Seen> {
    let tracking = exec::Source { path: "", variant: &view.text, search_path: &nvcc.search_path };
    let tracked = nvcc.executor.cache.memoize_tracked(&(&nvcc.tool, view, headers), &tracking, |_| {
        let (text, read) = view.preprocess(nvcc)?;
        let whole = |path: &Path| files::tidy(&nvcc.root().join(path));
        let own_files = read.iter().filter(|path| !nvcc.is_system(path)).map(|path| whole(path)).collect();
        let mut seen = Seen { own_files, predefined: Macros::new(), before_header: Macros::new() };
        let (mut is_predefined, mut is_own) = (false, false);
        for line in text.lines().filter(|line| line.starts_with('#')) {
            if let Some(file) = marked_file(line) {
                (is_predefined, is_own) =
                    (file.starts_with('<'), !headers.is_empty() && !file.starts_with('<') && !nvcc.is_system(file));
                if is_own && headers.contains(&whole(file.as_ref())) {
                    break;
                }
            } else if let Some((name, value)) = macro_line(line) {
                if is_predefined && follows_flags(name) {
                    seen.predefined.insert(name.to_owned(), value.map(str::to_owned));
                } else if is_own {
                    seen.before_header.insert(name.to_owned(), value.map(str::to_owned));
                }
            }
        }
        Ok((seen, read))
    })?;
    nvcc.executor.watch(&tracked.watched);
    Ok(tracked.value)
}
