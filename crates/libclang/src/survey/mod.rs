//! Walks a header with libclang, to learn how C++ spells what bindgen binds, and what bindgen passes over in silence.
#![allow(non_upper_case_globals)]

mod cursor;
mod values;

pub(super) use values::Value;

use clang_sys::*;
use cudagen_codegen::Request;
use cudagen_cpp::interface::NotBound;
use cursor::{Cursor, Type, Unit};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

/// Tokens that make a macro no expression, and that could derail the compiler's reading of the questions after it.
const NOT_IN_EXPRESSIONS: &[&str] =
    &["{", "}", ";", "#", "_Pragma", "__attribute__", "__declspec", "extern", "namespace"];

/// What `allow` and `block` choose among.
const DECLARATIONS: &[CXCursorKind] = &[
    CXCursor_FunctionDecl,
    CXCursor_VarDecl,
    CXCursor_MacroDefinition,
    CXCursor_StructDecl,
    CXCursor_ClassDecl,
    CXCursor_ClassTemplate,
    CXCursor_UnionDecl,
    CXCursor_EnumDecl,
    CXCursor_TypedefDecl,
    CXCursor_TypeAliasDecl,
];

#[derive(Default)]
pub(super) struct Survey {
    /// The files whose declarations are all wanted, as libclang spells them.
    pub bound_files: BTreeSet<PathBuf>,
    /// The C++ names of what those files declare.
    pub declared: BTreeSet<String>,
    /// The types by the name that bindgen gives them.
    pub types: BTreeMap<String, TypeDeclaration>,
    /// The functions by their symbol.
    pub functions: HashMap<String, FunctionDeclaration>,
    /// The names of the bound files' functions that have several overloads.
    pub overloaded: BTreeSet<String>,
    /// The variables by their symbol.
    pub variables: HashMap<String, VariableDeclaration>,
    /// The result and the parameters of each function to which a typedef, a variable or a field points.
    pub callbacks: Vec<(Holder, Vec<Value>)>,
    /// The class templates that have a member initialiser, a default constructor or a virtual member, by bindgen's name.
    pub initialised_templates: BTreeSet<String>,
    /// The C++ name of each variable and enumerator, by bindgen's name for its enum, if it has one, and for itself.
    pub constants: HashMap<(Option<String>, String), String>,
    /// The object-like macros of the bound files, in their order.
    pub macros: Vec<Macro>,
    pub unsupported: Vec<NotBound>,
}

pub(super) struct Macro {
    pub name: String,
    pub could_be_expression: bool,
}

pub(super) struct TypeDeclaration {
    pub spelling: String,
    /// Whether C++ has it under the same name as Rust.
    pub is_global: bool,
    /// The type that a typedef stands for.
    pub aliased: Option<String>,
    pub fields: Vec<FieldDeclaration>,
    /// The paths to the pointers in a value of it, unless there are too many.
    pub pointers: Option<Vec<String>>,
}

pub(super) struct FieldDeclaration {
    pub name: String,
    pub ty: String,
    pub is_bit_field: bool,
}

pub(super) struct VariableDeclaration {
    pub name: String,
    pub ty: String,
    pub storage: Storage,
    pub is_enum: bool,
}

#[derive(PartialEq)]
pub(super) enum Storage {
    Exported,
    ThreadLocal,
    /// Each source that uses the variable has its own copy, if any.
    InHeader,
}

/// What holds a pointer to a function.
#[derive(Clone)]
pub(super) enum Holder {
    Typedef(String),
    /// A variable, by its symbol.
    Variable(String),
    Field {
        of: String,
        name: String,
    },
}

pub(super) struct FunctionDeclaration {
    pub name: String,
    /// The result, then the parameters.
    pub values: Vec<Value>,
    pub is_variadic: bool,
}

/// libclang must have been loaded. The survey of a header that it cannot read is empty.
pub(super) fn run(request: &Request) -> Survey {
    let arguments = [&request.clang_arguments[..], &request.extra_arguments].concat();
    // Where libclang does not find its own headers, bindgen asks the `clang` program for them.
    let with_clangs_folders = || {
        let folders = support::Clang::find(None, &arguments)?.cpp_search_paths?;
        let options = folders.iter().map(|folder| format!("-isystem{}", folder.display()));
        Unit::parse(&request.header, &Vec::from_iter(arguments.iter().cloned().chain(options)))
    };
    let Some(unit) = Unit::parse(&request.header, &arguments).or_else(with_clangs_folders) else {
        return Survey::default();
    };
    let is_c = request.clang_arguments.starts_with(&["-x".into(), "c".into()]);
    let mut walker = Walker {
        request,
        unit: &unit,
        is_c,
        survey: Survey::default(),
        verdicts: HashMap::new(),
        macros: HashMap::new(),
        bound_macros: Vec::new(),
        symbols: HashMap::new(),
    };
    walker.walk(unit.root(), &[]);
    let possible = request.possible_macros.iter().filter(|name| request.selection.admits(name)).cloned();
    for name in cudagen_base::distinct(walker.bound_macros.iter().cloned().chain(possible)) {
        let could_be_expression = walker.could_be_expression(&name, &mut Vec::new());
        walker.survey.macros.push(Macro { name, could_be_expression });
    }
    walker.survey
}

struct Walker<'a> {
    request: &'a Request,
    unit: &'a Unit,
    is_c: bool,
    survey: Survey,
    /// Whether each file is bound.
    verdicts: HashMap<String, bool>,
    /// The last definition of every macro.
    macros: HashMap<String, Cursor<'a>>,
    /// The name in each definition of an object-like macro in the bound files.
    bound_macros: Vec<String>,
    /// The first symbol that each of the bound files' function names was declared with.
    symbols: HashMap<String, String>,
}

impl<'a> Walker<'a> {
    fn is_bound(&mut self, cursor: Cursor) -> bool {
        let file = cursor.file();
        if let Some(verdict) = self.verdicts.get(&file) {
            return *verdict;
        }
        let is_bound = !file.is_empty() && self.request.files.contains(file.as_ref());
        if is_bound {
            self.survey.bound_files.insert(file.clone().into());
        }
        self.verdicts.insert(file, is_bound);
        is_bound
    }

    /// `scope` holds the names of the namespaces and classes around `parent`'s children.
    fn walk(&mut self, parent: Cursor<'a>, scope: &[String]) {
        for cursor in parent.children() {
            let kind = cursor.kind();
            let name = cursor.name();
            if kind == CXCursor_MacroExpansion || kind == CXCursor_InclusionDirective {
                continue;
            }
            let is_bound = self.is_bound(cursor);
            let path = [scope, std::slice::from_ref(&name)].concat();
            let qualified = path.join("::");
            if is_bound && (kind == CXCursor_FunctionDecl || kind == CXCursor_FunctionTemplate) {
                let symbol = if kind == CXCursor_FunctionDecl { cursor.symbol() } else { String::new() };
                if *self.symbols.entry(qualified.clone()).or_insert_with(|| symbol.clone()) != symbol {
                    self.survey.overloaded.insert(qualified.clone());
                }
            }
            if is_bound && DECLARATIONS.contains(&kind) {
                self.note_declared(cursor, scope, &qualified);
            }
            let is_bound = is_bound && self.request.selection.admits(&qualified);
            let mut omit =
                |reason: &str| self.survey.unsupported.extend(is_bound.then(|| NotBound::new(&qualified, reason)));
            match kind {
                // bindgen makes the standard library's types opaque.
                CXCursor_Namespace if scope.is_empty() && name == "std" && !is_bound => {}
                CXCursor_Namespace if name.is_empty() || cursor.is_inline_namespace() => self.walk(cursor, scope),
                CXCursor_Namespace => self.walk(cursor, &path),
                CXCursor_LinkageSpec | CXCursor_UnexposedDecl => self.walk(cursor, scope),
                CXCursor_MacroDefinition => {
                    if cursor.is_function_like_macro() {
                        omit("it is a macro with parameters");
                    } else if is_bound && self.unit.tokens(cursor).len() > 1 {
                        self.bound_macros.push(name.clone());
                    }
                    self.macros.insert(name, cursor);
                }
                CXCursor_FunctionTemplate => omit("it is a template"),
                CXCursor_CXXMethod => omit("it is a member function"),
                CXCursor_FunctionDecl if !cursor.is_exported() => {
                    omit("it is inline or static, so the library has no symbol for it")
                }
                CXCursor_FunctionDecl
                    if is_bound || self.request.self_contained || self.request.functions.contains(&qualified) =>
                {
                    let ty = cursor.ty().canonical();
                    let values = ty.signature().into_iter().map(Value::of).collect();
                    let declaration = FunctionDeclaration { name: qualified, values, is_variadic: ty.is_variadic() };
                    self.survey.functions.insert(cursor.symbol(), declaration);
                }
                CXCursor_VarDecl if is_bound => self.add_variable(cursor, &path),
                CXCursor_ClassTemplate if self.has_initialiser(cursor) => {
                    self.survey.initialised_templates.insert(path.join("_"));
                }
                CXCursor_StructDecl | CXCursor_ClassDecl | CXCursor_UnionDecl | CXCursor_EnumDecl
                    if cursor.is_definition() =>
                {
                    self.add_tagged(cursor, scope);
                }
                CXCursor_TypedefDecl | CXCursor_TypeAliasDecl => {
                    self.add_callback(Holder::Typedef(path.join("_")), cursor);
                    // `sizeof` says nothing about what bindgen makes of these.
                    let unsized_kinds =
                        [CXType_FunctionProto, CXType_FunctionNoProto, CXType_LValueReference, CXType_RValueReference];
                    if unsized_kinds.contains(&cursor.ty().canonical().kind()) {
                        continue;
                    }
                    let aliased = Some(cursor.ty().canonical().spelling());
                    let is_global = scope.is_empty();
                    let fields = Vec::new();
                    let pointers = None;
                    let declaration = TypeDeclaration { spelling: qualified, is_global, aliased, fields, pointers };
                    // In `typedef struct P {…} P`, bindgen keeps only the struct.
                    self.survey.types.entry(path.join("_")).or_insert(declaration);
                }
                _ => {}
            }
        }
    }

    /// The enumerators of an enum without a name are bound as free constants, and so count as declarations.
    fn note_declared(&mut self, cursor: Cursor, scope: &[String], qualified: &str) {
        if cursor.kind() == CXCursor_EnumDecl && cursor.is_unnamed() {
            let enumerators = cursor.children().into_iter().filter(|child| child.kind() == CXCursor_EnumConstantDecl);
            self.survey.declared.extend(enumerators.map(|one| [scope, &[one.name()]].concat().join("::")));
        } else if qualified.split("::").all(cudagen_base::identifier::is_identifier) {
            self.survey.declared.insert(qualified.to_owned());
        }
    }

    fn add_variable(&mut self, cursor: Cursor<'a>, path: &[String]) {
        let tokens = self.unit.tokens(cursor);
        let is_inline =
            tokens.iter().take_while(|token| *token != "=").any(|token| token == "inline" || token == "constexpr");
        let storage = match cursor.is_thread_local() {
            true => Storage::ThreadLocal,
            false if is_inline || !cursor.has_external_linkage() => Storage::InHeader,
            false => Storage::Exported,
        };
        let is_enum = cursor.ty().canonical().kind() == CXType_Enum;
        self.survey.constants.insert((None, path.join("_")), path.join("::"));
        let declaration =
            VariableDeclaration { name: path.join("::"), ty: cursor.ty().canonical().spelling(), storage, is_enum };
        self.survey.variables.insert(cursor.symbol(), declaration);
        self.add_callback(Holder::Variable(cursor.symbol()), cursor);
    }

    fn add_callback(&mut self, holder: Holder, declaration: Cursor) {
        let values = Value::of_callback(declaration.ty());
        if !values.is_empty() {
            self.survey.callbacks.push((holder, values));
        }
    }

    /// The fields of a member whose type has no name count as those of `holder`.
    fn add_callbacks_of_fields(&mut self, holder: &str, record: Type) {
        for field in record.fields() {
            self.add_callback(Holder::Field { of: holder.to_owned(), name: field.name() }, field);
            if field.ty().canonical().is_unnamed_record() {
                self.add_callbacks_of_fields(holder, field.ty().canonical());
            }
        }
    }

    fn has_initialiser(&self, class: Cursor) -> bool {
        class.children().into_iter().any(|member| match member.kind() {
            CXCursor_Constructor => member.is_own_default_constructor(),
            CXCursor_FieldDecl => self.unit.tokens(member).iter().any(|token| token == "=" || token == "{"),
            _ => member.is_virtual(),
        })
    }

    /// Notes a struct, a union or an enum, and what is declared inside it.
    fn add_tagged(&mut self, cursor: Cursor<'a>, scope: &[String]) {
        let ty = cursor.ty();
        let spelling = cursor.ty().spelling();
        // A type that only a typedef names is spelled by that name, although its cursor may have none.
        let own_name = spelling.rsplit([' ', ':']).next().filter(|_| !cursor.is_unnamed() && !spelling.contains('<'));
        let path = [scope, &Vec::from_iter(own_name.map(str::to_owned))].concat();
        if cursor.kind() == CXCursor_EnumDecl {
            for name in cursor
                .children()
                .into_iter()
                .filter(|child| child.kind() == CXCursor_EnumConstantDecl)
                .map(Cursor::name)
            {
                let full = [&path[..], std::slice::from_ref(&name)].concat();
                let key = if own_name.is_some() { (Some(path.join("_")), name) } else { (None, full.join("_")) };
                self.survey.constants.insert(key, full.join("::"));
            }
        } else if own_name.is_some() {
            self.walk(cursor, if self.is_c { scope } else { &path });
        }
        if own_name.is_some() {
            self.add_callbacks_of_fields(&path.join("_"), ty);
            let field = |field: Cursor| FieldDeclaration {
                name: field.name(),
                ty: field.ty().canonical().spelling(),
                is_bit_field: field.is_bit_field(),
            };
            let declaration = TypeDeclaration {
                is_global: scope.is_empty(),
                aliased: None,
                fields: ty
                    .fields()
                    .into_iter()
                    .map(field)
                    .filter(|field| !field.name.is_empty() && !field.name.contains(' '))
                    .collect(),
                pointers: values::pointer_paths(ty),
                spelling,
            };
            self.survey.types.insert(path.join("_"), declaration);
        }
    }

    /// Whether a macro has balanced brackets and no statement or declaration in it, nor in the macros that it uses.
    fn could_be_expression(&self, name: &str, seen: &mut Vec<String>) -> bool {
        let Some(cursor) = self.macros.get(name).filter(|_| !seen.iter().any(|known| known == name)) else {
            return true;
        };
        seen.push(name.to_owned());
        let tokens = self.unit.tokens(*cursor);
        let count = |bracket: &str| tokens.iter().filter(|token| *token == bracket).count();
        let is_stringifying = |token: &str| token == "#" && cursor.is_function_like_macro();
        count("(") == count(")")
            && count("[") == count("]")
            && tokens.iter().skip(1).all(|token| {
                (is_stringifying(token) || !NOT_IN_EXPRESSIONS.contains(&token.as_str()))
                    && self.could_be_expression(token, seen)
            })
    }
}
