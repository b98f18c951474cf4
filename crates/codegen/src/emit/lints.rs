//! The lints that generated code allows, because users' own choices are not for it.
//!
//! An `allow` of a whole group is an error in a crate that forbids any lint of that group. So the groups that are off by
//! default are spelled out, with only the lints that the code can trip.

use crate::writer::RustWriter;

pub(super) const OF_EXPORT: &str = "#[allow(unused_imports, unreachable_pub, clippy::pub_use, clippy::wildcard_imports, \
    clippy::allow_attributes, clippy::allow_attributes_without_reason, clippy::arbitrary_source_item_ordering)]";
pub(super) const OF_BINDGEN: &str = "#[allow(missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn, \
    unpredictable_function_pointer_comparisons, unknown_lints, unnecessary_transmutes, clippy::all)]";

/// C++ names are kept, and users seldom call everything. A fallback may give a function other parameters than its fast
/// path, and has its own symbol only once it is linked. Each version of clippy knows other lints.
const OF_RUSTC: &str = "dead_code, unused_imports, unreachable_pub, unused_qualifications, non_camel_case_types, \
    non_snake_case, non_upper_case_globals, clashing_extern_declarations, unknown_lints, renamed_and_removed_lints, rustdoc::all";
const OF_CLIPPY: &str = "absolute_paths allow_attributes allow_attributes_without_reason arbitrary_source_item_ordering \
    arithmetic_side_effects as_conversions as_underscore borrow_as_ptr branches_sharing_code cast_lossless \
    cast_possible_truncation cast_possible_wrap cast_precision_loss cast_sign_loss decimal_literal_representation \
    default_numeric_fallback default_trait_access derive_partial_eq_without_eq doc_lazy_continuation doc_markdown \
    else_if_without_else enum_glob_use error_impl_error exhaustive_enums exhaustive_structs expl_impl_clone_on_copy \
    field_scoped_visibility_modifiers float_arithmetic format_push_string impl_trait_in_params implicit_return \
    indexing_slicing integer_division integer_division_remainder_used let_underscore_must_use let_underscore_untyped \
    min_ident_chars missing_assert_message missing_asserts_for_indexing missing_const_for_fn \
    missing_docs_in_private_items missing_errors_doc missing_fields_in_debug missing_inline_in_public_items \
    missing_panics_doc missing_trait_methods modulo_arithmetic multiple_inherent_impl multiple_unsafe_ops_per_block \
    must_use_candidate needless_pass_by_value option_if_let_else or_fun_call partial_pub_fields \
    pattern_type_mismatch ptr_as_ptr pub_underscore_fields pub_use pub_with_shorthand question_mark_used ref_as_ptr \
    semicolon_if_nothing_returned semicolon_inside_block semicolon_outside_block shadow_reuse shadow_same \
    shadow_unrelated single_call_fn single_char_lifetime_names std_instead_of_alloc std_instead_of_core string_add \
    too_many_arguments tuple_array_conversions undocumented_unsafe_blocks uninlined_format_args unreadable_literal \
    unseparated_literal_suffix unused_trait_names use_self used_underscore_binding wildcard_enum_match_arm \
    wildcard_imports";
/// These go by the names, the comments, the types and the size of the user's C++.
const OF_CLIPPY_BY_CONTENT: &str = "as_pointer_underscore as_ptr_cast_mut cast_ptr_alignment cognitive_complexity default_union_representation \
    disallowed_script_idents doc_broken_link doc_comment_double_space_linebreaks doc_link_code doc_link_with_quotes \
    doc_paragraphs_missing_punctuation elidable_lifetime_names empty_enums empty_structs_with_brackets \
    fn_params_excessive_bools large_digit_groups large_include_file large_stack_arrays large_stack_frames \
    large_types_passed_by_value lossy_float_literal many_single_char_names match_same_arms module_name_repetitions \
    non_ascii_literal ptr_cast_constness redundant_pub_crate return_self_not_must_use same_name_method \
    separated_literal_suffix similar_names struct_excessive_bools struct_field_names too_long_first_doc_paragraph \
    too_many_lines trailing_empty_array trait_duplication_in_bounds transmute_ptr_to_ptr transmute_undefined_repr \
    trivially_copy_pass_by_ref type_repetition_in_bounds unicode_not_nfc unnecessary_safety_comment \
    unnecessary_safety_doc unused_self used_underscore_items";

pub(super) fn allow_in_module(out: &mut RustWriter) {
    out.line(format_args!("#[allow({OF_RUSTC})]"));
    for names in [OF_CLIPPY, OF_CLIPPY_BY_CONTENT] {
        out.line(format_args!("#[allow(clippy::{})]", names.replace(' ', ", clippy::")));
    }
}
