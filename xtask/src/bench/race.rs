//! A whole `cargo build` beside Ninja, cold and then after each of a series of changes.

use super::contenders::Contenders;
use super::measure::{seconds, seconds_and_output};
use super::ninja::{ARCHITECTURE, Ninja, print_heading, print_row};
use super::projects::{self, Project, Recipe};
use super::request::Selection;
use super::request::Tool;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::Path;
use xshell::Shell;

const COLD_GOAL: f64 = 1.05;
/// Names the work of a cold build, for the changes after which Ninja repeats it.
const EVERYTHING: &str = "everything";
/// candle has no header that all its sources include, so each copy gets this one.
const CANDLE_HEADER: &str = "candle/shared.cuh";
pub const GGML_HEADER: &str = "ggml/src/ggml-cuda/common.cuh";
pub const COMMENT: Edit = Edit::Append("// a comment\n");
pub const HELPER: Edit = Edit::Append("inline int host_only_helper(int n) { return n + 1; }\n");
pub const NAP: &str = "__nanosleep(1);";
const QUANTIZED: &str = "candle/quantized.cu";
const CORPUS_HEADER: &str = "candle/cuda_utils.cuh";
pub const MMVQ: &str = "candle/mmvq_gguf.cu";

pub const CANDLE: Plan = Plan {
    project: Project::Candle,
    architectures: ARCHITECTURE,
    cases: &[
        Case { name: "clean", goal: None, work: EVERYTHING, change: Change::Clean },
        Case { name: "release", goal: Some(0.25), work: EVERYTHING, change: Change::Release },
        Case { name: "comment", goal: Some(0.10), work: EVERYTHING, change: Change::Edit(CANDLE_HEADER, COMMENT) },
        Case {
            name: "launcher",
            goal: Some(0.20),
            work: MMVQ,
            change: Change::Edit(
                MMVQ,
                Edit::InBody("void launch_mmvq_gguf_quantize_q8_1_f32(", "if (!num_rows) return;"),
            ),
        },
        Case {
            name: "kernel",
            goal: Some(0.15),
            work: MMVQ,
            change: Change::Edit(MMVQ, Edit::InBody("\nmmvq_gguf_quantize_q8_1_f32(", NAP)),
        },
        Case {
            name: "fixup",
            goal: Some(0.20),
            work: "the mmq sources",
            change: Change::Edit("candle/mmq_gguf/mmq_gguf.cuh", Edit::InBody("void mul_mat_q_stream_k_fixup(", NAP)),
        },
        Case { name: "helper", goal: Some(0.25), work: EVERYTHING, change: Change::Edit(CANDLE_HEADER, HELPER) },
    ],
};

pub const GGML: Plan = Plan {
    project: Project::Ggml,
    architectures: ARCHITECTURE,
    cases: &[
        Case { name: "clean", goal: Some(0.05), work: EVERYTHING, change: Change::Clean },
        Case { name: "release", goal: Some(0.05), work: EVERYTHING, change: Change::Release },
        Case { name: "comment", goal: Some(0.10), work: GGML_HEADER, change: Change::Edit(GGML_HEADER, COMMENT) },
        Case { name: "helper", goal: Some(0.50), work: GGML_HEADER, change: Change::Edit(GGML_HEADER, HELPER) },
    ],
};

pub const FATBIN: Plan = Plan {
    project: Project::Corpus("fatbin"),
    architectures: ARCHITECTURE,
    cases: &[
        Case { name: "clean", goal: Some(0.10), work: EVERYTHING, change: Change::Clean },
        Case { name: "comment", goal: Some(0.15), work: CORPUS_HEADER, change: Change::Edit(CORPUS_HEADER, COMMENT) },
        Case {
            name: "kernel",
            goal: Some(0.10),
            work: QUANTIZED,
            change: Change::Edit(QUANTIZED, Edit::InBody("void mul_mat_vec_q4_K_q8_1_cuda2(", NAP)),
        },
        Case {
            name: "constexpr",
            goal: Some(0.15),
            work: QUANTIZED,
            change: Change::Edit(QUANTIZED, Edit::Replace("constexpr unsigned NAP = 1", "constexpr unsigned NAP = 2")),
        },
    ],
};

pub const PTX: Plan = Plan { project: Project::Corpus("ptx"), architectures: ARCHITECTURE, cases: &[] };

pub const ARCHITECTURES: Plan = Plan { architectures: "80;86;89;90", cases: &[], ..FATBIN };

#[derive(Clone, Copy)]
pub struct Plan {
    project: Project,
    architectures: &'static str,
    /// What follows the cold build, in order.
    cases: &'static [Case],
}

pub struct Case {
    name: &'static str,
    /// The highest ratio to the baseline that the project aims for.
    goal: Option<f64>,
    /// What Ninja rebuilds. A tool without a cache is timed once for all the cases that name the same work.
    work: &'static str,
    change: Change,
}

enum Change {
    Clean,
    Release,
    Edit(&'static str, Edit),
}

pub enum Edit {
    Prepend(&'static str),
    Append(&'static str),
    /// Puts a statement first in the body that follows this text.
    InBody(&'static str, &'static str),
    Replace(&'static str, &'static str),
}

impl Edit {
    fn applied_to(&self, text: &str) -> Result<String> {
        match *self {
            Self::Prepend(lines) => Ok(format!("{lines}{text}")),
            Self::Append(lines) => Ok(format!("{text}{lines}")),
            Self::InBody(head, statement) => {
                let (before, rest) = text.split_at(text.find(head).with_context(|| format!("there is no `{head}`"))?);
                Ok(before.to_owned() + &rest.replacen('{', &format!("{{ {statement}"), 1))
            }
            Self::Replace(old, new) => {
                ensure!(text.contains(old), "there is no `{old}`");
                Ok(text.replace(old, new))
            }
        }
    }

    pub fn apply(&self, sh: &Shell, file: &Path) -> Result<()> {
        Ok(sh.write_file(file, self.applied_to(&sh.read_file(file)?)?)?)
    }
}

impl Plan {
    pub fn cases(&self, selection: &Selection) -> Result<Vec<&'static Case>> {
        let known = Vec::from_iter(["cold"].into_iter().chain(self.cases.iter().map(|case| case.name)));
        let names = selection.cases_among(&known)?;
        Ok(self.cases.iter().filter(|case| names.contains(&case.name)).collect())
    }

    pub fn run(&self, all: &Contenders, selection: &Selection) -> Result<()> {
        let workspace = all.workspace;
        let sh = &all.workspace.sh;
        let _architectures = sh.push_env("CUDAGEN_ARCH", self.architectures);
        let part = selection.part;
        let cases = self.cases(selection)?;
        let fetched = all.folder.join("fetched");
        let copy = all.folder.join("race/native");
        projects::fetch(workspace, &[self.project], &fetched)?;
        let recipe = self.project.copy(sh, &fetched, &copy, &selection.request.sample)?;
        self.adapt(sh, &copy, &recipe)?;
        // An edit that cannot be made should not wait for the cold builds to say so.
        for case in &cases {
            if let Change::Edit(file, edit) = &case.change {
                edit.applied_to(&sh.read_file(copy.join(file))?)?;
            }
        }

        let package = format!("bench-{part}");
        all.write_crate(
            "race",
            &package,
            &recipe.module(),
            "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/k.rs\"));",
        )?;
        let has_release = cases.iter().any(|case| matches!(case.change, Change::Release));
        for profile in ["dev"].into_iter().chain(has_release.then_some("release")) {
            seconds(all.cargo("race", &format!("clean --package {package} --profile {profile}")))?;
            all.script_for("race", profile)?;
        }
        let logs = workspace.target.join("bench-logs");
        let cargo = |case: &str, words: &str| -> Result<f64> {
            let (time, output) = seconds_and_output(all.cargo("race", words).env("CUDAGEN_EXPLAIN", "1"))?;
            sh.write_file(logs.join(format!("{part}-{case}.log")), &output)?;
            ensure!(output.contains(&format!("{package} v")), "Cargo rebuilt nothing in the case `{case}`");
            Ok(time)
        };

        let mut rivals = Vec::new();
        for tool in [Tool::Nvcc].iter().chain(&selection.request.peers).filter(|tool| tool.applies_to(&recipe)) {
            let ninja = Ninja::new(workspace, *tool, &recipe, &copy, &all.folder.join(format!("{tool:?}")))?;
            rivals.push(Rival { times: BTreeMap::from([(EVERYTHING, ninja.cold()?.0)]), ninja });
        }
        print_heading();
        let cold = Vec::from_iter(rivals.iter().map(|rival| (rival.ninja.tool, rival.times[EVERYTHING])));
        print_row(&format!("{part}/cold"), cargo("cold", "build")?, Some(COLD_GOAL), &cold);

        for case in cases {
            let mut words = "build";
            match &case.change {
                Change::Clean => _ = seconds(all.cargo("race", &format!("clean --package {package}")))?,
                Change::Release => words = "build --release",
                Change::Edit(file, edit) => edit.apply(sh, &copy.join(file))?,
            }
            let ours = cargo(case.name, words)?;
            let mut others = Vec::new();
            for rival in &mut rivals {
                others.push((rival.ninja.tool, rival.time(sh, case)?));
            }
            print_row(&format!("{part}/{}", case.name), ours, case.goal, &others);
        }
        println!("\nWhat cudagen did in each case is in {}.", logs.display());
        Ok(())
    }

    /// Gives the copy what the cases edit and the project lacks. Every tool builds the adapted sources.
    fn adapt(&self, sh: &Shell, copy: &Path, recipe: &Recipe) -> Result<()> {
        match (self.project, recipe) {
            (Project::Candle, Recipe::Nvcc { sources, .. }) => {
                sh.write_file(copy.join(CANDLE_HEADER), "#pragma once\n")?;
                for path in sources {
                    let include = format!("#include \"{}{CANDLE_HEADER}\"\n", "../".repeat(path.matches('/').count()));
                    sh.write_file(copy.join(path), include + &sh.read_file(copy.join(path))?)?;
                }
            }
            (Project::Corpus("fatbin"), _) => {
                // Every eighth of the kernels that are spelled out is a tenth of all, since macros make the others.
                let head = "\nextern \"C\" __global__";
                let text = sh.read_file(copy.join(QUANTIZED))?;
                let mut pieces = Vec::from_iter(text.split(head).map(str::to_owned));
                for kernel in pieces.iter_mut().skip(1).step_by(8) {
                    *kernel = kernel.replacen('{', "{ __nanosleep(NAP);", 1);
                }
                sh.write_file(copy.join(QUANTIZED), format!("constexpr unsigned NAP = 1;\n{}", pieces.join(head)))?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// Ninja with one tool, and the time that it has taken for each piece of work.
struct Rival<'a> {
    ninja: Ninja<'a>,
    times: BTreeMap<&'static str, f64>,
}

impl Rival<'_> {
    /// An edit that is not timed is not made either, or the next build would have to catch up with it.
    fn time(&mut self, sh: &Shell, case: &Case) -> Result<f64> {
        if let Some(time) = self.times.get(case.work).filter(|_| !self.ninja.tool.has_cache()) {
            return Ok(*time);
        }
        let (time, output) = match &case.change {
            Change::Clean | Change::Release => self.ninja.cold()?,
            Change::Edit(file, edit) => {
                edit.apply(sh, &self.ninja.folder.join("native").join(file))?;
                self.ninja.build()?
            }
        };
        ensure!(!output.contains("no work to do"), "the case `{}` edits nothing in the sample", case.name);
        self.times.insert(case.work, time);
        Ok(time)
    }
}
