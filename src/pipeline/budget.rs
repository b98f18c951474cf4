//! Holds each kernel's registers and spills against what its module allows.

use super::Prepared;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::messages::Messages;
use cudagen_config::arch::Architectures;
use cudagen_config::{Budgets, DeviceLinking, Product};
use cudagen_cpp::demangle;
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::usage::Usage;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A warning names this many kernels, and an error twenty times as many.
const NAMED: usize = 5;
/// The names of templates run to thousands of characters.
const LONGEST_NAME: usize = 120;

/// `usage` pairs each figure with its source's path.
pub(super) fn check(
    module: &str,
    budgets: &Budgets,
    architectures: &Architectures,
    usage: &[(&str, &Usage)],
    messages: &Messages,
) -> Result<()> {
    if let Some(key) = budgets.enforced_keys().next().filter(|_| architectures.machine_code().is_empty()) {
        let summary =
            format!("`{key}` cannot be checked: only PTX is built ({architectures}), which has no registers yet");
        return Err(Error::new(ErrorKind::Budget, summary)
            .fix("add an architecture that gets machine code, as in CUDAGEN_ARCH=90, or remove the budget"));
    }
    let allowed = Error::gather(budgets.allow_spills.iter().map(|text| {
        glob::Pattern::new(text).map_err(|error| {
            Error::new(ErrorKind::Config, format!("`{text}` in `allow-spills` is not a valid glob: {}", error.msg))
                .fix("write a kernel's name, with `*` for what may vary")
        })
    }))?;
    let is_allowed = |symbol: &str| allowed.iter().any(|pattern| matches(pattern, symbol));
    if !architectures.machine_code().is_empty() {
        let own = budgets.allow_spills.iter().filter(|text| !budgets.inherited_spills.contains(text));
        let symbols = usage.iter().map(|(_, one)| one.symbol.as_str()).into_set();
        warn_of_unmatched(own, &symbols, &format!("module `{module}`"), messages);
    }
    let spills =
        worst(usage, "bytes", |one| (one.spill_bytes > 0 && !is_allowed(&one.symbol)).then_some(one.spill_bytes));
    let spill_fix = "keep fewer values alive at once, or allow more registers (`__launch_bounds__`, `-maxrregcount`); \
                     `allow-spills` accepts the kernels that it names";

    let mut failures = Vec::new();
    if let Some(most) = budgets.max_registers {
        let over = worst(usage, "registers", |one| (one.registers > most).then_some(one.registers.into()));
        failures.extend((!over.is_empty()).then(|| {
            listing(&format!("more registers than `max-registers = {most}`"), &over, 20 * NAMED)
                .fix("simplify the kernel, cap it with `__launch_bounds__` or `-maxrregcount`, or raise the budget")
        }));
    }
    if let Some(most) = budgets.max_stack {
        let over = worst(usage, "bytes", |one| (one.stack_bytes > most).then_some(one.stack_bytes.into()));
        failures.extend((!over.is_empty()).then(|| {
            listing(&format!("more stack than `max-stack = {most}`"), &over, 20 * NAMED)
                .fix("index local arrays only with constants, inline the functions that it calls, or raise the budget")
        }));
    }
    if budgets.max_stack.is_some() {
        let unknown = worst(usage, "bytes or more", |one| one.has_unknown_stack.then_some(one.stack_bytes.into()));
        failures.extend((!unknown.is_empty()).then(|| {
            listing("a stack of unknown size, so `max-stack` cannot be checked", &unknown, 20 * NAMED)
                .fix("replace recursion and calls through pointers, or remove the budget")
        }));
    }
    if budgets.deny_spills == Some(true) && !spills.is_empty() {
        failures.push(
            listing("local memory for spilled registers, against `deny-spills`", &spills, 20 * NAMED).fix(spill_fix),
        );
    } else if !spills.is_empty() {
        let warning = listing("slow local memory for spilled registers", &spills, NAMED).fix(spill_fix);
        messages.warn(format!("module `{module}`: {warning}"));
    }
    Error::gather(failures.into_iter().map(Err::<(), _>)).map(drop)
}

/// Fails for a budget that would apply to a tile kernel, whose registers and spills nvcc does not report.
pub(super) fn refuse_unmeasured(prepared: &Prepared, compiled: &[Compiled]) -> Result<()> {
    let unmeasured = |key: &str, what: &str| {
        Err(Error::new(ErrorKind::Budget, format!("`{key}` cannot be checked for {what}"))
            .fix("put the tile kernels in a module without budgets"))
    };
    let budgets = match &prepared.module.product {
        Product::Fatbin { budgets, .. } => budgets,
        // The kernels of a library are not listed, so only its flags show that it has tile kernels.
        Product::Static { budgets, .. } => {
            let has_tiles = prepared.module.common.flags.arguments().any(|flag| flag.ends_with("-enable-tile"));
            let key = budgets.enforced_keys().next().filter(|_| has_tiles);
            return key.map_or(Ok(()), |key| unmeasured(key, "the tile kernels of `--enable-tile`"));
        }
        Product::Ptx { .. } | Product::Cmake { .. } => return Ok(()),
    };
    let allowed = Vec::from_iter(budgets.allow_spills.iter().filter_map(|text| glob::Pattern::new(text).ok()));
    for kernel in compiled.iter().flat_map(|source| &source.interface.kernels).filter(|kernel| kernel.is_tile) {
        let may_spill = allowed.iter().any(|pattern| matches(pattern, &kernel.symbol));
        if let Some(key) = budgets.enforced_keys().find(|key| *key != "deny-spills" || !may_spill) {
            return unmeasured(key, &format!("the tile kernel `{}`", demangle::name(&kernel.symbol)));
        }
    }
    Ok(())
}

/// Reports the entries of the shared table that no module has a use for, if every module that inherits them was built.
pub(super) fn check_shared(modules: &[(&Prepared, Vec<Compiled>)], messages: &Messages) {
    let mut measured = Vec::new();
    let mut symbols = BTreeSet::new();
    for (prepared, compiled) in modules {
        let (Product::Fatbin { budgets, linking, .. } | Product::Static { budgets, linking, .. }) =
            &prepared.module.product
        else {
            continue;
        };
        // Without machine code for each source, ptxas has named no kernels.
        if *linking != DeviceLinking::Optimised && !prepared.architectures().machine_code().is_empty() {
            measured.push(budgets);
            symbols.extend(compiled.iter().flat_map(|source| &source.usage).map(|one| one.symbol.as_str()));
        }
    }
    if let Some(budgets) = measured.first().filter(|budgets| budgets.modules_in_manifest == measured.len()) {
        warn_of_unmatched(budgets.inherited_spills.iter(), &symbols, "the manifest's modules", messages);
    }
}

fn warn_of_unmatched<'a>(
    entries: impl Iterator<Item = &'a String>,
    symbols: &BTreeSet<&str>,
    owner: &str,
    messages: &Messages,
) {
    for pattern in entries.filter_map(|text| glob::Pattern::new(text).ok()) {
        if !symbols.iter().any(|symbol| matches(&pattern, symbol)) {
            messages.warn(format!(
                "`{pattern}` in `allow-spills` matches no kernel of {owner}; correct or remove it \
                 (`cargo cudagen inspect` lists the names)"
            ));
        }
    }
}

/// A pattern may leave out a kernel's template arguments, and its scopes too.
fn matches(pattern: &glob::Pattern, symbol: &str) -> bool {
    let name = demangle::name(symbol);
    let qualified = name.split('<').next().unwrap_or_default();
    [&name, qualified, qualified.rsplit("::").next().unwrap_or_default()].iter().any(|name| pattern.matches(name))
}

/// One line for each kernel that has a figure, at its worst architecture, worst first.
fn worst(usage: &[(&str, &Usage)], unit: &str, figure: impl Fn(&Usage) -> Option<u64>) -> Vec<String> {
    let mut found: Vec<_> = usage.iter().filter_map(|(source, one)| Some((figure(one)?, *source, *one))).collect();
    found.sort_by_key(|(figure, _, one)| (Reverse(*figure), &one.symbol));
    let mut seen = BTreeSet::new();
    let mut lines = Vec::new();
    let line = |(figure, source, one): (u64, &str, &Usage)| {
        let on = if one.arch.is_empty() { String::new() } else { format!(" on {}", one.arch) };
        let name = demangle::name(&one.symbol);
        let shown = name.char_indices().nth(LONGEST_NAME).map_or(name.clone(), |(end, _)| format!("{}…", &name[..end]));
        format!("`{shown}` in {source}: {figure} {unit}{on}")
    };
    for entry @ (_, _, one) in found {
        if seen.insert(&one.symbol) {
            lines.push(line(entry));
        }
    }
    lines
}

fn listing(what: &str, lines: &[String], most: usize) -> Error {
    let count = if lines.len() == 1 { "1 kernel uses".into() } else { format!("{} kernels use", lines.len()) };
    let more =
        (lines.len() > most).then(|| format!("and {} more; `cargo cudagen inspect` lists all", lines.len() - most));
    let items: String = lines.iter().take(most).chain(&more).map(|line| format!("\n  - {line}")).collect();
    Error::new(ErrorKind::Budget, format!("{count} {what}:{items}"))
}
