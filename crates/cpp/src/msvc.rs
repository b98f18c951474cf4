//! Brings MSVC's preprocessed text into the form that gcc writes, which NVIDIA's front ends and this crate both read.

use super::canonical;
use super::marker::Marker;
use std::collections::HashMap;
use std::path::Path;

/// The text with plain line ends, with each directive at the start of its line, and with markers such as `# 12 "k.cu"`.
///
/// `respell` gives the name under which a file is to appear. It must use forward slashes.
pub fn normalised(text: &str, respell: &dyn Fn(&Path) -> String) -> String {
    let text = cudagen_base::search::replace(text.trim_start_matches('\u{feff}'), "\r\n", "\n");
    let mut raw_strings = canonical::raw_strings_over_lines(&text).into_iter().peekable();
    let mut result = String::with_capacity(text.len());
    let mut names = HashMap::new();
    let mut file = "";
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        while raw_strings.next_if(|string| string.end <= start).is_some() {}
        start = end;
        if raw_strings.peek().is_some_and(|string| string.start < end) {
            result.push_str(line);
            continue;
        }
        // A comment on a line of its own leaves its indentation behind.
        let line = line.trim_ascii_end();
        let directive = Some(line.trim_ascii_start()).filter(|line| matches!(line.as_bytes(), [b'#', ..]));
        match directive.and_then(Marker::parse) {
            Some(marker) => {
                file = marker.file.unwrap_or(file);
                let name = names.entry(file).or_insert_with(|| respell(file.replace(r"\\", "\\").as_ref()));
                result.extend(["# ", &marker.number.to_string(), " \"", name, "\""]);
            }
            None => result.push_str(directive.unwrap_or(line)),
        }
        result.push('\n');
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_and_line_ends_change_and_raw_strings_do_not() {
        let text = "\u{feff}#line 1 \"C:\\\\a\\\\k.cu\"\r\n\t \r\n    #pragma unroll \r\n  int a; \r\n  #line 9\r\n\
                    f(R\"x(one \r\n#line 3 \"kept\"\r\n)x\");\r\nint b; ";
        let expected = "# 1 \"C:/a/k.cu\"\n\n#pragma unroll\n  int a;\n# 9 \"C:/a/k.cu\"\n\
                        f(R\"x(one \n#line 3 \"kept\"\n)x\");\nint b;\n";
        assert_eq!(normalised(text, &|path| path.to_string_lossy().replace('\\', "/")), expected);
    }
}
