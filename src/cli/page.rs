//! Puts a report's markup, style, script and data together as one page that needs no other file.

use cudagen_base::error::{Error, ErrorKind, Result};
use std::path::Path;

const COMMON_STYLE: &str = include_str!("../../templates/report/common.css");
const COMMON_SCRIPT: &str = include_str!("../../templates/report/common.js");

/// The files of one report in `templates/report`.
pub(super) struct Template {
    pub markup: &'static str,
    pub style: &'static str,
    /// Its first line imports `common.js`, whose text takes that line's place.
    pub script: &'static str,
}

impl Template {
    pub fn fill(&self, data: &serde_json::Value) -> String {
        let own_script = self.script.split_once('\n').map_or("", |(_import, rest)| rest);
        // Without `<`, nothing in a name can end the element; the script then only ever sets text.
        let data = data.to_string().replace('<', "\\u003c");
        self.markup
            .replacen("/* STYLE */", &[COMMON_STYLE, self.style].concat(), 1)
            .replacen("/* SCRIPT */", &[COMMON_SCRIPT, own_script].concat(), 1)
            .replacen("\"DATA\"", &data, 1)
    }
}

/// Refuses to put a page in the place of a file that is none.
pub(super) fn check_path(path: &Path, fix: &str) -> Result<()> {
    if path.exists() && path.extension().is_none_or(|ending| ending != "html" && ending != "htm") {
        return Err(Error::new(ErrorKind::Input, format!("the page would overwrite {}", path.display())).fix(fix));
    }
    Ok(())
}
