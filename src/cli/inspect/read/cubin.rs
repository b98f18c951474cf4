//! Reads each kernel's resources from machine code, which is an ELF file with NVIDIA's attributes.

use super::{damaged, number};
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, Capability, Features};
use cudagen_config::toolchain::Version;
use object::LittleEndian as LE;
use object::elf::{EM_CUDA, ET_REL, FileHeader64, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use std::collections::{BTreeSet, HashMap};

/// The bit of a symbol's `st_other` which says that the host can launch it.
const ENTRY: u8 = 0x10;

const MAX_THREADS: u8 = 0x05;
const IS_SPECIFIC: u8 = 0x09;
const REQUIRED_THREADS: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const REGISTERS: u8 = 0x2f;
const TOOLKIT: u8 = 0x37;
const BARRIERS: u8 = 0x4c;
const ANNOTATIONS: u8 = 0x55;

/// The first that is known to mark the instructions which spill.
const MARKS_SPILLS: Version = Version::new(12, 6);

pub(crate) struct Cubin {
    /// Whether the code still has to go through a device link.
    pub relocatable: bool,
    pub toolkit: Option<Version>,
    pub kernels: Vec<(String, Resources)>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct Resources {
    pub registers: u32,
    pub shared_bytes: u64,
    /// The `__constant__` data of its image.
    pub constant_bytes: u64,
    pub stack_bytes: u64,
    /// Stores and loads together. `None` where there is a stack, and the code does not say what for.
    pub spill_bytes: Option<u64>,
    pub barriers: u32,
    /// The limit that `__launch_bounds__` sets.
    pub max_threads: Option<u32>,
    /// The size that `__block_size__` sets.
    #[serde(skip)]
    pub required_threads: Option<u32>,
}

pub(super) fn is_one(header: &[u8]) -> bool {
    FileHeader64::<LE>::parse(header).is_ok_and(|header| header.e_machine(LE) == EM_CUDA)
}

/// The architecture of a cubin that no fatbin describes. Nothing in it tells `100f` from `100`, and both run on the same GPUs.
pub(super) fn arch(bytes: &[u8]) -> Arch {
    let flags = number(bytes, 48, 4) as u32;
    let (capability, flag) = if number(bytes, 8, 1) >= 8 { (flags >> 8 & 0xff, 0x8) } else { (flags & 0xff, 0x800) };
    let noted = || {
        let sections = FileHeader64::<LE>::parse(bytes).ok()?.sections(LE, bytes).ok()?;
        let data = sections.section_by_name(LE, b".nv.compat")?.1.data(LE, bytes).ok()?;
        attributes(data).find(|(name, _)| *name == IS_SPECIFIC).map(|(_, value)| number(value, 0, 1) == 1)
    };
    let features = if noted().unwrap_or(flags & flag != 0) { Features::Specific } else { Features::Plain };
    Arch { capability: Capability::from_number(capability), features }
}

/// Each is a format, a name, and two bytes: the value, or in format 4 its length.
fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let head = rest.split_off(..4)?;
        Some((head[1], if head[0] == 4 { rest.split_off(..number(head, 2, 2) as usize)? } else { &head[2..] }))
    })
}

pub(crate) fn parse(bytes: &[u8], capability: Capability) -> Result<Cubin> {
    read(bytes, capability).map_err(|error| damaged(format_args!("in the machine code for {capability}: {error}")))
}

fn read(bytes: &[u8], capability: Capability) -> object::Result<Cubin> {
    let header = FileHeader64::<LE>::parse(bytes)?;
    let sections = header.sections(LE, bytes)?;
    let symbols = sections.symbols(LE, bytes, object::elf::SHT_SYMTAB)?;
    let by_name = sections.iter().map(|section| Ok((sections.section_name(LE, section)?, section)));
    let by_name = by_name.collect::<object::Result<HashMap<_, _>>>()?;
    let section = |prefix: &str, name: &[u8]| by_name.get(&[prefix.as_bytes(), name].concat()[..]);
    let data = |prefix, name| section(prefix, name).map_or(Ok(&[][..]), |found| found.data(LE, bytes));
    let size = |prefix, name| section(prefix, name).map_or(0, |found| found.sh_size(LE));
    let by_symbol: HashMap<_, _> = attributes(data(".nv.info", b"")?)
        .map(|(name, value)| ((name, number(value, 0, 4) as usize), number(value, 4, 4) as u32))
        .collect();

    // Old toolkits put their release where the ELF version belongs.
    let release = |number: u64| (number >= 50).then(|| Version::new(number as u32 / 10, number as u32 % 10));
    let relocatable = header.e_type(LE) == ET_REL;
    let mut cubin = Cubin { relocatable, toolkit: release(header.e_version(LE).into()), kernels: Vec::new() };
    let mut seen = BTreeSet::new();
    for (index, symbol) in
        symbols.enumerate().filter(|(_, symbol)| symbol.st_type() == STT_FUNC && symbol.st_other().0 & ENTRY != 0)
    {
        let name = symbols.symbol_name(LE, symbol)?;
        let Some(code) = section(".text.", name) else { continue };
        if !seen.insert(name) {
            continue;
        }
        let own: Vec<_> = attributes(data(".nv.info.", name)?).collect();
        let own_value = |wanted| own.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value);
        let figure = |name| by_symbol.get(&(name, index.0)).copied().filter(|figure| *figure != u32::MAX);
        cubin.toolkit = own_value(TOOLKIT).and_then(|value| release(number(value, 0, 4))).or(cubin.toolkit);

        let stack_bytes = figure(STACK_SIZE).or(figure(FRAME_SIZE)).unwrap_or(0).into();
        let marks = own.iter().filter(|(name, _)| *name == ANNOTATIONS).map(|(_, value)| *value);
        let is_marked =
            capability.major >= 7 && (marks.clone().next().is_some() || cubin.toolkit >= Some(MARKS_SPILLS));
        let spill_bytes =
            if is_marked { Some(spill_bytes(marks, code.data(LE, bytes)?)) } else { (stack_bytes == 0).then_some(0) };
        // From 9.0 on, linked code counts in what the driver reserves.
        let reserved = if capability.major >= 9 && !relocatable { 1024 } else { 0 };
        let threads = |value| [0, 4, 8].iter().fold(1u32, |all, at| all.saturating_mul(number(value, *at, 4) as u32));
        let resources = Resources {
            registers: figure(REGISTERS).unwrap_or(code.sh_info(LE) >> 24),
            shared_bytes: size(".nv.shared.", name).saturating_sub(reserved),
            constant_bytes: size(".nv.constant3", b""),
            stack_bytes,
            spill_bytes,
            barriers: own_value(BARRIERS).map_or(code.sh_flags(LE).0 >> 20 & 0x1f, |value| number(value, 0, 1)) as u32,
            max_threads: own_value(MAX_THREADS).or(own_value(REQUIRED_THREADS)).map(threads),
            required_threads: own_value(REQUIRED_THREADS).map(threads),
        };
        cubin.kernels.push((String::from_utf8_lossy(name).into_owned(), resources));
    }
    Ok(cubin)
}

/// Adds up the widths of the marked local stores and loads, which gives ptxas' own figure.
fn spill_bytes<'a>(annotations: impl Iterator<Item = &'a [u8]>, code: &[u8]) -> u64 {
    const SPILL: u64 = 1;
    const STORE: u64 = 0x387;
    const LOAD: u64 = 0x983;
    let marks = annotations.flat_map(|list| list.chunks_exact(8)).filter(|mark| number(mark, 0, 4) == SPILL);
    let places: BTreeSet<_> = marks.map(|mark| number(mark, 4, 4) as usize).collect();
    let moves = places.into_iter().filter(|at| matches!(number(code, *at, 2) & 0xfff, STORE | LOAD));
    moves.map(|at| [1, 1, 2, 2, 4, 8, 16, 16][(number(code, at + 9, 1) >> 1 & 7) as usize]).sum()
}
