//! Keeps what ptxas said of a piece's current kernels, and drops what it said of those that a patch has replaced.

use cudagen_nvcc::usage;

/// `is_current` knows nothing of a name that is no kernel's. Returns `None` if a warning names no kernel, because its
/// cause may then be gone.
pub(super) fn current(output: &str, is_current: impl Fn(&str) -> Option<bool>) -> Option<String> {
    let mut kept = String::new();
    let mut is_in_current_report = true;
    for line in output.split_inclusive('\n') {
        let of_kernel = names(line).find_map(&is_current);
        // A remark on performance has a number, as in `(C7510)`, and is no part of a kernel's figures.
        let is_kept = if usage::is_report(line) && !line.contains(": (C") || line.trim().is_empty() {
            is_in_current_report = of_kernel.unwrap_or(is_in_current_report);
            is_in_current_report
        } else {
            of_kernel?
        };
        if is_kept {
            kept += line;
        }
    }
    Some(kept)
}

/// The words that could be a kernel's symbol. An `extern "C"` kernel may be called like any word of the message.
fn names(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split('\'').skip(1).step_by(2);
    let words = line.split_whitespace();
    let pairs = words.clone().zip(words.skip(1));
    let announced = pairs.filter(|(before, word)| *before == "entry" && *word != "function" || word.starts_with("_Z"));
    quoted.chain(announced.map(|(_, word)| word.trim_end_matches([',', '.', ';'])))
}

#[cfg(test)]
mod tests {
    fn current(output: &str) -> Option<String> {
        super::current(output, |name| match name {
            "new" | "precision" => Some(true),
            "old" | "_Z3oldv" => Some(false),
            _ => None,
        })
    }

    #[test]
    fn what_is_said_of_a_replaced_kernel_goes() {
        let about = |name: &str| {
            format!(
                "ptxas warning : Value of threads per SM for entry {name} is out of range\n\
                 ptxas info    : (C7510) Potential Performance Loss: 'wgmma' is serialized in function '{name}'\n\
                 ptxas info    : Compiling entry function '{name}' for 'sm_90'\n\
                 ptxas info    : Used 32 registers\n"
            )
        };
        assert_eq!(current(&[about("old"), about("new"), about("_Z3oldv")].concat()), Some(about("new")));
    }

    #[test]
    fn a_warning_of_no_kernel_cannot_be_placed() {
        for line in [
            "ptxas warning : Program is doing double precision computations",
            "ptxas k.ptx, line 9; warning : Instruction 'shfl' without '.sync' is deprecated",
            "ptxas warning : Registers are spilled to local memory in function '_Z6helperv'",
            "ptxas info    : (C7508) Potential Performance Loss: 'setmaxnreg' ignored",
        ] {
            assert_eq!(current(line), None, "{line}");
        }
    }
}
