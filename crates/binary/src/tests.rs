use super::archive::{self, Writer};
use super::coff::{self, Coff};
use super::elf::edit::{self, Editor};
use super::elf::write::{Machine, Object};
use super::elf::{self, Elf};
use super::relocatable;
use object::read::archive::ArchiveFile;
use std::borrow::Cow;

fn jump(name: &str) -> Vec<u8> {
    let mut object = Object::new(Machine::X86_64);
    object.define_jump(name, "elsewhere");
    object.finish()
}

fn offered(object: &[u8]) -> Vec<&str> {
    Elf::parse(object).unwrap().symbols.iter().filter(|symbol| symbol.is_offered()).map(|symbol| symbol.name).collect()
}

#[test]
fn an_edited_object_has_its_new_names_in_their_old_places() {
    let original = jump("run");
    let parsed = Elf::parse(&original).unwrap();
    let mut editor = Editor::new(&parsed).unwrap();
    editor.add_alias(1, true);
    editor.rename(1, "run.1");
    editor.add_anchor("anchor");
    let edited = editor.finish().unwrap();
    assert_eq!(offered(&edited), ["run.1", "run", "anchor"]);
    let edited = Elf::parse(&edited).unwrap();
    let homes = edited.definitions().map(|(symbol, section)| (symbol.name, section.name));
    assert_eq!(Vec::from_iter(homes), [("run.1", ".text.cudagen"), ("run", ".text.cudagen")]);
    assert_ne!(edited.fingerprint(), parsed.fingerprint());
}

#[test]
fn only_a_section_that_exists_is_replaced() {
    let mut object = jump("run");
    assert_eq!(edit::replace_section(&mut object, ".text", b"new"), None);
    assert_eq!(object, jump("run"));
    assert_eq!(edit::replace_section(&mut object, ".text.cudagen", b"new"), Some(5));
    assert_eq!(Elf::parse(&object).unwrap().definitions().next().unwrap().1.content, b"new");
}

#[test]
fn an_object_that_lost_its_end_is_not_read() {
    let object = jump("run");
    assert_eq!(elf::declared_length(&object[..64]), Some(object.len() as u64));
    assert!((0..object.len()).all(|length| Elf::parse(&object[..length]).is_none()));
}

#[test]
fn a_written_archive_keeps_its_names_and_leads_each_symbol_to_its_member() {
    let names: [&[u8]; 3] = [b"a_name_beyond_the_header.o", b"short one.o", "é/b.o".as_bytes()];
    let symbols = ["first", "second", "third"];
    // An odd length needs padding.
    let objects = symbols.map(|name| [jump(name), vec![0]].concat());
    let mut bytes = Vec::new();
    Writer::new(&names, &|place| Some(Cow::from(&objects[place]))).unwrap().write_to(&mut bytes).unwrap();

    let members = archive::members(&bytes).unwrap();
    assert_eq!(Vec::from_iter(members.iter().map(|member| member.name)), names);
    assert_eq!(Vec::from_iter(members.iter().map(|member| member.content)), objects);
    let parsed = ArchiveFile::parse(&*bytes).unwrap();
    let homes =
        parsed.symbols().unwrap().unwrap().map(|symbol| parsed.member(symbol.unwrap().offset()).unwrap().name());
    assert_eq!(Vec::from_iter(homes), names);
    assert!(archive::members(&bytes[..80]).is_none());

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    assert_eq!(archive::symbols(file.path()), symbols);
    assert_eq!(archive::thin_members(file.path()), None);
}

#[cfg(target_os = "linux")]
#[test]
fn a_thin_archive_is_given_its_members() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("one.o"), jump("run")).unwrap();
    let made = std::process::Command::new("ar").args(["crsT", "thin.a", "one.o"]).current_dir(&folder).status();
    assert!(made.unwrap().success());
    let path = folder.path().join("thin.a");
    assert_eq!(archive::thin_members(&path), Some(vec![folder.path().join("one.o")]));
    assert_eq!(archive::symbols(&path), ["run"]);
    assert_eq!(offered(archive::members(&archive::read(&path).unwrap()).unwrap()[0].content), ["run"]);
}

const FOR_WINDOWS: &[u8] = include_bytes!("../../../tests/fixtures/fuzz/coff/twin.obj");

#[test]
fn a_coff_object_tells_its_kinds_of_definitions_apart() {
    let object = Coff::parse(FOR_WINDOWS).unwrap();
    let kind =
        |name| object.definitions().into_iter().find(|one| one.name == name).map(|one| (one.is_strong, one.is_code));
    let kinds = ["?start@@YAHXZ", "?inlined@@YAHXZ", "?blob@@3QBDB", "constructed"].map(kind);
    assert_eq!(kinds, [Some((true, true)), Some((false, true)), Some((true, false)), None]);
    assert!(object.has_own_constructor() && object.named_to_linker() == ["kept"]);
}

#[test]
fn an_edited_coff_object_has_its_new_names_and_content() {
    let suffix = |name: &str| (name == "?start@@YAHXZ").then_some(".1");
    let mut edited = Coff::parse(FOR_WINDOWS).unwrap().renamed(&suffix, Some("anchor")).unwrap();
    assert_eq!(relocatable::replace_section(&mut edited, ".blob", b"longer"), Some(4));
    assert_eq!(&edited[relocatable::section_range(&edited, ".blob").unwrap()], b"longer");
    assert_ne!(edited[4..8], FOR_WINDOWS[4..8], "the date must change with the content");
    let mut names = Coff::parse(&edited).unwrap().offered();
    names.sort();
    assert_eq!(names, ["?blob@@3QBDB", "?inlined@@YAHXZ", "?start@@YAHXZ.1", "anchor", "kept"]);
    assert_eq!(Coff::parse(&coff::write::alias(Machine::X86_64, "plain", "plain.1")).unwrap().offered(), ["plain"]);
}
