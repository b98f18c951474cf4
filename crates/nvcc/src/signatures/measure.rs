//! Completes an interface: follows its types, and has nvcc measure each one.

use super::probe::{Answer, Probe, Question};
use cudagen_base::error::Result;
use cudagen_cpp::demangle;
use cudagen_cpp::interface::{
    Definition, Field, Initial, Interface, Layout, Scalar, Shape, Type, Types, toolkit_types,
};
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
    Initial(String),
    EmptyConstructor(String),
    Variable(usize),
}

/// Whether this is the body that lowering gives a template which was named but never instantiated.
fn is_placeholder(shape: &Shape) -> bool {
    matches!(shape, Shape::Record(record) if matches!(&record.fields[..], [only] if only.name.as_deref() == Some("dummy") && only.ty == Type::Scalar(Scalar::Char)))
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
            if old.shape == Shape::Incomplete || is_placeholder(&old.shape) && definition.shape != Shape::Incomplete {
                (old.shape, old.file) = (definition.shape, definition.file);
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
        let slot = ty.innermost();
        let name = demangle::innermost(spelling);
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
        let name = demangle::name(symbol);
        let with_casts = demangle::name_with_casts(symbol);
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
        let plain = demangle::last_list(&name);
        let cast = demangle::last_list(&with_casts);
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
                let is_known = |found: &&Definition| found.layout.is_some() || !is_placeholder(&found.shape);
                let own = self
                    .types
                    .get(slot.key())
                    .filter(is_known)
                    .filter(|_| !toolkit_types::contains(slot.key()))
                    .cloned();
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
        if !open.is_empty() {
            let probe = probe();
            for _ in 0..MOST_ROUNDS {
                self.ask(&probe, open, interface)?;
                open = self.open_questions(interface, &mut asked);
                if open.is_empty() {
                    break;
                }
            }
        }
        self.doubt_unmeasured(interface);
        Ok(())
    }

    /// A struct that nvcc could not be asked about may have initialisers, unless one that holds it starts as zeros.
    fn doubt_unmeasured(&mut self, interface: &mut Interface) {
        let reached = self.reached(interface);
        let zeroed = reached.values().filter(|one| one.layout.is_some() && one.initial == Initial::Zeros);
        let mut waiting = Vec::from_iter(zeroed.flat_map(|definition| definition.tags(false)));
        let mut held = BTreeSet::new();
        while let Some(tag) = waiting.pop() {
            if let Some(definition) = reached.get(&tag).filter(|_| held.insert(tag)) {
                waiting.extend(definition.tags(false));
            }
        }
        for (tag, definition) in &reached {
            let is_unmeasured =
                definition.layout.is_none() && matches!(definition.shape, Shape::Record(_) | Shape::Bytes);
            if let Some(known) = self.types.get_mut(tag).filter(|_| is_unmeasured && !held.contains(tag)) {
                known.initial = Initial::Unknown;
            }
        }
    }

    /// Measures the toolkit's types by name, whether or not a signature reaches them.
    pub fn measure(probe: &Probe, names: &[String]) -> Result<Types> {
        let mut known = Self::new(Types::new());
        let open = names.iter().map(|name| (Subject::Type(name.clone()), Question::Layout(name.clone())));
        known.ask(probe, open.collect(), &mut Interface::default())?;
        known.types.retain(|name, definition| names.contains(name) && definition.layout.is_some());
        let unknown = known.types.iter().filter(|(_, definition)| definition.initial == Initial::Unknown);
        let open: Vec<_> =
            unknown.map(|(name, _)| (Subject::Initial(name.clone()), Question::Initial(name.clone()))).collect();
        if !open.is_empty() {
            known.ask(probe, open, &mut Interface::default())?;
            known.types.retain(|name, definition| names.contains(name) && definition.layout.is_some());
        }
        for definition in known.types.values_mut().filter(|definition| definition.initial == Initial::Unknown) {
            definition.initial = Initial::Zeros;
        }
        Ok(known.types)
    }

    fn open_questions(&self, interface: &mut Interface, asked: &mut BTreeSet<Question>) -> Vec<(Subject, Question)> {
        let mut open = Vec::new();
        for (tag, mut definition) in self.reached(interface) {
            let name = demangle::name_with_casts(&tag);
            // Parentheses before any template argument are those of a function that holds the type.
            let has_no_spelling = name.contains('{')
                || name.split('<').next().is_some_and(|start| start.contains('('))
                || ["__C", "__SO__", "_Z"].iter().any(|p| name.starts_with(p));
            if has_no_spelling || toolkit_types::contains(&tag) {
                continue;
            }
            if definition.layout.is_none() {
                open.push((Subject::Type(tag.clone()), Question::Layout(name.clone())));
            } else if definition.initial == Initial::Unknown {
                open.push((Subject::Initial(tag.clone()), Question::Initial(name.clone())));
                open.push((Subject::EmptyConstructor(tag.clone()), Question::EmptyConstructor(name.clone())));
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
        let has_own_enums = self.has_own_enums();
        for (index, variable) in interface.variables.iter_mut().enumerate() {
            let misfits = variable.ty.layout(&self.types).is_some_and(|layout| layout.size != variable.layout.size);
            let is_integer =
                matches!(variable.ty.innermost(), Type::Scalar(Scalar::Signed(_) | Scalar::Unsigned(_) | Scalar::Char));
            if is_integer && (misfits || has_own_enums) {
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

    fn member(&mut self, tag: &str, index: usize) -> Option<&mut Field> {
        let Shape::Record(record) = &mut self.types.get_mut(tag)?.shape else { return None };
        record.members().into_iter().nth(index)
    }

    fn apply(&mut self, subject: Subject, answer: &Answer, interface: &mut Interface) -> Option<()> {
        match subject {
            Subject::Variable(index) => self.restore(&mut interface.variables[index].ty, answer.types.first()?),
            Subject::Type(tag) => {
                let &[size @ (1..), align, signed, zeros] = &answer.numbers[..] else { return None };
                let definition = self.types.entry(tag).or_insert(Definition::new(Shape::Incomplete));
                definition.layout = Some(Layout { size, align });
                definition.initial = if zeros == 1 { Initial::Zeros } else { Initial::Unknown };
                if let Shape::Enum { underlying, .. } = &mut definition.shape {
                    let bits = u8::try_from(size * 8).ok()?;
                    underlying.get_or_insert(if signed == 1 { Scalar::Signed(bits) } else { Scalar::Unsigned(bits) });
                }
            }
            Subject::Initial(tag) => {
                let definition = self.types.get_mut(&tag)?;
                definition.initial = Initial::of_bytes(answer.bytes.get(..definition.layout?.size as usize)?.to_vec());
            }
            Subject::EmptyConstructor(tag) => {
                let definition =
                    self.types.get_mut(&tag).filter(|definition| definition.initial == Initial::Unknown)?;
                definition.initial = Initial::Zeros;
            }
            Subject::Member(tag, index) => {
                let mut ty = self.member(&tag, index)?.ty.clone();
                self.restore(&mut ty, answer.types.first()?);
                let member = self.member(&tag, index)?;
                (member.ty, member.offset) = (ty, answer.numbers.first().copied());
            }
        }
        Some(())
    }
}
