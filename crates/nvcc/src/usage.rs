//! Reads what ptxas and nvlink say about each kernel's registers and spills.

/// One kernel on one architecture. With relocatable code, a device function has its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub symbol: String,
    /// The architecture, as in `sm_90a`. It is empty where the tool does not say.
    pub arch: String,
    pub registers: u32,
    /// Stores and loads together, as they stand in the code.
    pub spill_bytes: u64,
    /// The bytes of stack for each thread, with those of the functions that it calls where the tool knows them.
    pub stack_bytes: u32,
    /// Whether its stack can grow beyond that, by recursion or by a call through a pointer.
    pub has_unknown_stack: bool,
}

/// Whether a line is part of the report, and so no warning.
pub fn is_report(line: &str) -> bool {
    line.starts_with("ptxas info") || line.starts_with("nvlink info") || line.contains(" bytes stack frame, ")
}

/// Without `relocatable`, the functions that follow a kernel are its own copies, and their spills are its spills.
pub fn parse(output: &str, relocatable: bool) -> Vec<Usage> {
    let mut found = Vec::<Usage>::new();
    let mut awaits_total = true;
    for line in output.split('\n').filter(|line| is_report(line)).map(str::trim_end) {
        let mut quoted = line.split('\'').skip(1).step_by(2).map(str::to_owned);
        let number_before = |unit| line.split_once(unit)?.0.rsplit(' ').next()?.parse::<u32>().ok();
        if let Some(symbol) = quoted.next() {
            awaits_total = true;
            let target = line.split_once("(target: ").map(|(_, rest)| rest.trim_end_matches(')').to_owned());
            found.push(Usage { symbol, arch: quoted.next().or(target).unwrap_or_default(), ..Usage::default() });
        } else if let Some((_, symbol)) = line.split_once("Function properties for ") {
            // A function's copies for particular callers end in `$1` and so on.
            let symbol = symbol.split('$').next().unwrap_or(symbol);
            if found.last().is_none_or(|last| relocatable && last.symbol != symbol) {
                found.push(Usage { symbol: symbol.to_owned(), ..Usage::default() });
            }
        } else if let Some(last) = found.last_mut() {
            // ptxas lists a kernel's functions after its registers, and adds up their frames there if it can.
            let is_callee = !relocatable && last.registers > 0;
            awaits_total &= number_before(" bytes cumulative stack size").is_none();
            last.has_unknown_stack |=
                is_callee && awaits_total && number_before(" bytes stack frame").is_some_and(|bytes| bytes > 0);
            last.registers = last.registers.max(number_before(" registers").unwrap_or(0));
            let stacks = [" bytes stack frame", " bytes cumulative stack size", " stack,"].into_iter();
            last.stack_bytes = stacks.filter_map(number_before).fold(last.stack_bytes, u32::max);
            let spills = [" bytes spill stores", " bytes spill loads"].into_iter().filter_map(number_before);
            last.spill_bytes += spills.map(u64::from).sum::<u64>();
        }
    }
    for line in output.lines().filter(|line| line.contains("cannot be statically determined")) {
        for one in found.iter_mut().filter(|one| line.split('\'').nth(1) == Some(&one.symbol)) {
            one.has_unknown_stack = true;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "ptxas warning : about 'k'
ptxas info    : Compiling entry function 'k' for 'sm_90a'
ptxas info    : Function properties for k
    8 bytes stack frame, 4 bytes spill stores, 0 bytes spill loads\r
ptxas info    : Used 32 registers, used 0 barriers, 8 bytes cumulative stack size
ptxas info    : Function properties for helper
    0 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads
nvlink info    : Function properties for 'linked': (target: sm_80)
nvlink info    : used 40 registers, used 1 barriers, 0 stack, 1024 bytes smem (target: sm_80)";

    #[test]
    fn a_functions_spills_are_its_kernels_unless_it_is_linked_later() {
        let read = |relocatable| {
            let line = |one: Usage| format!("{} {} {} {}", one.symbol, one.arch, one.registers, one.spill_bytes);
            parse(OUTPUT, relocatable).into_iter().map(line).collect::<Vec<_>>()
        };
        assert_eq!(read(false), ["k sm_90a 32 20", "linked sm_80 40 0"]);
        assert_eq!(read(true), ["k sm_90a 32 4", "helper  0 16", "linked sm_80 40 0"]);
    }
}
