//! Sets up Wine with the real Rust, CMake, Ninja and toolkit for Windows, and with stand-ins for Visual Studio.

use super::LIBRARY;
use super::cross::{Cross, TRIPLE};
use crate::setup::{TESTED_RELEASE, Workspace, install_system_packages};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Cmd, cmd};

/// Debian's package for 64 bits has its programs here.
const WINE: &str = "/usr/lib/wine/wine64";
const SERVER: &str = "/usr/lib/wine/wineserver64";
const RUST: &str = "rust=1.93.1";
/// Under later releases, pip calls a function that Wine 8 lacks.
const PYTHON: &str = "python=3.10";
/// zig.exe holds the only clang for Windows that its makers publish on PyPI. LLVM publishes no libclang there or in conda-forge.
const WHEELS: &[&str] = &["ziglang==0.14.1", "libclang==18.1.1", "cmake==4.5.2", "ninja==1.13.2"];
/// The DLLs of the system that get an import library.
const SYSTEM: &str = "kernel32 ntdll userenv ws2_32 dbghelp advapi32 bcrypt user32 shell32 ole32 oleaut32 gdi32 comdlg32 \
    psapi iphlpapi crypt32 secur32";
/// The libraries that a link names, and of which nothing is needed.
const EMPTY: &str = "oldnames msvcprt libcpmt legacy_stdio_definitions uuid winspool synchronization";

pub struct Wine<'a> {
    workspace: &'a Workspace,
    pub cross: Cross<'a>,
    variables: Vec<(&'static str, String)>,
}

/// A path as Wine's programs know it.
pub fn on_drive(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

impl<'a> Wine<'a> {
    pub fn prepare(workspace: &'a Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        // Without the preloader, a program now and then finds the addresses that it needs taken, and does not start.
        let has_preloader = format!("[ -x {WINE}-preloader ]");
        install_system_packages(sh, &[("wine64-preloader", &has_preloader), ("wine", "command -v wine")])?;
        let cross = Cross::prepare(workspace)?;
        let rust = workspace.conda_tools(&[RUST, "--platform=win-64"])?.join("Library");
        let python = workspace.conda_tools(&[PYTHON, "pip", "--platform=win-64"])?;
        // The installer has put pip where Linux would look for it, and Wine cannot tell `lib` from `Lib`.
        if python.join("lib").exists() {
            std::fs::rename(python.join("lib"), python.join("noarch"))?;
        }
        let wheels = workspace.tool_folder("wheels-for-windows", |folder| {
            let options = "--quiet --no-deps --platform=win_amd64 --only-binary=:all:".split(' ');
            Ok(cmd!(sh, "python3 -m pip install {options...} --target {folder} {WHEELS...}").run()?)
        })?;
        let compilers = cross.msvc.join("bin/Hostx64/x64");
        let studio = cross.msvc.ancestors().nth(4).context("MSVC has no folder")?;
        let programs = [
            compilers.clone(),
            workspace.target.join("windows").join(TRIPLE).join("debug"),
            rust.join("bin"),
            wheels.join("cmake/data/bin"),
            wheels.join("bin"),
            python.clone(),
            python.join("Library/bin"),
        ];
        let cargo_home =
            sh.var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let variables = vec![
            ("WINEPREFIX", workspace.target.join("tools/wine").display().to_string()),
            ("WINEDEBUG", "-all".into()),
            // explorer.exe would inherit the pipes of a program, and keep them open.
            ("WINEDLLOVERRIDES", "mscoree,mshtml=;winemenubuilder.exe,explorer.exe,winedbg.exe=d".into()),
            ("LANG", "C.UTF-8".into()),
            ("WINEPATH", programs.map(|folder| on_drive(&folder)).join(";")),
            // These make it a Developer Command Prompt.
            ("VCINSTALLDIR", on_drive(&studio.join("VC"))),
            ("VSCMD_ARG_TGT_ARCH", "x64".into()),
            ("VSCMD_VER", "17.14.0".into()),
            ("INCLUDE", on_drive(&cross.msvc.join("include"))),
            ("LIB", on_drive(&cross.msvc.join("lib/x64"))),
            ("LIBCLANG_PATH", on_drive(&wheels.join("clang/native"))),
            ("PYTHONPATH", on_drive(&python.join("noarch/python3.10/site-packages"))),
            ("CARGO_HOME", on_drive(&cargo_home.context("Cargo has no home folder")?)),
            ("CARGO_FEATURE_PURE", "1".into()),
            ("CARGO_INCREMENTAL", "0".into()),
            ("CARGO_PROFILE_DEV_DEBUG", "false".into()),
            ("CUDAGEN_CACHE_DIR", on_drive(&workspace.target.join("windows/cudagen-cache"))),
        ];
        let mut wine = Self { workspace, cross, variables };
        wine.start()?;
        wine.make_libraries()?;
        wine.make_compilers(&rust, &wheels)?;
        wine.cross.build("build", "--features remote --bin cargo-cudagen")?;
        let home = on_drive(&workspace.target.join("tools/for-windows"));
        let install = wine.run("cargo-cudagen.exe".as_ref()).env("CUDAGEN_HOME", home);
        let toolkit = install.args(["toolkit", "install", TESTED_RELEASE, "--with", LIBRARY]).read()?;
        wine.variables.push(("CUDAGEN_TOOLKIT", toolkit.trim().to_owned()));
        Ok(wine)
    }

    pub fn nvcc(&self) -> Result<Cmd<'a>> {
        let report = self.run("cargo-cudagen.exe".as_ref()).args(["arch", "--json"]).ignore_stderr().read()?;
        let report: serde_json::Value = serde_json::from_str(&report)?;
        Ok(self.run(report["toolkit"]["nvcc"].as_str().context("the report names no nvcc")?.as_ref()))
    }

    /// Without what Cargo and rustup have set for Linux.
    fn command(&self, program: &str) -> Cmd<'a> {
        let names = std::env::vars().map(|(name, _)| name).chain(["CUDAGEN_TOOLKIT".into()]);
        let is_for_linux =
            |name: &String| ["CARGO", "RUSTUP", "RUSTC", "CUDA"].iter().any(|start| name.starts_with(start));
        let command = names.filter(is_for_linux).fold(self.workspace.sh.cmd(program), Cmd::env_remove);
        command.envs(self.variables.iter().cloned())
    }

    /// Python cannot start unless each of its standard streams is a pipe.
    pub fn run(&self, program: &Path) -> Cmd<'a> {
        let piped = r#"set -o pipefail; { : | "$@" 2>&1 >&3 | cat >&2; } 3>&1 | cat"#;
        self.command("bash").args(["-c", piped, "bash", WINE]).arg(program).quiet()
    }

    fn system_folder(&self) -> PathBuf {
        self.workspace.target.join("tools/wine/drive_c/windows/system32")
    }

    /// Wine's services would keep the pipes of the first program open, so they get none.
    fn start(&self) -> Result<()> {
        self.workspace.sh.create_dir(self.workspace.target.join("tools/wine"))?;
        let script = format!("{SERVER} -p600 || exit 0; {WINE} wineboot && {WINE} winecfg -v win10");
        Ok(self.command("sh").args(["-c", &format!("({script}) </dev/null >/dev/null 2>&1")]).quiet().run()?)
    }

    fn make_libraries(&self) -> Result<()> {
        let sh = &self.workspace.sh;
        let folder = sh.create_dir(self.cross.msvc.join("lib/x64"))?;
        let source = self.workspace.root.join("tests/stand-ins/msvc/runtime.c");
        let text = sh.read_file(&source)?;
        if sh.read_file(folder.join("runtime.c")).is_ok_and(|built| built == text) {
            return Ok(());
        }
        let _inside = sh.push_dir(&folder);
        let others = [("ucrt", "ucrtbase"), ("vcruntime", "vcruntime140")];
        for (library, dll) in SYSTEM.split_whitespace().map(|name| (name, name)).chain(others) {
            let exports = cudagen_binary::dll::exports(&self.system_folder().join(format!("{dll}.dll")));
            let mut names = exports.with_context(|| format!("Wine has no {dll}.dll"))?.functions;
            // ntdll has a small C library of its own, which no program is to get.
            names.retain(|name| name != "__chkstk" && (dll != "ntdll" || name.starts_with(char::is_uppercase)));
            // CUDA's runtime imports this function, which Wine 8 lacks, and calls it only with a GPU.
            names.extend((dll == "kernel32").then(|| "CreateFileMappingNumaA".into()));
            sh.write_file("exports.def", format!("LIBRARY {dll}.dll\nEXPORTS\n{}\n", names.join("\n")))?;
            cmd!(sh, "llvm-dlltool -m i386:x86-64 -d exports.def -l {library}.lib").quiet().run()?;
        }
        for name in EMPTY.split(' ') {
            sh.write_file(format!("{name}.lib"), "!<arch>\n")?;
        }
        for (name, option) in [("msvcrt", "-D_DLL"), ("libcmt", "-U_DLL"), ("msvcrtd", "-D_DLL")] {
            cmd!(sh, "clang --target={TRIPLE} -O1 -w {option} -c {source} -o runtime.obj").quiet().run()?;
            cmd!(sh, "llvm-lib -out:{name}.lib runtime.obj").quiet().run()?;
        }
        // Rust's standard library imports this function, which Wine 8 has only under its older name.
        sh.write_file("exports.def", "EXPORTS\nProcessPrng=advapi32.SystemFunction036\n")?;
        let (linker, dll) = (self.cross.linker()?, self.system_folder().join("bcryptprimitives.dll"));
        cmd!(sh, "clang --target={TRIPLE} -c -x c /dev/null -o empty.obj").quiet().run()?;
        cmd!(sh, "{linker} -flavor link -dll -noentry -noimplib -def:exports.def empty.obj -out:{dll}")
            .quiet()
            .run()?;
        Ok(sh.write_file("runtime.c", text)?)
    }

    /// LLVM's tools choose their manners by their names.
    fn make_compilers(&self, rust: &Path, wheels: &Path) -> Result<()> {
        let sh = &self.workspace.sh;
        let folder = sh.create_dir(self.cross.msvc.join("bin/Hostx64/x64"))?;
        let stand_in = self.cross.build("build", "--release --package stand-ins --features msvc --bin stand-in-cl")?;
        let llvm = rust.join("lib/rustlib").join(TRIPLE).join("bin");
        let all = [
            ("cl.exe", stand_in.clone()),
            ("rc.exe", stand_in.clone()),
            ("mt.exe", stand_in),
            ("zig.exe", wheels.join("ziglang/zig.exe")),
            ("link.exe", llvm.join("rust-lld.exe")),
            ("lib.exe", llvm.join("llvm-ar.exe")),
        ];
        for (name, original) in all {
            cmd!(sh, "cp --update {original} {folder}/{name}").quiet().run()?;
        }
        let studio = self.cross.msvc.ancestors().nth(3).context("MSVC has no folder")?;
        let set = self.variables.iter().filter(|(name, _)| ["INCLUDE", "LIB", "VCINSTALLDIR"].contains(name));
        let script = String::from_iter(set.map(|(name, value)| format!("@set \"{name}={value}\"\r\n")));
        for name in ["vcvars64.bat", "vcvarsall.bat"] {
            sh.write_file(studio.join("Auxiliary/Build").join(name), &script)?;
        }
        Ok(())
    }
}
