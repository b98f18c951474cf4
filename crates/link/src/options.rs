//! Reads the linker options that change which code runs, because Cargo gives no options to dependent crates.

use super::entries::Entry;
use super::line::{self, Item};
use cudagen_binary::elf::write::{Machine, Object};
use std::collections::BTreeSet;
use std::path::Path;

/// What the options of a link line say about symbols.
#[derive(Default)]
pub struct Options {
    /// The names of `-u` and `--require-defined`.
    pub undefined: Vec<String>,
    /// The names of `--wrap`.
    pub wrapped: BTreeSet<String>,
    /// The names that other options give a meaning to, such as `--defsym`.
    pub named: BTreeSet<String>,
    /// The shared libraries that are linked with `--no-as-needed`, as paths or as `-lNAME`.
    pub forced: Vec<Item>,
    /// The options that nothing but the linker can carry out, each as one word.
    pub indispensable: Vec<String>,
}

impl Options {
    pub fn read(entries: &[Entry]) -> Self {
        let argument = |entry: &Entry| if let Entry::Argument(text) = entry { Some(text.clone()) } else { None };
        let mut options = Self::default();
        let mut words = Vec::new();
        for item in line::parse(&Vec::from_iter(entries.iter().filter_map(argument)), Path::new("")) {
            match item {
                Item::ForLinker(word) | Item::ForDriver(word) => words.push(word),
                library => options.forced.push(library),
            }
        }
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (option, joined) = word.split_once('=').map_or((word, None), |(option, value)| (option, Some(value)));
            let mut value = || joined.or_else(|| words.next()).unwrap_or_default();
            match option.trim_start_matches('-') {
                "u" | "undefined" | "require-defined" => options.undefined.push(value().to_owned()),
                "wrap" => drop(options.wrapped.insert(value().to_owned())),
                "defsym" => {
                    let assignment = value();
                    options.named.extend(assignment.split(['=', '+', '-']).map(|name| name.trim().to_owned()));
                    options.indispensable.push(format!("--defsym={assignment}"));
                }
                "T" | "script" => options.indispensable.push(format!("--script={}", value())),
                _ if word.starts_with("-T") => options.indispensable.push(word.to_owned()),
                name if option.starts_with("-u") && joined.is_none() && !name.starts_with("unique") => {
                    options.undefined.push(name[1..].to_owned());
                }
                _ => {}
            }
        }
        options
    }
}

/// Two objects that stop the link of a dependent which lacks some options. The first refers to what the second defines.
pub(crate) struct Guard {
    pub demand: Vec<u8>,
    pub receipt: Vec<u8>,
    /// The file name of the receipt, which is given to the linker together with the options.
    pub file: String,
}

impl Guard {
    /// The linker's error quotes the symbol, so that is a sentence.
    pub fn new(machine: Machine, library: &str, options: &[String]) -> Self {
        let file = format!("{library}-options.o");
        let symbol = format!(
            "cudagen: `{library}` needs linker options that Cargo does not pass on; \
             fix: print cargo::rustc-link-arg=-Wl,{},-l:{file} from the build script of the program",
            options.join(",")
        );
        let mut demand = Object::new(machine);
        demand.keep(&symbol);
        let mut receipt = Object::new(machine);
        receipt.define_in_group(&symbol, &file);
        Self { demand: demand.finish(), receipt: receipt.finish(), file }
    }
}
