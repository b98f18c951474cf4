//! How many of the real projects' sources take the fast path, and why the others do not.

use super::bundle::Bundle;
use super::measure::seconds_and_output;
use super::ninja::{Ninja, Tool};
use super::projects::{Project, Recipe};
use super::request::{Sample, Selection};
use anyhow::Result;
use std::collections::BTreeMap;

/// Under `CUDAGEN_EXPLAIN`, every fall back has these words in its line.
const FALL_BACK: &str = "plain nvcc";
/// Each compiler step's line ends with its memory.
const STEP: &str = " MiB";

/// What cudagen said about each source.
type Explanations = BTreeMap<String, Vec<String>>;

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    let sample = if let named @ Sample::Named(_) = &selection.request.sample { named } else { &Sample::All };
    for case in selection.cases_among(&["candle", "mistralrs", "ggml"])? {
        let projects = match case {
            // A named sample is looked up in one module, and that is the library.
            "candle" if matches!(sample, Sample::All) => &[Project::Candle, Project::Corpus("ptx")][..],
            "candle" => &[Project::Candle],
            "mistralrs" => &[Project::Mistralrs],
            _ => &[Project::Ggml],
        };
        let (folder, mut said, mut total) =
            (bundle.work_folder(&format!("coverage-{case}"))?, Explanations::new(), 0.0);
        for (index, project) in projects.iter().enumerate() {
            let package = folder.join(index.to_string());
            let recipe = bundle.copy(*project, &package, sample)?;
            let (seconds, output) = match &recipe {
                Recipe::Nvcc { .. } => {
                    seconds_and_output(bundle.script(&package, &recipe.module())?.env("CUDAGEN_EXPLAIN", "1"))?
                }
                Recipe::Cmake { .. } => {
                    Ninja::new(bundle.workspace, Tool::Wrap, &recipe, &package.join("native"), &folder)?.cold()?
                }
            };
            bundle.workspace.sh.write_file(package.join("cudagen.log"), &output)?;
            total += seconds;
            said.extend(match &recipe {
                Recipe::Nvcc { sources, .. } => from_script(&output, sources),
                Recipe::Cmake { .. } => from_ninja(&output),
            });
        }
        report(case, &said, total);
    }
    Ok(())
}

fn from_script(output: &str, sources: &[String]) -> Explanations {
    let about = |source: &str| {
        let subject = format!("{source}: ");
        output.lines().filter_map(|line| Some(line.split_once(&subject)?.1.to_owned())).collect()
    };
    sources.iter().map(|source| (source.clone(), about(source))).collect()
}

/// Ninja prints what a command said right after that command's own line.
fn from_ninja(output: &str) -> Explanations {
    let (mut said, mut current) = (Explanations::new(), None);
    for line in output.lines() {
        let status = line.strip_prefix('[').filter(|rest| rest.starts_with(|digit: char| digit.is_ascii_digit()));
        if let Some(status) = status {
            let object = status.split_once("Building CUDA object ").map(|(_, object)| object.trim_end_matches(".o"));
            current = object.map(|object| said.entry(object.rsplit('/').next().unwrap_or(object).into()).or_default());
        } else if let Some(lines) = &mut current {
            lines.push(line.split_once(".cu: ").map_or(line, |(_, text)| text).to_owned());
        }
    }
    said
}

/// A source counts as fast only if some step of it was reported, so that silence cannot pass for success.
fn report(case: &str, said: &Explanations, seconds: f64) {
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    for (source, lines) in said {
        let fall_back = lines.iter().find(|line| line.contains(FALL_BACK)).map(String::as_str);
        let silence = (!lines.iter().any(|line| line.ends_with(STEP))).then_some("cudagen reported no step");
        if let Some(reason) = fall_back.or(silence) {
            by_reason.entry(reason).or_default().push(source);
        }
    }
    let (all, slow) = (said.len(), by_reason.values().map(Vec::len).sum::<usize>());
    let percent = 100.0 * (all - slow) as f64 / all as f64;
    println!("coverage/{case}: {} of {all} sources take the fast path ({percent:.0}%), in {seconds:.0} s", all - slow);
    for (reason, sources) in by_reason {
        println!("- {}: {reason}\n  {}", sources.len(), sources.join(" "));
    }
}
