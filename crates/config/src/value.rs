//! Reads one value of the manifest, with errors that point at its line.

use super::Split;
use super::dependency::Dependency;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use std::ops::Range;
use std::path::Path;
use toml::Spanned;
use toml::de::DeValue;

/// A value with what an error needs to point at it.
pub struct Value<'a> {
    text: &'a str,
    path: &'a Path,
    pub key: &'a str,
    key_span: Range<usize>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    /// `text` is the whole manifest at `path`.
    pub fn new(text: &'a str, path: &'a Path, key: &'a str, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { text, path, key, key_span: value.span(), value }
    }

    pub fn error(&self, what: String) -> Error {
        let line = self.text.bytes().take(self.key_span.start).filter(|byte| *byte == b'\n').count() + 1;
        Error::new(ErrorKind::Config, what).within(format_args!("{}:{line}", self.path.display()))
    }

    fn expected(&self, what: &str, example: &str) -> Error {
        let found = self.value.get_ref().type_str();
        self.error(format!("`{}` must be {what}, but its type is {found}", self.key))
            .fix(format!("write it as in `{} = {example}`", self.key))
    }

    pub fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn children(&self) -> Result<Vec<Value<'a>>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table", "{ name = … }"))?;
        let child = |(key, value): (&'a Spanned<toml::de::DeString>, _)| Value {
            key: key.get_ref(),
            key_span: key.span(),
            value,
            ..*self
        };
        let mut children: Vec<_> = table.iter().map(child).collect();
        children.sort_by_key(|child| child.key_span.start);
        Ok(children)
    }

    pub fn entries<T>(&self, read: fn(&Value<'a>) -> Result<T>) -> Result<Vec<(String, T)>> {
        self.children()?.iter().map(|child| Ok((child.key.to_owned(), read(child)?))).collect()
    }

    pub fn string(&self) -> Result<String> {
        self.value.get_ref().as_str().map(str::to_owned).ok_or_else(|| self.expected("a string", "\"…\""))
    }

    pub fn boolean(&self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false", "true"))
    }

    pub fn count(&self) -> Result<u32> {
        self.number_from(1)
    }

    pub fn number_from(&self, least: u32) -> Result<u32> {
        let number = self.value.get_ref().as_integer().ok_or_else(|| self.expected("a whole number", "64"))?;
        let count = u32::from_str_radix(&number.as_str().replace('_', ""), number.radix()).ok();
        count.filter(|count| *count >= least).ok_or_else(|| {
            self.error(format!("`{}` cannot be {}", self.key, &self.text[self.value.span()]))
                .fix(format!("use a number from {least} up"))
        })
    }

    pub fn split(&self) -> Result<Split> {
        let written = &self.text[self.value.span()];
        Split::parse(self.value.get_ref().as_str().unwrap_or(written)).ok_or_else(|| {
            self.error(format!("`{}` cannot be {written}", self.key)).fix(format!("use {}", Split::FORMS))
        })
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let names = join(choices.iter().map(|(name, _)| format!("\"{name}\"")), ", ");
        let found = choices.iter().find(|(name, _)| Some(*name) == self.value.get_ref().as_str());
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            self.error(format!("`{}` cannot be {}", self.key, &self.text[self.value.span()]))
                .fix(format!("use one of {names}"))
        })
    }

    /// A list's items; a single value is a list of one.
    pub fn items(&self) -> Vec<Value<'a>> {
        let item = |value| Value { value, key_span: self.key_span.clone(), ..*self };
        self.value.get_ref().as_array().map_or_else(|| vec![item(self.value)], |array| array.iter().map(item).collect())
    }

    pub fn append_to<T: From<String>>(&self, list: &mut Vec<T>) -> Result<()> {
        for item in self.items() {
            list.push(item.string().map_err(|_| item.expected("a list of strings", "[\"…\"]"))?.into());
        }
        Ok(())
    }

    pub fn strings(&self) -> Result<Vec<String>> {
        let mut list = Vec::new();
        self.append_to(&mut list)?;
        Ok(list)
    }

    pub fn scalars(&self) -> Result<Vec<String>> {
        self.items().iter().map(Value::scalar).collect()
    }

    /// A string as it is, and a number as C and CMake would read it.
    pub fn scalar(&self) -> Result<String> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Float(number) => Ok(number.as_str().replace('_', "")),
            DeValue::Integer(number) => {
                let prefix = [(16, "0x"), (8, "0"), (2, "0b")].iter().find(|(radix, _)| *radix == number.radix());
                Ok(format!("{}{}", prefix.map_or("", |(_, prefix)| prefix), number.as_str().replace('_', "")))
            }
            _ => Err(self.expected("a string or a number", "\"…\"")),
        }
    }

    pub fn dependency(&self) -> Result<Dependency> {
        let mut dependency = Dependency::default();
        for child in self.children()? {
            match child.key {
                "git" => dependency.git = Some(child.string()?),
                "rev" => dependency.rev = Some(child.string()?),
                "path" => dependency.path = Some(child.string()?.into()),
                "download" => dependency.download = child.boolean()?,
                "include" => child.append_to(&mut dependency.include)?,
                other => {
                    return Err(child
                        .error(format!("unknown key `{other}`"))
                        .fix("a dependency has `git`, `rev` and `download`, or `path`; and `include`"));
                }
            }
        }
        Ok(dependency)
    }

    pub fn cmake_value(&self) -> Result<String> {
        self.boolean().map(|on| if on { "ON" } else { "OFF" }.to_owned()).or_else(|_| Ok(self.scalars()?.join(";")))
    }

    pub fn macro_value(&self) -> Result<Option<String>> {
        self.boolean().map(|on| u8::from(on).to_string()).or_else(|_| self.scalar()).map(Some)
    }
}
