//! A random C or C++ library, and the Rust that calls it.

use crate::support::Random;
use std::fmt::Write;

const SCALARS: &[&str] = &[
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long long",
    "float",
    "float",
    "double",
    "double",
];

/// Types of the toolkit and of the standard library, each with its fields and whether Rust can pass it by value.
const FOREIGN: &[(&str, &[&str], bool)] = &[
    ("float2", &[".x", ".y"], true),
    ("int3", &[".x", ".y", ".z"], true),
    ("double2", &[".x", ".y"], true),
    ("float4", &[".x", ".w"], true),
    ("__half2", &[], false),
    ("long double", &[], false),
    ("std::pair<float, float>", &[], false),
    ("std::complex<float>", &[], false),
    ("std::string", &[], false),
];

#[derive(Clone)]
struct Type {
    spelling: String,
    /// The path to each number in a value. Both languages spell it alike.
    leaves: Vec<String>,
    /// Whether nothing about it excuses leaving a function out.
    is_plain: bool,
}

pub struct Function {
    pub name: String,
    pub must_be_bound: bool,
    /// A Rust block that calls it and asserts on the result.
    pub call: String,
}

#[derive(Default)]
pub struct Program {
    pub header: String,
    pub source: String,
    pub functions: Vec<Function>,
    /// Rust statements that check the macros, which are bound only from a header.
    pub macro_checks: String,
}

struct Generator {
    random: Random,
    is_c: bool,
    types: Vec<Type>,
    program: Program,
}

pub fn generate(seed: u64, functions: usize, is_c: bool) -> Program {
    let mut generator = Generator { random: Random(seed), is_c, types: Vec::new(), program: Program::default() };
    if !is_c {
        generator.program.header +=
            "#include <complex>\n#include <string>\n#include <cuda_fp16.h>\n#include <vector_types.h>\n";
    }
    generator.program.source += "static int wrong;\n";
    generator.define("int wrong_values(void)", "int count = wrong; wrong = 0; return count;");
    for number in 0..functions / 3 {
        generator.add_struct(number);
        generator.add_macro(number);
    }
    for number in 0..functions {
        generator.add_function(number);
    }
    generator.program
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len())]
    }

    fn define(&mut self, head: &str, body: &str) {
        let linkage = if self.is_c { "" } else { "extern \"C\" " };
        writeln!(self.program.header, "{linkage}{head};").unwrap();
        writeln!(self.program.source, "{linkage}{head} {{ {body} }}").unwrap();
    }

    fn scalar(&mut self) -> Type {
        Type { spelling: self.pick(SCALARS).into(), leaves: vec![String::new()], is_plain: true }
    }

    fn any_type(&mut self) -> Type {
        match self.random.below(12) {
            0 if !self.is_c => {
                let (spelling, leaves, is_plain) = self.pick(FOREIGN);
                Type {
                    spelling: spelling.into(),
                    leaves: leaves.iter().map(|leaf| leaf.to_string()).collect(),
                    is_plain,
                }
            }
            1..=5 if !self.types.is_empty() => self.types[self.random.below(self.types.len())].clone(),
            _ => self.scalar(),
        }
    }

    fn add_struct(&mut self, number: usize) {
        let name = format!("S{number}");
        let style = self.random.below(if self.is_c { 10 } else { 16 });
        let mut ty = Type { spelling: format!("struct {name}"), leaves: Vec::new(), is_plain: true };
        let mut body = String::new();
        let count = if style == 10 { 0 } else { 1 + self.random.below(3) };
        for index in 0..count {
            let field =
                Some(self.any_type()).filter(|field| field.leaves.len() < 8 && ![0, 1, 13, 14].contains(&style));
            let field = field.unwrap_or_else(|| self.scalar());
            let length = if style == 2 { 1 + self.random.below(3) } else { 0 };
            let suffix = match style {
                2 => format!("[{length}]"),
                3 if index == 1 && field.leaves == [""] => " __attribute__((aligned(8)))".into(),
                13 | 14 => format!(" = {}", 1 + self.random.below(100)),
                _ => String::new(),
            };
            write!(body, "{} f{index}{suffix}; ", field.spelling).unwrap();
            ty.is_plain &= field.is_plain;
            let elements =
                if length == 0 { vec![String::new()] } else { (0..length).map(|at| format!("[{at}]")).collect() };
            // Only the first member of a union holds a value.
            for element in elements.iter().filter(|_| style != 1 || index == 0) {
                ty.leaves.extend(field.leaves.iter().map(|leaf| format!(".f{index}{element}{leaf}")));
            }
        }
        match style {
            1 => ty.spelling = format!("union {name}"),
            11 => write!(body, "{name}() = default; {name}(const {name} &) {{}}").unwrap(),
            12 => write!(body, "~{name}() {{}}").unwrap(),
            _ => {}
        }
        ty.is_plain &= ![3, 10, 11, 12].contains(&style);
        let attribute = match style {
            0 => " __attribute__((packed))",
            4 => " __attribute__((aligned(16)))",
            _ => "",
        };
        writeln!(self.program.header, "{} {{ {body} }}{attribute};", ty.spelling).unwrap();
        if [13, 14].contains(&style) {
            let checks: String =
                ty.leaves.iter().map(|leaf| format!("wrong += (*v){leaf} != {name}{{}}{leaf}; ")).collect();
            self.define(&format!("void default_{number}(const {name} *v)"), &checks);
            let call = format!("{{ default_{number}(&{name}::default()); }}");
            self.program.functions.push(Function { name: format!("default_{number}"), must_be_bound: true, call });
        }
        self.types.push(ty);
    }

    fn expression(&mut self, depth: usize) -> String {
        if depth == 0 {
            let digits = self.pick(&["0", "1", "7", "255", "0x7fffffff", "0x80000000", "0xffffffff", "3000000000"]);
            return format!("{digits}{}", self.pick(&["", "", "u", "u", "ll", "ull"]));
        }
        let operand = self.expression(depth - 1);
        match self.random.below(7) {
            0 => format!("(~{operand})"),
            1 => format!("(({}){operand})", self.pick(&["unsigned char", "short", "int", "unsigned", "unsigned long"])),
            2 => format!("({operand} >> {})", self.random.below(31)),
            3 => format!("(({operand} | 0ull) << {})", self.random.below(64)),
            4 => format!("(0u - ({operand} & 0xffffu))"),
            _ => format!("({operand} {} {})", self.pick(&["|", "&", "^"]), self.expression(depth - 1)),
        }
    }

    fn add_macro(&mut self, number: usize) {
        let depth = self.random.below(4);
        let value = self.expression(depth);
        let earlier =
            if self.random.below(8) == 0 { format!("#define M{number} 5\n#undef M{number}\n") } else { String::new() };
        writeln!(self.program.header, "{earlier}#define M{number} {value}").unwrap();
        let body = format!("return bits == (unsigned long long)M{number} && negative == (M{number} < 0);");
        self.define(&format!("int macro_{number}(unsigned long long bits, int negative)"), &body);
        let check =
            format!("assert_eq!(macro_{number}(M{number} as u64, ((M{number} as i128) < 0) as _), 1, \"M{number}\");");
        writeln!(self.program.macro_checks, "{check}").unwrap();
    }

    fn add_function(&mut self, number: usize) {
        let name = format!("call_{number}");
        let result = self.any_type();
        let parameters: Vec<_> = (0..self.random.below(10)).map(|_| self.any_type()).collect();
        let mut body = String::new();
        let mut arguments = Vec::new();
        for (index, parameter) in parameters.iter().enumerate() {
            let mut fill = String::new();
            for leaf in &parameter.leaves {
                let value = 1 + self.random.below(100);
                write!(body, "wrong += p{index}{leaf} != {value}; ").unwrap();
                write!(fill, "v{leaf} = {value} as _; ").unwrap();
            }
            arguments.push(fill);
        }
        write!(body, "static {} result; ", result.spelling).unwrap();
        let mut checks = String::new();
        for leaf in &result.leaves {
            let value = 1 + self.random.below(100);
            write!(body, "result{leaf} = {value}; ").unwrap();
            write!(checks, "assert_eq!(result{leaf} as f64, {value}.0, \"the result of {name}\"); ").unwrap();
        }
        let list: Vec<_> =
            parameters.iter().enumerate().map(|(index, ty)| format!("{} p{index}", ty.spelling)).collect();
        let list = if list.is_empty() { "void".into() } else { list.join(", ") };
        self.define(&format!("{} {name}({list})", result.spelling), &(body + "return result;"));

        // The call that never happens tells rustc the type of each argument before its fields are set.
        let names = Vec::from_iter((0..parameters.len()).map(|index| format!("p{index}"))).join(", ");
        let declared: String =
            (0..parameters.len()).map(|index| format!("let mut p{index} = std::mem::zeroed(); ")).collect();
        let filled: String = arguments
            .iter()
            .enumerate()
            .map(|(index, fill)| format!("{{ let mut v = p{index}; {fill} p{index} = v; }} "))
            .collect();
        let call =
            format!("{{ {declared} if false {{ {name}({names}); }} {filled} let result = {name}({names}); {checks} }}");
        let must_be_bound = parameters.iter().chain([&result]).all(|ty| ty.is_plain);
        self.program.functions.push(Function { name, must_be_bound, call });
    }
}
