//! Cold builds in the dev profile on many cores, where a tool that cannot split waits for the longest source.

use super::bundle::Bundle;
use super::measure::seconds_and_output;
use super::ninja::{Ninja, print_heading, print_row};
use super::projects::Project;
use super::request::Tool;
use super::request::{Sample, Selection};
use anyhow::Result;

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    let cases = selection.cases_among(&["corpus", "mmq"])?;
    print_heading();
    for case in cases {
        let (project, usual, goal) = match case {
            "corpus" => (Project::Corpus("fatbin"), Sample::All, 0.35),
            _ => (Project::Candle, Sample::Named(vec!["mmq_instance_q4_k.cu"]), 0.30),
        };
        let sample = if let named @ Sample::Named(_) = &selection.request.sample { named } else { &usual };
        let package = bundle.work_folder(&format!("cores-{case}"))?;
        let recipe = bundle.copy(project, &package, sample)?;

        let mut others = Vec::new();
        for tool in [Tool::Nvcc, Tool::SplitCompile] {
            let folder = package.join(format!("{tool:?}"));
            others
                .push((tool, Ninja::new(bundle.workspace, tool, &recipe, &package.join("native"), &folder)?.cold()?.0));
        }
        let (ours, output) =
            seconds_and_output(bundle.script(&package, &recipe.module())?.env("CUDAGEN_EXPLAIN", "1"))?;
        bundle.workspace.sh.write_file(package.join("cudagen.log"), output)?;
        print_row(&format!("cores/{case}"), ours, Some(goal), &others);
    }
    Ok(())
}
