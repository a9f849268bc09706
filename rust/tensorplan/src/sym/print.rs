//! Expressions as Python text that evaluates to the same number, with no more brackets than it needs.

use std::fmt;

use super::number::Number;
use super::poly::Poly;
use super::{Expr, Func, Symbol, Term};

/// How tightly a piece of text binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binds {
    Choice,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Power,
    Atom,
}

/// Python has no float32, but Veltkamp's split rounds a float64 to 24 bits with arithmetic alone. Each function has a name
/// for people, and a Python form that takes its operand once, so that nested calls stay short.
pub(super) const FLOAT32_FUNCTIONS: [(Func, &str, &str); 2] = [
    (Func::Single, "float32", "(lambda v: v*536870913.0 - (v*536870913.0 - v))"),
    (Func::Scaled, "floor32", "(lambda v: floor(max(v, v*536870913.0 - (v*536870913.0 - v))))"),
];

struct Printer<'a> {
    name: &'a dyn Fn(&Symbol) -> String,
    for_people: bool,
}

impl Printer<'_> {
    fn at(&self, expr: &Expr, least: Binds) -> String {
        match self.text(expr) {
            (text, binds) if binds < least => format!("({text})"),
            (text, _) => text,
        }
    }

    fn joined(&self, operands: &[Expr], between: &str, least: Binds) -> String {
        operands.iter().map(|operand| self.at(operand, least)).collect::<Vec<_>>().join(between)
    }

    fn text(&self, expr: &Expr) -> (String, Binds) {
        let signed = |text: String| (text.clone(), if text.starts_with('-') { Binds::Sum } else { Binds::Atom });
        match (expr.as_number(), expr.term()) {
            (Some(Number::Int(value)), _) => signed(value.to_string()),
            (Some(Number::Float(bits)), _) => signed(format!("{:?}", f64::from_bits(bits))),
            (_, None) => ("?".into(), Binds::Atom),
            (_, Some(Term::Symbol(symbol))) => ((self.name)(symbol), Binds::Atom),
            (_, Some(Term::Product(factors))) => {
                let powers = factors.chunk_by(|a, b| a == b).map(|run| match run {
                    [factor, _, ..] => format!("{}**{}", self.at(factor, Binds::Atom), run.len()),
                    _ => self.joined(run, "", Binds::Power),
                });
                (powers.collect::<Vec<_>>().join("*"), Binds::Product)
            }
            (_, Some(Term::Sum(..))) => self.sum(&Poly::of(expr)),
            (_, Some(Term::Call(func, operands))) => self.call(*func, operands),
        }
    }

    fn sum(&self, poly: &Poly) -> (String, Binds) {
        let mut terms: Vec<_> = poly.all_terms().collect();
        if let Some(first) = terms.iter().position(|term| term.1 > 0) {
            terms[..=first].rotate_right(1);
        }
        let mut text = String::new();
        for (term, scale) in &terms {
            let leading_minus = text.is_empty() && *scale < 0;
            text += match (text.is_empty(), *scale < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            // 2*(a//3) and -(a//3) need their brackets; 2*a*b does not.
            let tight = if term.factors().len() > 1 { Binds::Product } else { Binds::Power };
            text += &match scale.unsigned_abs() {
                scale if *term == 1 => scale.to_string(),
                1 => self.at(term, if leading_minus { tight } else { Binds::Product }),
                scale => format!("{scale}*{}", self.at(term, tight)),
            };
        }
        (text, if matches!(terms[..], [(_, 1..)]) { Binds::Product } else { Binds::Sum })
    }

    /// `x` against 0, with its negative terms moved across.
    fn comparison(&self, x: &Expr, sign: &str, mirrored: &str) -> (String, Binds) {
        let poly = Poly::of(x);
        let negative = poly.all_terms().filter(|term| term.1 < 0);
        let right = Poly::collect(negative.map(|(term, scale)| (term, scale.checked_neg())));
        let (left, right) = if right.is_missing() { (x.clone(), Expr::ZERO) } else { (x + &right, right) };
        let (left, sign, right) = if left.term().is_none() { (right, mirrored, left) } else { (left, sign, right) };
        (format!("{} {sign} {}", self.at(&left, Binds::Sum), self.at(&right, Binds::Sum)), Binds::Comparison)
    }

    fn call(&self, func: Func, operands: &[Expr]) -> (String, Binds) {
        let named = |name: &str| (format!("{name}({})", self.joined(operands, ", ", Binds::Choice)), Binds::Atom);
        let infix = |sign: &str, least: Binds, binds: Binds| (self.joined(operands, sign, least), binds);
        match (func, operands) {
            (Func::IsZero, [x]) => self.comparison(x, "==", "=="),
            (Func::NotZero, [x]) => self.comparison(x, "!=", "!="),
            (Func::NotNegative, [x]) => self.comparison(x, ">=", "<="),
            (Func::If, [condition, a, b]) => {
                let [a, condition, b] = [a, condition, b].map(|part| self.at(part, Binds::Or));
                (format!("{a} if {condition} else {b}"), Binds::Choice)
            }
            (Func::Add, _) => infix(" + ", Binds::Product, Binds::Sum),
            (Func::Mul, _) => infix("*", Binds::Power, Binds::Product),
            (Func::FloorDiv, _) => infix("//", Binds::Power, Binds::Product),
            (Func::TrueDiv, _) => infix("/", Binds::Power, Binds::Product),
            (Func::Mod, _) => infix(" % ", Binds::Power, Binds::Product),
            (Func::Pow, _) => infix("**", Binds::Atom, Binds::Power),
            (Func::BitAnd, _) => infix(" & ", Binds::Sum, Binds::Comparison),
            (Func::BitOr, _) => infix(" | ", Binds::Sum, Binds::Comparison),
            // In a size that a person writes, `^` is a power.
            (Func::BitXor, _) => {
                let [any, both] = [Func::BitOr, Func::BitAnd].map(|func| self.call(func, operands).0);
                (format!("({any}) - ({both})"), Binds::Sum)
            }
            (Func::And, _) => infix(" and ", Binds::Comparison, Binds::And),
            (Func::Or, _) => infix(" or ", Binds::And, Binds::Or),
            _ => match FLOAT32_FUNCTIONS.iter().find(|function| function.0 == func) {
                Some((_, name, python)) => named(if self.for_people { name } else { python }),
                None => named(&format!("{func:?}").to_lowercase()),
            },
        }
    }
}

impl Expr {
    /// Its text for people, with each symbol shown as `name` says.
    pub(crate) fn show(&self, name: &dyn Fn(&Symbol) -> String) -> String {
        Printer { name, for_people: true }.text(self).0
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer { name: &|symbol| symbol.name().into(), for_people: false }.text(self).0)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An integer, null if unknown, or else Python text.
impl serde::Serialize for Expr {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_int() {
            Some(value) => serializer.serialize_i64(value),
            None if self.is_known() => serializer.collect_str(self),
            None => serializer.serialize_none(),
        }
    }
}
