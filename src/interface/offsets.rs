//! Where the members of a struct lie, for code that reads or writes them in an argument's bytes.

use super::{Definition, Record, Type, Types};

impl Record {
    /// Each named member with its offset, as far as that is known. A base's members stand in its place.
    pub fn places<'a>(&'a self, types: &'a Types) -> Vec<(&'a str, &'a Type, u64)> {
        // nvcc is not asked about bases or the toolkit's types, whose lowered form has C's plain layout.
        let (mut places, mut end) = (Vec::new(), Some(0u64).filter(|_| self.pack.is_none()));
        for field in &self.fields {
            let layout = field.ty.layout(types).filter(|_| field.bits.is_none() && !field.packed);
            let natural =
                layout.zip(end).map(|(layout, end)| end.next_multiple_of(layout.align.max(field.align.unwrap_or(1))));
            let offset = field.offset.or(natural);
            match (&field.ty, &field.name, offset) {
                (Type::Inline(record), ..) => places.extend(record.measured_places()),
                (Type::Named(base), _, Some(start)) if field.is_base => {
                    let inner = types.get(base).and_then(Definition::record).map(|base| base.places(types));
                    places.extend(inner.into_iter().flatten().map(|(name, ty, offset)| (name, ty, start + offset)));
                }
                (ty, Some(name), Some(offset)) if field.bits.is_none() => places.push((name.as_str(), ty, offset)),
                _ => {}
            }
            if !self.union {
                end = offset.zip(layout).map(|(offset, layout)| offset + layout.size);
            }
        }
        places
    }

    /// As [`Self::places`], for an anonymous struct or union, whose members were measured in the enclosing one.
    fn measured_places(&self) -> Vec<(&str, &Type, u64)> {
        let mut places = Vec::new();
        for field in &self.fields {
            match (&field.ty, &field.name, field.offset) {
                (Type::Inline(record), ..) => places.extend(record.measured_places()),
                (ty, Some(name), Some(offset)) => places.push((name.as_str(), ty, offset)),
                _ => {}
            }
        }
        places
    }
}
