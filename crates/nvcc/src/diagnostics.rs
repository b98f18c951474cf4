//! Rewrites nvcc's `file(line): error:` as `file:line: error:`, the form that editors and terminals link to.

use std::path::Path;

/// Whether a line is only the name of a file, which nvcc.exe and cl.exe print as they start on it.
pub fn is_echo(line: &str) -> bool {
    const ENDINGS: &[&str] =
        &["cu", "cuh", "cup", "c", "cc", "cpp", "cxx", "h", "hpp", "ii", "stub", "o", "obj", "lib", "fatbin", "cubin"];
    let ending = line.trim_end().rsplit_once('.').map_or("", |(_, ending)| ending);
    !line.starts_with([' ', '\t']) && !line.contains([':', '"']) && ENDINGS.contains(&ending.to_lowercase().as_str())
}

/// What cl.exe has printed, without the names of its sources and with plain line ends.
pub fn without_echoes(output: &str) -> String {
    output.lines().filter(|line| !is_echo(line)).flat_map(|line| [line, "\n"]).collect()
}

/// Relative paths are made to start at `base`.
pub fn for_editors(line: &str, base: &Path) -> String {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let of_nvcc = || {
        let (place, message) = line.split_once("): ")?;
        let (file, number) = place.rsplit_once('(').filter(|(_, number)| is_number(number))?;
        let (label, text) = message.split_once(": ")?;
        let is_msvcs = |code: &str| code.strip_prefix('C').is_some_and(is_number);
        let numbered = label.rsplit_once(' ').filter(|(_, code)| code.starts_with('#') || is_msvcs(code));
        let (label, code) = numbered.map_or((label, String::new()), |(label, code)| (label, format!(" [{code}]")));
        let level = match label {
            "warning" | "error" | "note" => label,
            "catastrophic error" | "internal error" | "fatal error" => "error",
            "remark" => "note",
            _ => return None,
        };
        Some((file, format!("{number}: {level}: {text}{code}")))
    };
    let of_host_compiler = || {
        let (file, rest) = line.split_once(':')?;
        let is_diagnostic = [" error: ", " warning: ", " note: "].iter().any(|level| rest.contains(level));
        (is_diagnostic && is_number(rest.split(':').next()?) && !file.starts_with('<')).then(|| (file, rest.to_owned()))
    };
    // An indented line is the user's own code, quoted.
    match of_nvcc().or_else(of_host_compiler).filter(|_| !line.starts_with(' ')) {
        Some((file, rest)) if file.starts_with('<') => format!("{file}:{rest}"),
        Some((file, rest)) => format!("{}:{rest}", base.join(file.trim_start_matches("./")).display()),
        None => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use crate::captured;

    #[test]
    fn the_names_that_nvcc_for_windows_echoes_are_no_messages() {
        assert_eq!(super::without_echoes(&captured("windows/printed.txt")), "");
        let errors = super::without_echoes(&captured("windows/errors.txt"));
        let lines = Vec::from_iter(errors.lines().map(|line| super::for_editors(line, "".as_ref())));
        assert_eq!(lines[0], r#"C:\project\bad.cu:1: error: identifier "missing" is undefined"#);
        assert_eq!(lines[4..], ["1 error detected in the compilation of \"bad.cu\"."]);
    }

    #[test]
    fn only_diagnostics_change() {
        for (line, expected) in [
            ("k/a (1).cu(2): error: no \"f(1): x\"", "/p/k/a (1).cu:2: error: no \"f(1): x\""),
            ("/h.cuh(7): warning #177-D: unused", "/h.cuh:7: warning: unused [#177-D]"),
            ("a.cu(1): catastrophic error: #error x", "/p/a.cu:1: error: #error x"),
            ("a.cu:1:10: fatal error: h.h: No such file", "/p/a.cu:1:10: fatal error: h.h: No such file"),
            ("  puts(\"a(1): error: b\");", "  puts(\"a(1): error: b\");"),
            ("ptxas warning : f(1): g: h", "ptxas warning : f(1): g: h"),
        ] {
            assert_eq!(super::for_editors(line, "/p".as_ref()), expected);
        }
    }
}
