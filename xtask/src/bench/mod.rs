//! `cargo xtask bench`: cudagen and its peers side by side, with the same number of jobs.

mod bundle;
mod cluster;
mod contenders;
mod cores;
mod coverage;
mod growth;
mod measure;
mod ninja;
mod overhead;
mod packs;
mod projects;
mod race;
mod remote;
mod request;
mod settings;
mod sources;
mod unchanged;
mod windows;

use crate::setup::Workspace;
use anyhow::{Context, Result};
use bundle::Bundle;
pub use bundle::pack;
use contenders::Contenders;
use request::{Request, Selection};

const USAGE: &str = "usage: cargo xtask bench [PART[/CASE,…]]… [OPTION]…
Parts that run by default, with their cases:
  candle/cold,clean,release,comment,launcher,kernel,fixup,helper
  ggml/cold,clean,release,comment,helper
  fatbin/cold,clean,comment,kernel,constexpr
  ptx  architectures  overhead  growth  packs
A part that runs only if it is named, under Wine:
  windows
Parts that also run from `cargo xtask bench-bundle`:
  settings/rdc,lineinfo,release
  exec/candle,ggml,pytorch         (the last needs PyTorch, and runs only if it is named)
  remote/cache,execute,silent      (`cache` needs MinIO, so it does not run from a bundle)
  remote/memory,cores,cluster      (these need many cores, and run only if they are named)
  cores/corpus,mmq
  coverage/candle,mistralrs,ggml
  sources/static-144,static-1440   (or KIND-COUNT, with the kind static, fatbin or ptx)
Options:
  --all-sources                    build all the sources of candle and ggml instead of a sample
  --sample=FILE,…                  build only the sources with these file names
  --peers=sccache,ccache,split-compile
                                   also time Ninja with these";

#[derive(Clone, Copy)]
enum Part {
    Fixed(fn(&Contenders) -> Result<()>),
    /// Runs only if it is named.
    Optional(fn(&Contenders) -> Result<()>),
    /// Runs Cargo beside Ninja, through a series of changes.
    Race(race::Plan),
    /// Runs a compiled build script, and needs no Cargo.
    Bundled(fn(&Bundle, &Selection) -> Result<()>),
}

const PARTS: &[(&str, Part)] = &[
    ("candle", Part::Race(race::CANDLE)),
    ("ggml", Part::Race(race::GGML)),
    ("fatbin", Part::Race(race::FATBIN)),
    ("ptx", Part::Race(race::PTX)),
    ("architectures", Part::Race(race::ARCHITECTURES)),
    ("overhead", Part::Fixed(overhead::run)),
    ("growth", Part::Fixed(growth::run)),
    ("packs", Part::Fixed(packs::run)),
    ("windows", Part::Optional(windows::run)),
    ("settings", Part::Bundled(settings::run)),
    ("exec", Part::Bundled(unchanged::run)),
    ("remote", Part::Bundled(remote::run)),
    ("cores", Part::Bundled(cores::run)),
    ("coverage", Part::Bundled(coverage::run)),
    ("sources", Part::Bundled(sources::run)),
];

pub fn run(words: &[&str]) -> Result<()> {
    if words.contains(&"--help") {
        println!("{USAGE}");
        return Ok(());
    }
    let request = Request::parse(words)?;
    let bundled = bundle::workspace_around_this_program()?;
    let is_bundled = bundled.is_some();
    let parts = PARTS.iter().filter(|(_, part)| !is_bundled || matches!(part, Part::Bundled(_)));
    let defaults = parts.clone().filter(|(_, part)| is_bundled || matches!(part, Part::Fixed(_) | Part::Race(_)));
    let mut chosen = Vec::new();
    for selection in request.selections(defaults.map(|(name, _)| *name)) {
        let found = parts.clone().find(|(name, _)| *name == selection.part);
        let (_, part) = found.with_context(|| format!("there is no part `{}` here\n{USAGE}", selection.part))?;
        if let Part::Race(plan) = part {
            plan.cases(&selection)?;
        }
        chosen.push((*part, selection));
    }

    let workspace = bundled.map_or_else(Workspace::prepare, Ok)?;
    if !is_bundled {
        workspace.use_tested_toolkit()?;
    }
    workspace.sh.set_var("CUDAGEN_ARCH", ninja::ARCHITECTURE);
    for (part, selection) in chosen {
        match part {
            Part::Fixed(run) | Part::Optional(run) => run(&Contenders::new(&workspace)?)?,
            Part::Race(plan) => plan.run(&Contenders::new(&workspace)?, &selection)?,
            Part::Bundled(run) if is_bundled => run(&Bundle::at(&workspace, &workspace.root), &selection)?,
            Part::Bundled(run) => run(&Bundle::assemble(&workspace)?, &selection)?,
        }
    }
    Ok(())
}
