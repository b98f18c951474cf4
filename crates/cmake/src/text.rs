//! Writes users' text into CMake code so that it stays text.

use cudagen_base::shell::Shell;
use std::path::Path;

/// One argument, with no variable expanded in it. It is quoted only where it has to be.
pub fn argument(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=/.,:".contains(c)) {
        return text.to_owned();
    }
    format!("\"{}\"", escaped(text))
}

/// Escapes text for use inside a quoted argument.
pub fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\n', r"\n").replace('\r', r"\r")
}

/// CMake wants forward slashes everywhere.
pub fn path(path: &Path) -> String {
    cudagen_base::files::with_slashes(path)
}

/// Escapes text for use inside a generator expression, which `>` and `,` would end.
fn in_expression(text: &str) -> String {
    let character = |c| match c {
        '>' => "$<ANGLE-R>".to_owned(),
        ',' => "$<COMMA>".to_owned(),
        '<' => "$<1:<>".to_owned(),
        ';' => r"\$<SEMICOLON>".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(character).collect()
}

/// One argument that is the generator expression `name` with this text.
pub fn in_expression_of(name: &str, text: &str) -> String {
    format!("\"$<{name}:{}>\"", escaped(&in_expression(text)).replace(r"\$<", "$<"))
}

/// One argument for `add_compile_options` and its kin that gives these arguments to these languages' compilers.
pub fn options_for(languages: &str, arguments: &[String]) -> String {
    // Without `SHELL:`, CMake drops a word that comes twice, such as `-Xptxas`.
    let plain = |word: &String| {
        if Shell::Posix.quote(word) == *word {
            word.clone()
        } else {
            format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\""))
        }
    };
    let line = cudagen_base::text::join(arguments.iter().map(plain), " ");
    let prefix = if arguments.len() == 1 && line == arguments[0] { "" } else { "SHELL:" };
    format!("\"$<$<COMPILE_LANGUAGE:{languages}>:{prefix}{}>\"", escaped(&in_expression(&line)).replace(r"\$<", "$<"))
}
