use super::*;
use cudagen_base::text::join;

struct Found {
    /// Each documented declaration with its comment.
    docs: String,
    unused: Vec<String>,
}

/// `preprocessed` stands for what the compiler makes of `source`. The tokeniser skips comments.
fn read_as(source: &str, preprocessed: &str) -> Found {
    let text = format!("# 1 \"k.cu\"\n{}", preprocessed.replace("KERNEL", "__attribute__((global)) void"));
    let mut all = crate::declarations::read(&text, &|_| false, true);
    let read = |path: &Path| path.ends_with("k.cu").then(|| source.to_owned());
    let mut comments = Comments::new("/project".as_ref(), &read);
    comments.include(["k.cu"]);
    comments.attach(&mut all);
    let doc = |one: &Declaration| format!("{}: {}", one.name, join(one.doc.iter().map(|line| &line.text), "|"));
    Found {
        docs: join(all.iter().filter(|one| !one.doc.is_empty()).map(doc), "; "),
        unused: comments.unused().into_iter().map(|unused| unused.place).collect(),
    }
}

fn read(source: &str) -> Found {
    read_as(source, &source.replace("#line", "#").replace("LEFT_OUT", "void"))
}

#[test]
fn a_comment_belongs_to_the_declaration_right_below_it() {
    let source = "/** A licence. */\n\nKERNEL a();\n//////\n/// One.\n// plain\n///  Two.\nKERNEL b(); KERNEL c();\n\
                  /**\n * Block.\n */\nstruct S { int w;\n int x; ///< Behind\n ///< and on.\n /*! Y. */ int y; /* no */\n int z; };";
    assert_eq!(read(source).docs, "b: One.| Two.; S: |Block.|; S::x: Behind|and on.; S::y: Y.");
}

#[test]
fn a_requirement_above_a_macros_definition_is_for_each_of_its_kernels() {
    let source = "/// @requires n > 0\n#define MAKE(name) \\\n KERNEL name(int n);\nMAKE(a)\n/// B.\nMAKE(b)";
    let found = read_as(source, "\n\n\nKERNEL a(int n);\n\nKERNEL b(int n);");
    assert_eq!(found.docs, "a: @requires n > 0; b: B.|@requires n > 0");
    assert!(found.unused.is_empty());
}

#[test]
fn a_requirement_counts_in_any_comment_and_any_letters() {
    for source in [
        "/// @REQUIRES n > 0\nKERNEL a();",
        "/// \\Requires n > 0\r\nKERNEL a();",
        "// Prose.\n// @requires n > 0\nKERNEL a();",
        "//// @requires n > 0\nKERNEL a();",
        "/* @requires n > 0 */ KERNEL a();",
        "/*\n * @requires n\n *   > 0\n */\nKERNEL a();",
        "KERNEL a(); ///< @requires n\n///< > 0",
        "/// @requires\n/// n > 0\nKERNEL a();",
    ] {
        let found = read(source);
        assert_eq!((found.docs.as_str(), found.unused.len()), ("a: @requires n > 0", 0), "{source}");
    }
    assert_eq!(read("/** @requires m */ /** @requires n */ KERNEL a();").docs, "a: @requires m|@requires n");
}

#[test]
fn what_may_continue_a_condition_is_joined_to_it_and_prose_is_not() {
    let with = |line: &str| read(&format!("/// @requires a > b\n/// {line}\nKERNEL k();")).docs;
    for line in [
        "&& c >= n * sizeof(unsigned int)",
        "- sizeof(long long)",
        "* cols elements",
        "len(x) >= n",
        "and c > 0",
        "!bias",
        "n > 0 at least",
        "(size_t)cols",
    ] {
        assert_eq!(with(line), format!("k: @requires a > b {line}"));
    }
    for line in ["Fills y if n > 0.", "- In prose.", "- `x`: the input", "@param n", "Note:", "y = a * x", "-----"] {
        assert_eq!(with(line), format!("k: @requires a > b|{line}"));
    }
    assert_eq!(read("/// @requires a\n//  && b\n///\n/// || c\nKERNEL k();").docs, "k: @requires a && b || c|");
}

#[test]
fn a_requirement_that_no_kernel_takes_is_reported() {
    for source in [
        "\n/// @requires n > 0\n\nKERNEL a();",
        "\n/// Scales. @requires n\nKERNEL a();",
        "\n/// @requries n > 0\nKERNEL a();",
        "\nKERNEL a(); // @requires n\nKERNEL b();",
        "KERNEL a() {\n// @requires n\n}",
        "\n/// @requires n > 0\ntemplate <> KERNEL b<int>() {}",
        "#if A\n/// @requires n > 0\n#define MAKE(name)\n#endif",
        "#if A\n/** @requires n > 0 */ \\\nLEFT_OUT a();\n#endif",
        "#if A\n/// @requires n > 0\n#endif\nKERNEL a();",
        "#if A\n/// @requires n > 0\n__device__ void f();\n#endif",
    ] {
        assert_eq!(read(source).unused, ["k.cu:2"], "{source}");
    }
    assert_eq!(read("#ifndef H\n#define H\n/// @requires n > 0\nvoid f();\n#endif").unused, ["k.cu:3"]);
    for source in [
        "#if 0\n/// @requires n > 0\nLEFT_OUT f();\n#else\nKERNEL a();\n#endif",
        "/// See `@requires`. @required by all. @returns n > 0\nKERNEL a();",
        "auto s = \"// @requires n > 0\"; auto r = R\"(\n// @requires n > 0\n)\"; KERNEL a();",
        "/// @requires T is copyable\n/// \\requires size() > 0\ntemplate <class T> struct Library {};",
    ] {
        assert_eq!(read(source).unused, [""; 0], "{source}");
    }
}

#[test]
fn a_declaration_is_traced_through_line_directives() {
    let source = "/// @requires a\nKERNEL a();\n#line 1\n/// @requires b\nKERNEL b();\n\
                  #line 90 \"made.tmpl\"\n/// @requires c\nKERNEL c();";
    let found = read(source);
    assert_eq!((found.docs.as_str(), found.unused.len()), ("a: @requires a; b: @requires b; c: @requires c", 0));

    let inactive = "#if 0\n#line 1\n#endif\n/// @requires a\nKERNEL a();";
    assert_eq!(read_as(inactive, "\n\n\n\nKERNEL a();").docs, "a: @requires a");
    let untraceable = "#if 1\n#line START\n/// @requires a > 0\nKERNEL a();\n#endif";
    assert_eq!(read_as(untraceable, "# 51\nKERNEL a();").unused, ["k.cu:3"]);
}
