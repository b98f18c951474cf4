//! The part of a module's Rust that users write code against, and that committed bindings keep.

use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct Api {
    /// The names of the sources' images.
    pub images: Vec<String>,
    /// The methods refer to kernels and variables by their index here.
    pub kernels: Vec<Member>,
    pub variables: Vec<Member>,
    /// The Rust of the types. For host code, this holds the functions too.
    pub types: String,
    pub methods: String,
    /// The modules of the templates' generic fronts.
    pub fronts: String,
    pub constants: String,
    /// The doc comment that lists the kernels.
    pub summary: String,
    /// Whether the methods are the first release's, which do not tell a launch the lengths of its buffers.
    pub passes_no_lengths: bool,
    pub not_bound: Vec<crate::interface::NotBound>,
}

/// A kernel or a variable.
pub(crate) struct Member {
    pub symbol: String,
    pub method: String,
    /// The name of its source.
    pub source: String,
    /// The architectures that have it, for messages.
    pub architectures: String,
}

impl Api {
    pub fn of_host_code(declarations: String) -> Self {
        Self { types: declarations, ..Self::default() }
    }

    /// The symbols that the declarations of host code link to.
    ///
    /// Committed bindings keep the declarations only as bindgen's text, and must be read without a Rust parser. That
    /// text has each attribute and the start of each item on a line of its own.
    pub fn linked_symbols(&self) -> BTreeSet<String> {
        let (mut symbols, mut link_name) = (BTreeSet::new(), None);
        let (mut in_block, mut in_comment) = (false, false);
        for line in self.types.lines().map(str::trim) {
            if in_comment || line.starts_with("/*") {
                in_comment = !line.ends_with("*/");
            } else if !in_block {
                in_block = line.starts_with("unsafe extern \"") && line.ends_with("\" {");
            } else if line == "}" {
                in_block = false;
            } else if let Some(quoted) = line.strip_prefix("#[link_name = \"") {
                // A first character of 1 tells LLVM to take the name as it is.
                link_name = quoted.trim_start_matches("\\u{1}").split('"').next();
            } else if let Some(rest) =
                ["pub fn ", "pub static mut ", "pub static "].iter().find_map(|start| line.strip_prefix(start))
            {
                symbols.extend(link_name.take().or(rest.split(['(', ':']).next()).map(str::to_owned));
            }
        }
        symbols
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_extern_blocks_declare_is_linked() {
        let code = r#"
            impl Flags {
                pub fn method(&self) {}
            }
            unsafe extern "C" {
                /**```text
                }
                pub fn in_comment();
                ```*/
                pub fn plain(callback: unsafe extern "C" fn());
            }
            unsafe extern "C" {
                #[link_name = "\u{1}_Z6helperv"]
                pub fn helper();
            }
            unsafe extern "C" {
                #[link_name = "type"]
                pub static mut type_: i32;
            }
            unsafe extern "C" {
                pub static limit: i32;
            }"#;
        let symbols = Api::of_host_code(code.into()).linked_symbols();
        assert_eq!(Vec::from_iter(symbols), ["_Z6helperv", "limit", "plain", "type"]);
    }
}
