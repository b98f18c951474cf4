//! Files and paths as people write them give the same result as clean ones, or an error that names the cause.

use crate::support::{CUDARC, Random, Run, Space, machine_code};

const SOURCE: &str = "#include \"own.h\"\n#define STAMP(name) \\\n  extern \"C\" __global__ void name(P p, int* out) { *out = p.a * N + __LINE__; }\nSTAMP(k)\n";
const PIECES: &[&str] =
    &[" ", ",", "中文", "é", "'", "$x", "\"", "#", "&", "(1)", ";", "=", "[a]", "%", "-", "@", "`", "\\", ":", "*"];

/// The same text as another editor would save it.
fn saved(random: &mut Random, text: &str, comment: &str) -> Vec<u8> {
    let mut text = text.to_owned();
    if random.below(2) == 0 {
        text += &format!("{comment} größer 中文 🙂\n");
    }
    if random.below(2) == 0 {
        text = text.replace('\n', "\r\n");
    }
    if random.below(3) == 0 {
        text = text.trim_end().to_owned();
    }
    let mut bytes = [if random.below(2) == 0 { "\u{feff}" } else { "" }, &text].concat().into_bytes();
    // TOML has to be UTF-8, but C++ is often Latin-1 or GBK.
    if comment == "//" && random.below(3) == 0 {
        bytes.extend(b"\n// gr\xf6\xdfer \xd6\xd0\xce\xc4\n");
    }
    bytes
}

fn outcome(space: &Space) -> (Vec<String>, Vec<String>) {
    let code = |module: &str| std::fs::read_to_string(space.outside("out/cudagen").join(module)).unwrap();
    let code = code("k.rs") + &code("ops.rs");
    let signatures =
        code.lines().filter(|line| line.trim().starts_with("pub ") && !line.contains("static")).map(str::to_owned);
    (signatures.collect(), machine_code(&space.served("out")["k"]).into_values().collect())
}

#[test]
fn any_spelling_of_files_and_paths_builds_the_same() {
    let setting = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let mut random = Random(setting("INPUTS_SEED", 1));
    let mut expected = None;
    let mut built = 0;
    for case in 0..setting("INPUTS_CASES", 4) {
        let mut name =
            |stem: &str| (0..case.min(2)).fold(stem.to_owned(), |name, _| name + PIECES[random.below(PIECES.len())]);
        let project = name("project");
        let sources = name("cuda");
        let include = name("include");
        let space = Space::in_folder(&project).package("", "");
        space.manifest(&format!(
            "[dependencies]\n{CUDARC}\n[@]\ninclude = [{include:?}]\ndefines = {{ N = 3 }}\n[@.module.k]\nsources = [{sources:?}]\n\
             [@.module.ops]\nkind = 'static'\nsources = ['ops']\nheaders = [{:?}]\n",
            format!("{include}/own.h")
        ));
        for (file, text, comment) in [
            ("Cargo.toml".to_owned(), &space.read("Cargo.toml")[..], "#"),
            (format!("{sources}/k.cu"), SOURCE, "//"),
            (format!("{include}/own.h"), "#pragma once\nstruct P { int a; };\nextern \"C\" int get(P p);\n", "//"),
            ("ops/ops.cu".to_owned(), "#include <own.h>\nint get(P p) { return p.a; }\n", "//"),
        ] {
            space.write(&file, text);
            if case > 0 {
                std::fs::write(space.path(&file), saved(&mut random, text, comment)).unwrap();
            }
        }
        let output = space.script("out").ends_with(&[0, 1]);
        if output.stderr.is_empty() {
            assert_eq!(
                &outcome(&space),
                expected.get_or_insert_with(|| outcome(&space)),
                "{project}/{sources} {include}"
            );
            built += 1;
        } else {
            let is_hard = |name: &&String| name.contains(['"', '`', '\\', '$']);
            assert!(
                [&project, &sources, &include].iter().any(is_hard),
                "{project}/{sources} {include}: {}",
                output.stderr
            );
            output.says(&["fix: rename"]);
        }
    }
    assert!(built > 2);
}

#[test]
fn utf_16_is_named_as_the_cause() {
    let space = Space::new().package("[@.module.k]\nsources = ['cuda']", "");
    let utf_16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    space.write("cuda/k.cu", "");
    std::fs::write(space.path("cuda/k.cu"), utf_16("__global__ void k() {}")).unwrap();
    space.script("out").fails().says(&["cuda/k.cu is UTF-16", "fix: save it as UTF-8"]);
}
