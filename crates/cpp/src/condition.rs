//! Parses the condition of a `@requires` line, which is a small part of C.

use std::ops::Range;

/// The limits keep the parser, rustc and each launch's check off the end of their stacks.
const LONGEST: usize = 1000;
const MOST_TERMS: usize = 100;

/// The binary operators, from those that bind least.
const LEVELS: &[&[&str]] = &[&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

#[derive(Debug, PartialEq)]
pub enum Expression {
    Integer(i128),
    Float(f64),
    /// A name with its fields and indices, as in `p.shape[1]`, which is `p`, `shape` and `1`.
    Path(Vec<String>),
    Length(Vec<String>),
    SizeOf(String),
    /// The operator is one of `LEVELS`, `min` or `max`.
    Binary(Box<Expression>, &'static str, Box<Expression>),
}

/// The parts of a condition that `&&` joins, each with its text. An error is a clause that says what is wrong.
pub fn parse(text: &str) -> Result<Vec<(String, Expression)>, String> {
    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} characters"));
    }
    let mut parser = Parser { text, at: 0, terms: 0, conjuncts: Vec::new() };
    let whole = parser.binary(0, true)?;
    if !parser.rest().is_empty() {
        return Err(parser.expected("an operator"));
    }
    let mut parts = Vec::new();
    let mut rest = whole;
    let mut spans = if matches!(rest, Expression::Binary(_, "||", _)) { Vec::new() } else { parser.conjuncts };
    while spans.len() > 1
        && let Some(span) = spans.pop()
    {
        let Expression::Binary(left, _, right) = rest else { return Err("it cannot be read".into()) };
        parts.push((text[span].trim().to_owned(), *right));
        rest = *left;
    }
    parts.push((text[spans.pop().unwrap_or(0..text.len())].trim().to_owned(), rest));
    parts.reverse();
    Ok(parts)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    terms: usize,
    /// The operands of the `&&` that stand in no parentheses.
    conjuncts: Vec<Range<usize>>,
}

fn binary(left: Expression, operator: &'static str, right: Expression) -> Expression {
    Expression::Binary(Box::new(left), operator, Box::new(right))
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        self.text[self.at..].trim_start()
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let rest = self.rest();
        self.at = self.text.len() - rest.len() + length;
        &rest[..length]
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest().starts_with(token) && !self.advance(token.len()).is_empty()
    }

    fn expected(&self, what: &str) -> String {
        match self.rest() {
            "" => format!("{what} is missing at its end"),
            rest if rest.starts_with(['&', '|', '^', '~', '?', '<', '>']) => {
                "it has an operator that conditions lack, such as those on bits; `n % 4` can stand for `n & 3`".into()
            }
            rest => format!("{what} is missing before `{rest}`"),
        }
    }

    fn require(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn binary(&mut self, level: usize, is_outermost: bool) -> Result<Expression, String> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let operand = |parser: &mut Self| {
            let start = parser.at;
            let found = parser.binary(level + 1, is_outermost)?;
            if is_outermost && operators[0] == "&&" {
                parser.conjuncts.push(start..parser.at);
            }
            Ok::<_, String>(found)
        };
        let mut left = operand(self)?;
        let mut count = 0;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            count += 1;
            if count > 1 && ["==", "<="].contains(&operators[0]) {
                return Err("comparisons cannot be chained; join them with `&&`".into());
            }
            left = binary(left, operator, operand(self)?);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression, String> {
        self.terms += 1;
        if self.terms > MOST_TERMS {
            return Err(format!("it has more than {MOST_TERMS} terms"));
        }
        if self.take("!") {
            return Ok(binary(self.unary()?, "==", Expression::Integer(0)));
        } else if self.take("-") {
            return Ok(binary(Expression::Integer(0), "-", self.unary()?));
        } else if self.take("(") {
            return self.binary(0, false).and_then(|inner| self.require(")").map(|()| inner));
        } else if self.rest().starts_with(|first: char| first.is_ascii_digit()) {
            return self.number();
        }
        let path = self.path()?;
        if !self.take("(") {
            return Ok(Expression::Path(path));
        }
        let call = match path.join(".").as_str() {
            "len" => Expression::Length(self.path()?),
            "sizeof" => {
                let length = self.rest().find(')').unwrap_or(0);
                Expression::SizeOf(cudagen_base::text::join(self.advance(length).split_whitespace(), " "))
            }
            name @ ("min" | "max") => {
                let first = self.binary(0, false)?;
                self.require(",")?;
                binary(first, if name == "min" { "min" } else { "max" }, self.binary(0, false)?)
            }
            other => return Err(format!("`{other}` is no function; there are `len`, `sizeof`, `min` and `max`")),
        };
        self.require(")").map(|()| call)
    }

    fn word(&mut self, what: &str) -> Result<String, String> {
        match self.rest().find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').unwrap_or(self.rest().len()) {
            0 => Err(self.expected(what)),
            length => Ok(self.advance(length).to_owned()),
        }
    }

    fn path(&mut self) -> Result<Vec<String>, String> {
        let mut path = vec![self.word("a name or a number")?];
        loop {
            if self.take(".") {
                path.push(self.word("a field's name")?);
            } else if self.take("[") {
                path.push(self.word("an index")?);
                self.require("]")?;
            } else {
                return Ok(path);
            }
        }
    }

    fn number(&mut self) -> Result<Expression, String> {
        let bytes = self.rest().as_bytes();
        let mut length = 1;
        let is_hexadecimal = matches!(bytes, [b'0', b'x' | b'X', ..]);
        while bytes.get(length).is_some_and(|byte| match byte {
            b'+' | b'-' => !is_hexadecimal && matches!(bytes[length - 1], b'e' | b'E'),
            _ => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'\''),
        }) {
            length += 1;
        }
        let written = self.advance(length);
        let text = written.replace('\'', "").to_ascii_lowercase();
        let digits = text.trim_end_matches(['u', 'l']);
        let integer = match digits.as_bytes() {
            [b'0', b'x', ..] => i128::from_str_radix(&digits[2..], 16),
            [b'0', b'b', ..] => i128::from_str_radix(&digits[2..], 2),
            [b'0', _, ..] => i128::from_str_radix(digits, 8),
            _ => digits.parse(),
        };
        let float = || match text.strip_suffix('f') {
            Some(single) => single.parse::<f32>().ok().map(f64::from),
            None => text.parse::<f64>().ok(),
        };
        let float = || float().filter(|value| value.is_finite() && text.contains(['.', 'e'])).map(Expression::Float);
        integer.ok().map(Expression::Integer).or_else(float).ok_or_else(|| format!("`{written}` is not a number"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(expression: &Expression) -> String {
        match expression {
            Expression::Integer(value) => value.to_string(),
            Expression::Float(value) => format!("{value:?}"),
            Expression::Path(path) => path.join("."),
            Expression::Length(path) => format!("#{}", path.join(".")),
            Expression::SizeOf(ty) => format!("|{ty}|"),
            Expression::Binary(left, operator, right) => format!("({} {operator} {})", shown(left), shown(right)),
        }
    }

    fn read(text: &str) -> String {
        let part = |(text, expression): &(String, Expression)| format!("{text} -> {}", shown(expression));
        parse(text).map_or_else(|why| why, |parts| cudagen_base::text::join(parts.iter().map(part), "; "))
    }

    #[test]
    fn conditions_follow_c_and_are_parted_at_the_outer_ands() {
        for (text, expected) in [
            ("len(p.x)>=a+b*0x10u && !s[1]", "len(p.x)>=a+b*0x10u -> (#p.x >= (a + (b * 16))); !s[1] -> (s.1 == 0)"),
            ("a && b || c", "a && b || c -> ((a && b) || c)"),
            ("(a && b) && c", "(a && b) -> (a && b); c -> c"),
            ("min(1'0, -2) < 1e-3 - 010", "min(1'0, -2) < 1e-3 - 010 -> ((10 min (0 - 2)) < (0.001 - 8))"),
            ("sizeof( unsigned  int ) != Op::Add", "sizeof( unsigned  int ) != Op::Add -> (|unsigned int| != Op::Add)"),
        ] {
            assert_eq!(read(text), expected);
        }
    }

    #[test]
    fn a_mistake_says_where_it_is() {
        for (text, expected) in [
            ("", "a name or a number is missing at its end"),
            ("x is aligned", "an operator is missing before `is aligned`"),
            ("n = 4", "an operator is missing before `= 4`"),
            ("0 < n < 9", "comparisons cannot be chained; join them with `&&`"),
            ("(a", "`)` is missing at its end"),
            ("size(x)", "`size` is no function; there are `len`, `sizeof`, `min` and `max`"),
            ("1x", "`1x` is not a number"),
            (&"(".repeat(900), "it has more than 100 terms"),
        ] {
            assert_eq!(read(text), expected);
        }
    }
}
