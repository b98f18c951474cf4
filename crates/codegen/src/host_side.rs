//! What a `fatbin` module's Rust relies on in its images. Other code can take their place while all this stays the same.

use super::api::Api;
use super::contents::{Bound, Contents};
use super::rust_type::rust_type;
use cudagen_base::text::join;
use cudagen_cpp::demangle;
use cudagen_cpp::interface::Parameter;

/// One thing that a program's host side relies on.
#[derive(Clone)]
pub struct Reliance {
    /// Words that "has changed" can follow.
    pub subject: String,
    pub value: String,
}

impl Reliance {
    /// Comments change nothing that runs.
    pub fn on_rust(subject: &str, code: &str) -> Self {
        let mut is_in_comment = false;
        let is_code = |line: &&str| {
            let is_comment = is_in_comment || line.starts_with("/*");
            is_in_comment = is_comment && !line.ends_with("*/");
            !is_comment && !line.is_empty() && !line.starts_with("///") && !line.starts_with("#[doc = ")
        };
        Self { subject: subject.into(), value: join(code.lines().map(str::trim).filter(is_code), "\n") }
    }
}

impl Contents<'_> {
    /// What comes first explains a change best, since it may be the cause of the others.
    pub fn host_side(&self, api: &Api) -> Vec<Reliance> {
        let mut signatures = Vec::new();
        let mut rest = Vec::new();
        let parameter = |one: &Parameter| format!("{:?}: {}", one.name, rust_type(&one.ty, ""));
        for Bound { item, requirements, .. } in &self.kernels {
            let about = |what: &str, value| Reliance { subject: format!("the {what} of `{}`", item.name), value };
            let parameters = join(item.parameters.iter().flatten().map(parameter), ", ");
            signatures.push(about("signature", format!("{}({parameters}) {:?}", item.symbol, item.architectures)));
            rest.push(about("`@requires`", requirements.concat()));
            rest.push(about("size of the blocks or clusters", format!("{:?} {:?}", item.bounds, item.demands)));
            rest.push(about("layout of a parameter", format!("{:?}", item.layouts)));
        }
        for Bound { item, .. } in &self.variables {
            let subject = format!("the variable `{}`", demangle::name(&item.symbol));
            signatures.push(Reliance { subject, value: format!("{} {}", rust_type(&item.ty, ""), item.read_only) });
        }
        signatures.push(Reliance::on_rust("the layout of a type", &api.types));
        signatures.push(Reliance::on_rust("a constant", &api.constants));
        signatures.extend(rest);
        signatures
    }
}
