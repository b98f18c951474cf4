//! The instances of kernel templates that the manifest or the builder asks for.

use super::value::Value;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::identifier::is_identifier;

/// The most instances that a module may ask for.
const MOST_INSTANCES: u128 = 10_000;
const EXAMPLE: &str = "write it as in `instances = { scale = { T = [\"float\", \"__half\"], N = [4, 8] } }`";

/// Every combination of some arguments for one kernel template.
///
/// ```no_run
/// # fn main() -> Result<(), cudagen::Error> {
/// let norms = cudagen::Instances::of("rmsnorm").with("T", ["float", "__half"]).with("BLOCK", [128, 256]);
/// cudagen::Build::new().file("norm.cu").instances(norms).fatbin("kernels")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Instances {
    #[doc(hidden)]
    pub template: String,
    /// Each parameter's name, with its arguments as C++.
    #[doc(hidden)]
    pub parameters: Vec<(String, Vec<String>)>,
    #[doc(hidden)]
    pub required_features: Vec<String>,
    #[doc(hidden)]
    pub requires: Option<String>,
    /// Whether one of the required features is off in this build.
    #[doc(hidden)]
    pub is_off: bool,
}

impl Instances {
    /// Starts with the template's name, which may have its namespaces in front.
    pub fn of(template: &str) -> Self {
        Self { template: template.trim().trim_start_matches("::").to_owned(), ..Self::default() }
    }

    /// Gives the arguments, as C++, for the template's parameter of this name.
    pub fn with(mut self, parameter: &str, arguments: impl IntoIterator<Item: ToString>) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.to_string());
        match self.parameters.iter_mut().find(|(name, _)| name == parameter) {
            Some((_, earlier)) => earlier.extend(arguments),
            None => self.parameters.push((parameter.to_owned(), arguments.collect())),
        }
        self
    }

    /// Makes these instances only if this Cargo feature is on.
    pub fn required_feature(mut self, feature: &str) -> Self {
        self.required_features.push(feature.to_owned());
        self
    }

    /// Makes these instances only for the architectures that qualify, such as `">=80"`.
    pub fn requires(self, requirement: &str) -> Self {
        Self { requires: Some(requirement.to_owned()), ..self }
    }

    /// Applies a key that says when the instances are made. Returns `false` for any other key.
    fn take_condition(&mut self, value: &Value) -> Result<bool> {
        match value.key {
            "required-features" => value.append_to(&mut self.required_features)?,
            "requires" => self.requires = Some(value.scalars()?.join(";")),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Reads a table of templates, or an array of such tables. Each template has a table of parameters, or an array of them.
pub fn read(value: &Value) -> Result<Vec<Instances>> {
    let mut all = Vec::new();
    for table in value.items() {
        let mut shared = Instances::default();
        let mut templates = Vec::new();
        for child in table.children().map_err(|error| error.fix(EXAMPLE))? {
            if !shared.take_condition(&child)? {
                templates.extend(child.items());
            }
        }
        for template in templates {
            let mut instances = Instances { template: Instances::of(template.key).template, ..shared.clone() };
            for child in template.children().map_err(|error| error.fix(EXAMPLE))? {
                if !instances.take_condition(&child)? {
                    let argument = |item: &Value| item.boolean().map(|on| on.to_string()).or_else(|_| item.scalar());
                    instances = instances.with(child.key, Error::gather(child.items().iter().map(argument))?);
                }
            }
            all.push(instances);
        }
    }
    Ok(all)
}

/// Checks the text that is written into C++, and the number of combinations.
pub fn validate(all: &[Instances]) -> Result<()> {
    let refuse = |summary: String, fix: &str| Err(Error::new(ErrorKind::Config, summary).fix(fix));
    let mut count = 0u128;
    for Instances { template, parameters, .. } in all {
        if !template.split("::").all(is_identifier) {
            return refuse(format!("{template:?} in `instances` is not a template's name"), EXAMPLE);
        }
        for (name, arguments) in parameters {
            if arguments.is_empty() {
                return refuse(format!("`instances` gives no value for `{name}` of `{template}`"), EXAMPLE);
            }
            if let Some(wrong) = arguments.iter().find(|argument| !is_argument(argument)) {
                let summary = format!("{wrong:?} in `instances` is not an argument for `{name}` of `{template}`");
                return refuse(summary, "give one type or one value, as in \"unsigned int\", \"Op::Add\" or 256");
            }
        }
        let combinations =
            parameters.iter().fold(1u128, |product, (_, list)| product.saturating_mul(list.len() as u128));
        count = count.saturating_add(combinations);
    }
    if count > MOST_INSTANCES {
        let summary = format!("`instances` asks for {count} combinations, and a module may have {MOST_INSTANCES}");
        return refuse(summary, "list the combinations that you need as an array of smaller tables");
    }
    Ok(())
}

/// Whether text stays one template argument wherever it is put.
fn is_argument(text: &str) -> bool {
    let mut open = Vec::new();
    let mut previous = ' ';
    for character in text.chars() {
        match (character, open.last()) {
            // In parentheses, angle brackets may be operators.
            ('<' | '>', Some('(')) => {}
            ('(' | '[' | '<', _) => open.push(character),
            (')', Some('(')) | (']', Some('[')) | ('>', Some('<')) => drop(open.pop()),
            (',', Some(_)) => {}
            ('/' | '*', _) if previous == '/' => return false,
            _ if character.is_alphanumeric() || "_: *&+-/.|!~".contains(character) => {}
            _ => return false,
        }
        previous = character;
    }
    open.is_empty() && !text.trim().is_empty() && text.len() <= 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_cannot_leave_its_place() {
        assert!(["unsigned long", "A<b::C, (1 > 2)>", "-4", "const char*", "(1 << 4)"].iter().all(|t| is_argument(t)));
        assert!(
            !["", "1, 2", "int>(); f<int", "a\n#if", "1 // x", "1 /* x", "\"", "A<"].iter().any(|t| is_argument(t))
        );
    }

    #[test]
    fn too_many_combinations_are_refused_without_being_made() {
        let wide = (0..40).fold(Instances::of("k"), |table, n| table.with(&format!("N{n}"), 0..100));
        assert!(validate(&[wide]).unwrap_err().summary().ends_with("a module may have 10000"));
        assert!(validate(&[Instances::of("k").with("A", 0..100).with("B", 0..100)]).is_ok());
    }
}
