//! Writes COFF objects that hold no code, and only tell the linker something.

use crate::elf::write::Machine;
use object::pe::{self, ImageAuxSymbolWeak, ImageFileHeader, ImageSectionHeader, ImageSymbol};
use object::{LittleEndian as LE, U16, U32, pod};

/// An object that gives the linker options, such as `/INCLUDE:name`.
pub fn options(machine: Machine, text: &str) -> Vec<u8> {
    object(machine, text, &[], "")
}

/// An object that has a name stand for another symbol, unless something else defines that name.
///
/// Two such objects for one name are an error, so each must be a member of an archive that is not linked whole.
pub fn alias(machine: Machine, name: &str, target: &str) -> Vec<u8> {
    let symbol = |place: usize, storage_class, number_of_aux_symbols| ImageSymbol {
        name: ((4 + place as u64) << 32).to_le_bytes(),
        value: U32::default(),
        section_number: U16::default(),
        typ: U16::default(),
        storage_class,
        number_of_aux_symbols,
    };
    let fallback = ImageAuxSymbolWeak {
        weak_default_sym_index: U32::default(),
        weak_search_type: U32::new(LE, pe::IMAGE_WEAK_EXTERN_SEARCH_ALIAS),
    };
    let mut symbols = pod::bytes_of(&symbol(0, pe::IMAGE_SYM_CLASS_EXTERNAL, 0)).to_vec();
    symbols.extend(pod::bytes_of(&symbol(target.len() + 1, pe::IMAGE_SYM_CLASS_WEAK_EXTERNAL, 1)));
    symbols.extend(pod::bytes_of(&fallback));
    symbols.resize(3 * size_of::<ImageSymbol>(), 0);
    object(machine, "", &symbols, &format!("{target}\0{name}\0"))
}

fn object(machine: Machine, options: &str, symbols: &[u8], names: &str) -> Vec<u8> {
    let start = size_of::<ImageFileHeader>() + size_of::<ImageSectionHeader>();
    let machine = match machine {
        Machine::X86_64 => pe::IMAGE_FILE_MACHINE_AMD64,
        Machine::Aarch64 => pe::IMAGE_FILE_MACHINE_ARM64,
    };
    let header = ImageFileHeader {
        machine: U16::new(LE, machine),
        number_of_sections: U16::new(LE, 1),
        time_date_stamp: U32::default(),
        pointer_to_symbol_table: U32::new(LE, (start + options.len()) as u32),
        number_of_symbols: U32::new(LE, (symbols.len() / size_of::<ImageSymbol>()) as u32),
        size_of_optional_header: U16::default(),
        characteristics: U16::default(),
    };
    let section = ImageSectionHeader {
        name: *b".drectve",
        size_of_raw_data: U32::new(LE, options.len() as u32),
        pointer_to_raw_data: U32::new(LE, if options.is_empty() { 0 } else { start as u32 }),
        characteristics: U32::new(LE, pe::IMAGE_SCN_LNK_INFO | pe::IMAGE_SCN_LNK_REMOVE),
        ..Default::default()
    };
    let size = (4 + names.len() as u32).to_le_bytes();
    [pod::bytes_of(&header), pod::bytes_of(&section), options.as_bytes(), symbols, &size, names.as_bytes()].concat()
}
