//! One edited kernel of `mmvq_gguf.cu`, in the settings beside the dev profile's, against nvcc with the same flags.

use super::bundle::Bundle;
use super::measure::seconds_and_output;
use super::ninja::{Ninja, print_heading, print_row};
use super::projects::{Project, Recipe};
use super::race::{Edit, MMVQ, NAP};
use super::request::{Sample, Selection, Tool};
use anyhow::Result;

pub const KERNEL: &str = "\nmmvq_gguf_quantize_q8_1_f32(";

struct Setting {
    name: &'static str,
    /// What plain nvcc is given.
    flag: &'static str,
    key: &'static str,
    variables: &'static [(&'static str, &'static str)],
    cases: &'static [Case],
}

struct Case {
    name: &'static str,
    moves_lines: bool,
    goal: f64,
}

const EDITED: Case = Case { name: "kernel", moves_lines: false, goal: 0.15 };
const MOVED: Case = Case { name: "moved", moves_lines: true, goal: 0.45 };

const SETTINGS: &[Setting] = &[
    Setting { name: "rdc", flag: "-rdc=true", key: "rdc = true", variables: &[], cases: &[EDITED] },
    Setting {
        name: "lineinfo",
        flag: "-lineinfo",
        key: "",
        variables: &[("CUDAGEN_DEBUG", "lineinfo")],
        cases: &[EDITED, MOVED],
    },
    Setting {
        name: "release",
        flag: "",
        key: "",
        variables: &[("PROFILE", "release"), ("OPT_LEVEL", "3"), ("DEBUG", "false"), ("CUDAGEN_INCREMENTAL", "1")],
        cases: &[EDITED],
    },
];

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    let sh = &bundle.workspace.sh;
    let chosen = selection.cases_among(&Vec::from_iter(SETTINGS.iter().map(|setting| setting.name)))?;
    print_heading();
    for setting in SETTINGS.iter().filter(|setting| chosen.contains(&setting.name)) {
        let package = bundle.work_folder(&format!("settings-{}", setting.name))?;
        let mut recipe = bundle.copy(Project::Candle, &package, &Sample::Named(vec!["mmvq_gguf.cu"]))?;
        let module = recipe.module() + setting.key;
        if let Recipe::Nvcc { flags, .. } = &mut recipe {
            *flags += &format!(" {}", setting.flag);
        }
        let build = |log: &str| -> Result<f64> {
            let script = bundle.script(&package, &module)?.envs(setting.variables.iter().copied());
            let (time, output) = seconds_and_output(script.env("CUDAGEN_EXPLAIN", "1"))?;
            sh.write_file(package.join(format!("{log}.log")), output)?;
            Ok(time)
        };
        let ninja = Ninja::new(bundle.workspace, Tool::Nvcc, &recipe, &package.join("native"), &package.join("nvcc"))?;
        let plain = [(Tool::Nvcc, ninja.cold()?.0)];
        print_row(&format!("settings/{}, cold", setting.name), build("cold")?, None, &plain);
        for case in setting.cases {
            Edit::InBody(KERNEL, NAP).apply(sh, &package.join("native").join(MMVQ))?;
            if case.moves_lines {
                Edit::Prepend("// Every line moves.\n").apply(sh, &package.join("native").join(MMVQ))?;
            }
            print_row(&format!("settings/{}, {}", setting.name, case.name), build(case.name)?, Some(case.goal), &plain);
        }
        // Another tool's device link takes one image of each object, so there an edit costs more.
        if setting.name == "rdc" {
            let exec =
                Ninja::new(bundle.workspace, Tool::Exec, &recipe, &package.join("native"), &package.join("exec"))?;
            exec.cold()?;
            Edit::InBody(KERNEL, NAP).apply(sh, &exec.folder.join("native").join(MMVQ))?;
            print_row("settings/rdc, kernel under exec", exec.build()?.0, None, &plain);
        }
    }
    Ok(())
}
