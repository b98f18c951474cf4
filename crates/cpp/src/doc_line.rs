//! A line of the comment that a declaration has.

use cudagen_base::codec::codec;

/// One line of a doc comment, without the comment's marks, or one whole `@requires`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DocLine {
    /// Where it is written, whatever a `#line` claims.
    pub file: String,
    pub number: u64,
    pub text: String,
}
codec! { struct DocLine { file, number, text } }
