//! Reads what a DLL offers and needs.

use super::elf::Exports;
use object::pe::{IMAGE_SCN_MEM_EXECUTE, ImageSectionHeader};
use object::read::pe::{ExportTarget, PeFile64};
use object::{LittleEndian as LE, ReadCache};
use std::path::Path;

/// Only the sections that hold its tables are read. The rest of it may have gigabytes.
pub fn exports(library: &Path) -> Option<Exports> {
    let bytes = ReadCache::new(std::fs::File::open(library).ok()?);
    let file = PeFile64::parse(&bytes).ok()?;
    let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
    let is_code = |section: &ImageSectionHeader| section.characteristics.get(LE).contains(IMAGE_SCN_MEM_EXECUTE);
    let mut exports = Exports::default();
    for export in file.export_table().ok()??.exports().ok()? {
        let list = match export.target {
            ExportTarget::Address(address)
                if !file.section_table().section_containing(address).is_some_and(is_code) =>
            {
                &mut exports.variables
            }
            _ => &mut exports.functions,
        };
        list.extend(export.name.map(text));
    }
    if let Some(imports) = file.import_table().ok()? {
        let mut descriptors = imports.descriptors().ok()?;
        while let Some(descriptor) = descriptors.next().ok()? {
            exports.needed.push(text(imports.name(descriptor.name.get(LE)).ok()?));
        }
    }
    Some(exports)
}
