//! Completes an interface: follows its types, and has nvcc measure each one.

use super::probe::{Answer, Probe, Question};
use crate::base::error::Result;
use crate::cpp::demangle;
use crate::interface::{Definition, Interface, Layout, Scalar, Shape, Type, Types, toolkit_types};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

/// A round completes types that were only pointed at; their members may point at more.
const MOST_ROUNDS: usize = 8;

/// Every type that nvcc has shown, whether or not a signature reaches it.
pub(super) struct Known {
    types: Types,
    /// From each enum's C++ spelling to its tag.
    enums: BTreeMap<String, String>,
}

enum Subject {
    Type(String),
    Member(String, usize),
    Variable(usize),
}

impl Known {
    pub fn new(types: Types) -> Self {
        let mut known = Self { types: Types::new(), enums: BTreeMap::new() };
        known.learn(types);
        known
    }

    fn learn(&mut self, types: Types) {
        for (tag, definition) in types {
            if matches!(definition.shape, Shape::Enum { .. }) {
                self.enums.insert(demangle::name(&tag), tag.clone());
            }
            let old = self.types.entry(tag).or_insert(Definition::new(Shape::Incomplete));
            if old.shape == Shape::Incomplete {
                old.shape = definition.shape;
            }
        }
    }

    /// Whether the source has enums of its own, which an integer variable might really be.
    fn has_own_enums(&self) -> bool {
        self.enums
            .keys()
            .any(|name| !["nv::", "std::", "cuda", "CU", "_"].iter().any(|prefix| name.starts_with(prefix)))
    }

    /// Puts back what lowering turned into a plain integer, given the type's C++ spelling.
    pub fn restore(&mut self, ty: &mut Type, spelling: &str) {
        let (slot, name) = (ty.innermost(), demangle::innermost(spelling));
        let Type::Scalar(scalar) = *slot else { return };
        match (name, self.enums.get(name)) {
            ("__int128", _) => *slot = Type::Scalar(Scalar::Signed(128)),
            ("unsigned __int128", _) => *slot = Type::Scalar(Scalar::Unsigned(128)),
            (_, Some(tag)) => {
                if let Some(Definition { shape: Shape::Enum { underlying, .. }, layout, .. }) = self.types.get_mut(tag)
                {
                    (*underlying, *layout) = (Some(scalar), slot.layout(&Types::new()));
                }
                *slot = Type::Named(tag.clone());
            }
            _ => {}
        }
    }

    /// A symbol's C++ name, as `k<Op::Add>` and not `k<0>`, which would change with the enum's order.
    pub fn spell(&self, symbol: &str) -> String {
        let (name, with_casts) = (demangle::name(symbol), demangle::name_with_casts(symbol));
        let constant = |argument: &str| {
            let (of, number) = argument.strip_prefix('(')?.rsplit_once(')')?;
            let Shape::Enum { constants, .. } = &self.types.get(self.enums.get(of)?)?.shape else { return None };
            let parse = |text: &str| text.replace(['(', ')', ' ', 'U', 'L'], "").parse::<i128>().ok();
            let mut values = constants.iter().scan(Some(-1), |last, (name, value)| {
                *last = value.as_deref().map_or(last.map(|last| last + 1), parse);
                Some((name, *last))
            });
            values
                .find(|(_, value)| value.is_some() && *value == parse(number))
                .map(|(name, _)| format!("{of}::{name}"))
        };
        let (plain, cast) = (demangle::last_list(&name), demangle::last_list(&with_casts));
        let spelled: Vec<_> =
            plain.iter().zip(cast).map(|(plain, cast)| constant(cast).unwrap_or(plain.to_string())).collect();
        match name.strip_suffix(&format!("<{}>", plain.join(", "))) {
            Some(template) if spelled.len() == plain.len() => format!("{template}<{}>", spelled.join(", ")),
            _ => name,
        }
    }

    /// The types that an interface's signatures lead to. The toolkit's own are left incomplete.
    pub fn reached(&self, interface: &mut Interface) -> Types {
        let mut waiting: Vec<_> = interface.signature_types().flat_map(|ty| ty.tags(true)).collect();
        let mut reached = Types::new();
        while let Some(tag) = waiting.pop() {
            if let Entry::Vacant(slot) = reached.entry(tag) {
                let own = self.types.get(slot.key()).filter(|_| !toolkit_types::contains(slot.key())).cloned();
                let definition = own.unwrap_or(Definition::new(Shape::Incomplete));
                waiting.extend(definition.tags(true));
                slot.insert(definition);
            }
        }
        reached
    }

    /// Has nvcc measure every type that the interface reaches. `probe` is called at most once, and only where there is something to ask.
    pub fn complete<'a>(&mut self, interface: &mut Interface, probe: impl FnOnce() -> Probe<'a>) -> Result<()> {
        let mut asked = BTreeSet::new();
        let mut open = self.open_questions(interface, &mut asked);
        if open.is_empty() {
            return Ok(());
        }
        let probe = probe();
        for _ in 0..MOST_ROUNDS {
            self.ask(&probe, open, interface)?;
            open = self.open_questions(interface, &mut asked);
            if open.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Measures types by name, whether or not a signature reaches them.
    pub fn measure(probe: &Probe, names: &[String]) -> Result<Types> {
        let mut known = Self::new(Types::new());
        let open = names.iter().map(|name| (Subject::Type(name.clone()), Question::Layout(name.clone())));
        known.ask(probe, open.collect(), &mut Interface::default())?;
        known.types.retain(|name, definition| names.contains(name) && definition.layout.is_some());
        Ok(known.types)
    }

    fn open_questions(&self, interface: &mut Interface, asked: &mut BTreeSet<Question>) -> Vec<(Subject, Question)> {
        let mut open = Vec::new();
        for (tag, mut definition) in self.reached(interface) {
            let name = demangle::name(&tag);
            let has_no_spelling =
                name.contains(['{', '(']) || ["__C", "__SO__", "_Z"].iter().any(|p| name.starts_with(p));
            if has_no_spelling || toolkit_types::contains(&tag) {
                continue;
            }
            if definition.layout.is_none() {
                open.push((Subject::Type(tag.clone()), Question::Layout(name.clone())));
            }
            let Shape::Record(record) = &mut definition.shape else { continue };
            let members = record.members();
            // An inherited member that a later one hides cannot be asked about by name.
            let is_hidden = |index: usize| members[index + 1..].iter().any(|later| later.name == members[index].name);
            for (index, member) in
                members.iter().enumerate().filter(|(index, member)| !member.is_base && !is_hidden(*index))
            {
                let question = |member_name| Question::Member {
                    of: name.clone(),
                    name: member_name,
                    bit_field: member.bits.is_some(),
                };
                open.extend(
                    member.name.clone().map(|member_name| (Subject::Member(tag.clone(), index), question(member_name))),
                );
            }
        }
        for (index, variable) in interface.variables.iter_mut().enumerate() {
            let misfits = variable.ty.layout(&self.types).is_some_and(|layout| layout.size != variable.layout.size);
            let is_integer =
                matches!(variable.ty.innermost(), Type::Scalar(Scalar::Signed(_) | Scalar::Unsigned(_) | Scalar::Char));
            if is_integer && (misfits || self.has_own_enums()) {
                open.push((Subject::Variable(index), Question::Variable(demangle::name(&variable.symbol))));
            }
        }
        open.retain(|(_, question)| !asked.contains(question));
        asked.extend(open.iter().map(|(_, question)| question.clone()));
        open
    }

    fn ask(&mut self, probe: &Probe, open: Vec<(Subject, Question)>, interface: &mut Interface) -> Result<()> {
        let (subjects, questions): (Vec<_>, Vec<_>) = open.into_iter().unzip();
        let (lowered, answers) = probe.ask(&questions)?;
        self.learn(lowered.types);
        for (subject, answer) in subjects.into_iter().zip(answers) {
            if let Some(answer) = answer {
                self.apply(subject, &answer, interface);
            }
        }
        Ok(())
    }

    fn apply(&mut self, subject: Subject, answer: &Answer, interface: &mut Interface) -> Option<()> {
        match subject {
            Subject::Variable(index) => self.restore(&mut interface.variables[index].ty, answer.types.first()?),
            Subject::Type(tag) => {
                let &[size @ (1..), align, signed, trivial] = &answer.numbers[..] else { return None };
                let definition = self.types.entry(tag).or_insert(Definition::new(Shape::Incomplete));
                (definition.layout, definition.passed_indirectly) = (Some(Layout { size, align }), trivial == 0);
                if let Shape::Enum { underlying, .. } = &mut definition.shape {
                    let bits = u8::try_from(size * 8).ok()?;
                    underlying.get_or_insert(if signed == 1 { Scalar::Signed(bits) } else { Scalar::Unsigned(bits) });
                }
            }
            Subject::Member(tag, index) => {
                let mut definition = self.types.get(&tag)?.clone();
                let Shape::Record(record) = &mut definition.shape else { return None };
                let member = record.members().into_iter().nth(index)?;
                member.offset = answer.numbers.first().copied();
                self.restore(&mut member.ty, answer.types.first()?);
                self.types.insert(tag, definition);
            }
        }
        Some(())
    }
}
