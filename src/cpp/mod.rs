//! Just enough reading of preprocessed C++ to tell where functions begin and end.

pub(crate) mod canonical;
pub(crate) mod demangle;
pub(crate) mod depfile;
pub(crate) mod file_names;
pub(crate) mod kernels;
pub(crate) mod outline;
pub(crate) mod own;
pub(crate) mod tokens;
