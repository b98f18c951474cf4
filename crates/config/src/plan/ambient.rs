//! Decides what counts of `CFLAGS` and `CXXFLAGS`.
//!
//! Distributions and conda export these for every package alike, so they must yield to what a module says itself.

use crate::Common;
use crate::flags::{Flag, Flags, Opt};
use cudagen_base::identifier::macro_name;

/// The flags without those that would break rustc's link or contradict the module's own settings.
pub fn accepted(arguments: &[String], common: &Common) -> Flags {
    let all = Flags::host(arguments);
    let kept = all.iter().filter(|flag| !breaks_link(&flag.arguments[0]) && !is_overruled(flag, common));
    Flags::host(kept.flat_map(|flag| &flag.arguments))
}

/// Whether a flag asks for link-time optimisation, whose objects only the same compiler's own link can read.
pub fn asks_for_lto(argument: &str) -> bool {
    argument.starts_with("-flto") || ["/GL", "-GL"].contains(&argument)
}

fn breaks_link(argument: &str) -> bool {
    // Code that is not fully position-independent cannot go into a `cdylib`.
    const POSITION_DEPENDENT: &[&str] = &["-fPIE", "-fpie", "-fno-PIC", "-fno-pic", "-fno-PIE", "-fno-pie"];
    asks_for_lto(argument) || argument.ends_with("fat-lto-objects") || POSITION_DEPENDENT.contains(&argument)
}

fn is_overruled(flag: &Flag, common: &Common) -> bool {
    let is_modules_macro = |text: &str| {
        let in_flags =
            [Opt::DefineMacro, Opt::UndefineMacro].into_iter().flat_map(|option| common.flags.values(option));
        let mut own = common.defines.keys().chain(&common.undefines).map(String::as_str).chain(in_flags);
        own.any(|other| macro_name(other) == macro_name(text))
    };
    let argument = flag.arguments[0].as_str();
    let names_standard = flag.option == Opt::Std || argument.starts_with("/std:") || argument.starts_with("-std:");
    match flag.option {
        // The module's standard is one of C++, and says nothing about `-std=c11`.
        _ if names_standard => {
            flag.arguments.concat().contains("++") && (common.std.is_some() || common.flags.has(Opt::Std))
        }
        Opt::DefineMacro | Opt::UndefineMacro => flag.values.iter().any(|text| is_modules_macro(text)),
        _ => ["-Wp,-D", "-Wp,-U"]
            .iter()
            .filter_map(|start| argument.strip_prefix(start))
            .any(|text| !text.contains(',') && is_modules_macro(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_base::text::join;

    #[test]
    fn a_packagers_flags_yield_to_the_module_and_to_the_link() {
        let given =
            "-O2 -flto=auto -ffat-lto-objects -fPIE -std=gnu++17 -DN=1 -U N -Wp,-DN -DNDEBUG -std=c11 -isystem /p";
        let given: Vec<_> = given.split(' ').map(str::to_owned).collect();
        let left = |common: &Common| join(accepted(&given, common).arguments(), " ");
        assert_eq!(left(&Common::default()), "-O2 -std=gnu++17 -DN=1 -U N -Wp,-DN -DNDEBUG -std=c11 -isystem /p");
        let common = Common { std: Some("c++20".into()), defines: [("N".into(), None)].into(), ..Common::default() };
        assert_eq!(left(&common), "-O2 -DNDEBUG -std=c11 -isystem /p");
    }
}
