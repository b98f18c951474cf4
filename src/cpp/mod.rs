//! Just enough reading of preprocessed C++ to tell where declarations begin and end, and of the comments above them.

pub(crate) mod canonical;
pub(crate) mod comments;
pub(crate) mod condition;
pub(crate) mod declarations;
pub(crate) mod demangle;
pub(crate) mod depfile;
mod doc_line;
pub(crate) mod file_names;
pub(crate) mod kernels;
pub(crate) mod marker;
pub(crate) mod outline;
pub(crate) mod own;
pub(crate) mod tokens;
