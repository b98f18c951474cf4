//! The benchmarks' command line.

use anyhow::{Result, bail};

/// What Ninja compiles with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Nvcc,
    /// `cargo cudagen exec`, with `wrap` as the launcher.
    Exec,
    Sccache,
    Ccache,
    SplitCompile,
}

impl Tool {
    pub fn peer(name: &str) -> Result<Self> {
        match name {
            "sccache" => Ok(Self::Sccache),
            "ccache" => Ok(Self::Ccache),
            "split-compile" => Ok(Self::SplitCompile),
            _ => bail!("there is no peer `{name}`; there are sccache, ccache and split-compile"),
        }
    }
}

/// Which of a project's sources to build.
#[derive(Default)]
pub enum Sample<'a> {
    #[default]
    Usual,
    All,
    Named(Vec<&'a str>),
}

#[derive(Default)]
pub struct Request<'a> {
    parts: Vec<&'a str>,
    pub sample: Sample<'a>,
    pub peers: Vec<Tool>,
}

/// One part, and what is wanted of it.
pub struct Selection<'a> {
    pub part: &'a str,
    cases: Vec<&'a str>,
    pub request: &'a Request<'a>,
}

impl<'a> Request<'a> {
    pub fn parse(words: &[&'a str]) -> Result<Self> {
        let mut request = Self::default();
        for word in words {
            match word.split_once('=') {
                Some(("--sample", files)) => request.sample = Sample::Named(files.split(',').collect()),
                Some(("--peers", names)) => request.peers = names.split(',').map(Tool::peer).collect::<Result<_>>()?,
                None if *word == "--all-sources" => request.sample = Sample::All,
                None if !word.starts_with('-') => request.parts.push(word),
                _ => bail!("there is no option `{word}`; `bench --help` lists them"),
            }
        }
        Ok(request)
    }

    pub fn selections(&'a self, defaults: impl Iterator<Item = &'a str>) -> Vec<Selection<'a>> {
        let words = if self.parts.is_empty() { defaults.collect() } else { self.parts.clone() };
        let selection = |word: &'a str| match word.split_once('/') {
            Some((part, cases)) => Selection { part, cases: cases.split(',').collect(), request: self },
            None => Selection { part: word, cases: Vec::new(), request: self },
        };
        words.into_iter().map(selection).collect()
    }
}

impl<'a> Selection<'a> {
    /// The cases that were named, or else the defaults.
    pub fn cases_or(&self, defaults: &[&'a str]) -> Vec<&'a str> {
        if self.cases.is_empty() { defaults.to_vec() } else { self.cases.clone() }
    }

    /// As `cases_or`, for a part that has no other cases than these.
    pub fn cases_among(&self, known: &[&'a str]) -> Result<Vec<&'a str>> {
        match self.cases.iter().find(|case| !known.contains(case)) {
            Some(unknown) => bail!("the part `{}` has no case `{unknown}`; it has {}", self.part, known.join(", ")),
            None => Ok(self.cases_or(known)),
        }
    }
}
