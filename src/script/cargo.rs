//! The one place where Cargo directives are spelled and printed.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::messages::{Directive, Findings};
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;

pub(crate) fn print(mut findings: Findings, variables: &[String]) -> Result<()> {
    // Each builder in a script detects the machine anew; the user should hear about it once.
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    findings.warnings.retain(|warning| crate::base::locked(&SAID).insert(warning.clone()));
    let text = lines(&findings, variables)?.join("\n");
    writeln!(std::io::stdout(), "{text}")
        .map_err(|error| Error::new(ErrorKind::Io, format!("could not write to Cargo: {error}")).caused_by(error))
}

fn lines(findings: &Findings, variables: &[String]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (prefix, texts) in [("cudagen: ", &findings.notes), ("cargo::warning=", &findings.warnings)] {
        let split = texts.iter().flat_map(|text| text.split(['\n', '\r'])).filter(|line| !line.trim().is_empty());
        lines.extend(split.map(|line| format!("{prefix}{line}")));
    }
    lines.extend(variables.iter().map(|name| format!("cargo::rerun-if-env-changed={name}")));
    lines.extend(findings.watched.iter().map(|path| format!("cargo::rerun-if-changed={}", path.display())));
    for directive in &findings.directives {
        match directive {
            Directive::Cfg(name, set) => {
                lines.push(format!("cargo::rustc-check-cfg=cfg({name})"));
                lines.extend(set.then(|| format!("cargo::rustc-cfg={name}")));
            }
            Directive::LinkSearch(path) => lines.push(format!("cargo::rustc-link-search=native={}", path.display())),
            Directive::LinkLib(library) => lines.push(format!("cargo::rustc-link-lib={library}")),
            Directive::LinkArg(argument) => lines.push(format!("cargo::rustc-link-arg={argument}")),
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
        let warnings = vec!["one\ncargo::rustc-cfg=two".to_owned()];
        let printed = lines(&Findings { warnings, ..Findings::default() }, &[]).unwrap();
        assert_eq!(printed, ["cargo::warning=one", "cargo::warning=cargo::rustc-cfg=two"]);

        let watched = ["a\ncargo::rustc-cfg=b".into()].into();
        assert!(lines(&Findings { watched, ..Findings::default() }, &[]).is_err());
    }
}
