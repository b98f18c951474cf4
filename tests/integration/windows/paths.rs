//! Paths that nvcc.exe or cl.exe cannot take as they are.

use super::{CALLING, LAUNCHING};
use crate::support::{Run, Space, assert_has, copy, toolkit};

/// The program follows its header, through the phases and through plain nvcc.
fn builds_and_follows_its_header(space: &Space, sources: &str, source: &str, include: &str, header: &str) {
    let module = format!("sources = ['{sources}']\ninclude = ['{include}']");
    space
        .write(source, LAUNCHING)
        .write(header, "#define VALUE 1\n")
        .write("uses.cpp", "#include <value.h>\nint v = VALUE;");
    for (flags, value) in [("[]", 1), ("[]", 2), ("['/Qpar']", 3), ("['/Qpar']", 4)] {
        let fatbin = format!("[@.module.f]\nlauncher = 'none'\n{module}\nhost-flags = {flags}");
        let module = module.replace("sources = [", "sources = ['uses.cpp', ");
        space.manifest(&format!("[@.module.k]\nkind = 'static'\n{module}\n{fatbin}"));
        space.write(header, &format!("#define VALUE {value}\n"));
        let said = space.explained("run").succeeds();
        assert_eq!(said.stdout, (6 + value).to_string());
        assert_eq!(said.stderr.contains("plain nvcc"), flags != "[]", "{}", said.stderr);
        space.has_nothing_to_do(&mut space.explained("build"));
    }
}

#[test]
fn spaces_and_other_scripts_are_fine_in_every_part_of_a_path() {
    let space = Space::in_folder("my проект 日本").package("", CALLING);
    builds_and_follows_its_header(&space, "ядра é", "ядра é/核 k.cu", "头 files", "头 files/value.h");
}

#[test]
fn letter_case_does_not_matter() {
    let space = Space::new().package("", CALLING);
    builds_and_follows_its_header(&space, "CUDA/K.cu", "cuda/k.cu", "INC", "inc/Value.H");
    // A new header hides the old one, whatever its case is.
    space.write("cuda/VALUE.h", "#define VALUE 10\n");
    assert_eq!(space.explained("run").succeeds().stdout, "16");

    space.write("d.cu", "/// Doubles it.\n__global__ void twice(int *count) { *count *= 2; }");
    space.cudagen("compile D.CU -o d.fatbin --bindings d.rs").succeeds();
    assert_has(&space.read("d.rs"), &["/// Doubles it."]);
}

#[test]
fn a_path_may_have_more_than_260_characters() {
    let space = Space::new().package("", CALLING);
    let deep = ["a folder with a rather long name"; 9].join("/");
    let (source, include) = (format!("{deep}/k.cu"), format!("{deep}/inc"));
    builds_and_follows_its_header(&space, &source, &source, &include, &format!("{include}/value.h"));
    space.script(&deep).succeeds();
}

#[test]
fn bindings_are_the_same_in_any_folder() {
    let deep = ["a folder with a rather long name"; 9].join("/");
    for (root, folder) in [("my проект 日本", "cuda"), ("project", "ядра é 核"), ("project", &deep)] {
        let manifest = format!(
            "[@.module.k]\nkind = 'static'\nsources = ['{folder}/k.cu']\nheaders = ['{folder}/k.h']\nhost-flags = ['/Zp1']\n\
             [@.module.f]\nsources = ['{folder}/f.cu']\nlauncher = 'driver'\nconstants = ['VALUE']\ninstances.fill.T = ['float']"
        );
        let main = "module!(k); module!(f); \
                    fn main() { print!(\"{:?}\", (unsafe { k::launch() }, k::VALUE, f::VALUE, size_of::<k::Pair>())); }";
        let space = Space::in_folder(root).package(&manifest, main);
        let header = "#include \"value.h\"\nextern \"C\" int launch();\nstruct Pair { char small; int large; };\n";
        let kernel = "#include \"value.h\"\n/// Fills it.\n/// @requires len(p) >= 1\n\
                      template <class T> __global__ void fill(T *p) { *p = VALUE; }";
        space.write(&format!("{folder}/k.cu"), &LAUNCHING.replacen("value.h", "k.h", 1));
        space.write(&format!("{folder}/k.h"), header).write(&format!("{folder}/f.cu"), kernel);
        space.write(&format!("{folder}/value.h"), "#define VALUE 1\n");
        // Only the compiler's own answer gives the struct its packed size.
        assert_eq!(space.cargo("run").succeeds().stdout, "(7, 1, 1, 5)");
        space.write(&format!("{folder}/value.h"), "#define VALUE 2\n");
        assert_eq!(space.cargo("run").succeeds().stdout, "(8, 2, 2, 5)");

        space.script("цель 標").env("CUDAGEN_DEBUG", "lineinfo").succeeds().never_says("plain nvcc");
        let generated = std::fs::read_to_string(space.outside("цель 標/cudagen/f.rs")).unwrap();
        assert_has(&generated, &["Fills it.", "len(p) >= 1"]);
        space.cudagen("bindings --arch 90").succeeds();
        assert_eq!(space.cargo("run").succeeds().stdout, "(8, 2, 2, 5)");
    }
}

#[test]
fn a_driven_project_may_lie_in_a_folder_of_another_script() {
    let space = super::cmake::driven("my проект 日本");
    assert_eq!(space.cargo("run").succeeds().stdout, "127");
    space.replace("project/inc/value.h", "1", "2").replace("project/inc/step.h", "100", "200");
    assert_eq!(space.cargo("run").succeeds().stdout, "228");
    space.script("цель 標").fails().says(&["code page lacks", "CARGO_TARGET_DIR"]);
}

#[test]
fn a_macro_that_nvcc_would_garble_is_refused() {
    let space = Space::new();
    space.write("k.cu", "__device__ char name[] = NAME;");
    space.cudagen("compile k.cu -o k.fatbin -D 'NAME=\"ⴀ\"'").fails().says(&["code page lacks", "fix: "]);
}

#[test]
fn folders_and_variables_may_be_written_as_windows_shells_leave_them() {
    let space = Space::new();
    space.write("k.cu", "#include <h.h>").write("in c/h.h", "__global__ void k() {}");
    let mut compile = space.cudagen("compile k.cu -o K.PTX --bindings rs/k.rs -I");
    compile.arg(r".\in c\").env("CUDAGEN_ARCH", "\"80;90\" ");
    compile.env("CUDAGEN_CACHE_DIR", format!("\"{}\"", space.path("my cache").display())).succeeds();
    assert_has(&space.read("K.PTX"), &[".target sm_80"]);
    assert!(space.path("my cache").is_dir() && !space.read("rs/k.rs").contains(r"..\"));
}

#[test]
fn the_toolkit_the_cache_and_temporary_files_may_lie_in_a_home_of_another_script() {
    let modules = "[@.module.k]\nkind = 'static'\nsources = ['k.cu']\nheaders = ['k.h']\n\
                   [@.module.f]\nsources = ['f.cu']\nlauncher = 'driver'";
    let space = Space::new().package(modules, &format!("module!(f); {CALLING}"));
    space.write("k.cu", LAUNCHING).write("value.h", "#define VALUE 1\n").write("k.h", "extern \"C\" int launch();");
    space.write(
        "f.cu",
        "#include <cuda_fp16.h>\n/// @requires len(p) >= 1\n__global__ void f(__half *p, float4 v) { *p = v.x; }",
    );
    let home = space.outside("José Иван");
    copy(toolkit().nvcc().ancestors().nth(2).unwrap(), &home.join("cuda"));
    let run = || {
        let mut cargo = space.explained("run");
        cargo.env("CUDAGEN_TOOLKIT", home.join("cuda")).env("CUDAGEN_CACHE_DIR", home.join("cache"));
        cargo.env("TMP", &home).env("TEMP", &home).succeeds()
    };
    assert_eq!(run().never_says("plain nvcc").stdout, "7");
    space.write("value.h", "#define VALUE 2\n");
    assert_eq!(run().says(&["compile only first for 90"]).stdout, "8");
}
