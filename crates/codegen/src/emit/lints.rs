//! The lints that generated code allows, because users' own choices are not for it.
//!
//! An `allow` of a whole group is an error in a crate that forbids any lint of that group. So the groups that are off by
//! default are spelled out, with only the lints that the code can trip.

use crate::writer::RustWriter;

pub(super) const OF_EXPORT: &str =
    "#[allow(unused_imports, unreachable_pub, clippy::pub_use, clippy::wildcard_imports)]";
pub(super) const OF_BINDGEN: &str = "#[allow(missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn, \
    unpredictable_function_pointer_comparisons, unknown_lints, unnecessary_transmutes, clippy::all)]";

/// C++ names are kept, and users seldom call everything. A fallback may give a function other parameters than its fast
/// path, and has its own symbol only once it is linked. Each version of clippy knows other lints.
const OF_RUSTC: &str = "dead_code, unused_imports, unreachable_pub, unused_qualifications, non_camel_case_types, \
    non_snake_case, non_upper_case_globals, clashing_extern_declarations, unknown_lints, renamed_and_removed_lints, rustdoc::all";
const OF_CLIPPY: &str = "too_many_arguments doc_lazy_continuation";

pub(super) fn allow_in_module(out: &mut RustWriter) {
    out.line(format_args!("#[allow({OF_RUSTC})]"));
    out.line(format_args!("#[allow(clippy::{})]", OF_CLIPPY.replace(' ', ", clippy::")));
}
