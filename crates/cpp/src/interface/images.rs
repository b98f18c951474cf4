//! The images that hold one source's device code, and which of them serves each kernel.

use std::collections::BTreeMap;

/// A source's images. `T` is an image's bytes while it is compiled, and its path once it has been written.
#[derive(Debug)]
pub struct Images<T> {
    /// The first holds the whole source, and serves every symbol that `homes` does not name.
    all: Vec<T>,
    homes: BTreeMap<String, usize>,
}

impl<T> Images<T> {
    pub fn new(whole: T) -> Self {
        Self { all: vec![whole], homes: BTreeMap::new() }
    }

    /// Adds an image that serves these symbols in place of the earlier ones.
    pub fn add(&mut self, image: T, symbols: impl IntoIterator<Item = String>) {
        self.homes.extend(symbols.into_iter().map(|symbol| (symbol, self.all.len())));
        self.all.push(image);
    }

    pub fn all(&self) -> &[T] {
        &self.all
    }

    /// The index of the image that serves a symbol.
    pub fn home_of(&self, symbol: &str) -> usize {
        self.homes.get(symbol).copied().unwrap_or(0)
    }

    /// The symbols that an image serves in place of the first.
    pub fn served_by(&self, index: usize) -> impl Iterator<Item = &String> {
        self.homes.iter().filter(move |(_, home)| **home == index).map(|(symbol, _)| symbol)
    }

    /// The same images in another form. `convert` gets the index of each.
    pub fn map<U>(&self, convert: impl FnMut((usize, &T)) -> U) -> Images<U> {
        Images { all: self.all.iter().enumerate().map(convert).collect(), homes: self.homes.clone() }
    }
}
