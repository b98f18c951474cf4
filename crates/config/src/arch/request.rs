//! What the user asked for: the grammar of architecture lists, and which setting wins.

use super::{Arch, Capability, names};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::nearest;

const GRAMMAR: &str = "use entries such as 86, 8.6, sm_86, 90a, 100f, 86-real, 86-virtual, compute_86, 8.6+PTX, \
                       hopper, rtx4090, native, auto, portable, all or all-major, separated by `;`, `,` or spaces";

/// Which images an entry asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Images {
    /// Machine code, and PTX too if this turns out to be the highest entry.
    Code,
    CodeOnly,
    PtxOnly,
    Both,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    One(Arch),
    Named(String, Vec<Capability>),
    Native,
    Auto,
    Portable,
    All,
    AllMajor,
}

/// What a bare number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Machine code.
    Cudagen,
    /// Machine code and PTX.
    Cmake,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub(super) entries: Vec<(Subject, Images)>,
    pub(super) origin: String,
}

impl Request {
    /// The first that is set: the command line, the variables, the project, `auto`.
    pub fn choose(env: &Environment, flag: Option<&Self>, project: Option<&str>) -> Result<Self> {
        let variables =
            [("CUDAGEN_ARCH", Dialect::Cudagen), ("CUDAARCHS", Dialect::Cmake), ("CUDA_COMPUTE_CAP", Dialect::Cudagen)];
        // The project's list is checked even when overridden, so that a typo shows on every machine.
        let project = project.map(|text| Self::parse(text, Dialect::Cudagen, "the project's `arch`")).transpose()?;
        if let Some(flag) = flag {
            return Ok(flag.clone());
        }
        for (name, dialect) in variables {
            if let Some(text) = env.get(name) {
                return Self::parse(&text, dialect, name);
            }
        }
        project.map_or_else(|| Self::parse("auto", Dialect::Cudagen, "the default"), Ok)
    }

    /// Whether the choice is left to the machine's GPUs, with a portable list where there are none.
    pub fn is_auto(&self) -> bool {
        self.entries.iter().all(|(subject, _)| *subject == Subject::Auto)
    }

    pub fn parse(text: &str, dialect: Dialect, origin: &str) -> Result<Self> {
        let words = text.split(|c: char| c == ';' || c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
        let entries = words.map(|word| entry(word, dialect).ok_or_else(|| unknown(word, origin)));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        if entries.is_empty() {
            return Err(Error::new(ErrorKind::Architecture, format!("{origin} names no architecture")).fix(GRAMMAR));
        }
        Ok(Self { entries, origin: origin.to_owned() })
    }
}

/// The capabilities that one number, family or product stands for, spelled as on its box if need be.
pub fn capabilities(text: &str, origin: &str) -> Result<Vec<Capability>> {
    let lower = text.to_lowercase();
    let word: String = lower.split_whitespace().filter(|word| !["nvidia", "geforce", "tesla"].contains(word)).collect();
    match entry(&word, Dialect::Cudagen) {
        Some((Subject::One(arch), _)) => Ok(vec![arch.capability]),
        Some((Subject::Named(_, members), _)) => Ok(members),
        _ => {
            let cards = ["rtx3060", "rtx3080", "rtx3090", "rtx4060", "rtx4080", "rtx4090", "rtx5080", "rtx5090"];
            let guess = nearest(&word, names::known().chain(cards))
                .map(|name| format!("did you mean `{name}`? Otherwise "))
                .unwrap_or_default();
            Err(Error::new(ErrorKind::Architecture, format!("`{text}` in {origin} is not a GPU that cudagen knows"))
                .fix(format!(
                    "{guess}give its compute capability, such as 8.6; a product, such as rtx4090 or h100; or native"
                )))
        }
    }
}

fn entry(word: &str, dialect: Dialect) -> Option<(Subject, Images)> {
    let word = word.to_ascii_lowercase();
    let endings = [("-real", Images::CodeOnly), ("-virtual", Images::PtxOnly), ("+ptx", Images::Both)];
    let ending = endings.iter().find_map(|(text, images)| Some((word.strip_suffix(text)?, Some(*images))));
    let (stem, asked) = ending.unwrap_or((&word, None));

    if let Some(number) = stem.strip_prefix("compute_") {
        let arch = Arch::parse(number).filter(|_| matches!(asked, None | Some(Images::PtxOnly)))?;
        return Some((Subject::One(arch), Images::PtxOnly));
    }
    let subject = match stem {
        "native" => Subject::Native,
        "auto" => Subject::Auto,
        "portable" => Subject::Portable,
        "all" => Subject::All,
        "all-major" => Subject::AllMajor,
        _ => match Arch::parse(stem.strip_prefix("sm_").or(stem.strip_prefix("sm")).unwrap_or(stem)) {
            Some(arch) => Subject::One(arch),
            None => Subject::Named(stem.to_owned(), names::lookup(stem)?),
        },
    };
    let bare_number = stem.starts_with(|c: char| c.is_ascii_digit());
    let default = if dialect == Dialect::Cmake && bare_number { Images::Both } else { Images::Code };
    Some((subject, asked.unwrap_or(default)))
}

fn unknown(word: &str, origin: &str) -> Error {
    let known = ["native", "auto", "portable", "all", "all-major"].into_iter().chain(names::known());
    let guess = nearest(word, known).filter(|_| word.starts_with(char::is_alphabetic));
    let guess = guess.map(|name| format!("did you mean `{name}`? Otherwise ")).unwrap_or_default();
    Error::new(ErrorKind::Architecture, format!("`{word}` in {origin} is not an architecture"))
        .fix(format!("{guess}{GRAMMAR}"))
}
