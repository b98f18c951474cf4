//! Compiles a CUDA source to an object, in two halves that are cached apart.
#![allow(dead_code)]

use crate::config::flags::Flags;
use crate::exec::{Executor, Tool};
use crate::plan::Strategy;
use std::path::PathBuf;

/// One call of `nvcc -c`. It runs in the executor's folder, which is part of no key unless the object records it.
pub(crate) struct Request<'a> {
    pub executor: &'a Executor<'a>,
    /// nvcc. Its identity must cover the toolkit, the host compiler and the variables that they read.
    pub tool: &'a Tool,
    /// Every argument but `-c`, the source, `-o` and those for a dependency file. Option files must be spelled out.
    pub flags: &'a Flags,
    /// The path as the compiler is given it.
    pub source: &'a str,
    /// The user's include path, where a new file could hide one that was read.
    pub search_path: &'a [PathBuf],
    /// Tells this object from others of the same source in one program. It should be the same in every checkout.
    pub name: &'a str,
    /// The project's folders. In device code, `__FILE__` leaves them out, so that checkouts share that code.
    pub bases: &'a [PathBuf],
    pub strategy: Strategy,
}

pub(crate) struct Object {
    pub bytes: Vec<u8>,
    /// What nvcc would have printed.
    pub printed: String,
    /// The source and the files that it included, as the preprocessor spelled them.
    pub read: Vec<PathBuf>,
}

/// Returns `None` where plain nvcc has to do the work, as for a source with an error. The executor is told why.
pub(crate) fn compile(request: &Request) -> Option<Object> {
    request.executor.fall_back(request.source, "objects are not compiled in phases");
    None
}
