//! cicc, which compiles an architecture's preprocessed text to PTX, by way of lowered C.

use super::Toolset;
use super::folders::Folders;
use super::script::Target;
use crate::attempt::{Attempt, declined};
use cudagen_base::{files, search};
use cudagen_exec::{ActionResult, PureAction, WORKING_FOLDER};
use std::collections::HashMap;
use std::path::Path;

/// The file that the stub includes for its fatbin.
pub const FATBIN_FILE: &str = "unit.fatbin.c";
pub const MODULE_ID: &str = "id";
const STUB: &str = "unit.stub.c";
const LOWERED: &str = "unit.gpu";
const PTX: &str = "unit.ptx";
const LTO: &str = "unit.ltoir";

/// The files that the front end leaves for one architecture.
pub struct Intermediates {
    /// The device code, lowered to plain C.
    pub lowered: String,
    /// The host code that launches and registers the kernels.
    pub stub: String,
    pub ptx: String,
}

/// What one run gave.
pub struct FrontEnd {
    pub intermediates: Intermediates,
    /// The name that the compiler gave the source in its internal symbols.
    pub module_id: String,
    pub warnings: String,
    /// The intermediate code for link-time optimisation, which is empty unless that was asked for.
    pub lto: Vec<u8>,
}

/// The names by which the compiler knows a text, where it may not choose them itself.
#[derive(Clone, Copy, Default)]
pub struct Names<'a> {
    /// What internal symbols are named after.
    pub module_id: Option<&'a str>,
    /// The path that full debug information gives for the source.
    pub source: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// It stops once the text is checked and lowered, so the PTX is of no use.
    Lowering,
    Ptx,
}

/// `hidden` are the folders that the compiler need not see.
pub fn action(
    tools: &Toolset,
    target: &Target,
    text: String,
    hidden: &Folders,
    depth: Depth,
    names: Names,
) -> Attempt<PureAction<'static>> {
    let action = (tools.toolkit_action(&target.compile)?)
        .args((depth == Depth::Lowering).then(|| lowering_option(target)))
        .args(["--orig_src_file_name", names.source.unwrap_or("unit.cup"), "--orig_src_path_name", "unit"])
        .args(["--include_file_name", FATBIN_FILE]);
    let action = with_module_id(action, names.module_id)
        .args(["--gen_c_file_name", "unit.c"])
        .output("--module_id_file_name", MODULE_ID)
        .output("--stub_file_name", STUB)
        .output("--gen_device_file_name", LOWERED)
        .input("unit.cpp1.ii", hidden.hidden_in_text(text).into_bytes());
    Ok(match &target.lto_part {
        Some(_) if depth == Depth::Ptx && target.lacks_ptx() => action.output("-o", LTO),
        Some(_) if depth == Depth::Ptx => action.output("-o", PTX).output("-olto", LTO),
        _ => action.output("-o", PTX),
    })
}

/// Gives a front end its file [`MODULE_ID`], or has it write one.
pub fn with_module_id<'a>(action: PureAction<'a>, id: Option<&str>) -> PureAction<'a> {
    match id {
        Some(id) => action.unlisted_input(MODULE_ID, id.as_bytes().to_vec()),
        None => action.arg("--gen_module_id_file"),
    }
}

/// Early releases of CUDA 12 cannot stop after lowering, but take little longer if they do not optimise.
fn lowering_option(target: &Target) -> &'static str {
    let is_early = target.preprocess.has("-D__CUDACC_VER_MAJOR__=12")
        && (0..6).any(|minor| target.preprocess.has(&format!("-D__CUDACC_VER_MINOR__={minor}")));
    if is_early { "-O0" } else { "--device-syntax-only" }
}

impl FrontEnd {
    /// Puts back the folders that the [`action`] hid. `root` is the folder that the text's relative paths start at.
    pub fn read(mut result: ActionResult, hidden: &Folders, root: &Path) -> Attempt<Self> {
        let mut exact = |name| {
            let text = String::from_utf8(result.take(name)).map(with_plain_line_ends);
            text.map_err(|_| declined("the compiler wrote text that is not UTF-8"))
        };
        let stub = renumbered(&hidden.shown(&exact(STUB)?));
        let ptx = with_real_paths(exact(PTX)?, hidden, root);
        let lowered = hidden.shown(&with_plain_line_ends(files::text(result.take(LOWERED))));
        Ok(Self {
            intermediates: Intermediates { lowered, stub, ptx },
            module_id: files::text(result.take(MODULE_ID)),
            warnings: hidden.shown(&with_plain_line_ends(result.printed.clone())),
            lto: result.take(LTO),
        })
    }
}

/// The tools for Windows end their lines in two characters.
pub fn with_plain_line_ends(text: String) -> String {
    if cfg!(windows) { search::replace(&text, "\r\n", "\n") } else { text }
}

/// With line information, PTX names its sources in `.file` lines, by paths that start at the compiler's folder.
fn with_real_paths(ptx: String, hidden: &Folders, root: &Path) -> String {
    let start = format!("\"{WORKING_FOLDER}/");
    if !search::contains(&ptx, &start) {
        return ptx;
    }
    let mut result = String::with_capacity(ptx.len());
    for line in ptx.split_inclusive('\n') {
        match line.starts_with("\t.file").then(|| line.split_once(&start)).flatten() {
            Some((head, rest)) => result += &format!("{head}\"{}", root.join(hidden.shown(rest)).display()),
            None => result += line,
        }
    }
    result
}

/// Numbers a stub's temporaries (`__T7`) by their first use. The compiler's count includes those of the kernels.
fn renumbered(stub: &str) -> String {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut result = String::with_capacity(stub.len());
    let mut copied = 0;
    let mut numbers = HashMap::new();
    for (at, _) in stub.match_indices("__T").filter(|(at, _)| !stub[..*at].ends_with(is_word)) {
        let digits = stub[at + 3..].split(|character| !is_word(character)).next().unwrap_or_default();
        if digits.parse::<u64>().is_ok() {
            let next = numbers.len();
            result += &format!("{}{}", &stub[copied..at + 3], numbers.entry(digits).or_insert(next));
            copied = at + 3 + digits.len();
        }
    }
    result + &stub[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn temporaries_are_numbered_by_first_use() {
        assert_eq!(renumbered("f(__T9, __T4, __T9, x__T4, __T4x, __Tag)"), "f(__T0, __T1, __T0, x__T4, __T4x, __Tag)");
    }

    #[test]
    fn line_information_names_the_projects_own_files() {
        let ptx = format!("\t.file\t1 \"{WORKING_FOLDER}/sub/k.cu\"\n\t.file\t2 \"/usr/include/s.h\"\n");
        let real = with_real_paths(ptx, &Folders::default(), "/project".as_ref());
        assert_eq!(real, "\t.file\t1 \"/project/sub/k.cu\"\n\t.file\t2 \"/usr/include/s.h\"\n");
    }
}
