//! The doc comments of kernels, variables and constants.

use crate::docs;
use crate::writer::RustWriter;
use cudagen_cpp::comments::DocLine;

/// The user's own comment, and then a sentence of ours.
pub(super) fn write_description(out: &mut RustWriter, doc: &[DocLine], ours: &str) {
    let own = docs::markdown(doc);
    for line in own.iter().map(String::as_str).chain((!own.is_empty()).then_some("")).chain([ours]) {
        out.doc(line);
    }
}

/// The sections that end the documentation of every launch.
pub(super) fn write_contract(out: &mut RustWriter, doc: &[DocLine]) {
    let requirements = Vec::from_iter(doc.iter().filter_map(DocLine::requirement));
    if !requirements.is_empty() {
        for line in ["", "# Errors", "The launch is refused unless these hold:"] {
            out.doc(line);
        }
        for requirement in requirements {
            out.doc(format_args!("- `{requirement}`"));
        }
    }
    for line in ["", "# Safety", "The kernel must stay within the memory that it is given."] {
        out.doc(line);
    }
}
