//! Gives the sources' declarations their comments, and sees to it that no `@requires` in those goes unchecked.
//!
//! Comments are added after the cache, so they are in no key.

use super::binder::Binder;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::plan::Plan;
use cudagen_cpp::comments::{Comments, Unused};
use cudagen_cpp::declarations::Form;
use cudagen_cpp::interface::{Interface, Lookup, Meanings};
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::signatures::lookups;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

fn read(path: &Path) -> Option<String> {
    path.is_file().then(|| files::read_text(path).ok())?
}

fn documented(compiled: &[Compiled], comments: &mut Comments) -> Vec<Interface> {
    let mut interfaces = Vec::from_iter(compiled.iter().map(|one| one.interface.clone()));
    for interface in &mut interfaces {
        comments.attach(&mut interface.declarations);
    }
    interfaces
}

impl Binder<'_> {
    /// The interfaces of a `fatbin` module's sources, with their comments.
    pub(super) fn documented_kernels(&self, compiled: &[Compiled], checks_launches: bool) -> Result<Vec<Interface>> {
        let mut comments = Comments::new(self.nvcc.root(), &read);
        if !checks_launches {
            return Ok(documented(compiled, &mut comments));
        }
        let mut seen = HashSet::new();
        let inputs = compiled.iter().flat_map(|one| &one.inputs).filter(|path| seen.insert(path.as_os_str()));
        comments.include(inputs.filter(|path| !self.nvcc.is_system(path)));
        let interfaces = documented(compiled, &mut comments);
        Error::gather(comments.unused().iter().map(|unused| Err::<(), _>(refusal(unused))))?;
        cudagen_codegen::check_prototypes(&Vec::from_iter(
            interfaces.iter().map(|interface| &interface.declarations[..]),
        ))?;
        Ok(interfaces)
    }

    /// The interfaces of a `static` module's sources, with their comments.
    pub(super) fn documented_functions(&self, compiled: &[Compiled]) -> Result<Vec<Interface>> {
        let interfaces = documented(compiled, &mut Comments::new(self.nvcc.root(), &read));
        let functions = interfaces.iter().flat_map(|one| &one.declarations).filter(|one| one.form == Form::Function);
        match functions.flat_map(|function| &function.doc).find(|line| line.states_condition()) {
            Some(line) => {
                Err(Error::new(ErrorKind::Bindings, "error: a host function's `@requires` cannot be checked")
                    .within(line.place())
                    .fix("check the condition in the function, and describe it with Doxygen's `@pre`"))
            }
            None => Ok(interfaces),
        }
    }

    /// The compiler's answers to the lookups of each source.
    pub(super) fn meanings(&self, plan: &Plan, lookups: &[BTreeSet<Lookup>]) -> Result<Vec<Meanings>> {
        let architectures = plan.architectures.all();
        let resolve =
            |index: &usize| lookups::resolve(self.nvcc, &plan.sources[*index], &architectures, &lookups[*index]);
        let asking = Vec::from_iter((0..lookups.len()).filter(|index| !lookups[*index].is_empty()));
        let answers = Error::gather(self.nvcc.executor.jobs.map(&asking, |_| 0, resolve))?;
        let mut all = vec![Meanings::new(); lookups.len()];
        for (index, meanings) in asking.into_iter().zip(answers) {
            all[index] = meanings;
        }
        Ok(all)
    }
}

fn refusal(unused: &Unused) -> Error {
    let fix = match unused {
        Unused { is_in_macro: true, .. } => {
            "move it from the macro's definition to the line above each use of the macro"
        }
        Unused { is_renumbered: true, .. } => {
            "start a comment's line with `@requires` right above a kernel; if it stands there, remove the file's `#line`"
        }
        _ => {
            "start a comment's line with `@requires` right above a kernel or its template, with no empty line \
             or directive between; to only mention the word, put it in backquotes"
        }
    };
    Error::new(ErrorKind::Bindings, "error: this `@requires` belongs to no kernel, so nothing would check it")
        .within(&unused.place)
        .fix(fix)
}
