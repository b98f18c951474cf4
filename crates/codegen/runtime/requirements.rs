/// One condition of a kernel's `@requires` lines.
#[derive(Debug)]
pub struct Requirement {
    pub text: &'static str,
    pub term: Term,
}

/// An expression about a launch. Arguments are counted from 0, and offsets are in bytes.
#[derive(Debug)]
pub enum Term {
    Integer(i128),
    Float(f64),
    /// A number in an argument, at an offset.
    Value(usize, usize, Scalar),
    /// The length of a pointer argument. Only pointers are counted.
    Length(usize),
    /// The length of a pointer in an argument, at an offset.
    FieldLength(usize, usize),
    /// Whether the buffers at these offsets in an argument are ordered on the launch's stream, as far as is known.
    Ordered(usize, &'static [usize]),
    Block(usize),
    Grid(usize),
    SharedBytes,
    /// A term whose value an error shows under this name.
    Named(&'static str, &'static Term),
    Binary(&'static Term, Operator, &'static Term),
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i128),
    Float(f64),
    /// It depends on the length of a bare address.
    Unknown,
    /// It divides by zero, or needs more than 128 bits.
    Undefined,
}

/// What is known of a launch just before it is made.
struct Call<'a> {
    arguments: &'a [*mut c_void],
    lengths: &'a [usize],
    structs: &'a [Option<FieldBuffers<'a>>],
    stream: &'a CudaStream,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

impl Requirement {
    /// The width that `block.x == N` demands.
    fn block_width(&self) -> Option<u32> {
        let Term::Binary(left, Operator::Equal, right) = &self.term else { return None };
        let ((Term::Named(_, Term::Block(0)), other) | (other, Term::Named(_, Term::Block(0)))) = (*left, *right)
        else {
            return None;
        };
        let (Term::Integer(width) | Term::Named(_, Term::Integer(width))) = other else { return None };
        u32::try_from(*width).ok()
    }
}

impl Number {
    fn of_length(length: usize) -> Self {
        if length == UNKNOWN_LENGTH { Self::Unknown } else { Self::Integer(length as i128) }
    }

    fn truth(self) -> Option<bool> {
        match self {
            Self::Integer(value) => Some(value != 0),
            Self::Float(value) => Some(value != 0.0),
            Self::Unknown | Self::Undefined => None,
        }
    }

    #[inline]
    fn combine(self, operator: Operator, other: Self) -> Self {
        let (a, b) = match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => {
                let value = match operator {
                    Operator::Add => a.checked_add(b),
                    Operator::Subtract => a.checked_sub(b),
                    Operator::Multiply => a.checked_mul(b),
                    Operator::Divide => a.checked_div(b),
                    Operator::Remainder => a.checked_rem(b),
                    Operator::Min => Some(a.min(b)),
                    Operator::Max => Some(a.max(b)),
                    _ => Some(compare(a, operator, b).into()),
                };
                return value.map_or(Self::Undefined, Self::Integer);
            }
            (Self::Unknown, Self::Undefined) | (Self::Undefined, _) => return Self::Undefined,
            (Self::Unknown, _) => return Self::Unknown,
            (_, Self::Unknown | Self::Undefined) => return other,
            (Self::Integer(a), Self::Float(b)) => (a as f64, b),
            (Self::Float(a), Self::Integer(b)) => (a, b as f64),
            (Self::Float(a), Self::Float(b)) => (a, b),
        };
        Self::Float(match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            Operator::Remainder => a % b,
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
            _ => return Self::Integer(compare(a, operator, b).into()),
        })
    }
}

#[inline]
fn compare<T: PartialOrd>(a: T, operator: Operator, b: T) -> bool {
    match operator {
        Operator::Less => a < b,
        Operator::LessOrEqual => a <= b,
        Operator::Greater => a > b,
        Operator::GreaterOrEqual => a >= b,
        Operator::NotEqual => a != b,
        _ => a == b,
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Unknown => f.write_str("unknown"),
            Self::Undefined => f.write_str("undefined"),
        }
    }
}

impl Call<'_> {
    #[inline]
    fn check(&self, entry: &Entry, requirements: &[Requirement]) -> Result<(), Error> {
        for requirement in requirements {
            let value = self.value(&requirement.term);
            if matches!(value, Number::Undefined) || value.truth() == Some(false) {
                return Err(self.refusal(entry, requirement, value));
            }
        }
        Ok(())
    }

    fn read<T>(&self, argument: usize, offset: usize) -> T {
        // SAFETY: the tables come from the same signature as the arguments, which live until the launch returns.
        unsafe { self.arguments[argument].byte_add(offset).cast::<T>().read_unaligned() }
    }

    fn buffers_of(&self, argument: usize) -> Option<&FieldBuffers<'_>> {
        self.structs.iter().flatten().find(|buffers| buffers.argument == argument)
    }

    /// Returns `None` for a field that holds null or a bare address.
    fn field_length(&self, argument: usize, offset: usize) -> Option<usize> {
        // SAFETY: the tables come from the same signature as the arguments.
        unsafe { self.buffers_of(argument)?.length(offset, self.read(argument, offset)) }
    }

    fn disorder(&self, argument: usize, offsets: &[usize]) -> Option<&'static str> {
        let has_buffer = |offset: &usize| self.field_length(argument, *offset).is_some();
        self.buffers_of(argument)?.origin.disorder(self.stream).filter(|_| offsets.iter().any(has_buffer))
    }

    fn value(&self, mut term: &Term) -> Number {
        if let Term::Named(_, inner) = term {
            term = inner;
        }
        Number::Integer(match *term {
            Term::Integer(value) => value,
            Term::Float(value) => return Number::Float(value),
            Term::Value(argument, offset, scalar) => match scalar {
                Scalar::I8 => self.read::<i8>(argument, offset).into(),
                Scalar::I16 => self.read::<i16>(argument, offset).into(),
                Scalar::I32 => self.read::<i32>(argument, offset).into(),
                Scalar::I64 => self.read::<i64>(argument, offset).into(),
                Scalar::U8 => self.read::<u8>(argument, offset).into(),
                Scalar::U16 => self.read::<u16>(argument, offset).into(),
                Scalar::U32 => self.read::<u32>(argument, offset).into(),
                Scalar::U64 => self.read::<u64>(argument, offset).into(),
                Scalar::F32 => return Number::Float(self.read::<f32>(argument, offset).into()),
                Scalar::F64 => return Number::Float(self.read(argument, offset)),
            },
            Term::Length(pointer) => {
                return self.lengths.get(pointer).map_or(Number::Unknown, |n| Number::of_length(*n));
            }
            Term::FieldLength(argument, offset) => {
                let is_null = self.read::<u64>(argument, offset) == 0;
                let otherwise = if is_null { 0 } else { UNKNOWN_LENGTH };
                return Number::of_length(self.field_length(argument, offset).unwrap_or(otherwise));
            }
            Term::Ordered(argument, offsets) => self.disorder(argument, offsets).is_none().into(),
            Term::Block(axis) => self.block[axis].into(),
            Term::Grid(axis) => self.grid[axis].into(),
            Term::SharedBytes => self.shared_bytes.into(),
            Term::Named(_, inner) => return self.value(inner),
            Term::Binary(left, Operator::And, right) => return self.either(left, false, right),
            Term::Binary(left, Operator::Or, right) => return self.either(left, true, right),
            Term::Binary(left, operator, right) => return self.value(left).combine(operator, self.value(right)),
        })
    }

    /// `||` if `decisive` is true, and otherwise `&&`. As in C, the right side counts only where the left leaves it open.
    fn either(&self, left: &Term, decisive: bool, right: &Term) -> Number {
        let left = self.value(left);
        if left.truth() == Some(decisive) {
            return Number::Integer(decisive.into());
        }
        match (left, self.value(right)) {
            (Number::Undefined, _) => Number::Undefined,
            (_, right) if right.truth() == Some(decisive) => Number::Integer(decisive.into()),
            (Number::Unknown, _) => Number::Unknown,
            (_, right) => right.truth().map_or(right, |truth| Number::Integer(truth.into())),
        }
    }

    #[cold]
    fn refusal(&self, entry: &Entry, requirement: &Requirement, value: Number) -> Error {
        if let Term::Ordered(argument, offsets) = requirement.term {
            let what = self.disorder(argument, offsets).unwrap_or_default();
            let message = format!("cannot launch `{}`: `{}` {}", entry.method, requirement.text, what);
            return Error::new(ErrorKind::Requirement, message);
        }
        let mut numbers = Vec::new();
        self.name_numbers(&requirement.term, &mut numbers);
        let mut message = format!("cannot launch `{}`: it requires `{}`", entry.method, requirement.text);
        if matches!(value, Number::Undefined) {
            message += ", which divides by zero or overflows";
        } else if let Term::Binary(left, operator, right) = requirement.term {
            let is_worked_out = matches!(left, Term::Binary(..)) || matches!(right, Term::Binary(..));
            if is_worked_out && !matches!(operator, Operator::And | Operator::Or) {
                message += &format!(", which compares {} with {}", self.value(left), self.value(right));
            }
        }
        if !numbers.is_empty() {
            message += &format!("; here {}", numbers.join(", "));
        }
        Error::new(ErrorKind::Requirement, message)
    }

    fn name_numbers(&self, term: &Term, numbers: &mut Vec<String>) {
        match term {
            Term::Named(name, inner) => {
                let text = format!("{} = {}", name, self.value(inner));
                if !numbers.contains(&text) {
                    numbers.push(text);
                }
            }
            Term::Binary(left, _, right) => {
                self.name_numbers(left, numbers);
                self.name_numbers(right, numbers);
            }
            _ => {}
        }
    }
}
