//! Parses one C declaration of nvcc's lowered code.

use cudagen_cpp::demangle;
use cudagen_cpp::interface::{Definition, Field, Parameter, Record, Scalar, Shape, Type, Types};
use cudagen_cpp::tokens::{Kind, Token, closing};
use std::collections::HashMap;

/// Types in real code nest a few levels; this stops damaged input long before the stack ends.
const DEEPEST: usize = 64;

/// A type, and whether it is `const`.
pub(crate) type Qualified = (Type, bool);

/// What earlier declarations left behind.
#[derive(Default)]
pub(super) struct Scope {
    pub types: Types,
    pub typedefs: HashMap<String, Qualified>,
    pub pack: Option<u64>,
    pub windows: bool,
}

#[derive(Default)]
pub(super) struct Declared {
    pub name: Option<String>,
    pub ty: Option<Qualified>,
    /// The parameters with their names, if this declares a function.
    pub parameters: Vec<Parameter>,
}

#[derive(Default)]
struct Attributes {
    align: Option<u64>,
    packed: bool,
    /// Whether an attribute changes the type in a way that is not modelled.
    foreign: bool,
}

pub(super) struct Parser<'a> {
    tokens: &'a [Token<'a>],
    at: usize,
    depth: usize,
    scope: &'a mut Scope,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token<'a>], scope: &'a mut Scope) -> Self {
        Self { tokens, at: 0, depth: 0, scope }
    }

    pub fn declaration(&mut self) -> Option<Declared> {
        self.declaration_with(&mut Attributes::default())
    }

    fn peek(&self) -> &'a str {
        self.tokens.get(self.at).map_or("", |token| token.text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.at += usize::from(found);
        found
    }

    fn word(&mut self) -> Option<&'a str> {
        let token = self.tokens.get(self.at).filter(|token| token.kind == Kind::Word)?;
        self.at += 1;
        Some(token.text)
    }

    /// Moves past the bracketed group that starts here, and gives what is inside it.
    fn group(&mut self) -> Option<&'a [Token<'a>]> {
        let open = self.at;
        let close = closing(self.tokens, self.at)?;
        self.at = close + 1;
        self.tokens.get(open + 1..close)
    }

    fn inside<'b>(&'b mut self, tokens: &'b [Token<'b>]) -> Option<Parser<'b>> {
        (self.depth < DEEPEST).then_some(Parser { tokens, at: 0, depth: self.depth + 1, scope: self.scope })
    }

    fn declaration_with(&mut self, attributes: &mut Attributes) -> Option<Declared> {
        let base = self.specifiers(attributes)?;
        let mut declared = self.declarator(base)?;
        self.attributes(attributes)?;
        if attributes.foreign {
            declared.ty = Some((Type::Unknown("a vector or mode attribute".into()), false));
        }
        Some(declared)
    }

    fn attributes(&mut self, found: &mut Attributes) -> Option<()> {
        while matches!(self.peek(), "__attribute__" | "__declspec" | "__align__") {
            let start = self.at;
            self.at += 1;
            self.group()?;
            // cicc.exe writes `__align__(16)` with nothing around it.
            let inside = &self.tokens[start..self.at];
            for (index, token) in inside.iter().enumerate() {
                match token.text.trim_matches('_') {
                    "aligned" | "align" => {
                        found.align = inside.get(index + 2).and_then(|token| number(token.text)).or(Some(16))
                    }
                    "packed" => found.packed = true,
                    "vector_size" | "mode" => found.foreign = true,
                    _ => {}
                }
            }
        }
        Some(())
    }

    fn specifiers(&mut self, attributes: &mut Attributes) -> Option<Qualified> {
        let mut ty = None;
        let mut constant = false;
        let mut words = Vec::new();
        loop {
            self.attributes(attributes)?;
            let before = self.at;
            let Some(word) = self.word() else { break };
            match word {
                "const" => constant = true,
                "typedef" | "extern" | "static" | "volatile" | "register" | "__extension__" | "__inline__" => {}
                "struct" | "union" | "enum" => ty = Some(self.tagged(word)?),
                "void" | "char" | "short" | "int" | "long" | "float" | "double" | "signed" | "unsigned" => {
                    words.push(word)
                }
                "__int8" => words.push("char"),
                "__int16" => words.push("short"),
                "__int32" => words.push("int"),
                "__int64" => words.extend(["long", "long"]),
                "__inline" | "__forceinline" | "__unaligned" => {}
                _ if ty.is_some() || !words.is_empty() => {
                    self.at = before;
                    break;
                }
                // nvcc's own markers, such as `__global__` and `__launch_bounds__(256)`.
                _ if word.starts_with("__") && word.ends_with("__") && !self.scope.typedefs.contains_key(word) => {
                    if self.peek() == "(" {
                        self.group()?;
                    }
                }
                _ => {
                    let (named, is_const) = self.typedef(word);
                    (ty, constant) = (Some(named), constant || is_const);
                }
            }
        }
        Some((ty.or_else(|| self.arithmetic(&words))?, constant))
    }

    fn typedef(&self, name: &str) -> Qualified {
        let unqualified = if name.starts_with("_Z") { demangle::name(name) } else { name.to_owned() };
        let scalar = match unqualified.rsplit("::").next().unwrap_or_default() {
            "__nv_bool" => Scalar::Bool,
            "size_t" | "uintptr_t" => Scalar::Usize,
            "ptrdiff_t" | "ssize_t" | "intptr_t" => Scalar::Isize,
            "__wchar_t" => Scalar::Unsigned(16),
            "wchar_t" if self.scope.windows => Scalar::Unsigned(16),
            "wchar_t" => Scalar::Signed(32),
            _ => return self.scope.typedefs.get(name).cloned().unwrap_or((Type::Unknown(unqualified), false)),
        };
        (Type::Scalar(scalar), false)
    }

    fn arithmetic(&self, words: &[&str]) -> Option<Type> {
        let has = |word| words.contains(&word);
        let longs = words.iter().filter(|word| **word == "long").count();
        let bits = match () {
            _ if words.is_empty() => return None,
            _ if has("void") => return Some(Type::Void),
            _ if has("double") && longs > 0 => return Some(Type::Unknown("long double".into())),
            _ if has("double") || has("float") => {
                return Some(Type::Scalar(Scalar::Float(if has("double") { 64 } else { 32 })));
            }
            _ if words == ["char"] => return Some(Type::Scalar(Scalar::Char)),
            _ if has("char") => 8,
            _ if has("short") => 16,
            _ if longs == 2 || longs == 1 && !self.scope.windows => 64,
            _ => 32,
        };
        Some(Type::Scalar(if has("unsigned") { Scalar::Unsigned(bits) } else { Scalar::Signed(bits) }))
    }

    /// What follows `struct`, `union` or `enum`.
    fn tagged(&mut self, keyword: &str) -> Option<Type> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let tag = self.word().map(str::to_owned);
        let mut shape = Shape::Incomplete;
        if self.peek() == "{" {
            let body = self.group()?;
            self.attributes(&mut attributes)?;
            shape = match keyword {
                "enum" => Shape::Enum { underlying: None, constants: constants(body) },
                _ => {
                    let pack = if attributes.packed { Some(1) } else { self.scope.pack };
                    let fields = self.inside(body)?.fields();
                    fields.map_or(Shape::Bytes, |fields| {
                        Shape::Record(Record { union: keyword == "union", fields, pack, align: attributes.align })
                    })
                }
            };
        }
        let Some(tag) = tag else {
            return Some(match shape {
                Shape::Record(record) => Type::Inline(Box::new(record)),
                _ => Type::Unknown(format!("an unnamed {keyword}")),
            });
        };
        if shape != Shape::Incomplete || !self.scope.types.contains_key(&tag) {
            self.scope.types.insert(tag.clone(), Definition::new(shape));
        }
        Some(Type::Named(tag))
    }

    /// A struct's fields. Returns `None` if Rust code could not fill them in.
    fn fields(&mut self) -> Option<Vec<Field>> {
        let mut fields = Vec::new();
        while self.at < self.tokens.len() {
            let mut attributes = Attributes::default();
            let declared = self.declaration_with(&mut attributes)?;
            let mut field = Field::new(declared.name, declared.ty?.0);
            if self.eat(":") {
                field.bits = Some(number(self.peek())?);
                self.at += 1;
                self.attributes(&mut attributes)?;
            }
            if !self.eat(";") {
                return None;
            }
            (field.align, field.packed) = (attributes.align, attributes.packed);
            match field.name.as_deref() {
                Some("__vptr") => return None,
                Some(name) if name.starts_with("__nv_no_debug_dummy_end_padding") => continue,
                Some(name) if name.starts_with("__b_") => (field.name, field.is_base) = self.inherited(name),
                _ => {}
            }
            fields.push(field);
        }
        Some(fields)
    }

    /// A base is `__b_` and its mangled name. Where its padding is reused, each member follows that.
    fn inherited(&self, mut name: &str) -> (Option<String>, bool) {
        while let Some(rest) = name.strip_prefix("__b_") {
            let mut bases = self.scope.types.keys().filter_map(|tag| tag.strip_prefix("__SO__"));
            match bases.find_map(|base| rest.strip_prefix(base)?.strip_prefix('_')) {
                Some(member) => name = member,
                None => return (Some("base".into()), true),
            }
        }
        (Some(name.to_owned()), false)
    }

    fn declarator(&mut self, mut ty: Qualified) -> Option<Declared> {
        let mut levels = 0;
        loop {
            match self.peek() {
                "*" => (ty, levels) = ((Type::pointer(ty.0, ty.1), false), levels + 1),
                "const" => ty.1 = true,
                "volatile" | "__restrict__" | "__restrict" | "__unaligned" | "__ptr64" => {}
                _ => break,
            }
            self.at += 1;
            if levels >= DEEPEST {
                return None;
            }
        }
        let mut declared = Declared::default();
        let mut inner = None;
        if self.eat("__val_param") {
            declared.name = Some(self.group()?.first()?.text.to_owned());
        } else if self.peek() == "(" && self.tokens.get(self.at + 1)?.text == "*" {
            inner = Some(self.group()?);
        } else if !self.peek().starts_with("__attribute") && self.peek() != "__align__" {
            declared.name = self.word().map(str::to_owned);
        }

        let mut suffixes = Vec::new();
        while matches!(self.peek(), "[" | "(") && suffixes.len() < DEEPEST {
            suffixes.push((self.peek(), self.group()?));
        }
        for (bracket, inside) in suffixes.into_iter().rev() {
            ty.0 = if bracket == "[" {
                Type::Array(Box::new(ty.0), inside.first().map_or(Some(0), |token| number(token.text))?)
            } else if let Some(parameters) = self.inside(inside)?.parameters() {
                declared.parameters = parameters;
                Type::Function {
                    result: Box::new(ty.0),
                    parameters: declared.parameters.iter().map(|p| p.ty.clone()).collect(),
                }
            } else {
                Type::Unknown("a variadic function".into())
            };
        }
        match inner {
            Some(tokens) => self.inside(tokens)?.declarator(ty),
            None => Some(Declared { ty: Some(ty), ..declared }),
        }
    }

    fn parameters(&mut self) -> Option<Vec<Parameter>> {
        let mut parameters = Vec::new();
        while self.at < self.tokens.len() {
            let declared = self.declaration()?;
            let ty = match declared.ty? {
                (Type::Array(element, _), constant) => Type::pointer(*element, constant),
                (function @ Type::Function { .. }, _) => Type::pointer(function, false),
                (ty, _) => ty,
            };
            if ty != Type::Void {
                parameters
                    .push(Parameter { name: declared.name.filter(|name| !is_invented(name) && !is_of_pack(name)), ty });
            }
            if !self.eat(",") && self.at != self.tokens.len() {
                return None;
            }
        }
        Some(parameters)
    }
}

/// nvcc calls what has no name `__T0`, `__T1` and so on.
pub(crate) fn is_invented(name: &str) -> bool {
    name.strip_prefix("__T").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The members of a parameter pack are named after a line number in the preprocessed text.
fn is_of_pack(name: &str) -> bool {
    name.strip_prefix("__").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn constants(body: &[Token]) -> Vec<(String, Option<String>)> {
    let constant = |tokens: &[Token]| {
        let name = demangle::name(tokens.first()?.text).rsplit("::").next()?.to_owned();
        let value = tokens.iter().position(|token| token.text == "=");
        Some((name, value.map(|at| cudagen_base::text::join(tokens[at + 1..].iter().map(|token| token.text), " "))))
    };
    body.split(|token| token.text == ",").filter_map(constant).collect()
}

pub fn number(text: &str) -> Option<u64> {
    text.trim_end_matches("i64").trim_end_matches(['U', 'L', 'u', 'l']).parse().ok()
}
