//! Builds for docs.rs, editors and lint jobs, which get Rust to check and no CUDA code.

use crate::base::error::Result;
use crate::base::messages::Directive;
use crate::codegen;
use crate::config::Module;
use crate::pipeline::session::Setting;
use crate::script::request::Errand;

/// The variable that asks for such a build, if one does. The command's own errands need a real one.
pub(super) fn asked_by(Setting { env, root, .. }: &Setting) -> Option<&'static str> {
    let is_set = |name: &&str| env.get(name).is_some_and(|value| !["0", "false", "off"].contains(&value.as_str()));
    ["CUDAGEN_SKIP", "DOCS_RS"].into_iter().find(is_set).filter(|_| Errand::receive(env, root).is_none())
}

/// The module's Rust file, or else why it cannot have one.
pub(super) fn text(setting: &Setting, module: &Module, variable: &str) -> Result<Result<String, String>> {
    // No such library exists, so nothing that holds this crate can be linked and taken for a working program.
    setting.report.direct(Directive::LinkLib(format!("dylib=CUDA_code_was_not_built__unset_{variable}")));
    let text = codegen::without_building(module, &setting.root, setting.report)?;
    Ok(text.ok_or_else(|| {
        format!("{variable} is set, and it has no committed bindings; `cargo cudagen bindings` writes them")
    }))
}
