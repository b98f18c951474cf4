//! Runs cicc on an architecture's text: on all of it, on some of its kernels, or only as far as lowered C.

use super::fingerprint::{self, Fingerprints};
use super::job::Job;
use super::preprocess::Text;
use super::{merge, ptx, slice};
use cudagen_base::collections::Collect;
use cudagen_cpp::kernels::{self, Analysis};
use cudagen_cpp::marker::Marker;
use cudagen_cpp::{canonical, demangle};
use cudagen_exec::{ActionResult, PureAction, Step};
use cudagen_nvcc::attempt::{self, Attempt, declined};
use cudagen_nvcc::stage::{Kernels, Stage};
use cudagen_nvcc::tools::cicc::{self, Depth, FrontEnd, Names};
use cudagen_nvcc::tools::folders::Folders;
use cudagen_nvcc::tools::script::Target;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// Only a whole compilation gives each of these warnings once, with its current line.
pub(super) const LATE_WARNINGS: &str = "the optimiser warns of some of its kernels";

/// The architectures whose text goes through the front end once for all of them.
pub(super) struct Unit<'a> {
    pub job: &'a Job<'a>,
    pub text: Text<'a>,
    /// The first is the one that the front end is told.
    pub targets: Vec<&'a Target>,
    whole: OnceLock<Attempt<PureAction<'static>>>,
    analysis: OnceLock<Attempt<Arc<Analysis>>>,
}

/// A text that the compiler has checked and lowered, but not optimised.
pub(super) struct Checked {
    /// Its PTX is of no use.
    pub front_end: FrontEnd,
    pub analysis: Arc<Analysis>,
    pub fingerprints: Fingerprints,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// Some kernels have no body, so what only they use seems unused.
    Slice,
}

impl<'a> Unit<'a> {
    pub fn new(job: &'a Job<'a>, text: Text<'a>, target: &'a Target) -> Self {
        Self { job, text, targets: vec![target], whole: OnceLock::new(), analysis: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.targets[0].name
    }

    pub fn step(&self, stage: Stage) -> Step {
        stage.for_arch(self.job.source(), self.name())
    }

    /// The action that compiles the whole text.
    pub fn whole_action(&self) -> Attempt<&PureAction<'static>> {
        self.whole
            .get_or_init(|| self.action("", self.text.content()?, Depth::Ptx, Extent::Whole))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub fn cached_whole(&self) -> Attempt<Option<FrontEnd>> {
        let action = self.whole_action()?;
        self.job.look_up(action, &self.step(Stage::FrontEnd(Kernels::All))).map(|result| self.read(result)).transpose()
    }

    pub fn compile_whole(&self) -> Attempt<FrontEnd> {
        self.run(self.whole_action()?, Stage::FrontEnd(Kernels::All))
    }

    pub fn analysis(&self) -> Attempt<Arc<Analysis>> {
        let analyse = || Ok(Arc::new(kernels::analyse(self.text.content()?, |file| self.job.is_system(file))));
        self.analysis.get_or_init(analyse).clone()
    }

    pub fn check(&self) -> Attempt<Checked> {
        let analysis = self.analysis()?;
        let tagged = slice::tagged(self.text.content()?, &analysis.bodies, self.dialect());
        let mut front_end =
            self.run(&self.action(&tagged.preamble, &tagged.text, Depth::Lowering, Extent::Whole)?, Stage::Check)?;
        front_end.warnings = slice::without_tags(&front_end.warnings);
        let fingerprints = fingerprint::of(&front_end.intermediates.lowered, &analysis, self.job.is_relocatable());
        Ok(Checked { front_end, analysis, fingerprints })
    }

    /// Compiles each set of kernels alone, side by side, and makes one module of PTX of them.
    pub fn compile_slices(&self, all: &Fingerprints, sets: &[BTreeSet<String>]) -> Attempt<String> {
        if all.has_nested_kernels {
            return Err(declined("its device code launches or points to its kernels"));
        }
        let text = self.text.content()?;
        let analysis = self.analysis()?;
        let is_all = sets.iter().map(BTreeSet::len).sum::<usize>() == all.kernels.len();
        let names = short_names(sets.iter().flatten());
        let compile = |index: &usize| {
            let chosen = match sets.len() {
                1 => Kernels::Only(&names, None),
                count if is_all => Kernels::Part(index + 1, count),
                count => Kernels::Only(&names, Some((index + 1, count))),
            };
            let keeps_columns = self.job.debug_info.records_places();
            let sliced = slice::sliced(text, &analysis.bodies, all, &sets[*index], keeps_columns, self.dialect());
            let action = self.action(&sliced.preamble, &sliced.text, Depth::Ptx, Extent::Slice)?;
            let found = self.run(&action, Stage::FrontEnd(chosen))?;
            if has_late_warnings(&found.warnings) {
                return Err(declined(LATE_WARNINGS));
            }
            refuse_entangled(&ptx::linked_functions(&found.intermediates.ptx), all)?;
            Ok(found.intermediates.ptx)
        };
        let cost = self.text.expected_time();
        let modules = attempt::all(self.job.executor.jobs.map(&Vec::from_iter(0..sets.len()), |_| cost, compile))?;
        merge::merge(&Vec::from_iter(modules.iter().map(String::as_str).zip(sets)), &all.linkage).map_err(declined)
    }

    fn dialect(&self) -> &'static slice::Dialect {
        if self.job.is_for_msvc() { &slice::MICROSOFT } else { &slice::GNU }
    }

    fn hidden_folders(&self) -> &Folders {
        self.job.hidden_from_device(self.text.summary.shows_paths)
    }

    /// `preamble` goes in front of the text.
    fn action(&self, preamble: &str, text: &str, depth: Depth, extent: Extent) -> Attempt<PureAction<'static>> {
        // The compiler warns of unused declarations only in the file that its first line names.
        let first_line = text.split_inclusive('\n').next().filter(|line| Marker::parse(line).is_some());
        let mut input = first_line.filter(|_| extent == Extent::Whole).unwrap_or_default().to_owned();
        // nvcc names internal symbols after the path and the first external definition, or else at
        // random. With both fixed, they are the same for every architecture, slice and folder.
        input += &format!("void {}() {{}}", self.job.anchor());
        if !preamble.is_empty() {
            // As a system header, it gets no warnings.
            input += &format!("\n# 1 \"cudagen\" 3\n{preamble}");
        }
        input.push('\n');
        match self.text.summary.lines.0.is_empty() {
            true => input += text,
            false => input += &canonical::numbered(text),
        }
        let job = self.job;
        let source = job.debug_info.records_source().then(|| job.root().join(job.source()));
        let names = Names { module_id: job.module_id.as_deref(), source: source.as_deref().and_then(Path::to_str) };
        cicc::action(&job.tools, self.targets[0], input, self.hidden_folders(), depth, names)
    }

    fn run(&self, action: &PureAction, stage: Stage) -> Attempt<FrontEnd> {
        let optimising = if matches!(stage, Stage::FrontEnd(_)) { self.text.own_work() } else { 0 };
        let guess = stage.guess(action) + optimising;
        self.read(self.job.execute(action, &self.step(stage).guessed_at(guess))?)
    }

    fn read(&self, result: ActionResult) -> Attempt<FrontEnd> {
        FrontEnd::read(result, self.hidden_folders(), self.job.root())
    }
}

/// Only one slice's version of a linked function is kept, so it must not depend on the kernels that the slice had.
pub(super) fn refuse_entangled(linked_functions: &[&str], all: &Fingerprints) -> Attempt<()> {
    match linked_functions.iter().find(|symbol| all.entangled.contains(**symbol)) {
        Some(symbol) => Err(declined(format!(
            "`{}`, which other sources can call, uses a kernel or shared memory of this one",
            demangle::name(symbol)
        ))),
        None => Ok(()),
    }
}

/// The kernels' names as progress lines show them: sorted, and without namespaces or template arguments.
pub(super) fn short_names<'s>(symbols: impl Iterator<Item = &'s String>) -> Vec<String> {
    Vec::from_iter(symbols.map(|symbol| demangle::unqualified(symbol)).into_set())
}

/// Whether the optimiser warned of something. Unlike the front end's warnings, those have no numbers.
pub(super) fn has_late_warnings(printed: &str) -> bool {
    let mut unquoted = printed.lines().filter(|line| !line.starts_with(' '));
    unquoted.any(|line| {
        ["warning:", "warning :", "Warning:"].iter().any(|word| line.contains(word)) && !line.contains("-D: ")
    })
}
