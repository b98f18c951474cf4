//! `wrap` against gcc, clang and nvcc: the status, the messages, the object and the dependency file.

use super::{ABSENT, Dimension, Kind, Walk, file, part, setting, update, variable};
use crate::support::{Run, Space, machine_code, toolkit};
use std::collections::BTreeSet;
use std::process::Command;

const HEAD: &str = "#include \"first.h\"\n#include <stddef.h>\n#include <system.h>\n#include <found.h>\n\
                    int values[] = {FIRST, SYSTEM, FOUND, N};";
const KERNEL: &str = "__global__ void k(int* p) { *p = FIRST + 10 * SYSTEM + 100 * FOUND + 1000 * N; }";

/// In a flag or a variable, `@` stands for the checkout's folder.
#[rustfmt::skip]
const FOR_ALL: &[Dimension] = &[
    part("checkout", &["one", "two"]),
    part("checkout", &["", " again"]),
    part("folder", &["build", "other build"]),
    part("source", &["@/src/k", "../src/k", "./../src/k"]),
    file("late/first.h", &["#include \"inner.h\"", "#define FIRST 7", "// A comment.\n#include \"inner.h\""]),
    file("late/inner.h", &["#define FIRST 1", "#define FIRST 2", "#warning inner\n#define FIRST 1"]),
    file("early/first.h", &[ABSENT, "#define FIRST 3"]),
    file("src/first.h", &[ABSENT, "#define FIRST 4"]),
    file("system/system.h", &["#define SYSTEM 1", "#define SYSTEM 2", "#include <inner.h>\n#define SYSTEM 1"]),
    file("last/found.h", &["#define FOUND 1", "#define FOUND 2"]),
    file("variable/found.h", &["#define FOUND 3", "#define FOUND 4", ABSENT]),
    file("early/extra.h", &[ABSENT, "\n"]),
    file("late/forced.h", &["int forced = 1;", "int forced = 2;"]),
    file("data", &["one", "two"]),
    variable("CPATH", &[ABSENT, "@/variable", "../variable", ":../variable"]),
    variable("C_INCLUDE_PATH", &[ABSENT, "@/variable"]),
    variable("CPLUS_INCLUDE_PATH", &[ABSENT, "../variable"]),
    part("code", &["#if __has_include(<extra.h>)\nint extra = 1;\n#endif", ""]),
    part("code", &["", "const char* file = __FILE__;", "int line = __LINE__;", "\n\nint line = __LINE__;"]),
    part("code", &["", "int idle(void) { int unused; return 0; }", "int broken = ;"]),
    part("code", &["", "asm(\".incbin \\\"../data\\\"\");"]),
    part("flags", &["-I@/early -I@/late", "-I ../early -I../late/", "-I@/late -I@/early"]),
    part("flags", &["-isystem @/system", "-I@/system", "-isystem ../system"]),
    part("flags", &["-DN=1", "-DN=2", "-D N=4", "-DN=1 -DUNUSED"]),
    part("flags", &["", "-O1", "-O2", "-g"]),
    part("flags", &["", "-include forced.h", "-include @/late/forced.h"]),
    part("flags", &["-MD -MF k.d", "-MMD", "-MMD -MP -MT other -MF k.d", "-MD", ""]),
];

#[rustfmt::skip]
const FOR_HOST: &[Dimension] = &[
    part("ending", &["c", "cpp"]),
    part("code", &[
        "#pragma pack(push, N)\nstruct packed { char c; int i; };\n#pragma pack(pop)\nint size = sizeof(struct packed);",
        "", "void loop(volatile int* p) {\n#pragma GCC unroll N\nfor (int i = 0; i < 8; ++i) *p = i; }",
    ]),
    part("code", &[
        "",
        "#pragma GCC optimize(\"fast-math\")\n#ifdef __FAST_MATH__\nint hidden = 1;\n#endif",
        "#pragma GCC optimize(\"fast-math\")\n#ifdef __FAST_MATH__\nint hidden = N;\n#endif",
        "#pragma GCC optimize(\"fast-math\")\n#if defined(__FAST_MATH__) && __has_include(<extra.h>)\nint hidden;\n#endif",
    ]),
    part("code", &[
        "",
        "int step(int n) { switch (n) { case 0: ++n; // fall through\ncase 1: ++n; } return n; }",
        "int step(int n) { switch (n) { case 0: ++n; // go on\ncase 1: ++n; } return n; }",
    ]),
    part("precompiled", &["", "early", "src", "late"]),
    variable("LC_ALL", &["C", "C.UTF-8"]),
    part("flags", &["-idirafter @/last", "-idirafter ../last"]),
    part("flags", &["-Wall -Wextra", "", "-Wall -Werror", "-w", "-W -Wundef", "-Wall -fdiagnostics-color=always"]),
    part("flags", &["", "-iquote @/late", "-ffile-prefix-map=@=.", "-fPIC", "-pipe", "-ffunction-sections", "-O"]),
    part("flags", &["", "-fsanitize=undefined", "-fopenmp", "-march=native", "-x c++", "-Wp,-DEXTRA", "-funsigned-char"]),
];

#[rustfmt::skip]
const FOR_NVCC: &[Dimension] = &[
    part("ending", &["cu", "cpp"]),
    part("flags", &["-Xcompiler -idirafter,../last", "-isystem ../last"]),
    part("flags", &["-arch=sm_90", "-arch=sm_80", "-gencode arch=compute_90,code=sm_90"]),
    part("flags", &["", "-rdc=true", "-lineinfo", "--use_fast_math", "-Xcompiler -Wall", "-std=c++20"]),
    variable("NVCC_APPEND_FLAGS", &[ABSENT, "-DFOUND_BY_VARIABLE", "-I@/variable"]),
];

#[test]
fn wrap_agrees_with_gcc_and_clang() {
    compare("gcc", FOR_HOST, 30);
    compare("clang", FOR_HOST, 20);
}

#[test]
fn wrap_agrees_with_nvcc() {
    compare("nvcc", FOR_NVCC, 3);
}

#[test]
#[ignore = "slow: a long walk"]
fn wrap_agrees_with_gcc_and_clang_for_long() {
    compare("gcc", FOR_HOST, setting("PLAIN_STEPS", 600));
    compare("clang", FOR_HOST, setting("PLAIN_STEPS", 600));
}

#[test]
#[ignore = "slow: a long walk"]
fn wrap_agrees_with_nvcc_for_long() {
    compare("nvcc", FOR_NVCC, setting("PLAIN_STEPS", 80));
}

#[derive(Debug, PartialEq)]
struct Observed {
    status: Option<i32>,
    stdout: String,
    messages: Vec<String>,
    object: Option<String>,
}

/// One state of a walk, written into its checkout.
struct Step<'a> {
    space: &'a Space,
    compiler: &'a str,
    folder: String,
    words: Vec<String>,
    variables: Vec<(&'static str, String)>,
    is_cuda: bool,
}

fn compare(compiler: &str, own: &'static [Dimension], steps: usize) {
    let space = Space::new();
    let mut walk = Walk::new(compiler, &[FOR_ALL, own]);
    let mut served = 0;
    for _ in 0..steps {
        let step = Step::prepare(&space, compiler, &walk);
        let context = format!("{}\n{:?} in {}", walk.history, step.words, step.folder);
        let expected = step.observe(&step.command(&[]).output().unwrap());
        let expected_rules = step.take_rules();
        for _ in ["after the change", "once more"] {
            let output = step.command(&[env!("CARGO_BIN_EXE_cargo-cudagen"), "wrap"]).output().unwrap();
            assert_eq!(step.observe(&output), expected, "{context}");
            step.assert_same_rules(step.take_rules(), expected_rules.clone(), &context);
            served += usize::from(!String::from_utf8_lossy(&output.stderr).contains("cudagen: "));
        }
        if expected.status != Some(0) {
            walk.retreat();
        } else if !walk.parts("precompiled").is_empty() && walk.random.below(2) == 0 {
            // While it lasts, every command is passed on.
            walk.reset(Kind::Part("precompiled"));
        } else {
            walk.step();
        }
    }
    assert!(served > steps / 4, "the cache served only {served} of {steps} steps: {}", walk.history);
}

impl<'a> Step<'a> {
    fn prepare(space: &'a Space, compiler: &'a str, walk: &Walk) -> Self {
        let checkout = walk.parts("checkout").concat();
        let top = space.path(&checkout).display().to_string();
        let folder = format!("{checkout}/{}", walk.parts("folder")[0]);
        std::fs::create_dir_all(space.path(&folder)).unwrap();
        walk.write_files(space, &checkout);
        let ending = walk.parts("ending")[0];
        let is_cuda = ending == "cu";
        let code = [&[HEAD, if is_cuda { KERNEL } else { "" }], &walk.parts("code")[..]].concat().join("\n");
        update(space, &format!("{checkout}/src/k.{ending}"), &code);

        let line = format!("{} -c {}.{ending} -o k.o", walk.parts("flags").join(" "), walk.parts("source")[0]);
        let words = line.split_whitespace().map(|word| word.replace('@', &top)).collect();
        let step = Self { space, compiler, folder, words, variables: walk.variables(&top), is_cuda };
        step.precompile(&checkout, walk.parts("precompiled").first().copied(), ending);
        step
    }

    /// Leaves a precompiled header in one folder. It differs from the real header, so that its use shows.
    fn precompile(&self, checkout: &str, wanted: Option<&str>, ending: &str) {
        for folder in ["early", "src", "late"] {
            let output = self.space.path(&format!("{checkout}/{folder}/first.h.gch"));
            if wanted != Some(folder) {
                let _ = std::fs::remove_file(output);
            } else if !output.exists() {
                self.space.write("other.h", "#define FIRST 9").write(&format!("{checkout}/{folder}/.keep"), "");
                let language = if ending == "c" { "c-header" } else { "c++-header" };
                self.space.command(self.compiler).args(["-x", language, "other.h", "-o"]).arg(output).succeeds();
            }
        }
    }

    fn command(&self, launcher: &[&str]) -> Command {
        let program = if self.compiler == "nvcc" { toolkit().nvcc().to_str().unwrap() } else { self.compiler };
        let line = [launcher, &[program]].concat();
        let mut command = self.space.command(line[0]);
        command.args(&line[1..]).args(&self.words).current_dir(self.space.path(&self.folder));
        command.envs(self.variables.iter().cloned()).env("CUDAGEN_EXPLAIN", "1");
        command
    }

    /// This removes the object.
    fn observe(&self, output: &std::process::Output) -> Observed {
        let path = self.space.path(&self.folder).join("k.o");
        let object = path.exists().then(|| match self.compiler {
            // nvcc names some symbols after its process, so only the code and the data can be compared.
            "nvcc" => {
                let mut data = self.space.command("objdump");
                let data = data.args(["-s", "-j", ".data"]).arg(&path).succeeds().stdout;
                format!("{data}{:?}", self.is_cuda.then(|| machine_code(&path)))
            }
            _ => blake3::hash(&std::fs::read(&path).unwrap()).to_string(),
        });
        let _ = std::fs::remove_file(path);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let messages = stderr.lines().filter(|line| !line.starts_with("cudagen: ")).map(str::to_owned).collect();
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        Observed { status: output.status.code(), stdout, messages, object }
    }

    fn take_rules(&self) -> Option<String> {
        let path = self.space.path(&self.folder).join("k.d");
        std::fs::read_to_string(&path).ok().inspect(|_| std::fs::remove_file(path).unwrap())
    }

    fn assert_same_rules(&self, ours: Option<String>, plain: Option<String>, context: &str) {
        let words = |text: Option<String>| {
            let text = text.unwrap_or_default().replace("\\\n", " ").replace("\\ ", "_");
            BTreeSet::from_iter(text.split_whitespace().map(str::to_owned))
        };
        if (self.is_cuda || self.compiler == "clang") && self.words.contains(&"-MMD".to_owned()) {
            let missing = Vec::from_iter(words(plain).difference(&words(ours)).cloned());
            assert!(missing.is_empty(), "{missing:?} is missing: {context}");
        } else {
            let different = Vec::from_iter(words(plain).symmetric_difference(&words(ours)).cloned());
            assert!(different.is_empty(), "only one rule has {different:?}: {context}");
        }
    }
}
