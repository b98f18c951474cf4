//! The Rust of a module that is only checked or documented.

use super::committed;
use cudagen_base::error::Result;
use cudagen_base::messages::Messages;
use cudagen_codegen::Api;
use cudagen_codegen::committed::Stored;
use cudagen_codegen::emit::{self, images, ptx};
use cudagen_config::plan;
use cudagen_config::sources::{self, Accept};
use cudagen_config::{Module, Product};
use std::path::Path;

/// A module's Rust with its API and no code, made with no tool at all.
///
/// Returns `None` if that would take committed bindings, and the module has none.
pub(crate) fn without_building(module: &Module, root: &Path, messages: &Messages) -> Result<Option<String>> {
    let api = match module.product.bindings() {
        Some(_) => match committed::load(module, root, messages)? {
            Some(Stored::Usable(committed)) => committed.api,
            Some(Stored::Obsolete) => return Err(committed::obsolete(module, root)),
            None => return Ok(None),
        },
        None => Api::default(),
    };
    Ok(Some(match &module.product {
        Product::Fatbin { launchers, .. } => images::file(&module.name, launchers, &api, None),
        Product::Static { .. } | Product::Cmake { .. } => emit::host::file(&module.name, None, &api),
        Product::Ptx { sources, .. } => {
            let found = sources::find(sources, Accept::CudaOnly, root)?;
            for folder in &found.folders {
                messages.watch(folder);
            }
            let names = plan::unique_names(&found.files);
            let paths = Vec::from_iter(found.files.iter().map(|path| path.to_string_lossy()));
            let sources: Vec<_> =
                names.iter().zip(&paths).map(|(name, path)| ptx::PtxSource { name, path, ptx: None }).collect();
            ptx::file(&module.name, None, &sources, &api, root)
        }
    }))
}
