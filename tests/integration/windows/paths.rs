//! Paths that nvcc.exe or cl.exe cannot take as they are.

use super::{CALLING, LAUNCHING};
use crate::support::{Run, Space, assert_has};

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
fn headers_constants_and_instances_are_bound_from_any_folder() {
    let deep = ["a folder with a rather long name"; 9].join("/");
    for folder in ["ядра 核", &deep] {
        let manifest = format!(
            "[@.module.k]\nkind = 'static'\nsources = ['{folder}/k.cu']\nheaders = ['{folder}/k.h']\n\
             [@.module.f]\nsources = ['{folder}/f.cu']\nlauncher = 'driver'\nconstants = ['VALUE']\ninstances.fill.T = ['float']"
        );
        let main =
            "module!(k); module!(f); fn main() { print!(\"{} {} {}\", unsafe { k::launch() }, k::VALUE, f::VALUE); }";
        let space = Space::new().package(&manifest, main);
        space.write(&format!("{folder}/k.cu"), LAUNCHING);
        space.write(&format!("{folder}/k.h"), "#include \"value.h\"\nextern \"C\" int launch();\n");
        let kernel = "#include \"value.h\"\ntemplate <class T> __global__ void fill(T *p) { *p = VALUE; }";
        space.write(&format!("{folder}/f.cu"), kernel);
        for (value, expected) in [(1, "7 1 1"), (2, "8 2 2")] {
            space.write(&format!("{folder}/value.h"), &format!("#define VALUE {value}\n"));
            assert_eq!(space.cargo("run").succeeds().stdout, expected);
        }
    }
}

#[test]
fn a_driven_project_may_lie_in_a_folder_of_another_script() {
    let space = super::cmake::driven("my проект 日本");
    assert_eq!(space.cargo("run").succeeds().stdout, "127");
    space.replace("project/inc/value.h", "1", "2").replace("project/inc/step.h", "100", "200");
    assert_eq!(space.cargo("run").succeeds().stdout, "228");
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
