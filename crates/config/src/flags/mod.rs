//! Compiler flags, parsed once into options and their values. Each keeps the spelling that the user gave it.

mod reserved;
mod table;

pub use table::Opt;

use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use table::{JOINED, SPELLINGS, Spelling, Takes};

/// A command line for nvcc or for the host compiler, or a part of one.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    syntax: Syntax,
    all: Vec<Flag>,
    /// Set while the last option still waits for its value.
    pending: Option<Takes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Syntax {
    #[default]
    Nvcc,
    /// A comma in a value is plain text.
    Host,
}

/// One option with its values, or one operand.
#[derive(Clone, Debug)]
pub struct Flag {
    pub option: Opt,
    pub values: Vec<String>,
    /// The one or two arguments that spell it.
    pub arguments: Vec<String>,
}

impl Flags {
    /// Reads arguments for nvcc. Any list of arguments can be read, since only nvcc knows which are wrong.
    pub fn nvcc(arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::default().with(arguments)
    }

    /// Reads arguments for the host compiler.
    pub fn host(arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { syntax: Syntax::Host, ..Self::default() }.with(arguments)
    }

    pub fn with(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        for argument in arguments {
            self.push(argument.into());
        }
        self
    }

    /// Adds entries of the `flags` setting, where one entry may also be an option, a space and a value.
    pub fn extend_from_setting(&mut self, entries: impl IntoIterator<Item: AsRef<str>>) {
        // A space after `-DNAME`, `-Ifolder` or `-Lfolder` is part of the value.
        let has_value = |name: &str| {
            name.contains('=') || name.len() > 2 && ["-D", "-I", "-L"].iter().any(|short| name.starts_with(short))
        };
        let is_bare_option = |name: &str| name.starts_with('-') && !has_value(name);
        for entry in entries {
            match entry.as_ref().split_once(' ') {
                Some((name, value)) if is_bare_option(name) => {
                    self.push(name.to_owned());
                    self.push(value.trim().to_owned());
                }
                _ => self.push(entry.as_ref().to_owned()),
            }
        }
    }

    fn push(&mut self, argument: String) {
        if let (Some(takes), Some(last)) = (self.pending.take(), self.all.last_mut()) {
            last.values = split_value(&argument, last.option, takes, self.syntax);
            last.arguments.push(argument);
            return;
        }
        let Recognised { option, takes, value } = recognise(&argument, self.syntax);
        let values = value.map(|value| split_value(value, option, takes, self.syntax)).unwrap_or_default();
        self.pending = (value.is_none() && takes != Takes::Nothing).then_some(takes);
        self.all.push(Flag { option, values, arguments: vec![argument] });
    }

    /// These flags as nvcc sees them, between those that its two variables add.
    pub fn with_nvcc_variables(&self, env: &Environment) -> Result<Self> {
        let before = Self::nvcc(env.arguments("NVCC_PREPEND_FLAGS")?);
        Ok(before.with(self.arguments()).with(env.arguments("NVCC_APPEND_FLAGS")?))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Flag> {
        self.all.iter()
    }

    /// The arguments exactly as they were given.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.all.iter().flat_map(|flag| &flag.arguments).map(String::as_str)
    }

    /// The arguments without those of one option.
    pub fn without(&self, option: Opt) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |flag| flag.option != option).flat_map(|flag| &flag.arguments).map(String::as_str)
    }

    /// Each flag as one text, with its values.
    pub fn spelled(&self) -> Vec<String> {
        self.iter().map(|flag| flag.arguments.join(" ")).collect()
    }

    pub fn has(&self, option: Opt) -> bool {
        self.all.iter().any(|flag| flag.option == option)
    }

    /// Every value of an option, in order.
    pub fn values(&self, option: Opt) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |flag| flag.option == option).flat_map(|flag| &flag.values).map(String::as_str)
    }

    /// The value that counts where an option takes one: the last.
    pub fn value(&self, option: Opt) -> Option<&str> {
        self.values(option).last()
    }

    /// The arguments that an option such as `-Xcompiler` hands on to another tool, through a shell.
    pub fn handed_on(&self, option: Opt) -> Vec<String> {
        self.values(option).filter_map(|value| cudagen_base::shell::Shell::HOST.split(value)).flatten().collect()
    }
}

struct Recognised<'a> {
    option: Opt,
    takes: Takes,
    /// The value, where it is part of the same argument.
    value: Option<&'a str>,
}

fn recognise(argument: &str, syntax: Syntax) -> Recognised<'_> {
    let found = |spelling: &Spelling, value| Recognised { option: spelling.option, takes: spelling.takes, value };
    let (name, value) = argument.split_once('=').map_or((argument, None), |(name, value)| (name, Some(value)));
    // The host compiler's `-Werror` and `-O` take no value from the next argument.
    let is_named = |spelling: &&Spelling| {
        (name == spelling.long || name == spelling.short)
            && !(syntax == Syntax::Host && matches!(spelling.option, Opt::Werror | Opt::Optimize))
    };
    if let Some(spelling) = SPELLINGS.iter().find(is_named) {
        return found(spelling, value);
    }
    for spelling in SPELLINGS.iter().filter(|spelling| JOINED.contains(&spelling.option)) {
        let long_warning = || argument.strip_prefix(spelling.long).filter(|_| spelling.option == Opt::Warning);
        if let Some(value) = argument.strip_prefix(spelling.short).or_else(long_warning) {
            return found(spelling, Some(value));
        }
    }
    // As in `-t8`. Other options start with `-t` too.
    if let Some(count) = argument.strip_prefix("-t").filter(|count| count.parse::<u32>().is_ok()) {
        return Recognised { option: Opt::Threads, takes: Takes::Value, value: Some(count) };
    }
    let option = if argument.starts_with('-') { Opt::Unknown } else { Opt::Operand };
    Recognised { option, takes: Takes::Nothing, value: None }
}

/// nvcc splits a list at the commas that are neither escaped with a backslash nor inside double quotes.
fn split_value(value: &str, option: Opt, takes: Takes, syntax: Syntax) -> Vec<String> {
    if takes != Takes::List || syntax == Syntax::Host {
        return vec![value.to_owned()];
    }
    let mut items = Vec::new();
    let mut item = String::new();
    let mut is_quoted = false;
    let mut characters = value.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, characters.peek()) {
            ('\\', Some(',' | '"' | '\\')) => item.extend(characters.next()),
            ('"', _) => {
                is_quoted = !is_quoted;
                // The quotes in a macro's value reach the preprocessor.
                item.extend((option == Opt::DefineMacro).then_some('"'));
            }
            (',', _) if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nvcc(line: &str) -> Flags {
        Flags::nvcc(line.split(' '))
    }

    #[test]
    fn every_spelling_of_an_option_gives_its_values() {
        let flags =
            nvcc(r"-Ia -I b -I=c --include-path=d,e --include-path f\,g -isystem/s -DN=1 -std c++14 --std=c++20");
        assert_eq!(Vec::from_iter(flags.values(Opt::IncludePath)), ["a", "b", "c", "d", "e", "f,g"]);
        assert_eq!((flags.value(Opt::SystemInclude), flags.value(Opt::DefineMacro)), (Some("/s"), Some("N=1")));
        assert_eq!(flags.value(Opt::Std), Some("c++20"));
        assert_eq!(Flags::host(["-Werror", "-O", "-DPAIR=a,b"]).value(Opt::DefineMacro), Some("PAIR=a,b"));
        assert_eq!(nvcc("-DTEXT=\"a,b\"").value(Opt::DefineMacro), Some("TEXT=\"a,b\""));
    }

    #[test]
    fn what_is_handed_on_is_not_taken_for_an_option_of_nvcc() {
        let flags = nvcc("-Xptxas -c -Xcompiler -Ia,-g -lineinfo");
        assert!(!flags.has(Opt::Compile) && !flags.has(Opt::IncludePath) && !flags.has(Opt::Library));
        assert_eq!(flags.handed_on(Opt::CompilerOptions), ["-Ia", "-g"]);
        assert!(flags.refuse_reserved().is_ok());
        assert!(nvcc("-O3 -arch sm_80").refuse_reserved().unwrap_err().to_string().contains("set `arch`"));
    }

    #[test]
    fn a_whole_command_line_is_read_and_kept_as_written() {
        let line = "-forward-unknown-to-host-compiler --generate-code=arch=compute_90,code=[sm_90] -fPIC \
                    -MD -MT a.o -MF a.o.d -x cu -c a.cu -o a.o";
        let flags = nvcc(line);
        let operands: Vec<_> = flags.iter().filter(|flag| flag.option == Opt::Operand).collect();
        assert!(matches!(operands[..], [only] if only.arguments == ["a.cu"]));
        assert_eq!(flags.value(Opt::OutputFile), Some("a.o"));
        assert_eq!(Vec::from_iter(flags.arguments()).join(" "), line);
        assert_eq!(Vec::from_iter(flags.without(Opt::Language)).join(" "), line.replace("-x cu ", ""));
    }

    #[test]
    fn a_setting_may_hold_an_option_and_its_value() {
        let mut flags = Flags::default();
        flags.extend_from_setting(["--default-stream per-thread", "-DTEXT a b", "-Xcompiler=-a -b", "-O3 -w"]);
        assert_eq!(
            Vec::from_iter(flags.arguments()),
            ["--default-stream", "per-thread", "-DTEXT a b", "-Xcompiler=-a -b", "-O3", "-w"]
        );
    }
}
