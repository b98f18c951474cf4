//! The line that a reload prints.

use super::edits::{Edited, name_of};
use crate::cli::inspect::read::cubin::Resources;
use cudagen_base::text::join;
use cudagen_cpp::demangle;
use std::collections::HashMap;
use std::time::Duration;

const MOST_NAMED: usize = 3;

struct Change<'a> {
    symbol: &'a str,
    before: &'a Resources,
    after: &'a Resources,
}

/// Both lists are relative to the program's own build. Returns `None` if they say the same.
pub(super) fn of_reload(earlier: &[Edited], now: &[Edited], time: Duration) -> Option<String> {
    let mut left: HashMap<_, _> = earlier.iter().map(|one| (&one.id, one)).collect();
    let mut changes = Vec::new();
    for one in now {
        let last = left.remove(&one.id);
        if last.is_none_or(|last| last.version != one.version) {
            let before = last.map_or(&one.original, |last| &last.resources);
            changes.push(Change { symbol: &one.id.symbol, before, after: &one.resources });
        }
    }
    let undone = earlier.iter().filter(|one| left.contains_key(&one.id));
    changes.extend(undone.map(|one| Change { symbol: &one.id.symbol, before: &one.resources, after: &one.original }));

    // Of several kernels, the one that has moved most is shown.
    let figure = |of: fn(&Resources) -> u64| {
        let most = changes.iter().max_by_key(|one| (of(one.before).abs_diff(of(one.after)), of(one.after)))?;
        Some(format!("{} -> {}", of(most.before), of(most.after)))
    };
    let registers = figure(|resources| resources.registers.into())?;
    let spills = figure(|resources| resources.spill_bytes.unwrap_or(resources.stack_bytes))?;
    Some(format!(
        "reloaded {} in {:.2} s: registers {registers}, spills {spills} bytes",
        names(&changes),
        time.as_secs_f64()
    ))
}

fn names(changes: &[Change]) -> String {
    let all = cudagen_base::distinct(changes.iter().map(|one| name_of(one.symbol)));
    if all.len() <= MOST_NAMED {
        return join(all.iter().map(|name| format!("`{name}`")), ", ");
    }
    let templates = cudagen_base::distinct(all.iter().map(|name| demangle::without_arguments(name)));
    let more = if templates.len() > MOST_NAMED { ", …" } else { "" };
    format!(
        "{} kernels ({}{more})",
        all.len(),
        join(templates.iter().take(MOST_NAMED).map(|name| format!("`{name}`")), ", ")
    )
}
