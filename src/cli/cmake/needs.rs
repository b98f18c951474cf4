//! Reads a folder's sources and headers for what it takes to build them.
//!
//! Nothing is preprocessed, because the project is for other machines too. A wrong guess must be harmless.

use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::sources::Language;
use cudagen_cpp::tokens::{self, Kind, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The libraries that headers belong to, by how the headers' names start. The first row that fits counts.
const LIBRARIES: &[(&str, &str)] = &[
    ("cublasLt", "cublasLt"),
    ("cublas", "cublas"),
    ("cudnn", "cudnn"),
    ("cufftw", "cufftw cufft"),
    ("cufft", "cufft"),
    ("cupti", "cupti"),
    ("curand.h", "curand"),
    ("cusolver", "cusolver"),
    ("cusparse", "cusparse"),
    ("cutensor", "cutensor"),
    ("nccl.h", "nccl"),
    ("npps", "nppc npps"),
    ("npp", "nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps"),
    ("nvjpeg.h", "nvjpeg"),
    ("nvml.h", "nvml"),
    ("nvrtc", "nvrtc"),
];
/// How the names of the driver's functions go on after `cu`. Those of `cuComplex.h` need no library.
const DRIVER_CALLS: &str = "Array Ctx Device Driver Event Func Get Graph Init Ipc Kernel Launch Library Link Mem Module \
    Occupancy Pointer Stream Surf TensorMap Tex";
/// The words that only nvcc understands, and the libraries of headers that hold kernels.
const CUDA_WORDS: &[&str] = &["__global__", "__shared__", "__constant__", "__syncthreads", "threadIdx", "blockIdx"];
const CUDA_HEADERS: &[&str] = &["cub/", "thrust/device_", "thrust/execution_policy", "cooperative_groups"];
const CXX20_WORDS: &[&str] = &["consteval", "constinit", "co_await", "co_return", "co_yield", "jthread"];
const CXX20_HEADERS: &[&str] = &[
    "barrier",
    "bit",
    "compare",
    "concepts",
    "coroutine",
    "format",
    "latch",
    "numbers",
    "ranges",
    "semaphore",
    "source_location",
    "span",
];
/// Words and instructions that only some architectures have, with their `requires`. The most demanding is first.
const INSTRUCTIONS: &[(&str, &[&str])] = &[
    ("100a", &["tcgen05."]),
    ("90a", &["wgmma.", "setmaxnreg."]),
    (">=90", &["__cluster_dims__", "this_cluster", "cp.async.bulk", "stmatrix.", "elect.sync"]),
    (">=80", &["cp.async.", "mbarrier.", "redux.sync", ".m16n8k16", ".m16n8k32", "__reduce_add_sync"]),
];

/// What the files of a folder need together. Paths are relative to the folder.
#[derive(Default)]
pub(super) struct Needs {
    /// The sources, without those that another file includes.
    pub sources: Vec<PathBuf>,
    /// The sources that define `main`.
    pub mains: Vec<PathBuf>,
    /// The C++ sources that hold CUDA.
    pub as_cuda: Vec<PathBuf>,
    /// The folders from which `#include` lines name the project's files.
    pub include: BTreeSet<PathBuf>,
    pub libraries: BTreeSet<&'static str>,
    pub nvcc_flags: BTreeSet<&'static str>,
    pub rdc: bool,
    pub openmp: bool,
    pub cxx20: bool,
    /// The row of `INSTRUCTIONS` that the most demanding file needs.
    demands: BTreeSet<usize>,
}

/// What is known of one file once it has been read.
struct File {
    has_main: bool,
    has_cuda: bool,
    includes: Vec<PathBuf>,
}

impl Needs {
    pub fn of(root: &Path, sources: &[PathBuf], headers: &[PathBuf]) -> Result<Self> {
        let mut needs = Self::default();
        let mut read = BTreeMap::new();
        let all: Vec<_> = sources.iter().chain(headers).collect();
        for path in &all {
            let text = files::read_text(&root.join(path))?;
            let tokens = tokens::split(&text);
            let names: Vec<_> = tokens.iter().filter_map(included_name).collect();
            let includes: Vec<_> = names.iter().map(|name| needs.resolve(root, path, name, &all)).collect();
            let outside = names.iter().zip(&includes).filter(|(_, found)| found.is_none()).map(|(name, _)| *name);
            needs.note_headers(&Vec::from_iter(outside));
            needs.note_code(&tokens, Language::of(path));

            let words: Vec<_> = tokens.iter().map(|token| token.text).collect();
            let has_main =
                words.windows(3).any(|three| matches!(three, ["int" | "auto" | "signed" | "int32_t", "main", "("]));
            let has_cuda = has_cuda(&outside_of(&tokens, "__CUDA"));
            read.insert(*path, File { has_main, has_cuda, includes: includes.into_iter().flatten().collect() });
        }
        let included: BTreeSet<_> = read.values().flat_map(|file| &file.includes).collect();
        for path in sources.iter().filter(|path| read[path].has_main || !included.contains(path)) {
            needs.sources.push(path.clone());
            needs.mains.extend(read[path].has_main.then(|| path.clone()));
            if Language::of(path) == Some(Language::Cxx) && reaches_cuda(path, &read) {
                needs.as_cuda.push(path.clone());
            }
        }
        Ok(needs)
    }

    /// The `requires` of the instructions that the code uses without asking for the architecture.
    pub fn requires(&self) -> Option<&'static str> {
        self.demands.first().map(|row| INSTRUCTIONS[*row].0)
    }

    /// The project's file that an `#include` in `from` names. Notes the folder that must be searched for it.
    fn resolve(&mut self, root: &Path, from: &Path, name: &str, all: &[&PathBuf]) -> Option<PathBuf> {
        let beside = files::relative(&files::tidy(&root.join(from).with_file_name(name)), root);
        if all.contains(&&beside) {
            return Some(beside);
        }
        // `<cuda/std/a.h>` is the project's only if a path ends in all its parts.
        let found = all.iter().filter(|path| path.ends_with(name)).min_by_key(|path| !path.starts_with("include"))?;
        self.include.extend(found.ancestors().nth(Path::new(name).iter().count()).map(Path::to_owned));
        Some((*found).clone())
    }

    fn note_headers(&mut self, names: &[&str]) {
        for name in names {
            let row = LIBRARIES.iter().find(|(start, _)| name.starts_with(start));
            // Their device-side relatives, such as `cufftdx.hpp`, are headers only.
            let row = row.filter(|_| name.ends_with(".h"));
            self.libraries.extend(row.into_iter().flat_map(|(_, libraries)| libraries.split(' ')));
            self.openmp |= *name == "omp.h";
            self.cxx20 |= CXX20_HEADERS.contains(name);
        }
    }

    fn note_code(&mut self, tokens: &[Token], language: Option<Language>) {
        let words: Vec<_> = tokens.iter().map(|token| token.text).collect();
        let pairs = || words.windows(2);
        let is_driver_call = |name: &str| {
            name.strip_prefix("cu")
                .is_some_and(|rest| DRIVER_CALLS.split_whitespace().any(|start| rest.starts_with(start)))
        };
        self.libraries.extend(pairs().any(|two| two[1] == "(" && is_driver_call(two[0])).then_some("cuda"));
        self.openmp |=
            tokens.iter().filter_map(directive).any(|(name, rest)| name == "pragma" && rest.starts_with("omp "));
        self.cxx20 |= words.iter().any(|word| CXX20_WORDS.contains(word))
            || pairs().any(|two| matches!(two, [">", "concept" | "requires"] | ["<=", ">"] | ["using", "enum"]));
        if pairs().any(|two| matches!(two, ["]", "__device__" | "__host__"])) {
            self.nvcc_flags.insert("--extended-lambda");
        }
        self.rdc |= pairs().any(|two| {
            matches!(
                two,
                ["extern", "__device__" | "__constant__" | "__managed__"] | ["__device__" | "__constant__", "extern"]
            )
        });

        let functions = device_functions(tokens);
        let defined: BTreeSet<_> = functions.iter().filter(|one| one.body.is_some()).map(|one| one.name).collect();
        for function in &functions {
            match function.body {
                Some(body) => {
                    // A kernel that launches another needs the device's own runtime, which only a device link adds.
                    self.rdc |= has_launch(body) || body.iter().any(|token| token.text == "cudaLaunchDevice");
                    if body.windows(2).any(|two| two[0].text == "std" && two[1].text == "::") {
                        self.nvcc_flags.insert("--expt-relaxed-constexpr");
                    }
                }
                None => self.rdc |= !function.is_kernel && (language.is_none() || !defined.contains(function.name)),
            }
        }

        let unguarded = outside_of(tokens, "__CUDA_ARCH");
        let uses = |marks: &[&str]| {
            let in_code = unguarded.iter().any(|token| token.kind == Kind::Word && marks.contains(&token.text));
            let mut assembly = unguarded
                .split(|token| token.text == ";")
                .filter(|part| part.iter().any(|token| ["asm", "__asm__"].contains(&token.text)));
            in_code || assembly.any(|part| part.iter().any(|token| marks.iter().any(|mark| token.text.contains(mark))))
        };
        self.demands.extend(INSTRUCTIONS.iter().position(|(_, marks)| uses(marks)));
    }
}

/// A directive's name, and the rest of its line.
fn directive<'a>(token: &Token<'a>) -> Option<(&'a str, &'a str)> {
    let line = token.text.strip_prefix('#').filter(|_| token.kind == Kind::Directive)?.trim_start();
    let (name, rest) = line.split_at(line.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(line.len()));
    Some((name, rest.trim()))
}

fn included_name<'a>(token: &Token<'a>) -> Option<&'a str> {
    let (_, rest) = directive(token).filter(|(name, _)| *name == "include")?;
    rest.strip_prefix(['<', '"'])?.split(['>', '"']).next().filter(|name| !name.is_empty())
}

/// The tokens that lie in no `#if` whose condition mentions a macro that starts so.
fn outside_of<'a>(tokens: &[Token<'a>], macro_start: &str) -> Vec<Token<'a>> {
    let mut open = Vec::new();
    let mut kept = Vec::new();
    for token in tokens {
        match directive(token) {
            Some(("if" | "ifdef" | "ifndef", condition)) => open.push(condition.contains(macro_start)),
            Some(("endif", _)) => drop(open.pop()),
            _ if !open.contains(&true) => kept.push(*token),
            _ => {}
        }
    }
    kept
}

fn has_launch(tokens: &[Token]) -> bool {
    tokens.windows(3).any(|three| three[0].text != "operator" && three[1].text == "<<" && three[2].text == "<")
}

fn has_cuda(tokens: &[Token]) -> bool {
    let is_cuda_header = |name: &str| CUDA_HEADERS.iter().any(|start| name.starts_with(start));
    has_launch(tokens)
        || tokens
            .iter()
            .any(|token| CUDA_WORDS.contains(&token.text) || included_name(token).is_some_and(is_cuda_header))
        || device_functions(tokens).iter().any(|function| function.body.is_some())
}

/// Whether a file, or one that it includes, holds CUDA.
fn reaches_cuda(start: &PathBuf, read: &BTreeMap<&PathBuf, File>) -> bool {
    let mut seen = BTreeSet::from([start]);
    let mut left = vec![start];
    while let Some(path) = left.pop() {
        if read[path].has_cuda {
            return true;
        }
        for included in &read[path].includes {
            if seen.insert(included) {
                left.push(included);
            }
        }
    }
    false
}

struct DeviceFunction<'t, 'a> {
    name: &'a str,
    is_kernel: bool,
    /// `None` for a declaration.
    body: Option<&'t [Token<'a>]>,
}

fn device_functions<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<DeviceFunction<'t, 'a>> {
    let read = |start: usize| {
        let mut at = start + 1;
        let mut name = None;
        loop {
            match tokens.get(at)?.text {
                "(" => {
                    // Attributes such as `__launch_bounds__(…)` come before the name.
                    name = name.or(Some(tokens[at - 1].text).filter(|word| !word.starts_with("__")));
                    at = tokens::closing(tokens, at)?;
                }
                // What follows is a variable's value, or `default` or `delete`.
                "=" if tokens[at - 1].text != "operator" && name.is_none_or(|_| tokens[at - 1].text == ")") => {
                    return None;
                }
                end @ (";" | "{") => {
                    let body = if end == "{" { Some(&tokens[at..tokens::closing(tokens, at)?]) } else { None };
                    return Some(DeviceFunction { name: name?, is_kernel: tokens[start].text == "__global__", body });
                }
                _ => {}
            }
            at += 1;
        }
    };
    (0..tokens.len()).filter(|at| ["__global__", "__device__"].contains(&tokens[*at].text)).filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(all: &[(&str, &str)]) -> Needs {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in all {
            files::write(&root.path().join(name), text).unwrap();
        }
        let (sources, headers): (Vec<_>, Vec<_>) =
            all.iter().map(|(name, _)| PathBuf::from(name)).partition(|path| Language::of(path).is_some());
        Needs::of(root.path(), &sources, &headers).unwrap()
    }

    #[test]
    fn device_code_is_linked_only_where_it_reaches_beyond_its_source() {
        for (text, expected) in [
            ("__global__ void __launch_bounds__(32) a() { b<<<1, 1>>>(); }", true),
            ("__device__ int f(int x = 1); __global__ void k() { f(); }", true),
            ("extern __managed__ int n;", true),
            ("__device__ int f(); __device__ int f() { return 1; } __device__ int n = g(1);", false),
            ("__global__ void k(); int main() { k<<<1, 1>>>(); }", false),
        ] {
            assert_eq!(needs(&[("a.cu", text)]).rdc, expected, "{text}");
        }
    }

    #[test]
    fn languages_and_folders_follow_the_includes() {
        let found = needs(&[
            ("app/a.cpp", "#include \"lib/k.h\""),
            ("app/b.cpp", "#include \"../src/lib/guarded.h\"\n#include \"part.cu\""),
            ("app/c.cpp", "#include \"../src/lib/guarded.h\""),
            ("app/part.cu", "__global__ void part() {}"),
            ("src/lib/k.h", "inline void go() { k<<<1, 1>>>(); }"),
            ("src/lib/guarded.h", "#ifdef __CUDACC__\n__global__ void k();\n#endif"),
        ]);
        assert_eq!(found.sources, ["app/a.cpp", "app/b.cpp", "app/c.cpp"].map(PathBuf::from));
        assert_eq!(found.as_cuda, ["app/a.cpp", "app/b.cpp"].map(PathBuf::from));
        assert_eq!(found.include, [PathBuf::from("src")].into());
    }

    #[test]
    fn libraries_and_architectures_follow_the_code() {
        let guarded = "#if __CUDA_ARCH__ >= 900\nasm(\"wgmma.fence.sync.aligned;\");\n#endif\n";
        let text =
            format!("#include <nvml.h>\n{guarded}asm(\"cp.async.wait_all;\"); cuMemAlloc(&p, 1); puts(\"tcgen05.\");");
        let found = needs(&[("a.cu", &text)]);
        assert_eq!((found.requires(), Vec::from_iter(found.libraries)), (Some(">=80"), vec!["cuda", "nvml"]));
        assert!(needs(&[("a.cu", "#include <curand_kernel.h>\nauto z = cuCadd(x, y);")]).libraries.is_empty());
    }
}
