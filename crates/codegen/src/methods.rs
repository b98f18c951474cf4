//! Names the methods for a module's kernels and variables, so that no two share one.

use super::groups::Groups;
use super::names::readable;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::identifier::{identifier, short_hash};
use cudagen_base::text::nearest;
use cudagen_cpp::demangle;
use std::collections::BTreeMap;

/// The methods of the prelude's traits, which Rust would find before those of `Kernels`.
const OF_PRELUDE: &[&str] = &["into", "try_into"];

pub(crate) struct Member<'a> {
    pub symbol: &'a str,
    /// The C++ name, without parameters.
    pub name: String,
    /// The name of the source that it is in.
    pub source: &'a str,
}

/// One name for each member. A name that had to be made up adds a warning.
pub fn name(members: &[Member], renames: &BTreeMap<String, String>, warnings: &mut Vec<String>) -> Result<Vec<String>> {
    let signature =
        |member: &Member| demangle::signature(member.symbol).replacen(&demangle::name(member.symbol), &member.name, 1);
    let cpp: Vec<_> = members.iter().map(|member| (member.name.clone(), signature(member))).collect();
    let mut names = by_default(members, &cpp);
    let defaults = names.clone();
    let mut renamed = Vec::new();
    let describe =
        |index: &usize| format!("{} in {} (symbol {})", cpp[*index].1, members[*index].source, members[*index].symbol);

    for (from, to) in renames {
        let spaceless = |text: &str| text.replace(' ', "");
        let answers_to = |index: &usize| {
            [members[*index].symbol, &defaults[*index], &cpp[*index].0, &cpp[*index].1]
                .iter()
                .any(|name| spaceless(name) == spaceless(from))
        };
        match (0..members.len()).filter(answers_to).collect::<Vec<_>>()[..] {
            [index] => {
                names[index] = escaped(identifier(to));
                renamed.push(index);
            }
            [] => {
                let guess =
                    nearest(from, defaults.iter().map(String::as_str)).map(|name| format!("; did you mean `{name}`?"));
                warnings.push(format!(
                    "`{from}` in `rename` is no kernel or variable of this build{}",
                    guess.unwrap_or_default()
                ));
            }
            ref several => {
                return Err(Error::new(
                    ErrorKind::Config,
                    format!("`{from}` in `rename` fits more than one kernel or variable"),
                )
                .list("it fits", several.iter().map(|index| format!("{}: {}", defaults[*index], describe(index))))
                .fix("use the name before the colon"));
            }
        }
    }

    let mut users = Groups::default();
    for (index, name) in names.iter().enumerate() {
        users.add(name, index);
    }
    for (name, clashing) in users.iter().filter(|(_, indices)| indices.len() > 1) {
        if clashing.iter().any(|index| renamed.contains(index)) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("`rename` gives the name `{name}` to more than one method"),
            )
            .list("they are", clashing.iter().map(describe))
            .fix("choose another name"));
        }
        for &index in clashing {
            names[index] = format!("{name}_{}", short_hash(&format!("{} {}", members[index].source, cpp[index].1)));
            warnings.push(format!(
                "{} is bound as `{}`, because others would be `{name}` too; `rename` gives it a better name",
                describe(&index),
                names[index]
            ));
        }
    }
    Ok(names)
}

/// Every overload gets its parameter types, and every copy its source, so none has the bare name.
fn by_default(members: &[Member], cpp: &[(String, String)]) -> Vec<String> {
    let mut overloads = Groups::default();
    let mut copies = Groups::default();
    for (index, (name, signature)) in cpp.iter().enumerate() {
        if copies.get(signature).is_empty() {
            overloads.add(name, index);
        }
        copies.add(signature, index);
    }
    let name = |(member, (name, signature)): (&Member, &(String, String))| {
        let own = if overloads.get(name).len() > 1 { signature.replace("()", "(void)") } else { name.clone() };
        let has_copies = copies.get(signature).len() > 1;
        escaped(if has_copies { readable(&format!("{}::{own}", member.source)) } else { readable(&own) })
    };
    members.iter().zip(cpp).map(name).collect()
}

pub(crate) fn escaped(name: String) -> String {
    if OF_PRELUDE.contains(&name.as_str()) { name + "_" } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(symbols: &str, renames: &[(&str, &str)]) -> String {
        let members = symbols.split(' ').map(|word| word.split_once('@').unwrap_or((word, "a")));
        let members: Vec<_> =
            members.map(|(symbol, source)| Member { symbol, name: demangle::name(symbol), source }).collect();
        let renames = renames.iter().map(|(from, to)| (from.to_string(), to.to_string())).collect();
        let mut warnings = Vec::new();
        match name(&members, &renames, &mut warnings) {
            Ok(names) => format!("{} ({})", names.join(" "), warnings.len()),
            Err(error) => error.summary().to_owned(),
        }
    }

    #[test]
    fn no_member_takes_anothers_name() {
        assert_eq!(named("load into loop _ZN1a1bEv", &[]), "load into_ loop_ a_b (0)");
        assert_eq!(named("_Z1kPi _Z1kPKf _Z1kv", &[]), "k_i32_ptr k_f32_const_ptr k_void (0)");
        assert_eq!(named("table@x table@y", &[]), "x_table y_table (0)");
        let clash = named("a_b _ZN1a1bEv", &[]);
        assert!(clash.ends_with("(2)") && !clash.split(' ').any(|name| name == "a_b"), "{clash}");
    }

    #[test]
    fn rename_settles_clashes() {
        assert_eq!(named("a_b _ZN1a1bEv", &[("a::b", "scoped")]), "a_b scoped (0)");
        assert_eq!(named("_Z1kPi _Z1kPf", &[("k(int *)", "ints"), ("gone", "x")]), "ints k_f32_ptr (1)");
        assert!(named("_Z1kPi _Z1kPf", &[("k", "one")]).contains("fits more than one"));
        assert!(named("a b", &[("a", "b")]).contains("gives the name `b` to more than one"));
    }
}
