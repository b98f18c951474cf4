//! What a GPU would get of each kernel in a fatbin: its instructions, its attributes and its variables.

use crate::support::{Run, machine_code, toolkit};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The attribute that places a kernel's parameters. It starts with the index of a symbol, which neighbours move.
const PARAMETER_BANK: u8 = 0x0a;
/// The form of an attribute that has a length, followed by that many bytes.
const SIZED: u8 = 4;

pub struct Image {
    file: PathBuf,
    cubin: Vec<u8>,
}

/// Launch bounds, register limits, clusters and the layout of parameters need not show in the instructions.
#[derive(Debug, PartialEq)]
pub struct Properties {
    attributes: Vec<Vec<u8>>,
    /// The size and the alignment.
    shared_memory: Option<(u64, u64)>,
    /// The first values of the variables that the kernel uses.
    variables: BTreeMap<String, Vec<u8>>,
}

impl Image {
    /// The file must hold machine code for one architecture.
    pub fn read(file: &Path) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let beside = toolkit().nvcc().with_file_name("cuobjdump");
        let mut cuobjdump = Command::new(if beside.exists() { beside } else { "cuobjdump".into() });
        cuobjdump.args(["-xelf", "all"]).arg(file).current_dir(&folder).succeeds();
        let cubins = Vec::from_iter(std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()));
        assert_eq!(cubins.len(), 1, "the cubins in {}", file.display());
        Self { file: file.to_owned(), cubin: std::fs::read(&cubins[0]).unwrap() }
    }

    fn elf(&self) -> object::File<'_> {
        object::File::parse(&self.cubin[..]).unwrap()
    }

    #[track_caller]
    fn section(&self, prefix: &str, kernel: &str) -> &[u8] {
        let found = self.elf().section_by_name(&format!("{prefix}{kernel}")).map(|section| section.data().unwrap());
        found.unwrap_or_else(|| panic!("{} does not hold `{kernel}`", self.file.display()))
    }

    pub fn kernels(&self) -> Vec<String> {
        let elf = self.elf();
        let names = elf.sections().filter_map(|section| section.name().unwrap().strip_prefix(".nv.constant0."));
        names.map(str::to_owned).collect()
    }

    pub fn code(&self, kernel: &str) -> &[u8] {
        self.section(".text.", kernel)
    }

    /// The instructions as text, without the places in the table of variables' addresses, which neighbours move.
    pub fn listing(&self, kernel: &str) -> String {
        let mut listing = String::new();
        for (instruction, _) in machine_code(&self.file)[kernel].lines().filter_map(|line| line.split_once(';')) {
            listing += instruction.split_once("c[0x4]").map_or(instruction, |(before, _)| before);
            listing.push('\n');
        }
        listing
    }

    /// Each kernel's files and lines, with the address at which each starts. There are none without line information.
    pub fn lines(&self) -> BTreeMap<String, Vec<String>> {
        let mut all = BTreeMap::<String, Vec<String>>::new();
        if self.elf().section_by_name(".debug_line").is_none() {
            return all;
        }
        let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::write(&file, &self.cubin).unwrap();
        let beside = toolkit().nvcc().with_file_name("nvdisasm");
        let mut nvdisasm = Command::new(if beside.exists() { beside } else { "nvdisasm".into() });
        let listing = nvdisasm.args(["--print-code", "--print-line-info-inline"]).arg(file.path()).succeeds().stdout;
        let mut kernel = String::new();
        let mut announced = Vec::new();
        let mut place = String::new();
        for line in listing.lines().map(str::trim) {
            if let Some(name) = line.strip_prefix(".text.").and_then(|rest| rest.strip_suffix(':')) {
                kernel = name.to_owned();
            } else if line.starts_with("//## File") {
                announced.push(line);
            } else if line.starts_with("/*") {
                // nvdisasm names a place only where it changes, even from one kernel to the next.
                if !announced.is_empty() {
                    place = std::mem::take(&mut announced).join(" ");
                }
                all.entry(kernel.clone()).or_default().push(format!("{} {place}", line.split("*/").next().unwrap()));
            }
        }
        all
    }

    pub fn properties(&self, kernel: &str) -> Properties {
        let mut rest = self.section(".nv.info.", kernel);
        let mut attributes = Vec::new();
        while let [form, name, low, high, ..] = *rest {
            let length = if form == SIZED { usize::from(u16::from_le_bytes([low, high])) } else { 0 };
            let mut attribute = rest.split_off(..4 + length).unwrap().to_vec();
            if name == PARAMETER_BANK {
                attribute[4..8].fill(0);
            }
            attributes.push(attribute);
        }
        let elf = self.elf();
        let shared = elf.section_by_name(&format!(".nv.shared.{kernel}"));
        let mut variables = BTreeMap::new();
        for symbol in elf.symbols() {
            let Some(name) = used_variable(kernel).filter(|name| symbol.name().unwrap().contains(name)) else {
                continue;
            };
            let data = elf.section_by_index(symbol.section_index().unwrap()).unwrap().data().unwrap();
            variables.insert(name, data[symbol.address() as usize..][..symbol.size() as usize].to_vec());
        }
        Properties { attributes, shared_memory: shared.map(|section| (section.size(), section.align())), variables }
    }
}

/// The variable that a kernel uses, by the program's convention for names.
pub fn used_variable(kernel: &str) -> Option<String> {
    let (before, _) = kernel.split_once("_user")?;
    Some(format!("{}_data", before.rsplit(|letter: char| !letter.is_ascii_lowercase()).next()?))
}

/// A symbol without the module's id, which anonymous namespaces and internal names carry, and which depends on paths.
pub fn without_module_id(mut symbol: &str) -> String {
    let mut result = String::new();
    if let Some((before, rest)) = symbol.split_once("__nv_static_") {
        let (length, rest) = rest.split_once('_').unwrap();
        result += before;
        symbol = &rest[length.parse::<usize>().unwrap() + 1..];
    }
    while let Some(start) = ["_GLOBAL__N_", "_INTERNAL_"].iter().filter_map(|marker| symbol.find(marker)).min() {
        let before = symbol[..start].trim_end_matches(|digit: char| digit.is_ascii_digit());
        let length: usize = symbol[before.len()..start].parse().unwrap();
        result += before;
        result += "(module)";
        symbol = &symbol[start + length..];
    }
    result + symbol
}
