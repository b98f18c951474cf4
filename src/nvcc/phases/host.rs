//! The host half of an object: CUDA is translated to C++, which is compiled with room for the device code.

use super::device::MOST_IMAGES;
use super::preprocess::Text;
use super::script::HostSteps;
use super::{Job, declined};
use crate::base::codec::{Bytes, codec};
use crate::base::error::Result;
use crate::base::search;
use crate::exec::Key;
use crate::nvcc::stage::Stage;
use std::sync::OnceLock;

/// The file that the stub includes for its fatbin.
pub(super) const FATBIN_FILE: &str = "unit.fatbin.c";
const STUB_FILE: &str = "unit.stub.c";
const REGISTRATION: &str = include_str!("../../../templates/registration.h");
const AFTER_STUB: &str = "\n#ifdef __CUDAGEN_PUSHED_OPTIONS\n#pragma GCC pop_options\n#endif\n";
/// Stands for the module's name until the text that it is a hash of is complete.
const UNNAMED: &str = "_GLOBAL__N__cudagen";

/// The host half before the device half's stub is known.
pub(super) struct Host<'a> {
    job: &'a Job<'a>,
    steps: &'a HostSteps,
    pub text: Text<'a>,
    translated: OnceLock<Result<Translated>>,
}

struct Translated {
    code: String,
    warnings: String,
}

/// An object whose sections for device code are still empty.
pub(super) struct Hollow {
    pub object: Bytes,
    /// What the translator said. Like the compiler's words, this lacks the project's folders.
    pub of_translator: String,
    pub of_compiler: String,
}
codec! { struct Hollow { object, of_translator, of_compiler } }

/// What the host half needs of the device half.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Stub {
    /// The code that launches and registers the kernels.
    pub code: String,
    /// The name that the device half has in its internal symbols.
    pub module_id: String,
}
codec! { struct Stub { code, module_id } }

/// Whether a stub registers nothing but kernels and plain variables, in the way that `registration.h` expects.
pub(super) fn can_register_apart(stub: &str) -> bool {
    let known = ["Entry(", "Variable(", "Binary(__nv_cudaEntityRegisterCallback)", "All("];
    stub.split("__cudaRegister").skip(1).all(|rest| known.iter().any(|start| rest.starts_with(start)))
        && stub.contains("__cudaRegisterBinary(")
}

impl<'a> Host<'a> {
    pub fn new(job: &'a Job<'a>, steps: &'a HostSteps) -> Result<Self> {
        Ok(Self { job, steps, text: job.host_text(&steps.preprocess)?, translated: OnceLock::new() })
    }

    /// Runs cudafe++, unless it has run. Its output is as large as its input and as quick to make, so it is not cached.
    pub fn translate(&self) -> Result<()> {
        self.translated().map(drop)
    }

    fn translated(&self) -> Result<&Translated> {
        let run = || {
            let (job, tool) = (self.job, self.job.tool(&self.steps.translate));
            let action = (job.action(&tool))
                .args(["--orig_src_file_name", "unit.cu", "--orig_src_path_name", "unit"])
                .args(["--stub_file_name", STUB_FILE, "--gen_module_id_file"])
                .output("--module_id_file_name", "id")
                .output("--gen_c_file_name", "unit.cpp")
                .input("unit.cpp4.ii", self.text.content()?.as_bytes());
            let outputs = job.run(&action, &Stage::Translate.of(job.source))?;
            let code =
                String::from_utf8(outputs.bytes("unit.cpp")?).map_err(|_| declined("its host code is not UTF-8"))?;
            let id = outputs.text("id")?;
            let code = without_device_code(&code, &format!("_GLOBAL__N_{id}"));
            if id.len() < 8 || search::contains(&code, &id) {
                return Err(declined("nvcc uses the source's internal name in an unknown way"));
            } else if !search::contains(&code, &format!("\n#include \"{STUB_FILE}\"\n")) {
                return Err(declined("nvcc's host code does not include its stub"));
            }
            Ok(Translated { code, warnings: outputs.printed })
        };
        self.translated.get_or_init(run).as_ref().map_err(Clone::clone)
    }

    /// The command and the folder, as far as they can reach the object.
    fn compiler_inputs(&self) -> impl std::hash::Hash {
        let (job, shows_paths) = (self.job, self.text.summary.shows_paths);
        let spell = |argument: &String| if shows_paths { argument.clone() } else { job.folders.hidden(argument) };
        let arguments = Vec::from_iter(self.steps.compile.arguments.iter().map(spell));
        (job.nvcc.identity, arguments, shows_paths.then_some(&job.executor.places.root))
    }

    /// The object is looked up by the preprocessed text, and then by the translated code, which lacks the kernels.
    ///
    /// The stubs take most of an optimising compiler's time. So in the dev profile they are left unoptimised, unless a
    /// release could use the same object.
    pub fn compile(&self, stub: &Stub, is_edit: bool) -> Result<Hollow> {
        let (job, cache, shows_paths) = (self.job, &self.job.executor.cache, self.text.summary.shows_paths);
        let inputs = Key::of(&(self.compiler_inputs(), job.portable(stub.code.clone(), shows_paths), &stub.module_id));
        let acceptable = if job.strategy.incremental { &[false, true][..] } else { &[false] };
        let by_text = |name: Option<&str>, is_quick: bool| {
            Key::of(&(inputs, &self.steps.translate.arguments, self.text.key(), name, is_quick))
        };
        let mut keys =
            acceptable.iter().flat_map(|is_quick| [None, Some(job.name)].map(|name| by_text(name, *is_quick)));
        if let Some(hollow) = keys.find_map(|key| cache.get(key)) {
            job.executor.served(&Stage::HostHalf.of(job.source));
            return Ok(hollow);
        }
        let Translated { code, warnings } = self.translated()?;
        let stub_code = for_host(stub).ok_or_else(|| declined("nvcc's host code has an unknown form"))?;
        // Unnamed namespaces become named ones with external symbols, so an object that has one needs a name of its
        // own. The first mention only defines a macro.
        let name = search::matches(code, UNNAMED).chain(search::matches(&stub_code, UNNAMED)).nth(1).map(|_| job.name);
        let portable = Key::of(&job.portable(code.clone(), shows_paths));
        let by_code = |is_quick: bool| Key::of(&(inputs, portable, name, is_quick));
        let cached =
            acceptable.iter().copied().find(|is_quick| cache.get::<(Bytes, String)>(by_code(*is_quick)).is_some());
        let is_quick = cached.unwrap_or(job.strategy.incremental && (is_edit || shows_paths));
        let step = Stage::CompileHost.of(job.source);
        let (object, of_compiler) = job.memoize(by_code(is_quick), &step, || {
            let unique = name.unwrap_or_default().to_owned() + &job.portable(code.clone() + &stub_code, false);
            let namespace = format!("_GLOBAL__N__{}", &blake3::hash(unique.as_bytes()).to_hex()[..20]);
            let named = |text: &str| search::replace(text, UNNAMED, &namespace).into_bytes();
            let tool = job.tool(&self.steps.compile);
            // The three files include each other as nvcc's own do, because that decides which of them get warnings.
            let action = (job.action(&tool).scratch_arg_between("-fdebug-prefix-map=", "", "=."))
                .args(is_quick.then_some("-D__CUDAGEN_QUICK_STUBS"))
                .unlisted_input(FATBIN_FILE, registration(stub).into_bytes())
                .unlisted_input(STUB_FILE, named(&stub_code))
                .input("unit.cpp", named(code));
            let outputs = job.run(&action.output("-o", "unit.o"), &step)?;
            let printed = outputs.printed.replace(&outputs.scratch.argument(""), "");
            Ok((Bytes(outputs.bytes("unit.o")?), job.folders.hidden(&printed)))
        })?;
        let hollow = Hollow { object, of_translator: job.folders.hidden(warnings), of_compiler };
        cache.put(by_text(name, is_quick), &hollow);
        Ok(hollow)
    }
}

/// Leaves out the bodies that cudafe++ keeps under `#if 0`, and puts [`UNNAMED`] for the unnamed namespace's name.
fn without_device_code(code: &str, namespace: &str) -> String {
    let (mut result, mut depth, mut owed) = (String::with_capacity(code.len()), 0, 0);
    for line in code.split_inclusive('\n') {
        match line.as_bytes() {
            b"#if 0\n" => (depth, owed) = (depth + 1, owed + 1),
            b"#endif\n" if depth > 0 => (depth, owed) = (depth - 1, owed + 1),
            _ if depth > 0 || owed > 0 && line.len() == 1 => owed += 1,
            // A line marker makes up for the lines that were left out, and otherwise blank lines do.
            [b'#', b' ', b'0'..=b'9', ..] => {
                owed = 0;
                result.push_str(line);
            }
            _ => {
                result.extend(std::iter::repeat_n('\n', std::mem::take(&mut owed)));
                result.push_str(line);
            }
        }
    }
    search::replace(&result, namespace, UNNAMED)
}

/// The stub as the host half includes it.
fn for_host(stub: &Stub) -> Option<String> {
    if !stub.code.contains(&format!("#include \"{FATBIN_FILE}\"\n")) {
        return None;
    }
    // The host's stubs are named after the kernels' symbols, whose module name is the same in other objects.
    let mut pieces = stub.code.split("__device_stub_");
    let mut code = pieces.next()?.to_owned();
    for piece in pieces {
        let (symbol, tail) =
            piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
        code.extend(["__device_stub_", &symbol.replace(&stub.module_id, UNNAMED), tail]);
    }
    if can_register_apart(&stub.code) {
        code = code
            .replace("__cudaRegisterEntry(", "__cudagenRegisterEntry(")
            .replace("__cudaRegisterBinary(", "__cudagenRegisterBinary(")
            .replace("__cudaRegisterVariable(", "if (!__cudagen_current) __cudaRegisterVariable(");
    }
    Some(code + AFTER_STUB)
}

/// The text that takes the place of [`FATBIN_FILE`].
fn registration(stub: &Stub) -> String {
    let images = can_register_apart(&stub.code).then(|| format!("#define __CUDAGEN_IMAGES {MOST_IMAGES}\n"));
    format!("#pragma GCC system_header\n{}{REGISTRATION}", images.unwrap_or_default())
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

    #[test]
    fn only_the_hosts_own_symbols_lose_the_device_halfs_name() {
        let code = format!(
            "#include \"{FATBIN_FILE}\"\nvoid __device_stub__ZN_id_k(); __cudaRegisterEntry(h, k, _ZN_id_k, 1); __cudaRegisterBinary(__nv_cudaEntityRegisterCallback);"
        );
        let stub = Stub { code, module_id: "_id".into() };
        let joined = for_host(&stub).unwrap();
        assert!(
            joined
                .contains(&format!("void __device_stub__ZN{UNNAMED}_k(); __cudagenRegisterEntry(h, k, _ZN_id_k, 1);"))
        );
        assert!(can_register_apart(&crate::nvcc::captured("unit.stub")));
        assert!(!can_register_apart(
            "__cudaRegisterManagedVariable(h); __cudaRegisterBinary(__nv_cudaEntityRegisterCallback)"
        ));
    }
}
