//! Builds and checks the code for Windows on Linux, against stand-ins for Microsoft's headers.

use crate::setup::{Workspace, install_system_packages};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Cmd, cmd};

pub const TRIPLE: &str = "x86_64-pc-windows-msvc";
/// Each of these only includes `corecrt.h`.
const HEADERS: &str = "crtdefs.h assert.h ctype.h limits.h malloc.h math.h stdarg.h stdbool.h stddef.h stdint.h stdio.h \
    stdlib.h string.h time.h cassert climits cmath cstdarg cstddef cstdint cstdio cstdlib cstring functional new type_traits \
    utility";

/// blake3 is built without Microsoft's assembler here. Unless it is optimised, it is then far slower than users have it.
const CONFIGURATION: &str = "profile.dev.package.blake3.opt-level = 3";

/// Gives the projects below a folder that setting.
pub fn configure_cargo(workspace: &Workspace, folder: &Path) -> Result<()> {
    Ok(workspace.sh.write_file(folder.join(".cargo/config.toml"), CONFIGURATION)?)
}

pub struct Cross<'a> {
    workspace: &'a Workspace,
    sysroot: PathBuf,
    /// It is laid out as Visual Studio's is, by which nvcc and cudagen know the compiler.
    pub msvc: PathBuf,
}

impl<'a> Cross<'a> {
    pub fn prepare(workspace: &'a Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        install_system_packages(sh, &[("llvm", "command -v llvm-lib")])?;
        let mut sysroot = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
        if !sysroot.join("lib/rustlib").join(TRIPLE).exists() {
            let banner = cmd!(sh, "rustc --version").read()?;
            let version = banner.split(' ').nth(1).context("rustc names no version")?;
            sysroot = workspace.conda_tools(&[&format!("rust-std-{TRIPLE}={version}=unix*"), "--no-deps"])?;
        }
        let msvc = workspace.target.join("tools/visual-studio/VC/Tools/MSVC/14.44.35207");
        let header = sh.read_file(workspace.root.join("tests/stand-ins/msvc/corecrt.h"))?;
        if sh.read_file(msvc.join("include/corecrt.h")).ok().as_ref() != Some(&header) {
            for name in HEADERS.split_whitespace() {
                sh.write_file(msvc.join("include").join(name), "#include <corecrt.h>\n")?;
            }
            sh.write_file(msvc.join("include/corecrt.h"), header)?;
        }
        Ok(Self { workspace, sysroot, msvc })
    }

    /// LLVM's linker, which comes with Rust.
    pub fn linker(&self) -> Result<PathBuf> {
        let libraries = cmd!(self.workspace.sh, "rustc --print target-libdir").read()?;
        Ok(Path::new(&libraries).with_file_name("bin/rust-lld"))
    }

    pub fn cargo(&self, action: &str) -> Result<Cmd<'a>> {
        let folder = self.workspace.target.join("windows");
        let of_cargo = |name| format!("CARGO_TARGET_{}_{name}", TRIPLE.to_uppercase().replace('-', "_"));
        let of_cc = |name| format!("{name}_{TRIPLE}");
        let include = self.msvc.join("include");
        Ok(cmd!(self.workspace.sh, "cargo {action} --config {CONFIGURATION} --target {TRIPLE} --target-dir {folder}")
            .env(of_cargo("RUSTFLAGS"), format!("--sysroot={}", self.sysroot.display()))
            .env(of_cargo("LINKER"), self.linker()?)
            .env("LIB", self.msvc.join("lib/x64"))
            .env(of_cc("CC"), "clang")
            .env(of_cc("AR"), "llvm-lib")
            .env(of_cc("CFLAGS"), format!("-w -ffreestanding -DWITH_ANY_RUNTIME -idirafter {}", include.display()))
            .env("CARGO_FEATURE_PURE", "1"))
    }

    /// Returns the last program that Cargo builds.
    pub fn build(&self, action: &str, arguments: &str) -> Result<PathBuf> {
        let cargo = self.cargo(action)?.args(arguments.split(' ')).arg("--message-format=json-render-diagnostics");
        let messages = cargo.read()?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let is_wanted = |message: &serde_json::Value| action != "test" || message["profile"]["test"] == true;
        let mut programs =
            messages.filter(is_wanted).filter_map(|message| message["executable"].as_str().map(PathBuf::from));
        programs.next_back().context("Cargo built no program")
    }

    pub fn build_tests(&self) -> Result<PathBuf> {
        self.build("test", "--no-run --features remote --test integration")
    }
}
