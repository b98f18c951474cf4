//! A condition for one kernel, with its names resolved, and its Rust.

use std::fmt;

const OPERATORS: &[(&str, &str)] = &[
    ("+", "Add"),
    ("-", "Subtract"),
    ("*", "Multiply"),
    ("/", "Divide"),
    ("%", "Remainder"),
    ("min", "Min"),
    ("max", "Max"),
    ("==", "Equal"),
    ("!=", "NotEqual"),
    ("<", "Less"),
    ("<=", "LessOrEqual"),
    (">", "Greater"),
    (">=", "GreaterOrEqual"),
    ("&&", "And"),
    ("||", "Or"),
];
const MOST_THREADS: i128 = 1024;

/// It is displayed as a `Term` of `runtime/requirements.rs`.
#[derive(Clone, PartialEq)]
pub(super) enum Term {
    Integer(i128),
    /// The threads of a block along an axis.
    Block(usize),
    /// Any other term that has no parts, in Rust.
    Leaf(String),
    Named(String, Box<Term>),
    Binary(Box<Term>, &'static str, Box<Term>),
}

/// The threads along x, y and z that a kernel's conditions allow a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BlockBounds {
    pub least: [u32; 3],
    pub most: [u32; 3],
}

impl BlockBounds {
    pub const ANY: Self = Self { least: [1; 3], most: [MOST_THREADS as u32; 3] };
}

impl Term {
    pub fn named(self, name: &str) -> Self {
        Self::Named(name.to_owned(), Box::new(self))
    }

    /// Works out what a block is compared with, since the launcher takes its size only from a plain number.
    pub fn binary(left: Self, operator: &'static str, right: Self) -> Self {
        let is_about_block = left.block_axis().or(right.block_axis()).is_some();
        let folded = |term: Self| match term.constant() {
            Some(value) if is_about_block && matches!(term, Self::Binary(..)) => Box::new(Self::Integer(value)),
            _ => Box::new(term),
        };
        Self::Binary(folded(left), operator, folded(right))
    }

    fn block_axis(&self) -> Option<usize> {
        match self {
            Self::Block(axis) => Some(*axis),
            Self::Named(_, inner) => inner.block_axis(),
            _ => None,
        }
    }

    /// Its value, if that is the same integer in every launch.
    fn constant(&self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(*value),
            Self::Named(_, inner) => inner.constant(),
            Self::Binary(left, operator, right) => {
                let left = left.constant()?;
                let right = right.constant()?;
                match *operator {
                    "+" => left.checked_add(right),
                    "-" => left.checked_sub(right),
                    "*" => left.checked_mul(right),
                    "/" => left.checked_div(right),
                    "%" => left.checked_rem(right),
                    "min" => Some(left.min(right)),
                    "max" => Some(left.max(right)),
                    _ => None,
                }
            }
            Self::Block(_) | Self::Leaf(_) => None,
        }
    }

    /// Narrows `bounds` to the blocks that meet this condition, as far as it compares them with constants.
    pub fn narrow(&self, bounds: &mut BlockBounds) {
        let Self::Binary(left, operator, right) = self else { return };
        if *operator == "&&" {
            left.narrow(bounds);
            return right.narrow(bounds);
        }
        for (block, limit, below, above) in [(left, right, '<', '>'), (right, left, '>', '<')] {
            let (Some(axis), Some(limit)) = (block.block_axis(), limit.constant()) else { continue };
            let margin = i128::from(!operator.ends_with('='));
            let threads = |number: i128| number.clamp(0, MOST_THREADS + 1) as u32;
            if *operator == "==" || operator.starts_with(below) {
                bounds.most[axis] = bounds.most[axis].min(threads(limit.saturating_sub(margin)));
            }
            if *operator == "==" || operator.starts_with(above) {
                bounds.least[axis] = bounds.least[axis].max(threads(limit.saturating_add(margin)));
            }
        }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "Integer({value})"),
            Self::Block(axis) => write!(f, "Block({axis})"),
            Self::Leaf(rust) => f.write_str(rust),
            Self::Named(name, inner) => write!(f, "Named({name:?}, &{inner})"),
            Self::Binary(left, operator, right) => {
                let name = OPERATORS.iter().find(|(symbol, _)| symbol == operator).map_or("", |(_, name)| name);
                write!(f, "Binary(&{left}, {name}, &{right})")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparisons_with_constants_bound_a_block_from_either_side() {
        let twice = Term::binary(Term::Integer(2), "*", Term::Integer(32).named("TILE"));
        let width = Term::binary(Term::Block(0).named("block.x"), "==", twice);
        assert_eq!(width.to_string(), "Binary(&Named(\"block.x\", &Block(0)), Equal, &Integer(64))");
        let height = Term::binary(Term::Integer(8), ">", Term::Block(1));
        let depth = Term::binary(Term::Block(2), ">=", Term::Integer(2));
        let unknown = Term::binary(Term::Block(2), "<", Term::Leaf("Grid(0)".into()));
        let mut bounds = BlockBounds::ANY;
        [width, Term::binary(height, "&&", depth), unknown].iter().for_each(|term| term.narrow(&mut bounds));
        assert_eq!(bounds, BlockBounds { least: [64, 1, 2], most: [64, 7, 1024] });
    }
}
