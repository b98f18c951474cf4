//! Rewrites enums in bindgen's own style. This comes last, because the checks know an enum by its newtype.

use super::output::{Output, owner};
use std::collections::HashSet;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Fields, ImplItem, Item, parse_quote};

pub(crate) fn make_constants(output: &mut Output) {
    let mut enums = HashSet::new();
    for item in output.items_mut() {
        if let Item::Struct(newtype) = item
            && let Fields::Unnamed(fields) = &newtype.fields
            && let Some(field) = fields.unnamed.first().filter(|_| newtype.generics.params.is_empty())
        {
            let name = &newtype.ident;
            let number = &field.ty;
            let docs = newtype.attrs.iter().filter(|one| one.path().is_ident("doc"));
            enums.insert(name.to_string());
            *item = parse_quote!(#(#docs)* pub type #name = #number;);
        }
    }
    for index in 0..output.items().len() {
        let item = &output.items()[index];
        let (Item::Impl(block), Some(name)) = (item, owner(item).filter(|name| enums.contains(name))) else { continue };
        for member in block.items.clone() {
            let ImplItem::Const(syn::ImplItemConst { attrs, ident, ty, expr, .. }) = member else { continue };
            // bindgen has put `_` behind a keyword, in this style too.
            let free = syn::Ident::new(&format!("{name}_{ident}"), ident.span());
            output.push(parse_quote!(#(#attrs)* pub const #free: #ty = #expr;));
        }
        output.remove(index);
    }
    for item in output.items_mut() {
        Unwrapper(&enums).visit_item_mut(item);
    }
}

/// Turns `Mode(1)` into `1`, and `Mode::Fast` into `Mode_Fast`.
struct Unwrapper<'a>(&'a HashSet<String>);

impl VisitMut for Unwrapper<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        let is_enum = |name: &syn::Ident| self.0.contains(&name.to_string());
        match expression {
            Expr::Call(call) if matches!(&*call.func, Expr::Path(of) if of.path.get_ident().is_some_and(is_enum)) => {
                if let Some(number) = call.args.first().cloned() {
                    *expression = number;
                }
            }
            Expr::Path(path) if path.path.segments.len() == 2 && is_enum(&path.path.segments[0].ident) => {
                let of = &path.path.segments[0].ident;
                let own = &path.path.segments[1].ident;
                path.path = syn::Ident::new(&format!("{of}_{own}"), own.span()).into();
            }
            _ => visit_mut::visit_expr_mut(self, expression),
        }
    }
}
