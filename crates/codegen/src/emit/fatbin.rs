//! A `fatbin` module's API: the types of its kernels and variables, and launchers where they are wanted.

use super::constants::Constants;
use super::{filled, fronts, launchers, types};
use crate::api::Api;
use crate::contents::{Bound, Contents};
use crate::definitions::Bindgen;
use crate::header::Side;
use crate::names;
use crate::request::Remarks;
use crate::rust_type::SCOPE;
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_base::error::Result;
use cudagen_config::Launchers;
use cudagen_cpp::interface::Kernel;

/// The most kernels that the module's own page names.
const LISTED: usize = 100;

impl Contents<'_> {
    /// Generates the API. Whatever Rust cannot express is taken out of these contents, with a warning.
    pub fn api(
        &mut self,
        module: &str,
        launchers: &Launchers,
        bindgen: &Bindgen,
        constants: &Constants,
        remarks: &mut Remarks,
    ) -> Result<Api> {
        let definitions = bindgen.define(&mut self.unified.types, &mut Vec::new(), Side::Device, remarks)?;
        remarks.not_bound.extend_from_slice(&self.without_instance);
        remarks.warnings.extend(types::unused_mappings(module, bindgen.bindings, &self.unified.types));
        let types = types::module(&self.docs.add_to(&definitions), &self.unified, bindgen.bindings, launchers);
        let mut api = Api { constants: constants.write(&types, SCOPE, remarks), types, ..Api::default() };
        if let Some(style) = Style::of(launchers.launcher) {
            self.name_methods(&bindgen.bindings.rename, &mut remarks.warnings)?;
            self.drop_inexpressible(&mut remarks.warnings);
            let mapped = names::mapped_types(bindgen.bindings);
            api.methods = RustWriter::render(|out| {
                launchers::write(out, style, self, &mapped);
                filled::write(out, style, &self.unified.types, &mapped);
            });
            let mut taken = names::declared_in(&api.types);
            taken.extend(names::declared_in(&api.constants));
            taken.extend(bindgen.bindings.crates.iter().map(String::as_str));
            let fronts = fronts::write(style, self, &api.constants, &taken, &mapped, remarks);
            api.summary = self.summary(&fronts.names);
            api.fronts = fronts.code;
        }
        Ok(Api {
            images: self.images[..self.whole_images].iter().map(|image| image.name.to_owned()).collect(),
            kernels: self.kernels.iter().map(|one| one.member(&one.item.symbol, &one.item.architectures)).collect(),
            variables: self.variables.iter().map(|one| one.member(&one.item.symbol, &one.item.architectures)).collect(),
            ..api
        })
    }

    /// Lists the kernels in one paragraph, which rustdoc shows on the module's page. `fronts` stand for their instances.
    fn summary(&self, fronts: &[Option<String>]) -> String {
        let link = |(kernel, front): (&Bound<Kernel>, &Option<String>)| match front {
            Some(front) => Some(format!("[`{front}`](Templates::{front})")),
            None => kernel.item.parameters.is_ok().then(|| format!("[`{0}`](Self::{0})", kernel.method)),
        };
        let links = cudagen_base::distinct(self.kernels.iter().zip(fronts).filter_map(link));
        let more =
            links.len().checked_sub(LISTED + 1).map(|count| format!(" and {} more", count + 1)).unwrap_or_default();
        RustWriter::render(|out| {
            if !links.is_empty() {
                out.doc(format_args!("The kernels: {}{more}.", links[..links.len().min(LISTED)].join(", ")));
            }
        })
    }
}
