//! Gathers the constants that a module's key `constants` asks for, from all its sources and architectures.

use super::binder::Binder;
use super::profile::ProfileFilter;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::nearest;
use cudagen_codegen::emit::constants::{Constants, SourceConstants};
use cudagen_config::arch::Arch;
use cudagen_config::flags::Flags;
use cudagen_config::plan::{Plan, Source};
use cudagen_config::sources::Language;
use cudagen_config::{Bindings, Enums};
use cudagen_cpp::interface::{Constant, NotBound};
use cudagen_nvcc::Nvcc;
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::signatures::constants::{self, Found};

/// A file to look for constants in.
pub(super) struct Input {
    /// The name that tells its constants from those of other files.
    pub name: String,
    pub path: String,
    pub flags: Flags,
    /// Whether it is compiled as CUDA, so that each architecture may see it in its own way.
    pub is_cuda: bool,
}

impl Input {
    pub fn of_plan(nvcc: &Nvcc, plan: &Plan, compiled: &[Compiled]) -> Vec<Self> {
        let filter = ProfileFilter::of_sources(nvcc, compiled);
        let input = |source: &Source| Self {
            name: source.name.clone(),
            path: source.path.clone(),
            flags: Flags::nvcc(filter.apply(&source.flags)),
            is_cuda: source.language == Language::Cuda,
        };
        plan.sources.iter().map(input).collect()
    }
}

impl Binder<'_> {
    pub(super) fn constants(&self, bindings: &Bindings, inputs: impl FnOnce() -> Vec<Input>) -> Result<Constants> {
        if bindings.constants.is_empty() {
            return Ok(Constants::default());
        }
        let inputs = inputs();
        let architectures = self.architectures.all();
        let messages = self.nvcc.messages();
        let for_input = |input: &Input| {
            let architectures = &architectures[..if input.is_cuda { architectures.len() } else { 1 }];
            let read = |arch: &Arch| constants::read(self.nvcc, &input.path, &input.flags, *arch, &bindings.constants);
            match Error::gather(self.nvcc.executor.jobs.map(architectures, |_| 0, read)) {
                Err(error) if !input.is_cuda && error.kind() == ErrorKind::Compile => {
                    messages.warn(format!(
                        "{} is not searched for `constants`, because nvcc cannot read it as CUDA",
                        input.path
                    ));
                    Ok(Vec::new())
                }
                views => views,
            }
        };
        let found = Error::gather(self.nvcc.executor.jobs.map(&inputs, |_| 0, for_input))?;
        let views = || found.iter().flatten();
        for glob in bindings.constants.iter().skip(bindings.inherited_constants) {
            if !views().any(|view| view.used.contains(glob)) {
                let guess = nearest(glob, views().flat_map(|view| &view.others).map(String::as_str));
                let guess = guess.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
                messages
                    .warn(format!("`{glob}` in `constants` is no constant of module `{}`{guess}", self.module.name));
            }
        }
        let by_source = Vec::from_iter(
            inputs
                .into_iter()
                .zip(found)
                .map(|(input, views)| SourceConstants { source: input.name, constants: agreed(views) }),
        );
        for Constant { name, value, .. } in by_source.iter().flat_map(|source| &source.constants) {
            // A glob may well fit macros that are no constants, which the module's documentation lists.
            let is_named = bindings.constants.iter().any(|glob| glob == name || name.ends_with(&format!("::{glob}")));
            if let Some(reason) = value.as_ref().err().filter(|reason| is_named || *reason == VARIES) {
                messages.warn(NotBound::new(name, reason).to_string());
            }
        }
        let has_plain_enums = bindings.enums == Enums::Constants && self.module.product.library().is_some();
        Ok(Constants { by_source, has_plain_enums })
    }
}

const VARIES: &str = "it is not the same for all architectures";

/// One source's constants. One that only some architectures have counts as varying, since its use would not be portable.
fn agreed(views: Vec<Found>) -> Vec<Constant> {
    let count = views.len();
    let mut all = Vec::<(Constant, usize)>::new();
    let mut positions = std::collections::BTreeMap::new();
    for constant in views.into_iter().flat_map(|view| view.constants) {
        let position = *positions.entry(constant.name.clone()).or_insert(all.len());
        match all.get_mut(position) {
            Some((first, same)) => *same += usize::from(first.value == constant.value),
            None => all.push((constant, 1)),
        }
    }
    let checked = |(constant, same): (Constant, usize)| {
        if same == count { constant } else { Constant { value: Err(VARIES.into()), ..constant } }
    };
    all.into_iter().map(checked).collect()
}
