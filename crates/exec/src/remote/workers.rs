//! Has the executor's workers run pure actions, and checks what they send back.

use super::protocol::{Command, Execution, Reply, Request, Role};
use super::{Counts, Remote};
use crate::child::Cost;
use crate::package::Package;
use crate::{ActionResult, Digest, Executor, PureAction, Step, USUAL_PEAK, WORKING_FOLDER, truncation};
use cudagen_base::error::Result;
use cudagen_base::{locked, search};
use std::io::Cursor;

/// Starts the name of each folder that a tool has on a worker, so that an output which records one can be told.
const MARK: &str = "cudagen-on-worker";
/// A tool that has failed this often on the workers, and never here, stays here.
const MOST_REFUSALS: usize = 3;

pub enum Delegated {
    Done(ActionResult),
    /// The tool failed on the worker. Only a run on this machine can tell whether the input is at fault.
    Refused(Refusal),
    /// The action is to run on this machine. If that is because of a fault, the fault has been reported.
    Kept,
}

pub struct Refusal {
    tool: Digest,
    reason: String,
}

impl Refusal {
    /// Whether gcc or clang missed a header, which is no fault of the worker's.
    pub fn lacks_file(&self) -> bool {
        self.reason.contains("fatal error: ")
            && ["No such file", "file not found"].iter().any(|it| self.reason.contains(it))
    }
}

impl Executor<'_> {
    pub fn has_executor(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.server(Role::Execute).is_some())
    }

    /// The number of actions that the executor takes at once, which is 0 while it is down.
    pub fn workers(&self) -> usize {
        let is_up = |remote: &&Remote| remote.server(Role::Execute).is_some_and(|server| server.outage().is_none());
        let count = self.remote.as_ref().filter(is_up).map_or(0, |remote| remote.settings.jobs);
        self.jobs.set_workers(count);
        count
    }

    /// Whether there is an executor, and a step takes long enough to be worth the way there.
    pub fn is_for_worker(&self, step: &Step) -> bool {
        let is_long = |remote: &Remote| {
            self.last_cost(step).map_or(step.guess, |cost| cost.milliseconds) >= remote.settings.least_milliseconds
        };
        self.has_executor() && self.remote.as_ref().is_some_and(is_long)
    }

    /// Runs an action on a worker, however short it is, and without any cache.
    pub fn delegate(&self, action: &PureAction, step: &Step) -> Result<Delegated> {
        let Some(remote) = &self.remote else { return Ok(Delegated::Kept) };
        let Some(server) = remote.server(Role::Execute) else { return Ok(Delegated::Kept) };
        let tool = action.tool();
        let package = match &tool.package {
            None => return Ok(Delegated::Kept),
            Some(Ok(package)) => package,
            Some(Err(reason)) => {
                self.fall_back(&step.subject, format_args!("a step runs on this machine, because {reason}"));
                return Ok(Delegated::Kept);
            }
        };
        if locked(&remote.refusals).iter().filter(|refused| **refused == tool.digest).count() >= MOST_REFUSALS {
            return Ok(Delegated::Kept);
        }
        if let Some(reason) = server.outage() {
            remote.fail(self, server, &step.subject, &reason);
            self.workers();
            return Ok(Delegated::Kept);
        }
        self.announce(step)?;
        let scratch = self.scratch()?;
        let command = command(action, package, remote.settings.tools.as_deref(), &action.lay_out(&scratch.path(""))?);
        let mut span = self.journal.step(step);
        span.has_failed = true;
        let reply = remote.ask(self, server, &step.subject, &Request::Execute(command));
        self.workers();
        let Some(Reply::Executed(execution)) = reply else { return Ok(Delegated::Kept) };
        remote.count(Counts { traffic: execution.traffic, ..Counts::default() });
        if !execution.has_succeeded {
            let said = if execution.printed.is_empty() { "it printed nothing" } else { &execution.printed };
            let hint = remote.settings.tools.as_ref().map(|_| "; see that the workers have what `export-tools` writes");
            let reason = format!("{} fails on a worker, but not here ({said}){}", package.program, hint.unwrap_or(""));
            return Ok(Delegated::Refused(Refusal { tool: tool.digest, reason }));
        }
        if let Some(reason) = flaw(action, &execution) {
            remote.fail(self, server, &step.subject, &reason);
            return Ok(Delegated::Kept);
        }
        let Execution { printed, outputs, milliseconds, traffic, .. } = execution;
        span.ran_on_worker(milliseconds, traffic);
        remote.count(Counts { executed: 1, ..Counts::default() });
        let cost = Cost { milliseconds, peak_bytes: self.last_cost(step).map_or(USUAL_PEAK, |cost| cost.peak_bytes) };
        self.account(step, cost, Some("on a worker".into()));
        Ok(Delegated::Done(ActionResult { status: 0, printed, files: outputs }))
    }

    /// Reports a refusal, once the same work has succeeded on this machine.
    pub fn blame_worker(&self, refusal: Refusal, step: &Step) {
        if let Some(remote) = &self.remote
            && let Some(server) = remote.server(Role::Execute)
        {
            locked(&remote.refusals).push(refusal.tool);
            remote.fail(self, server, &step.subject, &refusal.reason);
        }
    }
}

/// `installed` is where the workers have the tools, and `inputs` is the folder in which the action is laid out.
fn command(action: &PureAction, package: &Package, installed: Option<&str>, inputs: &std::path::Path) -> Command {
    let depth = action.depth();
    let folder = format!("{MARK}{}", "/in".repeat(depth));
    let uploaded = format!("{MARK}-tool");
    let tool_folder = match installed {
        Some(parent) => format!("{parent}/{}", package.name),
        None => format!("{}{uploaded}", "../".repeat(depth + 1)),
    };
    let mut command = Command { outputs: action.outputs.clone(), variables: action.variables(), ..Command::default() };
    // A sandbox may set `PWD` itself, and a compiler would then record the worker's folder.
    command.arguments.extend([format!("{tool_folder}/bin/env"), format!("PWD={WORKING_FOLDER}")]);
    command.arguments.push(format!("{tool_folder}/bin/{}", package.program));
    command.arguments.extend(package.option.map(|option| format!("{option}{tool_folder}/libexec/")));
    command.arguments.extend(action.arguments().iter().cloned());
    command.variables.insert("LD_LIBRARY_PATH".into(), format!("{tool_folder}/lib"));
    command.variables.extend(package.variable.map(|name| (name.into(), format!("{tool_folder}/libexec"))));
    for name in action.input_names() {
        command.inputs.insert(format!("{folder}/{name}"), inputs.join(name));
    }
    for (name, path) in package.files.iter().filter(|_| installed.is_none()) {
        command.tools.insert(format!("{uploaded}/{name}"), path.clone());
    }
    Command { folder, ..command }
}

/// Says why the outputs are not those that this machine would have made, if they are not.
fn flaw(action: &PureAction, execution: &Execution) -> Option<String> {
    if !action.has_outputs(&execution.outputs) {
        return Some("a worker sent other files than the declared outputs".into());
    }
    execution.outputs.iter().find_map(|(name, bytes)| {
        if bytes.0.is_empty() || !truncation::is_whole_content(name, &mut Cursor::new(&bytes.0)).unwrap_or(false) {
            Some(format!("a worker left {name} incomplete"))
        } else {
            let hint = "as happens where the worker has no /proc";
            // PTX spells the strings of its debug information as lists of bytes.
            let in_numbers = |separator| cudagen_base::text::join(MARK.bytes(), separator);
            let is_marked = [MARK.into(), in_numbers(","), in_numbers("\n.b8 ")]
                .iter()
                .any(|it| search::find(&bytes.0, it).is_some());
            is_marked.then(|| format!("{name} records the worker's own folder, {hint}"))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PureTool;
    use cudagen_base::codec::Bytes;

    #[test]
    fn only_the_declared_outputs_are_taken_and_only_if_they_are_whole() {
        let tool = PureTool { program: "cc".into(), digest: Digest::of(b""), locators: [].into(), package: None };
        let action = PureAction::new(tool).output("-o", "unit.ptx");
        let flaw_of = |files: &[(&str, &str)]| {
            let outputs = files.iter().map(|(name, text)| (name.to_string(), Bytes(text.as_bytes().into()))).collect();
            let traffic = Default::default();
            flaw(&action, &Execution { has_succeeded: true, printed: String::new(), outputs, milliseconds: 0, traffic })
        };
        assert_eq!(flaw_of(&[("unit.ptx", "code\n")]), None);
        let in_numbers = format!(".b8 47,{}\n", cudagen_base::text::join(MARK.bytes(), ","));
        for (files, expected) in [
            (&[][..], "other files"),
            (&[("unit.ptx", "code\n"), ("../build.rs", "code\n")], "other files"),
            (&[("unit.ptx", "co")], "incomplete"),
            (&[("unit.ptx", &in_numbers)], "own folder"),
        ] {
            assert!(flaw_of(files).unwrap().contains(expected));
        }
    }
}
