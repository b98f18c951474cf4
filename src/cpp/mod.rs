//! Just enough reading of preprocessed C++ to tell what an edit changed, and where functions begin and end.

pub(crate) mod canonical;
pub(crate) mod demangle;
pub(crate) mod depfile;
pub(crate) mod outline;
pub(crate) mod reach;
pub(crate) mod tokens;
