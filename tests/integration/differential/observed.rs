//! What a program gets from a build, and the comparison of two such results.

use super::image::{Image, used_variable, without_module_id};
use crate::support::{ROOT, Run, Space};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Observed {
    /// Each kernel's symbol, with the file of the image that serves it.
    kernels: BTreeMap<String, PathBuf>,
    /// The same for the variables that the host can reach.
    variables: BTreeMap<String, PathBuf>,
    /// What the host code did, in order.
    events: Vec<String>,
}

impl Observed {
    pub fn of_images(kernels: BTreeMap<String, PathBuf>) -> Self {
        Self { kernels, ..Self::default() }
    }

    pub fn of_fatbin(file: &Path) -> Self {
        Self::of_images(Image::read(file).kernels().into_iter().map(|symbol| (symbol, file.to_owned())).collect())
    }

    /// Links objects or archives with a stand-in for the CUDA runtime, and runs them. The images land in `folder`.
    pub fn of_program(space: &Space, files: &[PathBuf], folder: &Path) -> Self {
        let runtime = space.outside("runtime.o");
        let program = folder.join("program");
        if !runtime.exists() {
            space
                .command("cc")
                .args(["-c", &format!("{ROOT}/tests/stand-ins/cudart.c"), "-o"])
                .arg(&runtime)
                .succeeds();
        }
        std::fs::create_dir_all(folder).unwrap();
        // Some of the files are linker scripts, which name libraries beside them.
        let folders = files.iter().map(|file| format!("-L{}", file.parent().unwrap().display()));
        space.command("c++").arg(runtime).args(folders).args(files).arg("-o").arg(&program).succeeds();

        let mut observed = Self::default();
        for line in space.command(program).current_dir(folder).succeeds().stdout.lines() {
            match Vec::from_iter(line.split(' '))[..] {
                ["kernel", symbol, image] => {
                    let earlier = observed.kernels.insert(symbol.into(), folder.join(image));
                    assert!(earlier.is_none(), "`{symbol}` is registered twice");
                }
                ["variable", symbol, image] => {
                    let earlier = observed.variables.insert(without_module_id(symbol), folder.join(image));
                    assert!(earlier.is_none(), "`{symbol}` is registered twice");
                }
                _ => observed.events.push(without_module_id(line)),
            }
        }
        assert!(observed.events.iter().any(|event| event.starts_with("launch ")), "the program launched nothing");
        observed
    }

    pub fn assert_equals(&self, plain: &Self, context: &str) {
        assert_eq!(self.events, plain.events, "{context}: the host code behaves differently");
        assert!(self.variables.keys().eq(plain.variables.keys()), "{context}: other variables are registered");
        let ours = self.kernels_by_name();
        let expected = plain.kernels_by_name();
        assert!(ours.keys().eq(expected.keys()), "{context}: {:?} are not {:?}", ours.keys(), expected.keys());

        let files = BTreeSet::from_iter(self.kernels.values().chain(plain.kernels.values()));
        let images = BTreeMap::from_iter(files.into_iter().map(|file| (file, Image::read(file))));
        let lines = BTreeMap::from_iter(images.iter().map(|(file, image)| (*file, image.lines())));
        for file in self.kernels.values() {
            let is_empty = |symbol: &str| symbol.contains("$replaced") && images[file].code(symbol).len() <= 256;
            let mut left = Vec::from_iter(images[file].kernels());
            left.retain(|symbol| !self.kernels.contains_key(symbol) && !is_empty(symbol));
            assert!(left.is_empty(), "{context}: {} still holds {left:?}", file.display());
        }
        for (name, symbol) in ours {
            let plain_symbol = expected[&name];
            let image = &images[&self.kernels[symbol]];
            let plain_image = &images[&plain.kernels[plain_symbol]];
            let stale = format!("{context}: `{name}` is stale in {}", self.kernels[symbol].display());
            assert_eq!(image.properties(symbol), plain_image.properties(plain_symbol), "{stale}");
            let plain_lines = lines[&plain.kernels[plain_symbol]].get(plain_symbol);
            assert_eq!(lines[&self.kernels[symbol]].get(symbol), plain_lines, "{stale}: its lines differ");
            if image.code(symbol) != plain_image.code(plain_symbol) {
                assert!(used_variable(symbol).is_some(), "{stale}");
                assert_eq!(image.listing(symbol), plain_image.listing(plain_symbol), "{stale}");
            }
        }
        self.assert_has_one_copy_of_each_variable(context);
    }

    fn kernels_by_name(&self) -> BTreeMap<String, &str> {
        self.kernels.keys().map(|symbol| (without_module_id(symbol), symbol.as_str())).collect()
    }

    /// Each image has its own copy of a variable, so all that can change one or see its address must use the same image.
    fn assert_has_one_copy_of_each_variable(&self, context: &str) {
        for variable in ["state_data", "gain_data", "exposed_data"] {
            let users = self.kernels.iter().filter(|(symbol, _)| used_variable(symbol).as_deref() == Some(variable));
            let images = BTreeSet::from_iter(users.map(|(_, image)| image).chain(self.variables.get(variable)));
            assert!(images.len() <= 1, "{context}: `{variable}` is used from several images: {images:?}");
        }
    }
}
