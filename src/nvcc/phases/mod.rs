//! Compiles device code in nvcc's own phases, each remembered for each architecture.
//!
//! Any step may give up, with `None` or an error; plain nvcc then does the work, and has the last
//! word on whether the source is wrong.

mod edits;
mod image;
mod preprocess;

use super::Nvcc;
use super::compile::Product;
use super::usage;
use crate::base::codec::Codec;
use crate::base::error::Result;
use crate::base::files;
use crate::codegen::{self, Interface, View};
use crate::config::Kind;
use crate::cpp::canonical;
use crate::exec::store::Key;
use crate::plan::{Plan, Source};
use preprocess::Unit;

/// Options that are known to mean the same when the phases run apart, by how they start.
const UNDERSTOOD: &[&str] = &[
    "-D",
    "-U",
    "-I",
    "-O",
    "-w",
    "-W",
    "-std",
    "-isystem",
    "-include",
    "-Xcompiler",
    "-Xptxas",
    "-Xfatbin",
    "-Xcudafe",
    "-ccbin",
    "-compiler-",
    "-ptxas-options",
    "-define-macro",
    "-undefine-macro",
    "-pre-include",
    "-system-include",
    "-expt-",
    "-extended-lambda",
    "-use_fast_math",
    "-ftz",
    "-prec-",
    "-fmad",
    "-maxrregcount",
    "-default-stream",
    "-diag-",
    "-disable-warnings",
    "-allow-unsupported-compiler",
    "-restrict",
    "-compress-mode",
    "-no-compress",
    "-x",
    "-m64",
    "-extra-device-vectorization",
    "-ftemplate-",
    "-resource-usage",
    "-res-usage",
    "-optimize",
    "-forward-unknown-to-host-compiler",
];

struct Job<'a> {
    nvcc: &'a Nvcc<'a>,
    plan: &'a Plan,
    source: &'a Source,
}

/// A whole source, compiled.
struct Whole {
    key: Key,
    image: Vec<u8>,
    /// With the line numbers of the canonical text, one for each unit.
    warnings: Vec<String>,
    interface: Vec<u8>,
    /// `None` where its kernels must stay in one image.
    contents: Option<edits::Contents>,
}

pub(super) fn can_build(nvcc: &Nvcc, plan: &Plan) -> bool {
    let session = nvcc.session;
    let flags = [&nvcc.all_flags[..], &session.machine.toolkit.arguments].concat();
    let is_understood = |flag: &String| {
        let flag = if flag.starts_with("--") { &flag[1..] } else { flag };
        !flag.starts_with('-') || UNDERSTOOD.iter().any(|start| flag.starts_with(start))
    };
    // Debug information is made of line numbers, and a device link reads the whole of each source.
    matches!(plan.module.kind, Kind::Fatbin | Kind::Ptx)
        && session.wrapper.is_none()
        && !plan.module.links_device_code()
        && session.profile.device_debug.is_none()
        && !session.machine.target.is_msvc()
        && crate::plan::flags::own_options(&flags).all(is_understood)
}

pub(super) fn build(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Option<Product>> {
    let job = Job { nvcc, plan, source };
    let Some(units) = job.preprocess()? else { return Ok(None) };
    let purpose = format!("{:?} {}", plan.module.kind, plan.is_described());
    let key = job.key("whole").with(purpose).with_all(&plan.gencode).with_all(units.iter().map(|unit| unit.key.hex()));

    let stored = job.stored(key);
    let patched = if stored.is_none() && plan.incremental { job.patch(&units, key) } else { None };
    let mut product = match patched {
        Some(product) => product,
        None => {
            let whole = stored.map_or_else(|| job.compile_whole(&units, key), Ok)?;
            if plan.incremental {
                job.start_from(&whole, &units);
            }
            Product {
                warnings: in_real_lines(&whole.warnings, &units),
                usage: usage::parse(&whole.warnings.join("\n"), false),
                output: whole.image,
                interface: whole.interface,
                ..Product::default()
            }
        }
    };
    for unit in units {
        product.warnings += &unit.warnings;
        product.watched.extend(unit.watched);
    }
    Ok(Some(product))
}

/// Milliseconds, guessed for a source that was never compiled. The preprocessing is not lost: it is cached.
pub(super) fn first_guess(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Option<u64> {
    Some(guess_time(&Job { nvcc, plan, source }.preprocess().ok()??.first()?.text))
}

/// From the amount of the project's own code, macros expanded. The toolkit's paths are absolute.
fn guess_time(text: &str) -> u64 {
    let own = text.split("\n# 1 \"").filter(|part| !part.starts_with('/'));
    1000 + own.map(|part| part.len() as u64).sum::<u64>() / 8
}

fn in_real_lines(warnings: &[String], units: &[Unit]) -> String {
    warnings.iter().zip(units).map(|(words, unit)| canonical::with_real_lines(words, &unit.lines) + "\n\n").collect()
}

impl Job<'_> {
    fn key(&self, step: &str) -> Key {
        self.nvcc.key(step).with(&self.source.path).with_all(&self.source.flags)
    }

    fn stored(&self, key: Key) -> Option<Whole> {
        let [image, interface, rest] = self.nvcc.session.store.get(key)?;
        let (warnings, contents) = Codec::from_bytes(&rest)?;
        Some(Whole { key, image, warnings, interface, contents })
    }

    fn compile_whole(&self, units: &[Unit], key: Key) -> Result<Whole> {
        let texts: Vec<_> = units.iter().map(|unit| (unit.arch, unit.text.as_str())).collect();
        let (image, fronts) = self.image(&texts, "the whole file", &|ptx| Some(ptx.to_owned()))?;
        let views = units.iter().zip(&fronts).map(|(unit, front)| View {
            arch: unit.arch,
            preprocessed: &unit.text,
            lowered: &front.lowered,
            stub: &front.stub,
            ptx: &front.ptx,
        });
        let views: Vec<_> = views.collect();
        let interface = if self.plan.is_described() {
            codegen::describe_device(self.nvcc, self.source, &views)?
        } else {
            Interface::default()
        };
        let (interface, contents) = (interface.to_bytes(), edits::Contents::of(&fronts));
        let warnings: Vec<_> = fronts.into_iter().map(|front| front.warnings).collect();
        let rest = (warnings, contents);
        self.nvcc.session.store.put(key, &[&image, &interface, &rest.to_bytes()]);
        let (warnings, contents) = rest;
        Ok(Whole { key, image, warnings, interface, contents })
    }
}

/// Exactly the bytes that a compiler wrote, or `None`.
fn exact_text(path: &std::path::Path) -> Result<Option<String>> {
    Ok(String::from_utf8(files::read(path)?).ok())
}
