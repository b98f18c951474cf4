//! Lists and tables of text in JSON. Reading gives `None` for any other shape.

use jzon::JsonValue;
use std::collections::BTreeMap;
use std::path::PathBuf;

pub fn text(value: &JsonValue) -> Option<String> {
    value.as_str().map(str::to_owned)
}

pub fn texts(value: &JsonValue) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for item in value.as_array()? {
        all.push(text(item)?);
    }
    Some(all)
}

pub fn paths(value: &JsonValue) -> Option<Vec<PathBuf>> {
    Some(texts(value)?.into_iter().map(PathBuf::from).collect())
}

pub fn table(value: &JsonValue) -> Option<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    for (key, item) in value.as_object()?.iter() {
        all.insert(key.to_owned(), text(item)?);
    }
    Some(all)
}

pub fn of_texts(texts: &[String]) -> JsonValue {
    texts.into()
}

pub fn of_paths(paths: &[PathBuf]) -> JsonValue {
    JsonValue::Array(paths.iter().map(|path| path.to_string_lossy().as_ref().into()).collect())
}

pub fn of_table(table: &BTreeMap<String, String>) -> JsonValue {
    let mut object = JsonValue::new_object();
    for (key, text) in table {
        object[key] = text.as_str().into();
    }
    object
}
