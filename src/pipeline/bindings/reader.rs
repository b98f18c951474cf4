//! Has bindgen read the user's own files, with the real compiler to vouch for what it makes of them.

use super::binder::Binder;
use super::libclang;
use super::profile::ProfileFilter;
use super::views::{self, Role, Unit, View, Views};
use super::{clang, macros};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_codegen::committed::FileText;
use cudagen_codegen::committed::facts::{Extent, Facts, Subject, Topic};
use cudagen_codegen::{BoundFiles, Generated, Request};
use cudagen_config::Bindings;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::{Source, quoting};
use cudagen_config::sources::Language;
use cudagen_cpp::interface::{HostAnswer, HostQuestion};
use cudagen_nvcc::Nvcc;
use cudagen_nvcc::signatures;
use cudagen_nvcc::signatures::host_probe::HostView;
use std::cell::RefCell;
use std::path::{Path, PathBuf};

/// Outside nvcc, `__global__` means nothing. Hidden functions are not bound, and kernels must not be.
const PRELUDE: &str = "#define __global__ __attribute__((visibility(\"hidden\")))\n#include <cuda_runtime.h>\n";

pub(super) struct Reader<'a> {
    pub binder: &'a Binder<'a>,
    pub bindings: &'a Bindings,
    /// clang's options, with absolute folders.
    options: Vec<String>,
    search_path: Vec<PathBuf>,
}

impl<'a> Reader<'a> {
    /// `options` come before the module's own.
    pub fn new(binder: &'a Binder<'a>, bindings: &'a Bindings, options: &[String]) -> Self {
        let mut search_path = binder.nvcc.search_path.clone();
        search_path.extend(options.iter().filter_map(|option| option.strip_prefix("-I")).map(PathBuf::from));
        let options = [options, &clang::options(binder.nvcc, &binder.module.common)].concat();
        Self { binder, bindings, options, search_path }
    }

    /// How the sources see these headers.
    pub fn views_of_headers(&self, headers: &[PathBuf], units: &[Unit]) -> Result<Views> {
        let arguments = self.nvcc_flags().without(Opt::UndefineMacro).map(str::to_owned).collect();
        let fallback = HostView { language: Language::Cxx, arguments, text: include_lines(headers, units)? };
        // The paths have just been found fit to include.
        let text = |headers: &[PathBuf]| include_lines(headers, units).unwrap_or_default();
        views::of_headers(self.binder.nvcc, headers, units, &fallback, &text)
    }

    /// Reads all that `headers` and the files beside them declare. `views` are the [`Self::views_of_headers`].
    pub fn read_headers(&self, headers: &[PathBuf], units: &[Unit], views: &Views) -> Result<Generated> {
        let executor = self.binder.nvcc.executor;
        let mut files = BoundFiles { generated: self.generated_folder(headers), ..BoundFiles::default() };
        for header in headers {
            let folder = header.with_file_name("");
            if executor.cache.is_system(header) {
                files.single.push(header.clone());
            } else if executor.holds_build(&folder) {
                files.folders.push(folder);
            } else {
                files.trees.push(folder);
            }
        }
        let bound = views.own_files.iter().filter(|path| headers.contains(path));
        let possible_macros: Vec<_> = bound.flat_map(|path| macros::numbers_defined_in(path)).collect();
        let is_all_c = !units.is_empty() && units.iter().all(|unit| unit.language == Language::C);
        let read = |given: &str| {
            let request = self.request(format!("{PRELUDE}{given}{}", include_lines(headers, units)?), Language::Cxx);
            let files = files.clone();
            let selection = self.bindings.selection.clone();
            let possible_macros = possible_macros.clone();
            self.read(Request { files, selection, possible_macros, is_all_c, ..request }, &views.all)
        };
        let given = directives(views);
        match read(&given) {
            // The macros may need more of the source than bindgen has. The compiler still checks the result.
            Err(error) if error.kind() == ErrorKind::Bindings && !given.is_empty() => {
                let text = format_args!("its headers are read without its sources' macros, because {error}");
                self.binder.nvcc.messages().explain(&self.binder.module.name, text);
                read("")
            }
            outcome => outcome,
        }
    }

    /// The folder in which the module's build writes headers, if bindgen can come upon those. It is part of the key,
    /// and lies elsewhere in each of Cargo's profiles.
    fn generated_folder(&self, headers: &[PathBuf]) -> Option<PathBuf> {
        let work = &self.binder.nvcc.executor.places.work;
        let is_named = |option: &String| Path::new(option.strip_prefix("-I").unwrap_or(option)).starts_with(work);
        let is_reached = headers.iter().any(|header| header.starts_with(work)) || self.options.iter().any(is_named);
        is_reached.then(|| work.clone())
    }

    /// Reads these functions of a C or C++ source.
    pub fn read_source(&self, source: &Source, functions: &[String], profile: &ProfileFilter) -> Result<Generated> {
        let text = include_line(&self.binder.nvcc.root().join(&source.path))?;
        let arguments = profile.apply(&source.flags);
        let views =
            views::of_source(self.binder.nvcc, HostView { language: source.language, arguments, text: text.clone() })?;
        let request = self.request(directives(&views) + &text, source.language);
        let is_all_c = source.language == Language::C;
        self.read(Request { functions: functions.to_vec(), is_all_c, ..request }, &views.all)
    }

    /// Adds what bindgen's reading of these files would rest on, as nvcc's preprocessor finds it.
    pub fn add_facts(&self, paths: &[PathBuf], facts: &mut Facts) -> Result<()> {
        let nvcc = self.binder.nvcc;
        let whole = |path: &PathBuf| files::tidy(&nvcc.root().join(path));
        let includes = Error::gather(paths.iter().map(|path| include_line(&whole(path))))?.concat();
        // bindgen is no CUDA compiler, and does not define `__CUDACC__`.
        let text = format!("#undef __CUDACC__\n{includes}");
        let flags = self.nvcc_flags().with([nvcc.keep_macros()]);
        let inputs = (&nvcc.tool, Vec::from_iter(flags.arguments()), &text, &self.options);
        let tracking = cudagen_exec::TrackedSource { path: "", variant: &text, search_path: &self.search_path };
        let tracked = nvcc.executor.cache.memoize_tracked(&inputs, &tracking, |_| {
            let preprocessed = signatures::preprocess(nvcc, &flags, &text)?;
            let mut own_files = Vec::new();
            for path in preprocessed.read.iter().filter(|path| !nvcc.is_system(path)) {
                own_files.push(FileText { path: path.clone(), text: files::read_text(&whole(path))? });
            }
            let mut of_files = Facts::default();
            of_files.add_files(&own_files, &preprocessed.text, &self.options);
            Ok((of_files, preprocessed.read))
        })?;
        nvcc.executor.watch(&tracked.watched);
        facts.append(tracked.value);
        let names = join(paths.iter().map(|path| files::name(path)), ", ");
        facts.add(Subject::new(Topic::MainFiles, ""), &names, Extent::Always);
        Ok(())
    }

    fn request(&self, text: String, language: Language) -> Request {
        let nvcc = self.binder.nvcc;
        let is_c = language == Language::C;
        let mut request =
            Request::new(text, if is_c { "c" } else { "c++" }, &nvcc.toolchain.target.triple, self.bindings);
        let arguments = &mut request.clang_arguments;
        arguments.extend((!is_c).then(|| clang::standard(nvcc, &self.binder.module.common)));
        arguments.extend_from_slice(&self.options);
        for folder in nvcc.toolchain.toolkit.include_dirs().iter().filter(|folder| *folder != Path::new("/usr/include"))
        {
            arguments.extend(["-isystem".to_owned(), folder.display().to_string()]);
        }
        request
    }

    /// Runs bindgen and its checks through the cache.
    fn read(&self, request: Request, views: &[View]) -> Result<Generated> {
        let nvcc = self.binder.nvcc;
        let run = self.binder.complete(request)?;
        let tracking =
            cudagen_exec::TrackedSource { path: "", variant: &run.request.header, search_path: &self.search_path };
        let tracked = nvcc.executor.cache.memoize_tracked(
            &(&run, &nvcc.tool, views, nvcc.executor.upload_epoch()),
            &tracking,
            |_| {
                let read_by_compiler = RefCell::new(Vec::new());
                let ask = |questions: &[HostQuestion]| {
                    let (answers, read) = ask_views(nvcc, views, questions)?;
                    read_by_compiler.borrow_mut().extend(read);
                    Ok(answers)
                };
                let (generated, included) = libclang::generate(&run.request, Some(&ask))?;
                Ok((generated, [included, read_by_compiler.take()].concat()))
            },
        )?;
        cudagen_nvcc::report_untracked(
            nvcc.executor,
            &format!("what module `{}` binds", self.binder.module.name),
            &tracked,
        );
        nvcc.executor.watch(&tracked.watched);
        Ok(tracked.value)
    }

    /// The flags that give the text which host code is compiled from. It has no `__CUDA_ARCH__`.
    fn nvcc_flags(&self) -> Flags {
        let standard = clang::standard(self.binder.nvcc, &self.binder.module.common);
        Flags::nvcc(self.options.iter().map(|option| quoting::for_host_compiler(option))).with([
            &standard,
            "-U__CUDA_ARCH__",
            "--expt-relaxed-constexpr",
            "--extended-lambda",
        ])
    }
}

type Answers = Vec<Option<HostAnswer>>;

/// Returns each view's answers, as far as its role lets them count, and the files that were read.
fn ask_views(nvcc: &Nvcc, views: &[View], questions: &[HostQuestion]) -> Result<(Vec<Answers>, Vec<PathBuf>)> {
    let ask = |view: &View| match (view.headers.ask(nvcc, questions), &view.source) {
        (Err(error), Some(source)) if error.kind() != ErrorKind::OutOfMemory => source.ask(nvcc, questions),
        (outcome, _) => outcome,
    };
    let (mut all, read): (Vec<Answers>, Vec<_>) =
        Error::gather(nvcc.executor.jobs.map(views, |_| 0, ask))?.into_iter().unzip();
    for index in (0..questions.len()).filter(|index| questions[*index].is_about_constant()) {
        let is_from_c = |(view, answers): (&View, &Answers)| {
            view.headers.language == Language::C && view.role == Role::Whole && answers[index].is_some()
        };
        let c_has_answered = views.iter().zip(&all).any(is_from_c);
        for (view, answers) in views.iter().zip(&mut all) {
            if view.role == Role::WithoutConstants || view.role == Role::BesideC && c_has_answered {
                answers[index] = None;
            }
        }
    }
    Ok((all, read.concat()))
}

/// The lines that give bindgen the macros which the sources have beyond the module's options.
fn directives(views: &Views) -> String {
    macros::directives(&views.predefined) + &macros::directives(&views.agreed)
}

/// Includes headers. One that a C source includes, and that has no part for C++, has C linkage without saying so.
fn include_lines(headers: &[PathBuf], units: &[Unit]) -> Result<String> {
    let mut text = String::new();
    for header in headers {
        let source = files::read_text(header)?;
        let line = include_line(header)?;
        let is_read_by_c = units.iter().any(|unit| unit.language == Language::C && unit.read.contains(header));
        if is_read_by_c && !has_cpp_part(&source) {
            text += &format!("#ifdef __cplusplus\nextern \"C\" {{\n{line}}}\n#else\n{line}#endif\n");
        } else {
            text += &line;
        }
    }
    Ok(text)
}

/// Whether a C header gives itself C linkage, or has something for C++ that cannot have it.
fn has_cpp_part(header: &str) -> bool {
    let includes_cpp = |line: &str| line.contains("include <") && !line.contains(".h>");
    let has_cpp = ["template", "namespace", "class "].iter().any(|word| header.contains(word))
        || header.lines().any(includes_cpp);
    header.contains("extern \"C") || header.contains("__cplusplus") && has_cpp
}

fn include_line(path: &Path) -> Result<String> {
    match path.to_str().filter(|text| !text.contains(['"', '\n', '\r'])) {
        Some(text) => Ok(format!("#include \"{text}\"\n")),
        None => Err(Error::new(ErrorKind::Input, format!("C++ cannot include {path:?}"))
            .fix("rename it, leaving out double quotes and line breaks")),
    }
}
