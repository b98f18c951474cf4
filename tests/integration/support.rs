//! A scratch folder to run the command and Cargo in, and the stand-ins to put there.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const CUDARC: &str = r#"cudarc = { version = "0.19.10", default-features = false, features = ["std", "driver", "nvrtc", "dynamic-loading", "cuda-12000"] }"#;
/// The variable that lists the folders in which the loader looks for libraries.
pub const LOADER_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
pub const BUILD_SCRIPT: &str = include_str!("../../templates/common/build.rs");
/// `crowded` spills where `BLOCKS` is 2 and hardly where it is 1; `tiled` has shared memory and a stack.
pub const RESOURCES: &str = include_str!("../fixtures/resources.cu");
pub const EMPTY_KERNEL: &str = "__global__ void nothing() {}\n";

/// The real toolkit. Without one, every test that needs it fails with the way to get one.
pub fn toolkit() -> &'static cudagen::Toolkit {
    static FOUND: OnceLock<cudagen::Cuda> = OnceLock::new();
    FOUND
        .get_or_init(|| cudagen::detect().unwrap_or_else(|error| panic!("{error}\nor run `cargo xtask test`")))
        .toolkit()
}

/// Shared by all test projects, so that cudagen and cudarc are compiled once.
pub fn projects_target() -> PathBuf {
    temporary_folder().join("projects")
}

/// Tests that were built on Linux for Wine know it without a drive.
fn temporary_folder() -> PathBuf {
    std::path::absolute(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Under Wine, the Cargo that built the tests is not one that they can run.
const CARGO: &str = if cfg!(windows) { "cargo" } else { env!("CARGO") };

fn stand_in(file: &str) -> PathBuf {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let folder = BUILT.get_or_init(|| {
        let target = temporary_folder().join("stand-ins");
        Command::new(CARGO)
            .args(["build", "-p", "stand-ins", "--target-dir"])
            .arg(&target)
            .current_dir(ROOT)
            .succeeds();
        target.join("debug")
    });
    folder.join(file)
}

pub struct Space {
    folder: tempfile::TempDir,
    /// Where commands run.
    pub root: PathBuf,
    name: String,
}

impl Drop for Space {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files are kept in {}", self.folder.path().display());
        }
    }
}

impl Space {
    pub fn new() -> Self {
        Self::in_folder("project")
    }

    pub fn in_folder(name: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("cudagen-test-").tempdir_in(temporary_folder()).unwrap();
        let root = folder.path().join(name);
        fs::create_dir_all(&root).unwrap();
        // Projects share a target folder, so each needs a name of its own.
        let mut name = std::thread::current().name().unwrap().replace("::", "-").replace('_', "-");
        // Microsoft's linker takes no long path, and Cargo puts the name into some twice.
        if cfg!(windows) {
            name = format!("test-{}", &blake3::hash(name.as_bytes()).to_hex()[..8]);
        }
        Self { folder, root, name }
    }

    /// A package with `cudagen::build()` as its build script. `[@` stands for `[package.metadata.cudagen`.
    pub fn package(self, manifest: &str, main: &str) -> Self {
        self.manifest(manifest);
        fs::copy(Path::new(ROOT).join("Cargo.lock"), self.path("Cargo.lock")).unwrap();
        self.write("build.rs", BUILD_SCRIPT).main(main);
        self
    }

    pub fn manifest(&self, rest: &str) -> &Self {
        let head = format!(
            "[package]\nname = {:?}\nedition = \"2024\"\n[workspace]\n[build-dependencies]\ncudagen.path = {ROOT:?}\n",
            self.name
        );
        self.write("Cargo.toml", &(head + &rest.replace("[@", "[package.metadata.cudagen")))
    }

    /// `module!(name);` includes a generated module.
    pub fn main(&self, code: &str) -> &Self {
        let helper = "macro_rules! module { ($name:ident) => { \
                      mod $name { include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/\", stringify!($name), \".rs\")); } } }";
        self.write("src/main.rs", &format!("#![deny(warnings)]\n#[allow(unused_macros)] {helper}\n{code}"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// A place beside the project, for what is not part of it.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        write(&self.path(name), text);
        self
    }

    /// Copies a folder of `tests/fixtures` to this name.
    pub fn fixture(&self, fixture: &str, name: &str) -> &Self {
        copy(&Path::new(ROOT).join("tests/fixtures").join(fixture), &self.path(name));
        self
    }

    pub fn replace(&self, name: &str, old: &str, new: &str) -> &Self {
        assert_has(&self.read(name), &[old]);
        self.write(name, &self.read(name).replace(old, new))
    }

    /// CMake, with `cargo-cudagen` where its module finds it.
    pub fn cmake(&self, program: &Path, words: &str) -> Command {
        let mut command = self.command(program);
        command.args(shlex::split(words).unwrap()).env("CUDAGEN_EXECUTABLE", env!("CARGO_BIN_EXE_cargo-cudagen"));
        command
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// With the real toolkit, one architecture, no GPU, and nothing else of the user's settings.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let is_setting = |name: &str| {
            ["CUDA", "NVCC", "CONDA", "VIRTUAL_ENV", "CXX", "CMAKE", "CARGO_MAKEFLAGS"]
                .iter()
                .any(|p| name.starts_with(p))
        };
        // An activated conda environment is itself under test.
        if std::env::var_os("TEST_ACTIVATED").is_none() {
            for (name, _) in std::env::vars().filter(|(name, _)| is_setting(name)) {
                command.env_remove(name);
            }
            command.env("CUDAGEN_TOOLKIT", toolkit().nvcc());
        }
        command.current_dir(&self.root).env("CUDAGEN_ARCH", "90").env("CUDAGEN_TEST_ROOT", self.outside("root"));
        command.env("CUDAGEN_HOME", self.outside("home")).env("CUDAGEN_CACHE_DIR", self.outside("cache"));
        command
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("CARGO_TARGET_DIR", projects_target())
            .env("CARGO_TERM_COLOR", "never");
        command
    }

    /// The words are split as a shell would.
    pub fn cudagen(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_cargo-cudagen"));
        command.args(shlex::split(words).unwrap());
        command
    }

    /// Clippy finds nothing in generated code, with its strictest lints on, and with those forbidden that users often forbid.
    #[track_caller]
    pub fn passes_clippy(&self, architectures: &str) -> Output {
        let mut clippy = self.cargo("clippy --message-format=json --");
        clippy.env("CUDAGEN_ARCH", architectures).args(["--cap-lints=warn", "-Wclippy::pedantic", "-Wclippy::nursery"]);
        let messages = clippy.arg("-Wclippy::restriction").succeeds().stdout;
        let messages =
            messages.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].take());
        let tripped = messages.filter(|one| has(one["spans"][0]["file_name"].as_str().unwrap_or(""), "/out/cudagen/"));
        let tripped = std::collections::BTreeSet::from_iter(tripped.map(|one| one["code"]["code"].to_string()));
        assert!(tripped.is_empty(), "the generated code trips {tripped:?}");
        let forbidden = "dbg_macro todo unimplemented exit unwrap_used expect_used needless_collect".split(' ');
        let mut clippy = self.cargo("clippy --");
        clippy.env("CUDAGEN_ARCH", architectures).args(forbidden.map(|lint| format!("-Fclippy::{lint}"))).succeeds()
    }

    pub fn cargo(&self, words: &str) -> Command {
        let mut command = self.command(CARGO);
        command.args(words.split(' '));
        command
    }

    /// Runs the package's build script as Cargo would in the dev profile, with `out` beside the project as `OUT_DIR`.
    pub fn script(&self, out: &str) -> Command {
        static SCRIPT: OnceLock<PathBuf> = OnceLock::new();
        let script = SCRIPT.get_or_init(|| {
            let mut space = Self::new();
            space.name = "build-script".into();
            let space =
                space.package("[features]\noff = []\n[@.module.k]\nrequired-features = ['off']", "fn main() {}");
            let messages = space.cargo("check --message-format=json").succeeds().stdout;
            let mut messages = messages.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
            let is_script = |message: &serde_json::Value| {
                message["target"]["kind"][0] == "custom-build"
                    && message["package_id"].to_string().contains("build-script")
            };
            messages.find(is_script).unwrap()["filenames"][0].as_str().unwrap().into()
        });
        let mut command = self.command(script);
        command
            .env("CARGO_MANIFEST_DIR", &self.root)
            .env("OUT_DIR", self.outside(out))
            .env("PROFILE", "debug")
            .env("CUDAGEN_EXPLAIN", "1");
        command
    }

    /// Each kernel's symbol with the file of the image that serves it, from the module `k` in `out`.
    pub fn served(&self, out: &str) -> BTreeMap<String, PathBuf> {
        let folder = self.outside(out).join("cudagen");
        let code = fs::read_to_string(folder.join("k.rs")).unwrap();
        let after =
            |text: &str, start: &str, end| text.split_once(start).unwrap().1.split(end).next().unwrap().to_owned();
        let files: Vec<_> = code
            .lines()
            .filter(|line| line.contains("include_bytes!"))
            .map(|line| after(line, "include_bytes!(\"", '"'))
            .collect();
        let entries =
            code.split_once("static KERNELS").unwrap().1.split_once("];\nstatic VARIABLES").unwrap().0.lines().skip(1);
        entries
            .map(|line| {
                (
                    after(line, "symbol: \"", '"'),
                    folder.join(&files[after(line, "image: ", ',').parse::<usize>().unwrap()]),
                )
            })
            .collect()
    }

    /// A page's elements, after Chromium has run its script.
    pub fn drawn_by_browser(&self, page: &str) -> Output {
        let mut browser = self.command("chromium");
        browser
            .args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking".split(' '));
        browser
            .args("--disable-component-update --disable-sync --user-data-dir=profile --dump-dom".split(' '))
            .arg(page);
        let is_root = self.command("id").arg("-u").succeeds().stdout.trim() == "0";
        browser.args(is_root.then_some("--no-sandbox")).succeeds()
    }

    /// As on a machine that has no CUDA.
    pub fn without_toolkit(&self, mut command: Command) -> Command {
        let path = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .filter(|folder| !folder.join(format!("nvcc{EXE_SUFFIX}")).exists())
            .collect::<Vec<_>>();
        command
            .env_remove("CUDAGEN_TOOLKIT")
            .env_remove("CONDA_PREFIX")
            .env("PATH", std::env::join_paths(path).unwrap());
        command
    }

    pub fn program(&self) -> PathBuf {
        projects_target().join("debug").join(format!("{}{EXE_SUFFIX}", self.name))
    }

    /// A value for [`LOADER_PATH`] that leads to the stand-in driver.
    pub fn driver(&self) -> PathBuf {
        let folder = self.outside("driver");
        fs::create_dir_all(&folder).unwrap();
        let built = stand_in(&format!("{DLL_PREFIX}stand_in_driver{DLL_SUFFIX}"));
        if cfg!(windows) {
            let _ = fs::hard_link(built, folder.join("nvcuda.dll"));
            return format!("{};{}", folder.display(), std::env::var("PATH").unwrap()).into();
        }
        #[cfg(unix)]
        for name in ["libcuda.so", "libcuda.so.1"] {
            let _ = std::os::unix::fs::symlink(&built, folder.join(name));
        }
        folder
    }

    /// Compiles C into a shared library beside the project, whose file's name is also its name for the loader.
    pub fn shared_library(&self, path: &str, code: &str) -> PathBuf {
        let library = self.outside(path);
        let source = library.with_extension("c");
        write(&source, code);
        let soname = format!("-Wl,-soname,{},-Bsymbolic", library.file_name().unwrap().to_str().unwrap());
        self.command("cc").args(["-shared", "-fPIC", "-w", &soname, "-o"]).arg(&library).arg(source).succeeds();
        library
    }

    /// As [`Self::driver`], for the stand-in that keeps contexts and variables, and pretends to run kernels.
    #[cfg(unix)]
    pub fn running_driver(&self) -> PathBuf {
        let library = self.shared_library("running/libcuda.so.1", include_str!("../stand-ins/running_driver.c"));
        let _ = std::os::unix::fs::symlink(&library, library.with_file_name("libcuda.so"));
        library.with_file_name("")
    }

    /// Puts a stand-in tool at this path beside the project.
    pub fn tool(&self, path: &str, settings: &str) -> PathBuf {
        let path = self.outside(path);
        write(&path.with_extension("settings"), settings);
        // Not a copy: a file that another thread's child holds open for writing cannot be run.
        let _ = fs::hard_link(stand_in("stand-in-tool"), &path);
        path
    }

    pub fn nvcc(&self, path: &str, settings: &str) -> PathBuf {
        self.tool(path, &format!("real={}\n{settings}", toolkit().nvcc().display()))
    }

    /// `PATH` with a folder beside the project in front.
    pub fn path_with(&self, folder: &str) -> String {
        format!("{}:/usr/bin:/bin", self.outside(folder).display())
    }
}

/// Links a program with the directives that a script printed, as Cargo would, and returns what the program prints.
///
/// GNU ld does the link, because it is stricter about order than the linker that rustc prefers.
pub fn run_linked(space: &Space, script: &Output, modules: &[&str], values: &str) -> String {
    let include = |name: &&str| {
        format!("#[allow(unused)] mod {name} {{ include!({:?}); }}\n", space.outside(&format!("out/cudagen/{name}.rs")))
    };
    let includes: String = modules.iter().map(include).collect();
    let source = space.outside("main.rs");
    let program = space.outside(&format!("program{EXE_SUFFIX}"));
    write(&source, &format!("{includes}fn main() {{ print!(\"{{:?}}\", unsafe {{ ({values}) }}) }}"));
    let mut rustc = space.command("rustc");
    rustc
        .arg("--edition=2024")
        .arg(source)
        .arg("-o")
        .arg(&program)
        .args(cfg!(unix).then_some("-Clink-arg=-fuse-ld=bfd"));
    for line in script.stdout.lines() {
        match line.split_once('=') {
            Some(("cargo::rustc-link-search", folder)) => rustc.args(["-L", folder]),
            Some(("cargo::rustc-link-lib", library)) => rustc.args(["-l", library]),
            Some(("cargo::rustc-link-arg", argument)) => rustc.arg(format!("-Clink-arg={argument}")),
            _ => continue,
        };
    }
    rustc.succeeds();
    space.command(program).succeeds().stdout
}

/// CMake programs with a generator each. `cargo xtask test` provides several versions.
pub fn cmakes() -> Vec<(PathBuf, &'static str)> {
    let paths = std::env::var("TEST_CMAKES").unwrap_or_else(|_| "cmake".into());
    let generators = ["Unix Makefiles", "Ninja"].into_iter().cycle();
    std::env::split_paths(&paths).zip(generators).collect()
}

/// What `cargo xtask test` has installed.
pub fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `cargo xtask test`, or that with `--slow`"))
}

/// Says that a check is left out. The test harness would hide what `println!` prints.
pub fn skipped(what: &str) {
    std::io::stderr().write_all(format!("SKIPPED: {what}\n").as_bytes()).unwrap();
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Copies a file, or a folder with all that it holds.
pub fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        fs::read_dir(from).unwrap().flatten().for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        fs::copy(from, to).unwrap();
    }
}

/// The most compilations that a stand-in's log shows running together.
pub fn most_at_once(log: &Path) -> i32 {
    let steps = fs::read_to_string(log).unwrap();
    let running = steps.lines().scan(0, |running, line| {
        *running += if line.starts_with("start") { 1 } else { -1 };
        Some(*running)
    });
    running.max().unwrap()
}

pub fn cuobjdump(option: &str, file: &Path) -> String {
    let beside = toolkit().nvcc().with_file_name(format!("cuobjdump{EXE_SUFFIX}"));
    Command::new(if beside.exists() { beside } else { "cuobjdump".into() })
        .args(option.split(' '))
        .arg(file)
        .succeeds()
        .stdout
}

/// The machine code of each kernel in a file, for all its architectures.
pub fn machine_code(file: &Path) -> BTreeMap<String, String> {
    let mut kernels = BTreeMap::<_, String>::new();
    let mut current = String::new();
    for line in cuobjdump("-sass", file).lines().map(str::trim) {
        if let Some(symbol) = line.strip_prefix("Function : ") {
            current = symbol.to_owned();
        } else if line.starts_with("/*") {
            // The listing's columns depend on the file's longest instruction.
            *kernels.entry(current.clone()).or_default() +=
                &(line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
        }
    }
    // Two empty listings would be equal, and prove nothing.
    assert!(!kernels.is_empty(), "cuobjdump shows no machine code in {}", file.display());
    kernels
}

/// What cuobjdump finds in a file, as in `sm_80 sm_90 compute_90`. It shows `100f` as `100`.
pub fn images(file: &Path) -> String {
    let name = |line: &str| {
        let (arch, ending) = line.rsplit_once("sm_")?.1.split_once('.')?;
        Some((ending == "ptx", arch.trim_end_matches(['a', 'f']).parse::<u32>().ok()?, arch.to_owned()))
    };
    let found: std::collections::BTreeSet<_> =
        cuobjdump("--all-fatbin --list-elf --list-ptx", file).lines().filter_map(name).collect();
    let names: Vec<_> =
        found.iter().map(|(ptx, _, arch)| format!("{}_{arch}", if *ptx { "compute" } else { "sm" })).collect();
    names.join(" ")
}

/// Numbers that a seed decides, so that a failure can be repeated.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn says(&self, texts: &[&str]) -> &Self {
        assert_has(&format!("{}{}", self.stdout, self.stderr), texts);
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(
            !has(&self.stdout, text) && !has(&self.stderr, text),
            "found {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The compiler steps that `CUDAGEN_EXPLAIN` reported, without their costs, sorted.
    pub fn steps(&self) -> Vec<String> {
        let lines = self
            .stdout
            .lines()
            .filter(|line| line.ends_with(" MiB"))
            .filter_map(|line| line.strip_prefix("cargo::warning="));
        let mut steps: Vec<_> = lines.map(|line| line.rsplit_once(": ").unwrap().0.to_owned()).collect();
        steps.sort();
        steps
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(has(text, part), "missing {part:?} in:\n{text}");
    }
}

/// On Windows, either separator of folders stands for the other.
fn has(text: &str, part: &str) -> bool {
    text.contains(part) || cfg!(windows) && text.replace('\\', "/").contains(&part.replace('\\', "/"))
}

pub trait Run {
    fn ends_with(&mut self, accepted: &[i32]) -> Output;

    #[track_caller]
    fn succeeds(&mut self) -> Output {
        self.ends_with(&[0])
    }

    /// With the status of the command or of Cargo, and without a panic.
    #[track_caller]
    fn fails(&mut self) -> Output {
        self.ends_with(&[1, 101])
    }
}

impl Run for Command {
    #[track_caller]
    fn ends_with(&mut self, accepted: &[i32]) -> Output {
        let output = self.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let as_expected =
            output.status.code().is_some_and(|code| accepted.contains(&code)) && !stderr.contains("panicked at");
        assert!(as_expected, "{:?} ended with {}:\n{stdout}{stderr}", self.get_args(), output.status);
        Output { stdout, stderr }
    }
}
