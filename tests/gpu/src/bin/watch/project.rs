//! A scaffolded project to edit.

use crate::watched::Watched;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Project {
    pub folder: PathBuf,
    command: String,
}

pub fn succeeds(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?} failed");
}

impl Project {
    /// Returns `None` on a machine that cannot build one.
    pub fn new(name: &str) -> Option<Self> {
        let checkout = std::env::var("CUDAGEN_CHECKOUT").ok()?;
        let command = std::env::var("CUDAGEN_EXECUTABLE").ok()?;
        let folder = std::env::temp_dir().join(format!("watched-{name}"));
        let _ = std::fs::remove_dir_all(&folder);
        succeeds(Command::new(&command).arg("new").arg(&folder).args(["--cudagen", &checkout]));
        std::fs::copy(Path::new(&checkout).join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
        Some(Self { folder, command })
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no {old:?}");
        self.write(name, &text.replace(old, new));
    }

    /// Puts these in the place of the scaffold's own module.
    pub fn set_modules(&self, modules: &str) {
        let manifest = self.read("Cargo.toml");
        let tables = manifest.split("\n\n").filter(|table| !table.contains("[package.metadata.cudagen"));
        self.write("Cargo.toml", &format!("{}\n{modules}", Vec::from_iter(tables).join("\n\n")));
    }

    pub fn command(&self, program: &str, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(&self.folder);
        command
    }

    pub fn watch(&self, options: &str) -> Watched {
        let mut watch = Watched::start(self.command(&self.command, &format!("watch {options}")));
        watch.says("running ");
        watch
    }
}
