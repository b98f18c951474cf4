//! Notices that a project takes the path of its build folder apart, so that its tree cannot move to another folder.

use super::relocation::Place;
use crate::trace::{Call, Line};
use std::collections::BTreeSet;

/// The forms of `string` and `cmake_path` that leave a path whole.
const JOINING: &[&str] =
    &["APPEND", "COMPARE", "CONCAT", "CONFIGURE", "GENEX_STRIP", "JOIN", "PREPEND", "SET", "STRIP"];

pub(super) struct FolderUse {
    /// Where the part of the path starts that differs between folders.
    start: String,
    /// The variables that the project has put the path into.
    holders: BTreeSet<String>,
    pub is_examined: bool,
}

impl FolderUse {
    pub fn new(place: &Place) -> Self {
        Self {
            start: place.highest_replaced().to_string_lossy().into_owned(),
            holders: BTreeSet::new(),
            is_examined: false,
        }
    }

    /// Takes a line of the project's own code. `command` is its name in lower case.
    pub fn note(&mut self, command: &str, line: &Line) {
        let call = match command {
            "if" | "elseif" | "while" if !line.has("MATCHES") => None,
            "if" | "elseif" | "while" | "set" | "string" | "cmake_path" | "get_filename_component" => line.call(),
            _ => None,
        };
        let Some(call) = call.filter(|call| self.is_named_by(call)) else { return };
        match command {
            "set" => _ = self.holders.insert(call.argument(0).to_owned()),
            "get_filename_component" if !call.argument(2).starts_with("NAME") => {
                self.holders.insert(call.argument(0).to_owned());
            }
            "string" | "cmake_path" if JOINING.contains(&call.argument(0)) => {}
            _ => self.is_examined = true,
        }
    }

    fn is_named_by(&self, call: &Call) -> bool {
        let names_variables = call.command != "set" && call.command != "string";
        call.arguments.iter().any(|word| {
            word.contains(&self.start)
                || names_variables && (word.ends_with("BINARY_DIR") || self.holders.contains(word))
        })
    }
}
