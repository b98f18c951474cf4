//! A toolkit made of links, whose nvcc calls `wrap`.
//!
//! Build helpers find the headers and the libraries by nvcc's path, and build trees record that path. So the folder
//! looks like an installed toolkit, stays where it is, and works without `exec`.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::toolchain::{Target, Toolkit, stand_in, wheel};
use cudagen_link::driver_stub;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const SET_TO_NVCC: &[&str] = &["NVCC", "CUDACXX", "PYTORCH_NVCC"];
const SET_TO_ROOT: &[&str] = &["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT"];
/// The folder of a wheel's completed copy, in the shim's.
const COMPLETED: &str = "completed";
/// The folder that `LIBRARY_PATH` names. If that were the toolkit's own, CMake would leave it out of link lines and run
/// paths. gcc searches the `lib` beside it too, so it lies apart.
const FOR_LINKER: &str = "for-linker/libraries";

pub(super) struct Shim {
    root: PathBuf,
    /// Whether the toolkit's libraries lie where no linker and no loader looks for them.
    is_wheel: bool,
}

impl Shim {
    pub fn create(env: &Environment, target: &Target, toolkit: &Toolkit) -> Result<Self> {
        let data = env.data_dir().ok_or_else(|| {
            Error::new(ErrorKind::Config, "there is no home folder for the toolkit's stand-in").fix("set CUDAGEN_HOME")
        })?;
        let shims = data.join("shims");
        let is_wheel = toolkit.root().parent().is_some_and(|folder| folder.ends_with("nvidia"));
        // An `exec` inside another finds that one's completed copy.
        if let Some(root) = toolkit.root().parent().filter(|root| root.parent() == Some(&shims)) {
            return Ok(Self { root: root.to_owned(), is_wheel: true });
        }
        let nvcc =
            if stand_in::is_any(toolkit.nvcc()) { toolkit.root().join("bin/nvcc") } else { toolkit.nvcc().into() };
        let identity = format!("{} {:?} {}", nvcc.display(), toolkit.arguments, toolkit.version());
        let shim = Self { root: shims.join(&files::content_hash(identity.as_bytes())[..16]), is_wheel };

        let mut real = Real { nvcc, root: toolkit.root().to_owned() };
        if wheel::is_incomplete(toolkit.root()) {
            real = Real { nvcc: shim.root.join(COMPLETED).join("bin/nvcc"), root: shim.root.join(COMPLETED) };
            link_all(toolkit.root(), &real.root, &["bin", "lib", "nvvm"])?;
            wheel::complete(&real.root)?;
        }
        shim.link(&real.root, target, toolkit)?;
        if is_wheel {
            link_all(&real.root.join("lib"), &shim.root.join(FOR_LINKER), &[])?;
            shim.add_driver_stub(target, toolkit)?;
        }
        shim.write_nvcc(&real, &toolkit.arguments)?;
        Ok(shim)
    }

    /// Helpers expect the layout of NVIDIA's installer, whichever the toolkit has.
    fn link(&self, real: &Path, target: &Target, toolkit: &Toolkit) -> Result<()> {
        let has = |folder: &&PathBuf, start: &str| {
            files::children(folder).iter().any(|file| files::name(file).starts_with(start))
        };
        let include = toolkit.include_dirs().iter().find(|folder| has(folder, "cuda_runtime.h"));
        let libraries = toolkit.library_dirs().iter().find(|folder| has(folder, "libcudart"));
        let in_real = |folder: &PathBuf| real.join(files::relative(folder, toolkit.root()));
        let cpu = if target.cpu() == "aarch64" { "sbsa" } else { target.cpu() };
        let of_target = format!("targets/{cpu}-linux");
        for (folder, names) in [(include, ["include", "include"]), (libraries, ["lib64", "lib"])] {
            let Some(folder) = folder.map(in_real) else { continue };
            link(&folder, &self.root.join(names[0]))?;
            link(&folder, &self.root.join(&of_target).join(names[1]))?;
        }
        // conda's `bin` holds every program of the environment, which must not move to the front of `PATH`.
        for tool in files::children(&real.join("bin")) {
            let name = files::name(&tool);
            let is_nvidias =
                ["nv", "cu", "ptxas", "fatbinary", "bin2c", "crt", "__nv"].iter().any(|start| name.starts_with(start));
            if is_nvidias && !name.starts_with("nvcc") && !name.starts_with("curl") {
                link(&tool, &self.root.join("bin").join(name))?;
            }
        }
        for part in files::children(real).iter().filter(|part| !part.ends_with("bin") && !part.ends_with("targets")) {
            link(part, &self.root.join(files::name(part)))?;
        }
        Ok(())
    }

    /// An installed toolkit has one, so that programs link on machines that have no driver. CMake looks for it in `stubs`.
    fn add_driver_stub(&self, target: &Target, toolkit: &Toolkit) -> Result<()> {
        let stub = self.root.join("stubs/libcuda.so");
        if !stub.exists() {
            driver_stub::write_if_changed(target, toolkit.library_dirs(), &stub)?;
        }
        link(&stub, &self.root.join(FOR_LINKER).join("libcuda.so"))
    }

    /// The user's nvcc may be a script that finds the real one through the variables that now lead here.
    fn write_nvcc(&self, real: &Real, arguments: &[String]) -> Result<()> {
        let own = std::env::current_exe().map_err(|error| files::failed("find", "cargo-cudagen".as_ref(), error))?;
        let quoted = |word: &[u8]| shlex::bytes::try_quote(word).unwrap_or_default().into_owned();
        let [own, program] = [own, real.root.join("bin/nvcc")].map(|path| quoted(path.as_os_str().as_bytes()));
        let words = std::iter::once(real.nvcc.as_os_str().as_bytes()).chain(arguments.iter().map(String::as_bytes));
        let chosen = Vec::from_iter(words.map(quoted)).join(&b' ');
        let inside = stand_in::INSIDE.as_bytes();
        let lines: [&[&[u8]]; 5] = [
            &[b"#!/bin/sh"],
            &[b"[ -z \"$", inside, b"\" ] || exec ", &program, b" \"$@\""],
            &[b"export ", inside, b"=1"],
            &[b"[ -x ", &own, b" ] || exec ", &chosen, b" \"$@\""],
            &[b"exec ", &own, b" wrap ", &chosen, b" \"$@\"\n"],
        ];
        let script = lines.map(<[_]>::concat).join(&b'\n');
        let path = self.nvcc();
        files::write(&path.with_file_name(stand_in::MARKER), "")?;
        // Build tools go by nvcc's date, and another build may be running it.
        if files::read(&path).is_ok_and(|old| old == script) {
            return Ok(());
        }
        files::write_with(&path, |file| {
            std::io::Write::write_all(file, &script)?;
            file.set_permissions(PermissionsExt::from_mode(0o755))
        })
    }

    fn nvcc(&self) -> PathBuf {
        self.root.join("bin/nvcc")
    }

    /// The variables by which build helpers find this toolkit.
    pub fn variables(&self, env: &Environment) -> Result<Vec<(&'static str, OsString)>> {
        let mut all = Vec::from_iter(SET_TO_NVCC.iter().map(|name| (*name, self.nvcc().into())));
        all.extend(SET_TO_ROOT.iter().map(|name| (*name, self.root.clone().into())));
        let mut lists = vec![("PATH", "bin")];
        if self.is_wheel {
            // cust looks for libraries only in the usual places and below the roots in this last one.
            lists.extend([("LIBRARY_PATH", FOR_LINKER), ("LD_LIBRARY_PATH", "lib64"), ("CUDA_LIBRARY_PATH", ".")]);
        }
        for (name, folder) in lists {
            let folder = files::tidy(&self.root.join(folder));
            let others = env.raw(name).filter(|list| !list.is_empty()).into_iter().flat_map(std::env::split_paths);
            // rustup adds its own libraries for each subcommand of Cargo's, which must not stay in the user's shell.
            let is_rustups = |path: &PathBuf| env.raw("RUSTUP_HOME").is_some_and(|home| path.starts_with(home));
            let others = others.filter(|other| *other != folder && !(name == "LD_LIBRARY_PATH" && is_rustups(other)));
            let list = std::env::join_paths([folder.clone()].into_iter().chain(others)).map_err(|_| {
                Error::new(
                    ErrorKind::Config,
                    format!("{} cannot be put on {name}, because it has a colon", folder.display()),
                )
                .fix("set CUDAGEN_HOME to another folder")
            })?;
            all.push((name, list));
        }
        Ok(all)
    }
}

/// The toolkit that does the work.
struct Real {
    nvcc: PathBuf,
    root: PathBuf,
}

/// Fills `copy` with links to the parts of `original`. The `opened` folders become real ones that hold links.
fn link_all(original: &Path, copy: &Path, opened: &[&str]) -> Result<()> {
    for part in files::children(original) {
        let name = files::name(&part);
        match opened.contains(&name.as_str()) {
            true => link_all(&part, &copy.join(name), &[])?,
            false => link(&part, &copy.join(name))?,
        }
    }
    Ok(())
}

/// A link that exists is kept, since other builds may be making the same ones.
fn link(original: &Path, alias: &Path) -> Result<()> {
    files::create_dir(&alias.with_file_name(""))?;
    files::link(original, alias).or_else(|error| if alias.is_symlink() { Ok(()) } else { Err(error) })
}
