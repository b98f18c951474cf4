//! Lists what the project's own code declares, and where.
//!
//! The list gives names and places, for comments, for the order of kernels, and for what to ask the compiler about.
//! No type and no value is taken from it.

mod data;
mod functions;
pub mod reach;
pub mod sites;

use super::doc_line::DocLine;
use super::marker::Marker;
use super::own;
use super::tokens::{Kind, Token};
use cudagen_base::codec::codec;

#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// The name with its namespaces and classes, and without template arguments.
    pub name: String,
    pub form: Form,
    pub file: String,
    /// The lines of its first and its last token. A function's body does not count.
    pub line: u64,
    pub last_line: u64,
    /// Where it ends in the preprocessed text.
    pub end: usize,
    /// Its doc comment. Comments change no result in the cache, so they are added after it.
    pub doc: Vec<DocLine>,
}
codec! { struct Declaration { name, form, file, line, last_line, end, doc } }

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Kernel(Signature),
    /// A specialisation or an explicit instantiation of a kernel template.
    Instance {
        has_body: bool,
    },
    /// A host function with C linkage.
    Function,
    Type,
    Field,
    /// `is_size` says that it is declared as a `size_t`.
    Variable {
        is_constant: bool,
        is_size: bool,
    },
    /// `of` is the name of its enum, which may be empty.
    Enumerator {
        of: String,
    },
    /// A macro without parameters. Only text that was preprocessed with `-dD` has these.
    Macro,
}
codec! {
    enum Form { Kernel(signature), Instance { has_body }, Function,
        Type, Field, Variable { is_constant, is_size }, Enumerator { of }, Macro }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    pub is_definition: bool,
    pub template: Option<Vec<TemplateParameter>>,
    pub parameters: Vec<Parameter>,
}
codec! { struct Signature { is_definition, template, parameters } }

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateParameter {
    pub name: Option<String>,
    pub is_type: bool,
    pub is_pack: bool,
    pub is_size: bool,
    pub has_default: bool,
}
codec! { struct TemplateParameter { name, is_type, is_pack, is_size, has_default } }

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: Option<String>,
    /// The tokens of its type.
    pub words: Vec<String>,
}
codec! { struct Parameter { name, words } }

/// A declaration whose place is still a range of the text.
struct Found {
    name: String,
    form: Form,
    start: usize,
    end: usize,
}

impl Declaration {
    pub fn signature(&self) -> Option<&Signature> {
        if let Form::Kernel(signature) = &self.form { Some(signature) } else { None }
    }

    pub fn is_function(&self) -> bool {
        matches!(self.form, Form::Kernel(_) | Form::Function)
    }

    /// The parameters, if this defines a kernel template.
    pub fn defined_template(&self) -> Option<&[TemplateParameter]> {
        self.signature().filter(|signature| signature.is_definition)?.template.as_deref()
    }

    /// What its name is qualified with, and the rest.
    pub fn split_name(&self) -> (&str, &str) {
        self.name.rsplit_once("::").unwrap_or(("", &self.name))
    }
}

/// The kernels and C functions in the text's order, and with `with_data` also the types, their members, the
/// variables and the macros.
pub fn read(text: &str, is_system: &dyn Fn(&str) -> bool, with_data: bool) -> Vec<Declaration> {
    let all = own::tokens(text, is_system, |_| false, &mut blake3::Hasher::new());
    let (directives, code): (Vec<Token>, Vec<Token>) = all.into_iter().partition(|token| token.kind == Kind::Directive);
    let mut found = functions::find(&code);
    if with_data {
        found.extend(data::find(&code));
        found.extend(directives.iter().filter_map(as_macro));
    }
    found.sort_by_key(|one| one.start);
    let places = places(text, &directives, found.iter().flat_map(|one| [one.start, one.end]).collect());
    let place = |offset: usize| &places[places.partition_point(|place| place.offset < offset)];
    let placed = |Found { name, form, start, end }| {
        let Place { file, line, .. } = *place(start);
        let file = file.replace(r"\\", "\\");
        Declaration { name, form, file, line, last_line: place(end).line, end, doc: Vec::new() }
    };
    found.into_iter().map(placed).collect()
}

fn as_macro(directive: &Token) -> Option<Found> {
    let name = directive.text.strip_prefix("#define ")?.split(' ').next().filter(|name| !name.contains('('))?;
    Some(Found { name: name.to_owned(), form: Form::Macro, start: directive.start, end: directive.end() })
}

/// An offset in preprocessed text, with the file and the line that it comes from.
#[derive(Clone, Copy)]
struct Place<'a> {
    offset: usize,
    file: &'a str,
    line: u64,
}

/// The place of each offset, in rising order.
fn places<'a>(text: &str, directives: &[Token<'a>], mut offsets: Vec<usize>) -> Vec<Place<'a>> {
    offsets.sort_unstable();
    let mut directives = directives.iter().peekable();
    let mut last = Place { offset: 0, file: "", line: 1 };
    let place = |offset: usize| {
        while let Some(directive) = directives.next_if(|directive| directive.end() < offset) {
            if let Some(Marker { number, file, .. }) = Marker::parse(directive.text) {
                last = Place { offset: directive.end() + 1, file: file.unwrap_or(last.file), line: number };
            }
        }
        let lines_between = text.get(last.offset..offset).map_or(0, |part| part.matches('\n').count() as u64);
        last = Place { offset, file: last.file, line: last.line.saturating_add(lines_between) };
        last
    };
    offsets.into_iter().map(place).collect()
}

/// The items of a list, parted at the commas that stand in no brackets.
fn items<'t, 'a>(list: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut brackets = 0usize;
    let mut angles = 0usize;
    for (index, token) in list.iter().enumerate() {
        match token.text {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets = brackets.saturating_sub(1),
            _ if brackets > 0 => {}
            "<" if index > 0 && list[index - 1].kind == Kind::Word => angles += 1,
            ">" => angles = angles.saturating_sub(1),
            "," if angles == 0 => {
                items.push(&list[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    items.extend(Some(&list[start..]).filter(|last| !last.is_empty()));
    items
}

/// The index of the `>` that closes the `<` at `open`.
fn closing_angle(tokens: &[Token], open: usize) -> Option<usize> {
    let mut at = open;
    let mut depth = 0usize;
    loop {
        match tokens.get(at)?.text {
            "(" | "[" | "{" => at = super::tokens::closing(tokens, at)?,
            "<" => depth += 1,
            ">" if depth <= 1 => return Some(at),
            ">" => depth -= 1,
            ";" => return None,
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"# 1 "/usr/s.h"
struct Hidden { int a; };
# 10 "k.cu"
#define TILE 32
#define MAX(a, b) a
namespace sim {
enum class Op : int { Add = 1 << 2,
  Mul };
typedef struct __attribute__((aligned(16))) { public: const float *x, y[2]; int f() { return 1; } } Params;
template <class T> struct Box { static constexpr int N = 1; T v; };
static constexpr size_t LIMIT = f<1, 2>();
template <typename T, size_t N = (1 > 2), class = void, Op... ops>
__attribute__((global)) void
k(const T* __restrict__ x, Box<T> box, int = 3) {
}
template __attribute__((global)) void k<float>(const float*, Box<float>, int);
}
extern "C" int run(void);
"#;

    #[test]
    fn each_declaration_has_its_name_and_its_lines() {
        let found = read(TEXT, &|file| file.starts_with("/usr"), true);
        let listed = found.iter().map(|one| format!("{} {}-{}", one.name, one.line, one.last_line));
        assert_eq!(
            cudagen_base::text::join(listed, ", "),
            "TILE 10-10, sim::Op 13-14, sim::Op::Add 13-13, sim::Op::Mul 14-14, sim::Params 15-15, \
             sim::Params::x 15-15, sim::Params::y 15-15, sim::Box 16-16, sim::Box::v 16-16, sim::LIMIT 17-17, \
             sim::k 18-20, sim::k 22-22, run 24-24"
        );
        assert_eq!(found[9].form, Form::Variable { is_constant: true, is_size: true });
    }

    #[test]
    fn a_template_shows_its_parameters() {
        let found = read(TEXT, &|_| false, false);
        let shown = |one: &TemplateParameter| (one.name.clone(), one.is_type, one.is_pack, one.has_default);
        assert_eq!(
            Vec::from_iter(found[0].defined_template().unwrap().iter().map(shown)),
            [
                (Some("T".into()), true, false, false),
                (Some("N".into()), false, false, true),
                (None, true, false, true),
                (Some("ops".into()), false, true, false)
            ]
        );
        let parameters = &found[0].signature().unwrap().parameters;
        assert_eq!(Vec::from_iter(parameters.iter().map(|one| one.words.join(" "))), ["const T *", "Box < T >", "int"]);
    }
}
