//! The host half of an object: CUDA is translated to C++, which is compiled with room for the device code.

use super::debug_paths::{self, DebugPaths};
use super::front_end::Unit;
use super::host_compiler::{self, HostCode, STUB_FILE, StubSpeed};
use super::job::Job;
use super::msvc;
use super::outline::{Outline, Translation};
use super::preprocess::Text;
use super::stub::{Stub, UNNAMED};
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::{files, search};
use cudagen_binary::relocatable::{Definition, Relocatable};
use cudagen_cpp::marker::Marker;
use cudagen_exec::{Identity, Key};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::implicit;
use cudagen_nvcc::stage::Stage;
use cudagen_nvcc::tools::cicc;
use cudagen_nvcc::tools::folders::Folders;
use cudagen_nvcc::tools::script::{Command, HostSteps};
use std::path::Path;
use std::sync::OnceLock;

/// The host half before the device half's stub is known.
pub(super) struct Host<'a> {
    job: &'a Job<'a>,
    steps: &'a HostSteps,
    pub text: Text<'a>,
    /// The folders that its compilers need not see. There are none where the object records its paths.
    hidden: Folders,
    /// This is there where the object's debug information gets its paths only after the compiler.
    debug_paths: Option<DebugPaths<'a>>,
    translated: OnceLock<Attempt<Translated>>,
    outline: OnceLock<Option<Outline>>,
}

/// What the host half takes from the architecture that writes its stub.
pub(super) struct DeviceHalf<'d, 'a> {
    pub stub: &'d Stub,
    pub is_edit: bool,
    pub unit: &'d Unit<'a>,
    /// The warnings of its front end.
    pub said: &'d str,
}

/// Like all cached text of the host half, this has placeholders for the hidden folders.
struct Translated {
    code: String,
    warnings: String,
}

/// An object whose sections for device code are still empty.
pub(super) struct Hollow {
    pub object: Bytes,
    pub of_translator: String,
    pub of_compiler: String,
}
codec! { struct Hollow { object, of_translator, of_compiler } }

/// All that a hollow object depends on. It is a short cut to the result of the pure actions that make one.
#[derive(Hash)]
struct Inputs<'a> {
    compilers: &'a Identity,
    translate: &'a Command,
    compile: &'a Command,
    recorded_folder: Option<&'a Path>,
    leaves_room_for_paths: bool,
    /// What tells the object from others, where the compiler must know its unnamed namespace's name.
    namespace: Option<String>,
    /// The compiler's messages are stored too.
    locale: Key,
    stub: &'a Stub,
    speed: StubSpeed,
    code: Code,
    upload_epoch: Option<Key>,
}

#[derive(Clone, Copy, Hash)]
enum Code {
    /// This is known without running anything.
    Preprocessed(Key),
    /// This lacks the kernels' bodies, so an edit to those leaves it as it is.
    Translated(Key),
}

impl<'a> Host<'a> {
    pub fn new(job: &'a Job<'a>, steps: &'a HostSteps) -> Attempt<Self> {
        let text = Text::for_host(job, &steps.preprocess)?;
        let mut hidden = job.folders.clone().with(&job.tools.system_folders);
        let paths = DebugPaths::new(job, &steps.compile);
        let is_restored = text.summary.is_only_for_debugger && paths.can_be_restored(job, &steps.compile, &hidden)?;
        if text.summary.shows_paths && !is_restored {
            hidden = Folders::default();
        }
        let debug_paths = is_restored.then_some(paths);
        Ok(Self { job, steps, text, hidden, debug_paths, translated: OnceLock::new(), outline: OnceLock::new() })
    }

    /// Runs cudafe++, unless the last translation is likely to serve.
    pub fn translate_if_needed(&self, unit: &Unit) -> Attempt<()> {
        match self.outline(unit).and_then(|outline| outline.earlier(self.job)) {
            Some(_) => Ok(()),
            None => self.translated().map(drop),
        }
    }

    /// Returns `None` for as long as the source is not known to be slow to translate.
    fn outline(&self, unit: &Unit) -> Option<&Outline> {
        let make = || Outline::of(self.job, &self.steps.translate, &self.text, unit);
        Outline::pays(self.job).then(|| self.outline.get_or_init(make).as_ref())?
    }

    fn translated(&self) -> Attempt<&Translated> {
        self.translated.get_or_init(|| self.run_translator()).as_ref().map_err(Clone::clone)
    }

    fn run_translator(&self) -> Attempt<Translated> {
        let job = self.job;
        let mut text = self.text.content()?.to_owned();
        if self.debug_paths.is_some() {
            text = debug_paths::without_working_folder(text);
        }
        let text = self.hidden.hidden_in_text(text);
        let action = (job.tools.toolkit_action(&self.steps.translate)?)
            .args(["--orig_src_file_name", "unit.cu", "--orig_src_path_name", "unit"])
            .args(["--stub_file_name", STUB_FILE]);
        let action = cicc::with_module_id(action, job.module_id.as_deref())
            .output("--module_id_file_name", cicc::MODULE_ID)
            .output("--gen_c_file_name", "unit.cpp")
            .input("unit.cpp4.ii", text.into_bytes());
        let step = Stage::Translate.of(job.source()).guessed_at(Stage::Translate.guess(&action));
        let mut result = job.tools.execute(&action, &step)?;
        let code = String::from_utf8(result.take("unit.cpp")).map(cicc::with_plain_line_ends);
        let code = code.map_err(|_| declined("its host code is not UTF-8"))?;
        let id = files::text(result.take(cicc::MODULE_ID));
        let code = without_device_code(&code, &format!("_GLOBAL__N_{id}"));
        // Relocatable code lists the device's symbols that the host uses, and there both halves have the same name.
        if !job.is_relocatable() && (id.len() < 8 || search::contains(&code, &id)) {
            return Err(declined("nvcc uses the source's internal name in an unknown way"));
        }
        Ok(Translated { code, warnings: result.printed })
    }

    /// Where the compiler must know the unnamed namespace's name, build folders share one. That is safe unless the object
    /// lacks a definition of its own, because only then can a program hold two builds of it.
    pub fn compile(&self, device: &DeviceHalf) -> Attempt<Hollow> {
        let request = &self.job.request;
        let hollow = self.compile_for(request.origin, device)?;
        let is_shared = self.text.summary.fixes_names && request.origin != request.object_id;
        if is_shared && !has_own_definition(&hollow.object.0) {
            self.compile_for(request.object_id, device)
        } else {
            Ok(hollow)
        }
    }

    /// The stubs take most of an optimising compiler's time. So in the dev profile they are left unoptimised, unless a
    /// release could use the same object.
    fn compile_for(&self, owner: &str, device: &DeviceHalf) -> Attempt<Hollow> {
        let job = self.job;
        let cache = &job.executor.cache;
        let DeviceHalf { stub, is_edit, unit, said } = *device;
        let stub = &Stub { code: self.hidden.hidden_in_markers(stub.code.clone()), ..stub.clone() };
        let leaves_room_for_paths = self.debug_paths.is_some();
        let shows_paths = self.text.summary.shows_paths && !leaves_room_for_paths;
        let compile = &host_compiler::portable(&self.steps.compile, &self.hidden, shows_paths);
        let records_folder = compile.arguments.iter().any(|argument| implicit::records_folder(argument));
        let key = |code: Code, speed: StubSpeed| {
            let compilers = &job.request.compilers.nvcc.identity;
            let recorded_folder = (records_folder && !leaves_room_for_paths).then_some(job.root());
            Key::of(&Inputs {
                compilers,
                translate: &self.steps.translate,
                compile,
                recorded_folder,
                leaves_room_for_paths,
                namespace: self.text.summary.fixes_names.then(|| job.namespace(owner, &[])),
                locale: implicit::locale(job.executor.env),
                stub,
                speed,
                code,
                upload_epoch: job.executor.upload_epoch(),
            })
        };
        let acceptable = match job.strategy.incremental {
            true => &[StubSpeed::Optimised, StubSpeed::QuickToCompile][..],
            false => &[StubSpeed::Optimised],
        };
        let is_cached =
            !(job.is_for_msvc() && cudagen_nvcc::implicit::writes_pdb(&compile.arguments, job.executor.env));
        let cached = |code: Code| {
            let mut speeds = acceptable.iter().filter(|_| is_cached);
            speeds.find_map(|speed| Some((*speed, cache.get::<Hollow>(key(code, *speed))?)))
        };
        let preprocessed = Code::Preprocessed(self.text.key);
        if let Some((_, hollow)) = cached(preprocessed) {
            job.executor.served(&Stage::HostHalf.of(job.source()));
            return self.for_user(hollow);
        }

        let earlier = self.outline(unit).and_then(|outline| outline.earlier(job));
        if let Some(earlier) = earlier.filter(|earlier| earlier.of_device == said)
            && let Some((_, hollow)) = cached(Code::Translated(earlier.code))
        {
            job.executor.served(&Stage::HostHalf.of(job.source()));
            return self.for_user(Hollow { of_translator: earlier.of_translator, ..hollow });
        }

        let Translated { code, warnings } = self.translated()?;
        let code_key = Key::of(code);
        let translated = Code::Translated(code_key);
        let (speed, hollow) = match cached(translated) {
            Some(found) => {
                job.executor.served(&Stage::CompileHost.of(job.source()));
                found
            }
            None => {
                let is_quick = job.strategy.incremental && (is_edit || records_folder) && !job.is_for_msvc();
                let speed = if is_quick { StubSpeed::QuickToCompile } else { StubSpeed::Optimised };
                // Every translation defines one macro with the name.
                let is_used = job.is_for_msvc() || search::matches(code, UNNAMED).nth(1).is_some();
                let needs_name = self.text.summary.fixes_names && is_used;
                let namespace = needs_name.then(|| job.namespace(owner, code.as_bytes()));
                let host_code = HostCode {
                    code,
                    stub,
                    speed,
                    namespace,
                    read: &self.text.summary.read,
                    hidden: &self.hidden,
                    shows_paths,
                    leaves_room_for_paths,
                };
                let compile = if job.is_for_msvc() { msvc::compile } else { host_compiler::compile };
                let compiled = compile(job, &self.steps.compile, &host_code)?;
                let hollow = Hollow {
                    object: Bytes(compiled.object),
                    of_translator: String::new(),
                    of_compiler: compiled.printed,
                };
                cache.put(key(translated, speed), &hollow);
                (speed, hollow)
            }
        };
        let hollow = Hollow { of_translator: warnings.clone(), ..hollow };
        cache.put(key(preprocessed, speed), &hollow);
        if let Some(outline) = self.outline(unit) {
            let translation =
                Translation { code: code_key, of_translator: warnings.clone(), of_device: said.to_owned() };
            outline.remember(job, &translation, !hollow.of_compiler.is_empty());
        }
        self.for_user(hollow)
    }

    fn for_user(&self, mut hollow: Hollow) -> Attempt<Hollow> {
        if let Some(paths) = &self.debug_paths {
            paths.restore(&mut hollow.object.0, &self.hidden)?;
        }
        let of_translator = self.hidden.shown(&hollow.of_translator);
        Ok(Hollow { of_translator, of_compiler: self.hidden.shown(&hollow.of_compiler), ..hollow })
    }
}

/// Whether an object defines a name of the user's that no other object of a program may have.
pub(crate) fn has_own_definition(object: &[u8]) -> bool {
    let is_nvccs = |name: &str| {
        name.trim_start_matches(['?', '$']).starts_with("__")
            || name.starts_with("hostRef")
            || ["_GLOBAL__N_", "_INTERNAL_"].iter().any(|part| name.contains(part))
    };
    let is_own = |one: &Definition| one.is_strong && !is_nvccs(one.name);
    Relocatable::parse(object).is_some_and(|object| object.definitions().iter().any(is_own))
}

/// Leaves out the bodies that cudafe++ keeps under `#if 0`, and puts [`UNNAMED`] for the unnamed namespace's name.
fn without_device_code(code: &str, namespace: &str) -> String {
    let mut result = String::with_capacity(code.len());
    let mut depth = 0;
    let mut lines_left_out = 0;
    for line in code.split_inclusive('\n') {
        match line.as_bytes() {
            b"#if 0\n" => depth += 1,
            b"#endif\n" if depth > 0 => depth -= 1,
            _ if depth > 0 || lines_left_out > 0 && line.len() == 1 => {}
            _ => {
                // A line marker makes up for the lines that were left out, and otherwise blank lines do.
                if lines_left_out > 0 && Marker::parse(line).is_none() {
                    result.extend(std::iter::repeat_n('\n', lines_left_out));
                }
                lines_left_out = 0;
                result.push_str(line);
                continue;
            }
        }
        lines_left_out += 1;
    }
    search::replace(&result, namespace, UNNAMED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernels_body_leaves_no_trace_where_a_marker_follows() {
        let code = |body: &str, next: &str| {
            without_device_code(&format!("a;\n#if 0\n{body}#endif\n{next}b;\n"), "_GLOBAL__N_x")
        };
        assert_eq!(code("one;\n", "# 9\n"), code("one;\n#if 0\n#endif\n# 3\ntwo;\n", "# 9\n"));
        assert_eq!(code("one;\n", ""), "a;\n\n\n\nb;\n");
    }
}
