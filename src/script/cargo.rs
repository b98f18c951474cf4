//! The one place where Cargo directives are spelled and printed.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locked;
use crate::base::messages::Collected;
use crate::link::Directive;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;

pub(crate) fn print(mut collected: Collected, directives: &[Directive], variables: &[String]) -> Result<()> {
    // Each builder in a script detects the machine anew; the user should hear about it once.
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    collected.warnings.retain(|warning| !locked(&SAID).contains(&warning.text));
    locked(&SAID).extend(collected.warnings.iter().map(|warning| warning.text.clone()));
    let text = lines(&collected, directives, variables)?.join("\n");
    writeln!(std::io::stdout(), "{text}")
        .map_err(|error| Error::new(ErrorKind::Io, format!("could not write to Cargo: {error}")).caused_by(error))
}

fn lines(collected: &Collected, directives: &[Directive], variables: &[String]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let warnings = collected.warnings.iter().map(|warning| warning.text.clone()).collect();
    for (prefix, texts) in [("cudagen: ", &collected.notes), ("cargo::warning=", &warnings)] {
        let split = texts.iter().flat_map(|text| text.split(['\n', '\r'])).filter(|line| !line.trim().is_empty());
        lines.extend(split.map(|line| format!("{prefix}{line}")));
    }
    lines.extend(variables.iter().map(|name| format!("cargo::rerun-if-env-changed={name}")));
    lines.extend(collected.watched.iter().map(|path| format!("cargo::rerun-if-changed={}", path.display())));
    for directive in directives {
        match directive {
            Directive::Cfg(name, set) => {
                lines.push(format!("cargo::rustc-check-cfg=cfg({name})"));
                lines.extend(set.then(|| format!("cargo::rustc-cfg={name}")));
            }
            Directive::LinkSearch(path) => lines.push(format!("cargo::rustc-link-search=native={}", path.display())),
            Directive::LinkLib(library) => lines.push(format!("cargo::rustc-link-lib={library}")),
            Directive::LinkArg(argument) => lines.push(format!("cargo::rustc-link-arg={argument}")),
            Directive::Metadata(key, value) => lines.push(format!("cargo::metadata={key}={value}")),
        }
    }
    match lines.iter().find(|line| line.contains(['\n', '\r'])) {
        None => Ok(lines),
        Some(line) => {
            Err(Error::new(ErrorKind::Input, format!("Cargo cannot be told a value with a line break in it: {line:?}"))
                .fix("rename the file or folder"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_never_becomes_a_directive() {
        let messages = crate::base::messages::Messages::default();
        messages.warn("one\ncargo::rustc-cfg=two");
        let printed = lines(&messages.take(), &[], &[]).unwrap();
        assert_eq!(printed, ["cargo::warning=one", "cargo::warning=cargo::rustc-cfg=two"]);

        messages.watch("a\ncargo::rustc-cfg=b".as_ref());
        assert!(lines(&messages.take(), &[], &[]).is_err());
    }
}
