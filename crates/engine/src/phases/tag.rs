//! The mark by which a kernel instance in lowered C is traced to its definition in the text.

/// Starts the comment that each tagged kernel carries into lowered C.
pub(super) const TAG_TEXT: &str = "// cudagen kernel ";

/// A kernel's definition, by its place in the text, and the hash of the instance's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tag {
    pub definition: usize,
    pub instance: u32,
}

impl Tag {
    /// Reads what follows [`TAG_TEXT`] in lowered C, and returns the text after that statement.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let (statement, rest) = text.split_once(';')?;
        let (definition, operand) = statement.split_once(" %0\"")?;
        let instance = operand.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?;
        Some((Self { definition: definition.parse().ok()?, instance: instance.parse().ok()? }, rest))
    }
}
