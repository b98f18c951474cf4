//! A pack against a build from source, after changes to files, variables and architectures.
//!
//! Every input has a part in one name, which each of the three modules compiles into its code.

use super::{as_first_format, script};
use crate::support::{Random, Run, Space, cuobjdump};
use std::collections::BTreeSet;
use std::process::Command;

const MODULES: [&str; 3] = ["kernel", "host", "project"];
const MANIFEST: &str = "[features]\nkernel = []\nhost = []\nproject = []\n\
    [@]\nprebuilt = 'prebuilt'\ninclude = ['missing', 'first', 'inc']\n\
    [@.module.kernel]\nrequired-features = ['kernel']\nsources = ['code/k.cu']\nlauncher = 'none'\n\
    instances = { scale = [{ T = 'float' }, { T = 'short', requires = '>=86' }] }\n\
    [@.module.host]\nrequired-features = ['host']\nkind = 'static'\nsources = ['code/host.cpp']\nbind = false\n\
    cudart = 'none'\n\
    [@.module.project]\nrequired-features = ['project']\nkind = 'cmake'\ndir = 'native'\ntargets = ['lib']\n\
    cudart = 'none'";
const NAME: &str = r#"#include <climits>
#include <lib.h>
#if __has_include("tuning.cfg")
#include "tuning.cfg"
#else
#define TUNING 0
#endif
#define HAS(name) __has_include(name)
#if HAS("../above.flag")
#define ABOVE 1
#elif HAS(<.hidden>)
#define ABOVE 2
#elif HAS(<outside.h>)
#define ABOVE 3
#endif
#include "Cargo.inc"
#include "index.json"
#include "table.pack"
#define JOIN(a, b, c, d, e, f, g, h, i) name_##a##_##b##_##c##_##d##_##e##_##f##_##g##_##h##_##i##_end
#define EXPAND(...) JOIN(__VA_ARGS__)
#define NAME EXPAND(LIB, TUNING, ABOVE, CARGO, INDEX, TABLE, SHADOW, EXTRA, OF_CMAKE)
"#;
const KERNEL: &str = r#"#include <name.h>
extern "C" __global__ void NAME() {}
template <class T> __global__ void scale(T *p) { *p *= 2; }
#if __CUDA_ARCH__ >= 890
extern "C" __global__ void for_ada() {}
#endif
"#;
const HOST: &str = "#include <name.h>\nextern \"C\" void NAME() {}";
const PROJECT: &str = r#"cmake_minimum_required(VERSION 3.18)
project(p CXX)
add_library(lib ../code/host.cpp)
if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/fast.flag")
  set(flag fast)
endif()
file(GLOB parts parts/*.txt)
list(LENGTH parts count)
file(READ VERSION.md version)
file(STRINGS ../Cargo.toml description REGEX "^description")
string(LENGTH "${description}" length)
set(kind LEVEL)
target_compile_definitions(lib PRIVATE
  OF_CMAKE=x${flag}_${count}_${version}_${length}_$ENV{FLAVOUR}_$ENV{OWN_${kind}})
"#;

enum Change {
    /// A file that is otherwise missing.
    Add(&'static str, &'static str),
    /// A file in which a `1` becomes a `2`.
    Edit(&'static str),
    Description,
    Variable(&'static str, &'static str),
}

struct Case {
    change: Change,
    /// The modules whose packs it must shut out.
    affects: &'static [&'static str],
}

const fn case(change: Change, affects: &'static [&'static str]) -> Case {
    Case { change, affects }
}

const CASES: &[Case] = &[
    case(Change::Edit("inc/lib.h"), &MODULES),
    case(Change::Edit("inc/Cargo.inc"), &MODULES),
    case(Change::Edit("inc/index.json"), &MODULES),
    case(Change::Edit("inc/table.pack"), &MODULES),
    case(Change::Add("first/lib.h", "#define LIB 3"), &MODULES),
    case(Change::Add("missing/lib.h", "#define LIB 4"), &MODULES),
    case(Change::Add("first/climits", "#include_next <climits>\n#define SHADOW 1"), &MODULES),
    case(Change::Add("inc/tuning.cfg", "#define TUNING 1"), &MODULES),
    case(Change::Add("above.flag", ""), &MODULES),
    case(Change::Add("first/.hidden", ""), &MODULES),
    case(Change::Add("native/fast.flag", ""), &["project"]),
    case(Change::Add("native/parts/second.txt", ""), &["project"]),
    case(Change::Edit("native/VERSION.md"), &["project"]),
    case(Change::Description, &["project"]),
    case(Change::Variable("NVCC_APPEND_FLAGS", "-UEXTRA -DEXTRA=1"), &MODULES),
    case(Change::Variable("INCLUDES", "-DEXTRA=1"), &MODULES),
    case(Change::Variable("CPATH", "@outside"), &MODULES),
    case(Change::Variable("CXXFLAGS", "-DEXTRA=1"), &["host", "project"]),
    case(Change::Variable("FLAVOUR", "mint"), &["project"]),
    case(Change::Variable("OWN_LEVEL", "9"), &["project"]),
    case(Change::Variable("UNRELATED", "1"), &[]),
    case(Change::Add("inc/notes.txt", ""), &[]),
    case(Change::Add("native/notes.txt", ""), &[]),
    case(Change::Add("README.md", ""), &[]),
];

struct Package {
    space: Space,
    /// The indices of the cases that are in effect.
    changed: BTreeSet<usize>,
}

impl Package {
    fn new() -> Self {
        let space = Space::new().package(MANIFEST, "fn main() {}");
        space.replace("Cargo.toml", "edition", "description = 'brief'\nedition");
        space.write("inc/name.h", NAME).write("code/k.cu", KERNEL).write("code/host.cpp", HOST);
        space.write("inc/lib.h", "#define LIB 1").write("inc/Cargo.inc", "#define CARGO 1");
        space.write("inc/index.json", "#define INDEX 1").write("inc/table.pack", "#define TABLE 1");
        space.write("native/CMakeLists.txt", PROJECT).write("native/VERSION.md", "1");
        space.write("first/other.h", "").write("native/parts/first.txt", "").write("../outside/outside.h", "");
        Self { space, changed: BTreeSet::new() }
    }

    fn toggle(&mut self, index: usize) {
        let is_on = !self.changed.remove(&index) && self.changed.insert(index);
        let swap = |name: &str, [off, on]: [&str; 2]| match is_on {
            true => _ = self.space.replace(name, off, on),
            false => _ = self.space.replace(name, on, off),
        };
        match CASES[index].change {
            Change::Add(name, text) if is_on => _ = self.space.write(name, text),
            Change::Add(name, _) => std::fs::remove_file(self.space.path(name)).unwrap(),
            Change::Edit(name) => swap(name, ["1", "2"]),
            Change::Description => swap("Cargo.toml", ["'brief'", "'much longer'"]),
            Change::Variable(..) => {}
        }
        let _ = std::fs::remove_dir(self.space.path("missing"));
    }

    fn with_variables(&self, mut command: Command) -> Command {
        for index in &self.changed {
            if let Change::Variable(name, value) = CASES[*index].change {
                command.env(name, value.replace("@outside", self.space.outside("outside").to_str().unwrap()));
            }
        }
        command
    }

    fn prebuild(&self, architectures: &str) {
        let _ = std::fs::remove_dir_all(self.space.path("prebuilt"));
        self.with_variables(self.space.cudagen(&format!("prebuild --all-features --arch {architectures}"))).succeeds();
    }

    /// The build script for one module, with an empty `OUT_DIR`.
    fn script(&self, module: &str) -> Command {
        let _ = std::fs::remove_dir_all(self.space.outside("out"));
        let mut script = self.with_variables(script(&self.space, "out"));
        script.env(format!("CARGO_FEATURE_{}", module.to_uppercase()), "1");
        script
    }

    fn is_taken_without_toolkit(&self, module: &str) -> bool {
        self.space.without_toolkit(self.script(module)).output().unwrap().status.success()
    }

    /// The functions of the module that was built last, as a machine with this GPU would get them.
    fn functions(&self, module: &str, gpu: u32) -> BTreeSet<String> {
        let folder = self.space.outside("out/cudagen").join(module);
        let found = |pattern: &str| {
            let listed = self.space.command("find").arg(&folder).args(["-type", "f", "-name", pattern]).succeeds();
            Vec::from_iter(listed.stdout.lines().map(str::to_owned))
        };
        let functions = BTreeSet::from_iter(if module == "kernel" {
            let listing = String::from_iter(found("*.fatbin").iter().map(|path| cuobjdump("-sass", path.as_ref())));
            let mut images = (gpu / 10 * 10..=gpu).rev().map(|arch| format!("code for sm_{arch}\n"));
            let image = images.find_map(|start| listing.split(&start).nth(1)).unwrap().split("code for").next();
            Vec::from_iter(image.unwrap().lines().filter_map(|line| Some(line.split_once("Function : ")?.1.to_owned())))
        } else {
            // The others are linker scripts.
            let archives = found("*.a").into_iter().filter(|path| std::fs::read(path).unwrap().starts_with(b"!<arch>"));
            let symbols = self.space.command("nm").args(archives).succeeds().stdout;
            Vec::from_iter(
                symbols.lines().filter_map(|line| Some(line[line.find("name_")?..line.find("_end")?].into())),
            )
        });
        assert!(functions.iter().any(|name| name.starts_with("name_")), "{module} has only {functions:?}");
        functions
    }
}

#[test]
fn each_change_shuts_out_the_packs_that_it_could_change_and_no_others() {
    let mut package = Package::new();
    let sweep = |package: &mut Package, cases: &[usize]| {
        for index in cases {
            package.toggle(*index);
            for module in MODULES {
                let is_right = package.is_taken_without_toolkit(module) != CASES[*index].affects.contains(&module);
                assert!(is_right, "case {index}, module {module}, with {:?}", package.changed);
            }
            package.toggle(*index);
        }
    };
    package.prebuild("90");
    assert!(!package.space.read("prebuilt/index.json").contains("mint"));
    sweep(&mut package, &Vec::from_iter(0..CASES.len()));

    // What was only found to exist must not go away either.
    let is_only_found = |index: &usize| {
        matches!(CASES[*index].change, Change::Add("above.flag" | "native/fast.flag" | "native/parts/second.txt", _))
            || matches!(CASES[*index].change, Change::Variable("FLAVOUR", _))
    };
    let found = Vec::from_iter((0..CASES.len()).filter(is_only_found));
    found.iter().for_each(|index| package.toggle(*index));
    package.prebuild("90");
    assert!(MODULES.iter().all(|module| package.is_taken_without_toolkit(module)));
    assert!(!package.space.read("prebuilt/index.json").contains("mint"), "a variable's value may be a secret");
    sweep(&mut package, &found);
}

#[test]
fn a_pack_of_the_first_format_is_refused_where_its_sources_name_what_it_did_not_record() {
    let modules = "[@]\nprebuilt = 'prebuilt'\n[@.module.ops]\nkind = 'static'\nsources = ['code']\nbind = false\n\
        cudart = 'none'";
    let space = Space::new().package(modules, "fn main() {}");
    space.write("code/a.cpp", "#if __has_include(\"tuning.cfg\")\n#endif").write("code/notes.txt", "");
    space.cudagen("prebuild").succeeds();
    as_first_format(&space);
    let as_user = || space.without_toolkit(script(&space, "out"));
    as_user().succeeds().says(&["taken from ops-cuda"]);
    space.write("code/tuning.cfg", "");
    as_user().fails().says(&["code/tuning.cfg is new"]);
}

/// Each round makes packs of a random state, and then tries `steps` builds that differ from it a little.
fn compare(seed: u64, rounds: usize, steps: usize) {
    let mut random = Random(seed);
    let mut package = Package::new();
    let mut taken = 0;
    for round in 0..rounds {
        for _ in 0..3 {
            package.toggle(random.below(CASES.len()));
        }
        let built = ["80", "80,86", "86,90", "80,89,90"][random.below(4)];
        package.prebuild(built);
        for step in 0..steps {
            let module = MODULES[step % MODULES.len()];
            let gpu = [80, 86, 89, 90][random.below(4)];
            // Most changes shut a pack out, and only a pack that is taken can be wrong.
            let harmless = Vec::from_iter((0..CASES.len()).filter(|index| !CASES[*index].affects.contains(&module)));
            let mut toggled = vec![harmless[random.below(harmless.len())]];
            toggled.extend((random.below(2) == 0).then(|| random.below(CASES.len())));
            toggled.iter().for_each(|index| package.toggle(*index));
            let build = |policy: &str| {
                package.script(module).env("CUDAGEN_ARCH", gpu.to_string()).env("CUDAGEN_PREBUILT", policy).succeeds()
            };
            if build("on").stdout.contains(&format!("taken from {module}-cuda")) {
                taken += 1;
                let from_pack = package.functions(module, gpu);
                build("off").never_says("taken from");
                let place = format!("seed {seed}, round {round}, step {step}: {module} of {built} on {gpu}");
                assert_eq!(from_pack, package.functions(module, gpu), "{place}, after {toggled:?}");
            }
            toggled.iter().for_each(|index| package.toggle(*index));
        }
    }
    assert!(taken * 6 >= rounds * steps && taken < rounds * steps, "{taken} packs were taken");
}

fn number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn a_pack_that_is_taken_has_the_functions_of_a_build_from_source() {
    compare(1, 1, 9);
}

#[test]
#[ignore = "slow: makes packs many times"]
fn a_pack_that_is_taken_has_the_functions_of_a_build_from_source_in_a_long_run() {
    compare(number("PACKS_SEED", 2), number("PACKS_ROUNDS", 12) as usize, 18);
}
