//! Where the members of a struct lie, for code that reads or writes them in an argument's bytes.

use super::types::{Definition, Record, Type, Types};

/// A named member of a struct, with its offset.
pub struct PlacedField<'a> {
    pub name: &'a str,
    pub ty: &'a Type,
    pub offset: u64,
}

impl Record {
    /// Each named member with its offset, as far as that is known. A base's members stand in its place.
    pub fn places<'a>(&'a self, types: &'a Types) -> Vec<PlacedField<'a>> {
        // nvcc is not asked about bases or the toolkit's types, whose lowered form has C's plain layout.
        let mut places = Vec::new();
        let mut end = Some(0u64).filter(|_| self.pack.is_none());
        for field in &self.fields {
            let layout = field.ty.layout(types).filter(|_| field.bits.is_none() && !field.packed);
            let natural =
                layout.zip(end).map(|(layout, end)| end.next_multiple_of(layout.align.max(field.align.unwrap_or(1))));
            let offset = field.offset.or(natural);
            match (&field.ty, &field.name, offset) {
                (Type::Inline(record), ..) => places.extend(record.measured_places()),
                (Type::Named(base), _, Some(start)) if field.is_base => {
                    let inner = types.get(base).and_then(Definition::record).map(|base| base.places(types));
                    for place in inner.unwrap_or_default() {
                        places.push(PlacedField { offset: start + place.offset, ..place });
                    }
                }
                (ty, Some(name), Some(offset)) if field.bits.is_none() => places.push(PlacedField { name, ty, offset }),
                _ => {}
            }
            if !self.union {
                end = offset.zip(layout).map(|(offset, layout)| offset + layout.size);
            }
        }
        places
    }

    /// As [`Self::places`], for an anonymous struct or union, whose members were measured in the enclosing one.
    fn measured_places(&self) -> Vec<PlacedField<'_>> {
        let mut places = Vec::new();
        for field in &self.fields {
            match (&field.ty, &field.name, field.offset) {
                (Type::Inline(record), ..) => places.extend(record.measured_places()),
                (ty, Some(name), Some(offset)) => places.push(PlacedField { name, ty, offset }),
                _ => {}
            }
        }
        places
    }
}
