//! Finds the functions that are declared or defined at namespace scope.
//!
//! This is no parser. What it does not recognise it leaves alone, as part of some other declaration.

use super::tokens::{Kind, Token, closing};
use std::ops::Range;

/// Words whose parentheses hold something other than parameters.
pub(crate) const TAKE_PARENTHESES: &[&str] = &[
    "__attribute__",
    "__attribute",
    "__declspec",
    "alignas",
    "_Alignas",
    "decltype",
    "__decltype",
    "typeof",
    "__typeof__",
    "__typeof",
    "noexcept",
    "throw",
    "requires",
    "asm",
    "__asm",
    "__asm__",
    "static_assert",
    "_Static_assert",
    "sizeof",
    "alignof",
    "explicit",
    "__pragma",
];
pub(crate) const TYPE_WORDS: &[&str] =
    &["void", "bool", "_Bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "__int128"];
const QUALIFIERS: &[&str] =
    &["const", "volatile", "restrict", "__restrict", "__restrict__", "struct", "class", "union", "enum", "typename"];

/// A declaration or a definition of a function. Its ranges are indices of tokens.
#[derive(Clone, Debug, Default)]
pub struct Function<'a> {
    pub name: &'a str,
    /// The whole declaration.
    pub span: Range<usize>,
    /// Named namespaces around it, outermost first.
    pub scope: Vec<&'a str>,
    pub file: &'a str,
    /// The tokens between the parentheses.
    pub parameters: Range<usize>,
    /// The tokens between the braces, unless this is only a declaration.
    pub body: Option<Range<usize>>,
    /// Whether the name follows `::`, as a member's does.
    pub qualified: bool,
    pub extern_c: bool,
    /// Whether it is static, inline or in an unnamed namespace.
    pub hidden: bool,
    pub template: bool,
    /// Other declarations can depend on its body: it is `constexpr`, or its return type is deduced.
    pub evaluated: bool,
    pub global: bool,
    pub tile: bool,
    pub device: bool,
    pub host: bool,
}

/// Braces that hold declarations at namespace scope.
#[derive(Clone, Copy)]
enum Enclosure<'a> {
    Namespace(&'a [Token<'a>]),
    Linkage { c: bool },
}

pub fn functions<'a>(tokens: &'a [Token<'a>]) -> Vec<Function<'a>> {
    let mut reader = Reader { tokens, at: 0, scopes: Vec::new(), marker: None, marked_up_to: 0 };
    let mut found = Vec::new();
    while let Some(token) = tokens.get(reader.at) {
        match token.text {
            _ if token.kind == Kind::Directive => reader.at += 1,
            "}" => {
                reader.scopes.pop();
                reader.at += 1;
            }
            _ => found.extend(reader.declaration()),
        }
    }
    found
}

struct Reader<'a> {
    tokens: &'a [Token<'a>],
    at: usize,
    scopes: Vec<Enclosure<'a>>,
    marker: Option<&'a str>,
    marked_up_to: usize,
}

impl<'a> Reader<'a> {
    fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    /// Moves past the bracketed group that starts here, and gives what is inside it.
    fn skip_group(&mut self) -> Range<usize> {
        let inside = self.at + 1..closing(self.tokens, self.at).unwrap_or(self.tokens.len());
        self.at = inside.end + 1;
        inside
    }

    /// Reads one declaration, or the opening of a scope.
    fn declaration(&mut self) -> Option<Function<'a>> {
        let linkage = self
            .scopes
            .iter()
            .rev()
            .find_map(|scope| if let Enclosure::Linkage { c } = scope { Some(*c) } else { None });
        let mut function = Function { extern_c: linkage == Some(true), span: self.at..self.at, ..Function::default() };
        let mut angles = 0usize;
        let mut named = false;
        let mut not_function = false;
        let mut initialisers = false;
        let mut previous = "";
        let mut last_word = self.at;
        while let Some(token) = self.tokens.get(self.at) {
            let after_word = previous == self.text(last_word);
            match token.text {
                _ if token.kind == Kind::Directive => {
                    self.at += 1;
                    continue;
                }
                ";" => break,
                "}" => return None,
                "namespace" if previous != "using" => return self.open_namespace(),
                "\"C\"" | "\"C++\"" if previous == "extern" => {
                    function.extern_c = token.text == "\"C\"";
                    if self.text(self.at + 1) == "{" {
                        self.scopes.push(Enclosure::Linkage { c: function.extern_c });
                        self.at += 2;
                        return None;
                    }
                }
                "requires" if angles == 0 && !not_function => {
                    self.skip_constraint();
                    previous = ")";
                    continue;
                }
                "operator" if angles == 0 && !named => {
                    (last_word, previous) = (self.at, token.text);
                    self.at += if self.text(self.at + 1) == "(" { 3 } else { 1 };
                    while !matches!(self.text(self.at), "(" | ";" | "") {
                        self.at += 1;
                    }
                    continue;
                }
                "(" => {
                    let inside = self.skip_group();
                    if TAKE_PARENTHESES.contains(&previous) {
                        if matches!(previous, "__attribute__" | "__attribute" | "__declspec") {
                            function.note_attributes(&self.tokens[inside]);
                        }
                    } else if angles == 0 && !named && !not_function {
                        named = true;
                        function.parameters = inside;
                        function.name = self.text(last_word);
                        function.qualified = self.text(last_word.wrapping_sub(1)) == "::";
                        function.file = self.file_at(last_word);
                    }
                    previous = ")";
                    continue;
                }
                "{" if named && !not_function && angles == 0 && !(initialisers && (after_word || previous == ">")) => {
                    function.body = Some(self.skip_group());
                    return Some(self.place(function));
                }
                "{" | "[" => {
                    self.skip_group();
                    previous = "]";
                    continue;
                }
                "<" if !not_function && (after_word || angles > 0) => angles += 1,
                ">" => angles = angles.saturating_sub(1),
                _ if angles > 0 => last_word = if token.kind == Kind::Word && named { self.at } else { last_word },
                ":" if named => initialisers = true,
                ":" | "=" | "typedef" | "using" => not_function = true,
                "static" | "inline" | "__inline" | "__inline__" | "__forceinline" => function.hidden = true,
                "constexpr" | "consteval" | "auto" => function.evaluated = true,
                word if token.kind == Kind::Word => {
                    function.template |= word == "template";
                    last_word = self.at;
                }
                _ => {}
            }
            previous = token.text;
            self.at += 1;
        }
        self.at += 1;
        (named && !not_function).then(|| self.place(function))
    }

    /// Moves past the `requires` clause that starts here. Its terms are joined by `&&` and `||`.
    fn skip_constraint(&mut self) {
        self.advance();
        loop {
            self.skip_term();
            match (self.text(self.at), self.text(self.at + 1)) {
                ("&", "&") | ("|", "|") => self.at += 1,
                ("and" | "or", _) => {}
                _ => return,
            }
            self.advance();
        }
    }

    /// Moves past a bracketed expression, a `requires` expression, or a name with its scopes and template arguments.
    fn skip_term(&mut self) {
        if self.text(self.at) == "requires" {
            self.advance();
            if self.text(self.at) == "(" {
                self.advance();
            }
        }
        if matches!(self.text(self.at), "(" | "{") {
            return self.advance();
        }
        loop {
            while matches!(self.text(self.at), "::" | "template" | "typename") {
                self.advance();
            }
            // A built-in trait, such as `__is_same`, takes its arguments in parentheses.
            let is_built_in = self.text(self.at).starts_with("__") || self.text(self.at) == "decltype";
            self.advance();
            if is_built_in && self.text(self.at) == "(" {
                self.advance();
            }
            let mut angles = 0;
            while self.text(self.at) == "<" || angles > 0 && !matches!(self.text(self.at), ";" | "}" | "") {
                angles += i32::from(self.text(self.at) == "<") - i32::from(self.text(self.at) == ">");
                self.advance();
            }
            if self.text(self.at) != "::" {
                return;
            }
        }
    }

    /// Moves past one token or bracketed group, and past the directives that follow it.
    fn advance(&mut self) {
        if matches!(self.text(self.at), "(" | "[" | "{") {
            self.skip_group();
        } else {
            self.at += 1;
        }
        while self.tokens.get(self.at).is_some_and(|token| token.kind == Kind::Directive) {
            self.at += 1;
        }
    }

    fn open_namespace(&mut self) -> Option<Function<'a>> {
        let start = self.at + 1;
        while !matches!(self.text(self.at), "{" | ";" | "") {
            self.at += 1;
        }
        if self.text(self.at) == "{" {
            self.scopes.push(Enclosure::Namespace(&self.tokens[start..self.at]));
        }
        self.at += 1;
        None
    }

    fn place(&self, mut function: Function<'a>) -> Function<'a> {
        function.span.end = self.at;
        for scope in &self.scopes {
            if let Enclosure::Namespace(tokens) = scope {
                let names = tokens.iter().take_while(|token| !TAKE_PARENTHESES.contains(&token.text));
                let before = function.scope.len();
                function.scope.extend(names.filter(|token| token.kind == Kind::Word).map(|token| token.text));
                function.hidden |= function.scope.len() == before && !function.extern_c;
            }
        }
        function
    }

    fn file_at(&mut self, at: usize) -> &'a str {
        let unseen = self.tokens.get(self.marked_up_to..at).unwrap_or_default();
        self.marker = unseen
            .iter()
            .rev()
            .filter(|token| token.kind == Kind::Directive)
            .find_map(Token::marked_file)
            .or(self.marker);
        self.marked_up_to = at.max(self.marked_up_to);
        self.marker.unwrap_or_default()
    }
}

impl Function<'_> {
    fn note_attributes(&mut self, tokens: &[Token]) {
        for token in tokens {
            match token.text {
                "global" | "__global__" => self.global = true,
                "tile_global" | "__tile_global__" => self.tile = true,
                "device" | "__device__" => self.device = true,
                "host" | "__host__" => self.host = true,
                _ => {}
            }
        }
    }

    /// Each parameter's name, where it has one.
    pub fn parameter_names(&self, tokens: &[Token]) -> Vec<Option<String>> {
        let mut names = Vec::new();
        let mut words = Vec::<&str>::new();
        let mut depth = 0usize;
        let mut done = false;
        let list = &tokens[self.parameters.clone()];
        for (index, token) in list.iter().enumerate() {
            let next = list.get(index + 1).map_or("", |token| token.text);
            match token.text {
                "," if depth == 0 => {
                    names.push(declared_name(&std::mem::take(&mut words)));
                    done = false;
                }
                // `int (*name)(int)` has its name inside the first parentheses.
                "(" if depth == 0 && !done && matches!(next, "*" | "&") => {
                    words.extend(
                        list[index..]
                            .iter()
                            .take_while(|token| token.text != ")")
                            .filter(|t| t.kind == Kind::Word)
                            .map(|t| t.text),
                    );
                    (depth, done) = (1, true);
                }
                "(" | "[" | "{" | "<" => depth += 1,
                ")" | "]" | "}" | ">" => depth = depth.saturating_sub(1),
                "=" if depth == 0 => done = true,
                word if token.kind == Kind::Word && depth == 0 && !done && next != "::" => words.push(word),
                _ => {}
            }
        }
        names.push(declared_name(&words));
        names
    }
}

fn declared_name(words: &[&str]) -> Option<String> {
    let words: Vec<_> =
        words.iter().filter(|word| !QUALIFIERS.contains(word) && !word.starts_with("__attribute")).collect();
    words.last().filter(|last| words.len() > 1 && !TYPE_WORDS.contains(last)).map(|name| name.to_string())
}

/// The text with the insides of these functions' bodies removed. They must be in the text's order.
pub fn without_bodies<'f>(
    text: &str,
    tokens: &[Token],
    functions: impl IntoIterator<Item = &'f Function<'f>>,
) -> String {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for body in functions.into_iter().filter_map(|function| function.body.clone()) {
        result.push_str(&text[copied..tokens[body.start - 1].end()]);
        copied = tokens.get(body.end).map_or(text.len(), |token| token.start);
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokens::split;

    const TEXT: &str = r#"
# 1 "lib.h"
struct A : B<decltype(x), (1 > 2)> { void member() {} } a = {1};
template<class T, int N = 2> struct S<void(T)> { };
auto lambda = [](int) { return 1; };
typedef int (*callback)(int);
A::A(int v) : x{v}, y(2), Base<int>{3} { body(); }
template<class T> bool operator<(T a, T b) { return a < b; }
struct A* make(void) { return 0; }
# 9 "user.cu"
namespace sim::inner { namespace { void secret() {} }
  template<> __attribute__((global)) void __attribute__((launch_bounds(2))) k<ns::F<1>>(int* p) { if (p) { } }
}
extern "C" { int run(const ns::T* in, unsigned long, void (*done)(int code), M<a, b> m = M<a, b>(), float v[3]); }
constexpr int twice(int n) noexcept(true) { return 2 * n; }
"#;

    #[test]
    fn a_constraint_is_neither_parameters_nor_a_body() {
        let text = "template<class T, int N> requires std::floating_point<T> && (N > 0) void a(T* p) { one; }
            template<class T> requires requires (T t) { t + 1; } or S<T, (1 > 2)>::value void b(T t) { two; }
            template<class T> void c(T t) requires C<T> || requires { T(); } { three; }
            template<class T> concept D = requires (T t) { t.f(); };
            void e() { four; }";
        let tokens = split(text);
        let found: Vec<_> =
            functions(&tokens).iter().map(|f| (f.name, tokens[f.body.clone().unwrap().start].text)).collect();
        assert_eq!(found, [("a", "one"), ("b", "two"), ("c", "three"), ("e", "four")]);
    }

    #[test]
    fn finds_functions_and_nothing_else() {
        let tokens = split(TEXT);
        let found = functions(&tokens);
        assert_eq!(
            found.iter().map(|f| f.name).collect::<Vec<_>>(),
            ["A", "operator", "make", "secret", "k", "run", "twice"]
        );
        let [constructor, _, make, secret, kernel, run, twice] = &found[..] else { unreachable!() };
        assert!(constructor.qualified && secret.hidden && twice.evaluated && !make.hidden);
        assert!(kernel.global && kernel.template && kernel.scope == ["sim", "inner"]);
        assert_eq!((make.file, kernel.file), ("lib.h", "user.cu"));
        assert!(run.extern_c && run.body.is_none() && !twice.extern_c);
        let names = run.parameter_names(&tokens).into_iter().map(Option::unwrap_or_default);
        assert_eq!(names.collect::<Vec<_>>(), ["in", "", "done", "m", "v"]);

        let emptied = without_bodies(TEXT, &tokens, [constructor, kernel]);
        assert_eq!(emptied, TEXT.replace(" body(); ", "").replace(" if (p) { } ", ""));
    }
}
