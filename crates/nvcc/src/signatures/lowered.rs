//! Reads `NAME.cudafe1.gpu`: device code lowered to plain C, with templates and macros resolved.

use super::declarator::{Parser, Scope, is_invented, number};
use cudagen_cpp::interface::{Parameter, Type, Types};
use cudagen_cpp::marker::Marker;
use cudagen_cpp::tokens::{self, Kind, Token, closing};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Default)]
pub(crate) struct Lowered {
    pub types: Types,
    /// Each typedef, with the file that declares it.
    pub typedefs: BTreeMap<String, (Type, String)>,
    pub kernels: HashMap<String, Vec<Parameter>>,
    /// The number in the last line marker before each kernel's body.
    pub lines: HashMap<String, u64>,
    /// The symbols of those kernels that are `__tile_global__`.
    pub tiles: BTreeSet<String>,
    pub variables: HashMap<String, DeviceVariable>,
}

pub(crate) struct DeviceVariable {
    pub ty: Type,
    pub read_only: bool,
    pub file: String,
}

/// A declaration that cannot be read is skipped; whatever needs it then finds it missing.
pub fn parse(text: &str, windows: bool) -> Lowered {
    let all = tokens::split(text);
    let mut lowered = Lowered::default();
    let mut scope = Scope { windows, ..Scope::default() };
    let mut declaration = Vec::<Token>::new();
    let mut file = "";
    let mut at = 0;
    let mut depth = 0usize;
    let mut line = 0;
    while let Some(token) = all.get(at) {
        at += 1;
        let follows = |text| declaration.last().is_some_and(|last| last.text == text);
        let ended = match token.text {
            directive if token.kind == Kind::Directive => {
                if let Some(marker) = Marker::parse(directive) {
                    file = marker.file.unwrap_or(file);
                    line = marker.number;
                }
                if let Some(argument) = directive.strip_prefix("#pragma pack(") {
                    scope.pack = number(argument.trim_end().trim_end_matches(')'));
                }
                continue;
            }
            "{" if depth == 0 && (follows("=") || follows(")") && !is_type(&declaration)) => {
                at = closing(&all, at - 1).map_or(all.len(), |close| close + 1);
                follows(")")
            }
            ";" if depth == 0 => true,
            text => {
                depth = if text == "}" { depth.saturating_sub(1) } else { depth + usize::from(text == "{") };
                declaration.push(*token);
                false
            }
        };
        if ended {
            lowered.add(&declaration, &mut scope, (file, line));
            declaration.clear();
        }
    }
    Lowered { types: scope.types, ..lowered }
}

fn is_type(declaration: &[Token]) -> bool {
    declaration.first().is_some_and(|first| matches!(first.text, "struct" | "union" | "enum" | "typedef"))
}

impl Lowered {
    fn add(&mut self, declaration: &[Token], scope: &mut Scope, (file, line): (&str, u64)) -> Option<()> {
        let has = |words: &[&str]| declaration.iter().any(|token| words.contains(&token.text));
        let kernel = has(&["__global__", "__tile_global__"]);
        let variable = has(&["__device__", "__constant__"]) && !has(&["__shared__"]);
        if !(kernel || variable || is_type(declaration)) {
            return None;
        }
        let declared = Parser::new(declaration, scope).declaration()?;
        if let (None, Some((Type::Named(tag), _))) = (&declared.name, &declared.ty)
            && let Some(definition) = scope.types.get_mut(tag).filter(|_| has(&["{"]))
        {
            definition.file = file.to_owned();
        }
        let name = declared.name?;
        let (ty, read_only) = declared.ty?;
        if has(&["typedef"]) {
            scope.typedefs.insert(name.clone(), (ty.clone(), read_only));
            self.typedefs.insert(name, (ty, file.to_owned()));
        } else if kernel {
            // The definition follows the prototype, and has the parameters' names.
            if matches!(ty, Type::Function { .. }) {
                self.tiles.extend(has(&["__tile_global__"]).then(|| name.clone()));
                self.lines.insert(name.clone(), line);
                self.kernels.insert(name, declared.parameters);
            }
        } else if !is_invented(&name) && !cudagen_cpp::demangle::without_file_prefix(&name).starts_with("_ZZ") {
            self.variables.insert(name, DeviceVariable { ty, read_only, file: file.to_owned() });
        }
        Some(())
    }
}
