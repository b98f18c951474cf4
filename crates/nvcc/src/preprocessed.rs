//! Reads what `nvcc -E` wrote, in one form for every host compiler.

use super::Nvcc;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_cpp::{depfile, msvc};
use cudagen_exec::Outputs;
use std::path::PathBuf;

impl Nvcc<'_> {
    /// nvcc's argument that keeps the `#define` lines in preprocessed text.
    pub fn keep_macros(&self) -> &'static str {
        if self.toolchain.target.is_msvc() { "-Xcompiler=/d1PP" } else { "-Xcompiler=-dD" }
    }

    /// Microsoft does not document its option for that, so a text that defines some macro is checked for it.
    pub(crate) fn confirm_macros(&self, text: &str) -> Result<()> {
        if !self.host.is_msvc() || cudagen_base::search::contains(text, "#define ") {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Tool, "this cl.exe does not list its macros under `/d1PP`")
            .fix("add `/Zc:preprocessor-` to `host-flags`"))
    }

    /// Preprocessed text as gcc writes it.
    pub(crate) fn normalised(&self, text: String) -> String {
        if self.host.is_msvc() {
            msvc::normalised(&text, &|file| files::with_slashes(&files::tidy(file)))
        } else {
            text
        }
    }

    /// The normalised text in the output of this name, and the files that it included.
    pub(crate) fn read_preprocessed(&self, outputs: &Outputs, name: &str) -> Result<(String, Vec<PathBuf>)> {
        let text = outputs.text(name)?;
        let mut read = depfile::from_line_markers(&text, self.root()).ok_or_else(|| {
            Error::new(ErrorKind::Input, "the name of a header cannot be read back from the preprocessor")
                .fix("give the headers names of printable ASCII characters")
        })?;
        read.retain(|path| !outputs.scratch.holds(path));
        Ok((self.normalised(text), read))
    }
}
