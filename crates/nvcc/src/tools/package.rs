//! Gathers the files with which a program runs on a worker that has only glibc.

use super::Toolset;
use super::identify::{LIBDEVICE, Maker, Program, is_script};
use super::script::Command;
use crate::Nvcc;
use crate::attempt::{Attempt, declined};
use cudagen_base::error::Result;
use cudagen_base::{files, process};
use cudagen_config::flags::Flags;
use cudagen_config::plan::Format;
use cudagen_exec::{Digest, Package, stamp};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// These must fit the worker's own loader, so they do not travel.
const OF_GLIBC: &[&str] = &["libc", "libm", "libdl", "librt", "libpthread", "libutil", "libresolv", "libmvec"];

impl Nvcc<'_> {
    /// The package of each program that a build may send to a worker, or why it has none.
    pub fn packages(&self) -> Attempt<Vec<Result<Package, String>>> {
        let Toolset { compilers, script, .. } = &Toolset::new(self.compilers(), &Flags::default(), Format::Object)?;
        if script.is_for_msvc {
            return Err(declined("workers run only the tools for Linux"));
        }
        let (Some(host), Some(target)) = (&script.host, script.targets.first()) else { return Ok(Vec::new()) };
        let package =
            |command: &Command, maker| Attempt::Ok(Program::find(compilers, Some(script), command, maker)?.package());
        let mut packages = vec![package(&host.compile, Maker::HostCompiler)?];
        // A build tool calls the same compiler's driver for C too, and so does nvcc unless it is told another.
        let driver = Path::new(&host.compile.program);
        let for_c = driver.with_file_name(files::name(driver).replace("clang++", "clang").replace("g++", "gcc"));
        let for_c = Command { program: for_c.to_string_lossy().into_owned(), arguments: Vec::new() };
        packages.extend(package(&for_c, Maker::HostCompiler).ok().filter(|_| for_c.program != host.compile.program));
        let assembler = target.assemblies.first().map(|assembly| &assembly.command);
        for command in [&target.compile, &host.translate, &script.bundle].into_iter().chain(assembler) {
            packages.push(package(command, Maker::Toolkit)?);
        }
        Ok(packages)
    }
}

impl Program<'_> {
    /// An error is a clause that says why the program runs only on this machine.
    pub(super) fn package(&self) -> Result<Package, String> {
        let real = self.path.canonicalize().map_or_else(|_| files::name(&self.path), |path| files::name(&path));
        let is_compiler = real == "cc" || ["gcc", "g++", "c++", "clang"].iter().any(|name| real.contains(name));
        if cfg!(windows) {
            return Err("workers run only the tools for Linux".into());
        } else if let Some(script) = [&self.path].into_iter().chain(self.parts.values()).find(|path| is_script(path)) {
            return Err(format!("{} is a script", script.display()));
        } else if self.maker == Maker::HostCompiler && !is_compiler {
            return Err(format!("{real} stands in for the host compiler"));
        } else if self.maker == Maker::HostCompiler && self.has_configuration_file() {
            return Err("the host compiler reads a configuration file".into());
        }
        // gcc is the same under any name, so `c++` and `g++` share a package. clang acts by its name.
        let program = if real.contains("clang") { files::name(&self.path) } else { real };
        self.gather(program).map_err(|error| format!("of this: {}", error.summary()))
    }

    fn gather(&self, program: String) -> Result<Package> {
        let mut all = BTreeMap::new();
        all.insert(format!("bin/{program}"), self.path.clone());
        for (name, path) in &self.parts {
            all.insert(format!("libexec/{name}"), path.clone());
        }
        all.insert("bin/env".into(), "/usr/bin/env".into());
        for path in Vec::from_iter(all.values().cloned()) {
            for (name, library) in self.libraries_of(&path)? {
                all.insert(format!("lib/{name}"), library);
            }
        }
        let mut listing = String::new();
        for (name, path) in &all {
            listing += &format!("{name} {}\n", self.compilers.executor.digest_of(path)?.hex());
        }
        Ok(Package {
            name: format!("{program}-{}", &Digest::of(listing.as_bytes()).hex()[..32]),
            program,
            files: all,
            option: (self.maker == Maker::HostCompiler).then_some("-B"),
            variable: self.parts.contains_key(LIBDEVICE).then_some("NVVMIR_LIBRARY_DIR"),
        })
    }

    /// The loader says which files it would take. One that is no dynamic program has none.
    pub(super) fn libraries_of(&self, path: &Path) -> Result<BTreeMap<String, PathBuf>> {
        let executor = self.compilers.executor;
        let ask = || {
            let listed = process::capture(executor.env.command("/usr/bin/ldd").envs(&self.locators).arg(path))?;
            Ok(libraries_in(&listed.stdout))
        };
        executor.cache.memoize(&("libraries", path, stamp(path), self.locators.get("LD_LIBRARY_PATH")), ask)
    }

    /// clang finds such a file beside itself or in `/etc`, where a worker would have none, or another.
    fn has_configuration_file(&self) -> bool {
        let executor = self.compilers.executor;
        let ask = || {
            let said = process::capture(executor.env.command(&self.path).envs(&self.locators).arg("--version"))?;
            Ok(said.output().contains("Configuration file:"))
        };
        executor.cache.memoize(&("configured", &self.compilers.nvcc.identity, &self.path), ask).unwrap_or(true)
    }
}

fn libraries_in(listing: &str) -> BTreeMap<String, PathBuf> {
    let mut libraries = BTreeMap::new();
    for (name, rest) in listing.lines().filter_map(|line| line.trim().split_once(" => ")) {
        let stem = name.split(".so").next().unwrap_or(name);
        if let Some((path, _)) = rest.rsplit_once(" (0x").filter(|_| !name.contains('/') && !OF_GLIBC.contains(&stem)) {
            libraries.insert(name.to_owned(), path.into());
        }
    }
    libraries
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_library_travels_but_those_of_glibc() {
        let listing = "\tlinux-vdso.so.1 (0x7f)\n\tlibisl.so.23 => /my libs/libisl.so.23 (0x7f)\n\tlibx.so => not found\n\
                       \tlibm.so.6 => /lib/libm.so.6 (0x7f)\n\t/lib64/ld-linux-x86-64.so.2 => /usr/lib64/ld.so (0x7f)\n";
        let expected = [("libisl.so.23".to_owned(), "/my libs/libisl.so.23".into())];
        assert_eq!(super::libraries_in(listing), expected.into());
    }
}
