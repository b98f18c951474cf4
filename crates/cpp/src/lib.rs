//! Just enough reading of preprocessed C++ to tell where declarations begin and end, and of the comments above them.

pub mod canonical;
pub mod comments;
pub mod condition;
pub mod declarations;
pub mod demangle;
pub mod depfile;
mod doc_line;
pub mod file_names;
pub mod host_side;
pub mod interface;
pub mod kernels;
pub mod marker;
pub mod moves;
pub mod msvc;
pub mod outline;
pub mod own;
pub mod tokens;
