//! Points a module's Rust declarations at symbols that were renamed.

/// The Rust, with a `link_name` for each declaration whose symbol has got a suffix.
///
/// Committed bindings and packs keep declarations only as bindgen's text, and must be read without a Rust parser. That
/// text has each attribute and the start of each item on a line of its own.
pub(crate) fn redirected(code: &str, suffix_of: &dyn Fn(&str) -> Option<String>) -> String {
    let mut result = String::with_capacity(code.len());
    let mut in_block = false;
    let mut in_comment = false;
    let mut is_named = false;
    for whole in code.split_inclusive('\n') {
        let line = whole.trim();
        // A first character of 1 tells LLVM to take the name as it is.
        let attribute = |symbol: &str| {
            let indent = &whole[..whole.len() - whole.trim_start().len()];
            Some(format!("{indent}#[link_name = \"\\u{{1}}{symbol}{}\"]\n", suffix_of(symbol)?))
        };
        if in_comment || line.starts_with("/*") {
            in_comment = !line.ends_with("*/");
        } else if !in_block {
            in_block = line.starts_with("unsafe extern \"") && line.ends_with("\" {");
        } else if line == "}" {
            in_block = false;
        } else if let Some(quoted) = line.strip_prefix("#[link_name = \"") {
            is_named = true;
            if let Some(replacement) = quoted.trim_start_matches("\\u{1}").split('"').next().and_then(attribute) {
                result += &replacement;
                continue;
            }
        } else if let Some(rest) =
            ["pub fn ", "pub static mut ", "pub static "].iter().find_map(|start| line.strip_prefix(start))
            && !std::mem::take(&mut is_named)
        {
            result.extend(rest.split(['(', ':']).next().and_then(attribute));
        }
        result += whole;
    }
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_extern_blocks_declare_is_redirected() {
        let code = r#"
            impl Flags {
                pub fn plain(&self) {}
            }
            unsafe extern "C" {
                /**```text
                }
                pub fn plain();
                ```*/
                pub fn plain(callback: unsafe extern "C" fn());
                #[link_name = "\u{1}_Z6helperv"]
                pub fn helper();
                #[link_name = "other"]
                pub static mut limit: i32;
                pub static limit: i32;
            }"#;
        let suffix_of = |name: &str| ["plain", "_Z6helperv", "limit"].contains(&name).then(|| ".b".to_owned());
        let result = super::redirected(code, &suffix_of);
        let lines = Vec::from_iter(result.lines().map(str::trim));
        let named = lines.windows(2).filter_map(|pair| Some((pair[0].strip_prefix("#[link_name = ")?, pair[1])));
        let expected = [
            (r#""\u{1}plain.b"]"#, r#"pub fn plain(callback: unsafe extern "C" fn());"#),
            (r#""\u{1}_Z6helperv.b"]"#, "pub fn helper();"),
            (r#""other"]"#, "pub static mut limit: i32;"),
            (r#""\u{1}limit.b"]"#, "pub static limit: i32;"),
        ];
        assert_eq!(Vec::from_iter(named), expected);
    }
}
