//! Just enough reading of preprocessed C++ to find where functions begin and end.

pub(crate) mod outline;
pub(crate) mod tokens;
