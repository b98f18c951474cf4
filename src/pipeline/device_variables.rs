//! Refuses a program in which one device variable would silently be two.

use super::compilation::Compilation;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, json};
use cudagen_config::Common;
use cudagen_config::plan::Source;
use cudagen_cpp::{demangle, tokens};
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::device_symbols::DeviceSymbols;
use jzon::{JsonValue, object};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What nvcc says, without `rdc`, before and after the name of a variable that a source only declares.
const MADE_STATIC: [&str; 2] = ["extern declaration of the entity ", " is treated as a static definition"];

impl Compilation<'_> {
    /// Without `rdc`, a source that declares a variable `extern` gets one of its own, which starts as zeros.
    pub(super) fn refuse_extern_variables(&self, compiled: &[Compiled], common: &Common) -> Result<()> {
        for (source, compiled) in self.plan.sources.iter().zip(compiled) {
            let after = compiled.warnings.split(MADE_STATIC[0]).skip(1);
            let names = after.filter_map(|rest| rest.split_once(MADE_STATIC[1])?.0.rsplit("::").next()).into_set();
            if names.is_empty() {
                continue;
            }
            let own = self.device_symbols(&[source])?;
            let used = own.used();
            let text = files::read_text(&self.nvcc.root().join(&source.path))?;
            for symbol in own.variables.iter().filter(|symbol| names.contains(demangle::unqualified(symbol).as_str())) {
                if !used.contains(symbol.as_str()) && !is_used_on_host(&text, &demangle::unqualified(symbol)) {
                    continue;
                }
                let others = Vec::from_iter(self.cuda_sources().filter(|other| other.path != source.path));
                if !common.uses.is_empty() || self.device_symbols(&others)?.variables.contains(symbol) {
                    let name = demangle::name(symbol);
                    let summary = format!("{}: `{name}` is declared `extern`, which needs `rdc`", source.path);
                    return Err(Error::new(ErrorKind::Config, summary)
                        .detail("Without it, nvcc gives this source a variable of its own, which starts as zeros.")
                        .fix("set `rdc = true`, or move all that uses the variable into the source that defines it"));
                }
            }
        }
        Ok(())
    }

    /// Writes what the device links of other crates must know of this module's variables, and returns the file.
    pub(super) fn describe_device_variables(&self, folder: &Path) -> Result<PathBuf> {
        let symbols = self.device_symbols(&Vec::from_iter(self.cuda_sources()))?;
        let mut references = JsonValue::new_object();
        for (name, named) in symbols.references {
            references[name] = json::of_texts(&Vec::from_iter(named));
        }
        let mutable = json::of_texts(&Vec::from_iter(symbols.mutable));
        let path = folder.join("device-variables.json");
        files::write(&path, object! { references: references, mutable: mutable }.dump()).map(|()| path)
    }

    /// Each device link has its own copy of the other crates' code, and so of their variables.
    ///
    /// `descriptions` are those crates' files from [`Self::describe_device_variables`].
    pub(super) fn refuse_copied_variables(&self, descriptions: &[&PathBuf]) -> Result<()> {
        let mut theirs = DeviceSymbols::default();
        for path in descriptions {
            theirs.add(read_description(path)?);
        }
        if theirs.mutable.is_empty() {
            return Ok(());
        }
        let own = self.device_symbols(&Vec::from_iter(self.cuda_sources()))?;
        let is_own_function = |name: &&str| own.references.contains_key(*name) && !own.variables.contains(*name);
        let mut seen = BTreeSet::new();
        for start in own.used().into_iter().filter(|name| !is_own_function(name)) {
            if let Some(variable) = mutable_variable_behind(start, &theirs, &mut seen) {
                let way =
                    if variable == start { String::new() } else { format!(" through `{}`", demangle::name(start)) };
                let name = demangle::name(variable);
                let summary =
                    format!("it uses the device variable `{name}` of another crate{way}, and would get a copy");
                return Err(Error::new(ErrorKind::Link, summary)
                    .detail(
                        "Each crate has a device link of its own, so neither would see what the other writes there.",
                    )
                    .fix(
                        "pass a pointer to the variable as an argument, or declare it `const` if nothing changes it",
                    ));
            }
        }
        Ok(())
    }

    fn device_symbols(&self, sources: &[&Source]) -> Result<DeviceSymbols> {
        DeviceSymbols::of(&self.nvcc, sources, &self.plan.architectures.all())
    }
}

/// Whether a source names a variable outside `extern` declarations, as a call of `cudaMemcpyToSymbol` does.
fn is_used_on_host(source: &str, name: &str) -> bool {
    let all = tokens::split(source);
    let has = |statement: &[tokens::Token], word: &str| statement.iter().any(|token| token.text == word);
    let mut statements = all.split(|token| [";", "{", "}"].contains(&token.text));
    statements.any(|statement| has(statement, name) && !has(statement, "extern"))
}

/// `seen` holds the names that earlier searches have followed in vain.
fn mutable_variable_behind<'a>(
    start: &'a str,
    symbols: &'a DeviceSymbols,
    seen: &mut BTreeSet<&'a str>,
) -> Option<&'a str> {
    let mut open = vec![start];
    while let Some(name) = open.pop() {
        if symbols.mutable.contains(name) {
            return Some(name);
        }
        let named = symbols.references.get(name).into_iter().flatten().map(String::as_str);
        open.extend(named.filter(|name| seen.insert(name)));
    }
    None
}

fn read_description(path: &Path) -> Result<DeviceSymbols> {
    let document = jzon::parse(&files::read_text(path)?).unwrap_or(JsonValue::Null);
    let Some(mutable) = json::texts(&document["mutable"]) else {
        return Err(Error::new(
            ErrorKind::Input,
            format!("{}, which another crate exports, cannot be read", path.display()),
        )
        .fix("run `cargo clean`"));
    };
    let mut symbols = DeviceSymbols { mutable: mutable.into_iter().into_set(), ..DeviceSymbols::default() };
    for (name, named) in document["references"].entries() {
        symbols.references.insert(name.to_owned(), json::texts(named).into_iter().flatten().into_set());
    }
    Ok(symbols)
}
