//! Compiles one source of a command, in phases or with one call of the compiler.

use super::compilers::{Compiler, KnownCompilers};
use super::invocation::Invocation;
use super::policy::{Names, Naming, Policy};
use super::{native, plain, refusals};
use crate::phases;
use crate::phases::job::Request;
use crate::phases::object::{self, Object};
use cudagen_base::environment::Environment;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::toolchain::Toolkit;
use cudagen_exec::{Claim, Executor, Key, Settings, Tool};
use cudagen_nvcc::attempt::Attempt;
use cudagen_nvcc::setup::{self, Setup};
use cudagen_nvcc::tools;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// One source, with all that is known about its compiler.
pub(super) struct Job<'a> {
    pub executor: &'a Executor<'a>,
    pub invocation: &'a Invocation,
    pub compiler: &'a Compiler,
    pub tool: &'a Tool,
    pub setup: &'a Setup,
    pub names: &'a Names,
}

/// An output, and what its dependency file is made of.
pub(super) struct Compiled {
    pub object: Object,
    /// The files that the assembler read, which no compiler lists.
    pub assembled: Vec<PathBuf>,
    /// The files that the preprocessor marked as system headers, where that is known.
    pub system_headers: Option<BTreeSet<PathBuf>>,
}

/// What a command leaves of one source.
pub(super) struct Product {
    pub bytes: Vec<u8>,
    /// The text of its dependency file, if it has one.
    pub rules: String,
    pub printed: String,
    pub is_hit: bool,
    pub saved: u64,
}

pub(super) fn compile(
    of_build: &Executor,
    compilers: &KnownCompilers,
    env: &Environment,
    policy: &Policy,
    mut invocation: Invocation,
    is_awaited: &(dyn Fn() -> bool + Sync),
) -> Attempt<Product> {
    let claim = of_build.jobs.claim_for_command();
    let for_nvcc = |invocation: &Invocation| match invocation.is_nvcc {
        true => invocation.flags.with_nvcc_variables(env),
        false => Ok(Flags::default()),
    };
    let compiler = compilers.find(env, &invocation, &for_nvcc(&invocation)?)?;
    let toolkit = compiler.toolkit.as_deref();
    let remarks = toolkit.map(|toolkit| native::resolve(env, toolkit, &mut invocation)).transpose()?;
    if !compiler.host.is_msvc() {
        policy.map_bases(&mut invocation);
    }
    let invocation = &invocation;
    let flags = for_nvcc(invocation)?;
    let host_flags =
        if invocation.is_nvcc { Flags::host(flags.handed_on(Opt::CompilerOptions)) } else { invocation.flags.clone() };

    let host = &*compiler.host;
    let executor = of_build.for_command(env, toolkit.map_or(&[], Toolkit::include_dirs), is_awaited);
    let setup = Setup::new(&executor, &setup::Programs { toolkit, host, gpus: &[] }, [&flags, &host_flags], &[])?;
    refusals::check(&executor, invocation, &flags, &setup)?;
    let program = toolkit.map_or(host.path(), Toolkit::nvcc).to_owned();
    let tool = Tool { program, arguments: Vec::new(), variables: Vec::new(), identity: setup.identity.clone() };
    let names = policy.names(env, invocation);
    let job = Job { executor: &executor, invocation, compiler: &compiler, tool: &tool, setup: &setup, names: &names };

    let settings = Settings { identity: setup.identity.clone(), flags: invocation.flags.spelled() };
    executor.explain_changes(&invocation.source, &names.history, &settings);
    let mut compiled = match invocation.is_cuda {
        true => {
            let whole = |object| Compiled { object, assembled: Vec::new(), system_headers: None };
            let in_phases = job.in_phases(policy, &claim).map(whole);
            match host.is_msvc() {
                // What one call of cl.exe reads and writes is not followed, so the command's own nvcc makes that call.
                true => in_phases?,
                false => phases::or_plain(&executor, &invocation.source, in_phases, || plain::compile(&job))?,
            }
        }
        false => plain::compile(&job)?,
    };
    if matches!(policy.naming, Naming::InLibrary(_)) {
        // A driven project is watched by its dependency files. `wrap` lists only what the compiler would.
        compiled.object.read.append(&mut compiled.assembled);
    }
    let rules = invocation.dependencies.as_ref().map(|wanted| wanted.rules(&job, &compiled)).transpose()?;
    Ok(Product {
        bytes: compiled.object.bytes,
        rules: rules.unwrap_or_default(),
        printed: remarks.unwrap_or_default() + &compiled.object.printed,
        is_hit: !executor.spent().has_compiled,
        saved: job.time_saved(),
    })
}

impl Job<'_> {
    pub fn compilers(&self) -> tools::Compilers<'_> {
        let Setup { search_path, header_folders, processor, .. } = self.setup;
        tools::Compilers { executor: self.executor, nvcc: self.tool, search_path, header_folders, processor }
    }

    fn in_phases(&self, policy: &Policy, claim: &Claim) -> Attempt<Object> {
        let Self { invocation, names, .. } = self;
        object::compile(Request {
            compilers: self.compilers(),
            flags: &invocation.flags,
            source: &invocation.source,
            format: invocation.format,
            name: &names.history,
            object_id: &names.object_id,
            origin: &names.origin,
            place: &names.place,
            bases: &policy.bases,
            strategy: policy.strategy,
            claim,
            module: None,
        })
    }

    /// Compares this build of the source with its slowest for the same architectures, which is taken for a whole one.
    fn time_saved(&self) -> u64 {
        let Invocation { flags, format, .. } = self.invocation;
        let architectures =
            [Opt::GpuArchitecture, Opt::GenerateCode].map(|option| Vec::from_iter(flags.values(option)));
        let key = Key::of(&(&self.names.origin, format, architectures));
        let slowest = self.executor.state.get::<u64>(key).unwrap_or(0);
        let spent = self.executor.spent().milliseconds;
        if spent > slowest {
            self.executor.state.put(key, &spent);
        }
        slowest.saturating_sub(spent)
    }
}
