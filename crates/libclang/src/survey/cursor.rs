//! Safe handles on libclang's syntax tree.
//!
//! SAFETY: every call here passes handles that libclang made, and that the lifetime `'u` keeps from outliving their unit.
#![allow(non_upper_case_globals)]

use clang_sys::*;
use std::ffi::{CStr, CString};
use std::marker::PhantomData;

pub(super) struct Unit {
    index: CXIndex,
    unit: CXTranslationUnit,
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'u>(CXCursor, PhantomData<&'u Unit>);

#[derive(Clone, Copy)]
pub(super) struct Type<'u>(CXType, PhantomData<&'u Unit>);

fn string(text: CXString) -> String {
    unsafe {
        let pointer = clang_getCString(text);
        let owned =
            if pointer.is_null() { String::new() } else { CStr::from_ptr(pointer).to_string_lossy().into_owned() };
        clang_disposeString(text);
        owned
    }
}

impl Unit {
    /// Returns `None` if libclang cannot read the header, which bindgen then reports.
    pub fn parse(header: &str, arguments: &[String]) -> Option<Self> {
        let arguments =
            arguments.iter().map(|argument| CString::new(argument.as_str()).ok()).collect::<Option<Vec<_>>>()?;
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let name = c"cudagen.h".as_ptr();
        let mut file = CXUnsavedFile { Filename: name, Contents: header.as_ptr().cast(), Length: header.len() as _ };
        unsafe {
            let index = clang_createIndex(0, 0);
            let options = CXTranslationUnit_DetailedPreprocessingRecord;
            let unit =
                clang_parseTranslationUnit(index, name, pointers.as_ptr(), pointers.len() as _, &mut file, 1, options);
            let this = Self { index, unit };
            let is_fatal = |number| {
                let diagnostic = clang_getDiagnostic(unit, number);
                let severity = clang_getDiagnosticSeverity(diagnostic);
                clang_disposeDiagnostic(diagnostic);
                severity == CXDiagnostic_Fatal
            };
            (!unit.is_null() && !(0..clang_getNumDiagnostics(unit)).any(is_fatal)).then_some(this)
        }
    }

    pub fn root(&self) -> Cursor<'_> {
        Cursor(unsafe { clang_getTranslationUnitCursor(self.unit) }, PhantomData)
    }

    /// The spelling of each token of a declaration or a macro.
    pub fn tokens(&self, cursor: Cursor) -> Vec<String> {
        let mut tokens = std::ptr::null_mut();
        let mut count = 0;
        unsafe {
            clang_tokenize(self.unit, clang_getCursorExtent(cursor.0), &mut tokens, &mut count);
            let all = (0..count as usize)
                .map(|index| *tokens.add(index))
                .filter(|token| clang_getTokenKind(*token) != CXToken_Comment);
            let spellings = all.map(|token| string(clang_getTokenSpelling(self.unit, token))).collect();
            clang_disposeTokens(self.unit, tokens, count);
            spellings
        }
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        unsafe {
            clang_disposeTranslationUnit(self.unit);
            clang_disposeIndex(self.index);
        }
    }
}

impl<'u> Cursor<'u> {
    pub fn kind(self) -> CXCursorKind {
        self.0.kind
    }

    pub fn name(self) -> String {
        string(unsafe { clang_getCursorSpelling(self.0) })
    }

    pub fn symbol(self) -> String {
        string(unsafe { clang_Cursor_getMangling(self.0) })
    }

    pub fn ty(self) -> Type<'u> {
        Type(unsafe { clang_getCursorType(self.0) }, PhantomData)
    }

    /// The file that holds the declaration, or the use of the macro that made it.
    pub fn file(self) -> String {
        let mut file = std::ptr::null_mut();
        let none = std::ptr::null_mut();
        unsafe { clang_getFileLocation(clang_getCursorLocation(self.0), &mut file, none, none, none) };
        if file.is_null() { String::new() } else { string(unsafe { clang_getFileName(file) }) }
    }

    pub fn children(self) -> Vec<Self> {
        extern "C" fn collect(child: CXCursor, _: CXCursor, all: CXClientData) -> CXChildVisitResult {
            unsafe { &mut *all.cast::<Vec<CXCursor>>() }.push(child);
            CXChildVisit_Continue
        }
        let mut all = Vec::new();
        unsafe { clang_visitChildren(self.0, collect, (&raw mut all).cast()) };
        all.into_iter().map(|cursor| Self(cursor, PhantomData)).collect()
    }

    pub fn is_definition(self) -> bool {
        unsafe { clang_isCursorDefinition(self.0) != 0 }
    }

    /// Whether a type has no name, not even from a typedef.
    pub fn is_unnamed(self) -> bool {
        unsafe { clang_Cursor_isAnonymous(self.0) != 0 }
    }

    pub fn is_inline_namespace(self) -> bool {
        unsafe { clang_Cursor_isInlineNamespace(self.0) != 0 }
    }

    /// Whether a function has a symbol that a library must define.
    pub fn is_exported(self) -> bool {
        unsafe { clang_Cursor_isFunctionInlined(self.0) == 0 && self.has_external_linkage() }
    }

    pub fn has_external_linkage(self) -> bool {
        unsafe { clang_getCursorLinkage(self.0) == CXLinkage_External }
    }

    pub fn is_thread_local(self) -> bool {
        unsafe { clang_getCursorTLSKind(self.0) != CXTLS_None }
    }

    /// Whether it is a virtual function or a virtual base.
    pub fn is_virtual(self) -> bool {
        unsafe { clang_CXXMethod_isVirtual(self.0) != 0 || clang_isVirtualBase(self.0) != 0 }
    }

    /// Whether it is a default constructor that has a body of its own.
    pub fn is_own_default_constructor(self) -> bool {
        unsafe { clang_CXXConstructor_isDefaultConstructor(self.0) != 0 && clang_CXXMethod_isDefaulted(self.0) == 0 }
    }

    pub fn is_function_like_macro(self) -> bool {
        unsafe { clang_Cursor_isMacroFunctionLike(self.0) != 0 }
    }

    pub fn is_bit_field(self) -> bool {
        unsafe { clang_Cursor_isBitField(self.0) != 0 }
    }
}

impl<'u> Type<'u> {
    fn wrap(ty: CXType) -> Self {
        Self(ty, PhantomData)
    }

    /// The type without any typedef.
    pub fn canonical(self) -> Self {
        Self::wrap(unsafe { clang_getCanonicalType(self.0) })
    }

    pub fn kind(self) -> CXTypeKind {
        self.0.kind
    }

    pub fn spelling(self) -> String {
        string(unsafe { clang_getTypeSpelling(self.0) })
    }

    pub fn size(self) -> Option<u64> {
        unsafe { clang_Type_getSizeOf(self.0) }.try_into().ok()
    }

    pub fn pointee(self) -> Self {
        Self::wrap(unsafe { clang_getPointeeType(self.0) })
    }

    /// The element of an array or of a complex number, and how many of them an array has.
    pub fn element(self) -> (Self, u64) {
        unsafe { (Self::wrap(clang_getElementType(self.0)), clang_getNumElements(self.0).try_into().unwrap_or(0)) }
    }

    /// A function type's result and then its parameters.
    pub fn signature(self) -> Vec<Self> {
        let count = unsafe { clang_getNumArgTypes(self.0) }.max(0) as u32;
        let parameters = (0..count).map(|index| unsafe { clang_getArgType(self.0, index) });
        std::iter::once(unsafe { clang_getResultType(self.0) }).chain(parameters).map(Self::wrap).collect()
    }

    pub fn is_variadic(self) -> bool {
        unsafe { clang_isFunctionTypeVariadic(self.0) != 0 }
    }

    /// A record's own fields. Unlike its children, they are there for an instance of a template too.
    pub fn fields(self) -> Vec<Cursor<'u>> {
        extern "C" fn collect(field: CXCursor, all: CXClientData) -> CXVisitorResult {
            unsafe { &mut *all.cast::<Vec<CXCursor>>() }.push(field);
            CXVisit_Continue
        }
        let mut all = Vec::new();
        unsafe { clang_Type_visitFields(self.0, collect, (&raw mut all).cast()) };
        all.into_iter().map(|cursor| Cursor(cursor, PhantomData)).collect()
    }

    /// All that a record declares, its bases included.
    pub fn members(self) -> Vec<Cursor<'u>> {
        Cursor::<'u>(unsafe { clang_getTypeDeclaration(self.0) }, PhantomData).children()
    }

    pub fn is_unnamed_record(self) -> bool {
        self.kind() == CXType_Record && Cursor(unsafe { clang_getTypeDeclaration(self.0) }, PhantomData).is_unnamed()
    }

    /// A record's direct bases.
    pub fn bases(self) -> Vec<Self> {
        let bases = self.members().into_iter().filter(|child| child.kind() == CXCursor_CXXBaseSpecifier);
        bases.map(|base| base.ty().canonical()).collect()
    }
}
