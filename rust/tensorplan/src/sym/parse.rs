//! Reads expression text: Python infix, and the constructor calls that SymPy prints. Nothing is ever evaluated
//! as code; a function that is not listed here is an error.

use super::print::FLOAT32_FUNCTIONS;
use super::{Expr, Func};
use crate::error::{Error, Result, err};
use crate::limits::Limits;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield \
    abs ceil floor max min round";

/// Whether `name` can stand for a symbol in the Python text of an expression.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(is_word)
        && !KEYWORDS.split_whitespace().any(|word| word == name)
}

/// Parses `text`. `resolve` is given each name, or each whole reference such as `L['x'].size()[0]`.
///
/// The error is `Unsupported` for a function that we cannot express, such as a sine, and `Format` for bad text.
pub(crate) fn parse(text: &str, limits: &Limits, resolve: &mut dyn FnMut(&str) -> Result<Expr>) -> Result<Expr> {
    let mut parser = Parser { text, rest: text.trim_start(), limits, resolve, depth: 0, operands: 0, huge: None };
    let expr = parser.expression(0)?;
    limits.check_expression_size(expr.size())?;
    // A bound past 64 bits is no bound, but a size past them is an error.
    if let Some(digits) = parser.huge.filter(|_| !expr.is_bit()) {
        return Err(err!(Overflow, "{digits:.40} does not fit in 64 bits"));
    }
    if parser.rest.is_empty() { Ok(expr) } else { Err(parser.expected("an operator")) }
}

/// [`parse`], for a size that a person wrote, in which `2^10` is a power.
pub(crate) fn parse_size(text: &str, limits: &Limits, resolve: &mut dyn FnMut(&str) -> Result<Expr>) -> Result<Expr> {
    parse(&text.replace('^', "**"), limits, resolve)
}

impl std::str::FromStr for Expr {
    type Err = Error;

    /// Reads Python text such as `2*n + 1`, in which each name is a size.
    fn from_str(text: &str) -> Result<Self> {
        parse_size(text, &Limits::default(), &mut |name| match is_identifier(name) {
            true => Ok(Self::symbol(name)),
            false => Err(err!(Format, "{name:?} cannot be the name of a size")),
        })
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

type Binary = fn(&Expr, Expr) -> Expr;

const COMPARISON: u8 = 4;
const UNARY: u8 = 11;

/// Python's operators with their precedence, longer ones before their prefixes.
const OPERATORS: [(&str, u8, Binary); 20] = [
    ("or", 1, |a, b| a.or(b)),
    ("and", 2, |a, b| a.and(b)),
    ("**", 12, |a, b| a.pow(b)),
    ("//", 10, |a, b| a.floor_div(b)),
    ("<<", 8, |a, b| a * Expr::int(2).pow(b)),
    (">>", 8, |a, b| a.floor_div(Expr::int(2).pow(b))),
    ("==", COMPARISON, |a, b| a.equals(b)),
    ("!=", COMPARISON, |a, b| a.differs(b)),
    ("<=", COMPARISON, |a, b| a.le(b)),
    (">=", COMPARISON, |a, b| a.ge(b)),
    ("<", COMPARISON, |a, b| a.lt(b)),
    (">", COMPARISON, |a, b| a.gt(b)),
    ("|", 5, |a, b| Expr::call(Func::BitOr, &[a.clone(), b])),
    ("^", 6, |a, b| Expr::call(Func::BitXor, &[a.clone(), b])),
    ("&", 7, |a, b| Expr::call(Func::BitAnd, &[a.clone(), b])),
    ("+", 9, |a, b| a + b),
    ("-", 9, |a, b| a - b),
    ("*", 10, |a, b| a * b),
    ("/", 10, |a, b| a.true_div(b)),
    ("%", 10, |a, b| a.modulo(b)),
];

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    limits: &'a Limits,
    resolve: &'a mut dyn FnMut(&str) -> Result<Expr>,
    depth: u64,
    operands: u64,
    /// The first integer past 64 bits. It is read as a float, which compares rightly with every size.
    huge: Option<&'a str>,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        let shown: String = self.text.chars().take(120).collect();
        err!(Format, "expected {what} at character {} of {shown:?}", self.text.len() - self.rest.len() + 1)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest.trim_start();
        taken
    }

    fn sees(&self, token: &str) -> bool {
        self.rest.strip_prefix(token).is_some_and(|after| !token.bytes().chain(after.bytes().take(1)).all(is_word))
    }

    fn eat(&mut self, token: &str) -> bool {
        (self.sees(token) || self.rest == token) && !self.take(token.len()).is_empty()
    }

    fn require(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("{token:?}"))) }
    }

    /// An expression whose operators all have at least this precedence.
    fn expression(&mut self, least: u8) -> Result<Expr> {
        self.depth += 1;
        self.operands += 1;
        self.limits.check_nesting_depth(self.depth)?;
        self.limits.check_expression_size(self.operands)?;
        let mut left = self.operand()?;
        let mut compared: Option<Expr> = None;
        while let Some(&(token, level, apply)) = OPERATORS.iter().find(|row| self.sees(row.0)) {
            if level < least {
                break;
            }
            self.take(token.len());
            let right = self.expression(if level > UNARY { UNARY } else { level + 1 })?;
            left = match compared.take() {
                Some(middle) if level == COMPARISON => left.and(apply(&middle, right.clone())),
                _ => apply(&left, right.clone()),
            };
            compared = (level == COMPARISON).then_some(right);
        }
        if least == 0 && self.eat("if") {
            let condition = self.expression(1)?;
            self.require("else")?;
            left = condition.select(left, self.expression(0)?);
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        if let Some((_, name, _)) = FLOAT32_FUNCTIONS.iter().find(|function| self.eat(function.2)) {
            self.require("(")?;
            return self.call(name);
        }
        if self.eat("(") {
            let inner = self.expression(0)?;
            return self.require(")").map(|()| inner);
        }
        if self.eat("-9223372036854775808") {
            return Ok(Expr::int(i64::MIN));
        }
        if self.eat("-") {
            return Ok(-self.expression(UNARY)?);
        }
        if self.eat("+") {
            return self.expression(UNARY);
        }
        // SymPy writes logical negation as `~`.
        if let Some((_, level)) = [("not", 3), ("~", UNARY)].into_iter().find(|(token, _)| self.eat(token)) {
            return Ok(self.expression(level)?.not());
        }
        let length = self.rest.bytes().take_while(|&byte| is_word(byte) || byte == b'.').count();
        match self.rest.bytes().next() {
            Some(b'0'..=b'9' | b'.') => self.number(length),
            _ if length > 0 => self.name(length),
            _ => Err(self.expected("a number or a name")),
        }
    }

    fn number(&mut self, mut length: usize) -> Result<Expr> {
        if let Some([b'e' | b'E', b'+' | b'-', digits @ ..]) = self.rest.as_bytes().get(length - 1..) {
            length += 1 + digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
        }
        let digits = &self.rest[..length];
        let number = digits.parse().map(Expr::int).or_else(|_| digits.parse().map(Expr::float));
        let number = number.map_err(|_| self.expected("a number"))?;
        if number.is_float() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            self.huge.get_or_insert(digits);
        }
        self.take(length);
        Ok(number)
    }

    /// The length of the reference that starts here: a name with any `[key]`, `.name` and `()` after it.
    fn reference_length(&self, mut length: usize) -> Option<usize> {
        loop {
            let after = self.rest.get(length..)?;
            length += match after.as_bytes() {
                [b'[', quote @ (b'\'' | b'"'), ..] => after.get(2..)?.find(&format!("{}]", char::from(*quote)))? + 4,
                [b'[', ..] => after.find(']')? + 1,
                [b'(', b')', ..] => 2,
                [b'.', name @ ..] => 1 + name.iter().take_while(|&&byte| is_word(byte)).count(),
                _ => return Some(length),
            };
        }
    }

    fn name(&mut self, length: usize) -> Result<Expr> {
        let length = self.reference_length(length).ok_or_else(|| self.expected("a closing bracket"))?;
        let name = self.take(length);
        if self.eat("(") {
            return self.call(name.rsplit('.').next().unwrap_or(name));
        }
        match name {
            "True" | "true" => Ok(Expr::ONE),
            "False" | "false" => Ok(Expr::ZERO),
            "int_oo" => Ok(Expr::int(i64::MAX)),
            "oo" | "math.inf" => Ok(Expr::float(f64::INFINITY)),
            _ => (self.resolve)(name),
        }
    }

    fn call(&mut self, name: &str) -> Result<Expr> {
        if matches!(name, "Symbol" | "Float") && self.eat("'") {
            let (quoted, _) = self.rest.split_once('\'').ok_or_else(|| self.expected("a closing quote"))?;
            self.take(quoted.len());
            // What follows are assumptions such as `positive=True`, which the symbol's range says better.
            self.take(self.rest.find(')').ok_or_else(|| self.expected("a closing bracket"))? + 1);
            return match name {
                "Symbol" => (self.resolve)(quoted),
                _ => quoted.parse().map(Expr::float).map_err(|_| self.expected("a float")),
            };
        }
        let mut operands = Vec::new();
        loop {
            let pair = name == "Piecewise" && (self.eat("ExprCondPair(") || self.eat("("));
            operands.push(self.expression(0)?);
            if pair {
                self.require(",")?;
                operands.push(self.expression(0)?);
                self.require(")")?;
            }
            if !self.eat(",") {
                break;
            }
        }
        self.require(")")?;
        function(name, &operands)
            .ok_or_else(|| err!(Unsupported, "no function {name:.40} of {} operands is known", operands.len()))
    }
}

fn function(name: &str, operands: &[Expr]) -> Option<Expr> {
    let operator =
        |token: &str, a: &Expr, b: &Expr| OPERATORS.iter().find(|row| row.0 == token).map(|row| row.2(a, b.clone()));
    let name = name.strip_prefix("_sym_").or(name.strip_prefix("sym_")).unwrap_or(name);
    Some(match (name, operands) {
        ("Add", _) => Expr::call(Func::Add, operands),
        ("Mul", _) => Expr::call(Func::Mul, operands),
        ("Min" | "min", _) => Expr::call(Func::Min, operands),
        ("Max" | "max", _) => Expr::call(Func::Max, operands),
        ("And", _) => Expr::call(Func::And, operands),
        ("Or", _) => Expr::call(Func::Or, operands),
        ("Piecewise", _) => operands.rchunks_exact(2).fold(Expr::UNKNOWN, |rest, pair| pair[1].select(&pair[0], rest)),
        ("Integer" | "Identity" | "ToFloat" | "float", [a]) => a.clone(),
        ("Abs" | "abs", [a]) => a.abs(),
        ("Not" | "not", [a]) => a.not(),
        ("TruncToInt" | "TruncToFloat" | "trunc" | "int", [a]) => a.trunc(),
        ("FloorToInt" | "floor", [a]) => a.floor(),
        ("CeilToInt" | "ceiling" | "ceil", [a]) => a.ceil(),
        ("RoundToInt" | "round", [a]) => a.round(),
        ("OpaqueUnaryFn_sqrt" | "sqrt", [a]) => a.sqrt(),
        ("CeilDiv", [a, b]) => a.ceil_div(b),
        ("ModularIndexing", [a, b, c]) => a.floor_div(b).modulo(c),
        ("Where" | "ite", [condition, a, b]) => condition.select(a, b),
        ("FloorDiv" | "CleanDiv", [a, b]) => a.floor_div(b),
        ("Mod" | "PythonMod", [a, b]) => a.modulo(b),
        ("Pow" | "PowByNatural" | "FloatPow" | "pow", [a, b]) => a.pow(b),
        ("Rational" | "IntTrueDiv" | "FloatTrueDiv", [a, b]) => a.true_div(b),
        ("Equality" | "Eq", [a, b]) => a.equals(b),
        ("Unequality" | "Ne", [a, b]) => a.differs(b),
        // SymPy's names for <= and >=.
        ("LessThan" | "Le", [a, b]) => a.le(b),
        ("GreaterThan" | "Ge", [a, b]) => a.ge(b),
        ("StrictLessThan" | "Lt", [a, b]) => a.lt(b),
        ("StrictGreaterThan" | "Gt", [a, b]) => a.gt(b),
        ("LShift", [a, b]) => operator("<<", a, b)?,
        ("RShift", [a, b]) => operator(">>", a, b)?,
        ("BitwiseFn_bitwise_and", _) => Expr::call(Func::BitAnd, operands),
        ("BitwiseFn_bitwise_or", _) => Expr::call(Func::BitOr, operands),
        ("BitwiseFn_bitwise_xor", _) => Expr::call(Func::BitXor, operands),
        _ => Expr::call(FLOAT32_FUNCTIONS.iter().find(|function| function.1 == name)?.0, operands),
    })
}
