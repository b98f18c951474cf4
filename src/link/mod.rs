//! Tells Cargo how to link a `static` module.

pub(crate) mod libraries;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::messages::Directive;
use crate::link::libraries::Linker;
use crate::nvcc::device_link as combine;
use crate::pipeline::session::Session;
use crate::plan::Plan;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

/// The linker would silently take both modules' calls to the first one's code.
fn refuse_shared_symbols(module: &str, archive: &Path) -> Result<()> {
    static OWNERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut owners = crate::base::locked(&OWNERS);
    for symbol in combine::symbols(archive)
        .into_iter()
        .filter(|name| !name.starts_with('_') && crate::base::identifier::is_identifier(name))
    {
        let owner = owners.entry(symbol.clone()).or_insert_with(|| module.to_owned());
        if owner != module {
            return Err(Error::new(
                ErrorKind::Link,
                format!("`{symbol}` is defined by module `{owner}` too, and a program can have only one"),
            )
            .fix("give each its own name, as with a macro from `defines`, or keep the shared source in one module"));
        }
    }
    Ok(())
}

pub(crate) fn archive(session: &Session, plan: &Plan) -> Result<()> {
    let Some(archive) = &plan.archive else { return Ok(()) };
    refuse_shared_symbols(&plan.module.name, archive)?;
    let Session { env, machine, report, .. } = session;
    report.direct(Directive::LinkSearch(plan.outputs.folder.clone()));
    report.direct(Directive::LinkLib(format!("static={}", plan.outputs.library)));
    let linker = Linker::new(env, machine, report, plan.outputs.folder.join("toolkit"), &plan.outputs.library)?;
    linker.dependencies(&plan.module, plan.device_link.is_some())
}
