//! How many of the real projects' sources take the fast path, at first and after an edit, and why the others do not.

use super::bundle::Bundle;
use super::measure::seconds_and_output;
use super::projects::{Project, Recipe};
use super::race::{COMMENT, Edit, GGML_HEADER, HELPER, NAP};
use super::request::{Sample, Selection};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;
use xshell::Cmd;

/// Under `CUDAGEN_EXPLAIN`, every fall back has these words in its line.
const FALL_BACK: &str = "plain nvcc";
/// Each compiler step's line ends with its memory.
const STEP: &str = " MiB";
const KERNEL: &str = "__global__";

/// What cudagen said about each source.
type Explanations = BTreeMap<String, Vec<String>>;

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    let sample = if let named @ Sample::Named(_) = &selection.request.sample { named } else { &Sample::All };
    for case in selection.cases_among(&["candle", "mistralrs", "ggml"])? {
        let projects = match case {
            // A named sample is looked up in one module, and that is the library.
            "candle" if matches!(sample, Sample::All) => &[Project::Candle, Project::Corpus("fatbin")][..],
            "candle" => &[Project::Candle],
            "mistralrs" => &[Project::Mistralrs],
            _ => &[Project::Ggml],
        };
        let folder = bundle.work_folder(&format!("coverage-{case}"))?;
        let mut said = Explanations::new();
        let mut after_edit = Explanations::new();
        let mut total = 0.0;
        for (index, project) in projects.iter().enumerate() {
            let package = folder.join(index.to_string());
            let recipe = bundle.copy(*project, &package, sample)?;
            let script = || Ok(bundle.script(&package, &recipe.module())?.env("CUDAGEN_EXPLAIN", "1"));
            let (seconds, output) = seconds_and_output(script()?)?;
            bundle.workspace.sh.write_file(package.join("cudagen.log"), &output)?;
            total += seconds;
            match &recipe {
                Recipe::Nvcc { sources, .. } => {
                    said.extend(from_script(&output, sources));
                    after_edit.extend(edit_kernels(bundle, &package, sources, script()?)?);
                }
                Recipe::Cmake { .. } => {
                    said.extend(from_script(&output, &cuda_sources_of_cmake(bundle, &package)?));
                    time_rebuilds(bundle, &package, seconds, &script)?;
                }
            }
        }
        report(case, &said, total);
        report_edits(case, &after_edit);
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

/// Edits the first kernel of each source that has one outside its headers, and builds again.
fn edit_kernels(bundle: &Bundle, package: &Path, sources: &[String], script: Cmd) -> Result<Explanations> {
    let sh = &bundle.workspace.sh;
    let mut edited = Vec::new();
    for source in sources {
        let path = package.join("native").join(source);
        if sh.read_file(&path)?.contains(KERNEL) {
            Edit::InBody(KERNEL, NAP).apply(sh, &path)?;
            edited.push(source.clone());
        }
    }
    let (_, output) = seconds_and_output(script)?;
    sh.write_file(package.join("edited.log"), &output)?;
    Ok(from_script(&output, &edited))
}

/// The CUDA sources that ggml's CMake files chose, as cudagen's messages spell their ends.
fn cuda_sources_of_cmake(bundle: &Bundle, package: &Path) -> Result<Vec<String>> {
    let database = bundle.workspace.sh.read_file(package.join("out/cudagen/k/build/compile_commands.json"))?;
    let entries: Vec<serde_json::Value> = serde_json::from_str(&database)?;
    let files = entries.iter().filter_map(|entry| entry["file"].as_str()?.split_once("/ggml/src/"));
    Ok(files.map(|(_, file)| file.to_owned()).filter(|file| file.ends_with(".cu")).collect())
}

/// With all of ggml in the cache, its rebuilds cost little more to time. The first two start with an empty `OUT_DIR`.
fn time_rebuilds<'a>(bundle: &Bundle, package: &Path, cold: f64, script: &dyn Fn() -> Result<Cmd<'a>>) -> Result<()> {
    let timed = |case: &str, command: Cmd| -> Result<()> {
        let (time, output) = seconds_and_output(command)?;
        println!("coverage/ggml, {case}: {time:.1} s, which is {:.3} of its cold build", time / cold);
        Ok(bundle.workspace.sh.write_file(package.join(format!("{case}.log")), output)?)
    };
    timed("release", script()?.envs([("PROFILE", "release"), ("OPT_LEVEL", "3"), ("DEBUG", "false")]))?;
    // Making a command empties `OUT_DIR`, so all are made before the first of them runs.
    let [clean, comment, helper] = [script()?, script()?, script()?];
    timed("clean", clean)?;
    for (case, edit, command) in [("comment", COMMENT, comment), ("helper", HELPER, helper)] {
        edit.apply(&bundle.workspace.sh, &package.join("native").join(GGML_HEADER))?;
        timed(case, command)?;
    }
    Ok(())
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
    let all = said.len();
    let slow = by_reason.values().map(Vec::len).sum::<usize>();
    let percent = 100.0 * (all - slow) as f64 / all as f64;
    println!("coverage/{case}: {} of {all} sources take the fast path ({percent:.0}%), in {seconds:.0} s", all - slow);
    for (reason, sources) in by_reason {
        println!("- {}: {reason}\n  {}", sources.len(), sources.join(" "));
    }
}

fn report_edits(case: &str, said: &Explanations) {
    let mut by_outcome = BTreeMap::<&str, Vec<&str>>::new();
    for (source, lines) in said {
        let has = |words: &str| lines.iter().find(|line| line.contains(words)).map(String::as_str);
        let outcome = has("compiled, because").or(has("compiled whole")).or(has(FALL_BACK));
        let outcome = outcome.or(has("compile only").map(|_| "only the changed kernels are compiled"));
        by_outcome.entry(outcome.unwrap_or("no kernel is compiled apart")).or_default().push(source);
    }
    for (outcome, sources) in by_outcome {
        println!("coverage/{case}, edited: {} of {}: {outcome}\n  {}", sources.len(), said.len(), sources.join(" "));
    }
}
