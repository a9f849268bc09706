//! The expression type: a number, or a shared node that carries its hash, range and size.
//! `==` is structural. Only the canonicalising constructors of the sibling modules make nodes.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::number::{Missing, Number};
use super::{Func, Range};
use crate::error::{Result, err};

/// Past these an expression becomes unknown, whatever the limits say: they keep recursion and expansion finite.
const MOST_TERMS: u32 = 1 << 16;
const MOST_DEPTH: u8 = 128;

const FLOAT: u8 = 1;
const DATA: u8 = 2;
const LOST: u8 = 4;
const CASES: u8 = 8;

/// Where a symbol's value comes from. Nodes are named by their id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Origin {
    /// The sizes or integer values of the model's inputs fix it.
    Input,
    /// It depends on the contents of a tensor.
    Data,
    /// It stands for a dim that this node could not work out.
    Lost(u32),
}

/// A named integer with a range.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub(crate) origin: Origin,
    pub(crate) name: Arc<str>,
    pub(crate) range: Range,
}

impl Symbol {
    /// An input symbol that may be any integer.
    pub(crate) fn input(name: &Arc<str>) -> Self {
        Self { origin: Origin::Input, name: name.clone(), range: Range::ANY }
    }

    /// Its name in expressions, a Python identifier.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same symbol in another range, or the one number in it.
    pub(crate) fn within(&self, range: Range) -> Expr {
        if range.min >= range.max { range.min.into() } else { Expr::from(&Self { range, ..self.clone() }) }
    }

    /// Whether it depends on the contents of a tensor, not on the sizes of the inputs alone.
    pub fn is_data_dependent(&self) -> bool {
        self.origin == Origin::Data
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Symbol(Symbol),
    /// Two or more sorted factors, each a symbol or a call.
    Product(Box<[Expr]>),
    Call(Func, Box<[Expr]>),
    /// A constant plus sorted multiples of symbols, calls and products.
    Sum(i64, Box<[(Expr, i64)]>),
}

#[derive(Debug)]
pub(super) struct Node {
    hash: u64,
    range: Range,
    size: u32,
    depth: u8,
    flags: u8,
    term: Term,
}

#[derive(Clone)]
enum Repr {
    Number(Number),
    Node(Arc<Node>),
}

/// A size, or another small number, as an expression of symbols.
///
/// ```
/// use tensorplan::Expr;
///
/// let height = Expr::symbol("h");
/// let halve = |size: Expr| (size - 1).floor_div(2) + 1;
/// assert_eq!(halve(halve(height)).to_string(), "(h + 3)//4");
/// ```
#[derive(Clone)]
pub struct Expr(Repr);

impl Expr {
    pub(crate) const ZERO: Self = Self::int(0);
    pub(crate) const ONE: Self = Self::int(1);
    /// A value that nothing is known of. Arithmetic on it gives it again, and nothing can be proved of it.
    pub const UNKNOWN: Self = Self::number(Number::Missing(Missing::Unknown));
    pub(super) const OVERFLOW: Self = Self::number(Number::Missing(Missing::Overflow));

    pub(crate) const fn int(value: i64) -> Self {
        Self::number(Number::Int(value))
    }

    /// A float. A whole one becomes an integer: dtypes live in facts, not in expressions.
    pub fn float(value: f64) -> Self {
        Self::number(Number::float(value))
    }

    pub(super) const fn number(number: Number) -> Self {
        Self(Repr::Number(number))
    }

    /// A size of that name, which may be anything from 0 up.
    pub fn symbol(name: &str) -> Self {
        Self::ranged(name, Range::SIZE, Origin::Input)
    }

    pub(crate) fn ranged(name: impl Into<Arc<str>>, range: Range, origin: Origin) -> Self {
        Self::from_term(Term::Symbol(Symbol { origin, name: name.into(), range }))
    }

    pub(super) fn from_term(term: Term) -> Self {
        let (mut size, mut depth, mut flags) = (1u32, 0, 0);
        term.for_each_child(|child| {
            size = size.saturating_add(child.size());
            depth = depth.max(child.node().map_or(0, |node| node.depth));
            flags |= child.flags();
        });
        if size > MOST_TERMS || depth >= MOST_DEPTH {
            return Self::UNKNOWN;
        }
        use Func::{And, Ceil, Floor, IsZero, NotNegative, NotZero, Or, Pow, Round, Scaled, Single, TrueDiv};
        match &term {
            Term::Symbol(Symbol { origin: Origin::Data, .. }) => flags = DATA,
            Term::Symbol(Symbol { origin: Origin::Lost(_), .. }) => flags = LOST,
            Term::Call(TrueDiv | Single, _) => flags |= FLOAT,
            Term::Call(Pow, operands) if operands.last().is_some_and(|power| power.range().min < 0) => flags |= FLOAT,
            Term::Call(Floor | Ceil | Round | Scaled | IsZero | NotZero | NotNegative | And | Or, _) => flags &= !FLOAT,
            _ => {}
        }
        if matches!(&term, Term::Call(func, operands) if *func != Func::FloorDiv || operands[1].term().is_some()) {
            flags |= CASES;
        }
        let range = Range::of(&term);
        let settled = range.min == range.max && range.min.unsigned_abs() < i64::MAX.unsigned_abs();
        if settled && flags & FLOAT == 0 && !matches!(term, Term::Symbol(_)) {
            return Self::int(range.min);
        }
        let hash = FxBuildHasher.hash_one(&term);
        Self(Repr::Node(Arc::new(Node { hash, range, size, depth: depth + 1, flags, term })))
    }

    fn node(&self) -> Option<&Node> {
        if let Repr::Node(node) = &self.0 { Some(node) } else { None }
    }

    fn flags(&self) -> u8 {
        match &self.0 {
            Repr::Node(node) => node.flags,
            Repr::Number(Number::Int(_)) => 0,
            Repr::Number(Number::Float(_)) => FLOAT,
            Repr::Number(Number::Missing(_)) => LOST,
        }
    }

    pub(crate) fn term(&self) -> Option<&Term> {
        self.node().map(|node| &node.term)
    }

    pub(super) fn as_number(&self) -> Option<Number> {
        if let Repr::Number(number) = self.0 { Some(number) } else { None }
    }

    /// The value, if it is a constant integer.
    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        if let Repr::Number(Number::Int(value)) = self.0 { Some(value) } else { None }
    }

    /// The value, if it is a constant of either kind.
    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()?.as_f64()
    }

    /// The symbol, if the expression is nothing more.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        if let Some(Term::Symbol(symbol)) = self.term() { Some(symbol) } else { None }
    }

    pub(crate) fn as_call(&self, func: Func) -> Option<&[Expr]> {
        match self.term() {
            Some(Term::Call(found, operands)) if *found == func => Some(operands),
            _ => None,
        }
    }

    /// Whether no part of it is unknown. Symbols, data-dependent ones too, count as known.
    pub fn is_known(&self) -> bool {
        self.flags() & LOST == 0
    }

    /// Whether it is [`Self::UNKNOWN`], an overflow or undefined. Two such values are not the same number.
    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.0, Repr::Number(Number::Missing(_)))
    }

    /// The error, if the arithmetic that made it overflowed or divided by zero.
    pub(crate) fn fault(&self) -> Option<crate::Error> {
        match self.0 {
            Repr::Number(Number::Missing(why)) if why != Missing::Unknown => Some(why.error()),
            _ => None,
        }
    }

    /// Whether it depends on the contents of a tensor.
    pub fn is_data_dependent(&self) -> bool {
        self.flags() & DATA != 0
    }

    /// Whether it may be other than a whole number.
    pub(crate) fn is_float(&self) -> bool {
        self.flags() & FLOAT != 0
    }

    /// Whether it has more than sums, products and divisions by constants, so that narrower ranges may simplify it.
    pub(crate) fn has_cases(&self) -> bool {
        self.flags() & CASES != 0
    }

    /// The symbols, numbers and operations in it, written out as a tree.
    pub(crate) fn size(&self) -> u32 {
        self.node().map_or(1, |node| node.size)
    }

    /// What tells it from an equal expression that was built apart, for as long as it lives.
    pub(crate) fn address(&self) -> Option<*const ()> {
        self.node().map(|node| std::ptr::from_ref(node).cast())
    }

    pub(crate) fn range(&self) -> Range {
        match &self.0 {
            Repr::Node(node) => node.range,
            Repr::Number(Number::Int(value)) => Range::new(*value, *value),
            Repr::Number(Number::Float(bits)) if !f64::from_bits(*bits).is_nan() => {
                Range::new(f64::from_bits(*bits).floor() as i64, f64::from_bits(*bits).ceil() as i64)
            }
            Repr::Number(_) => Range::ANY,
        }
    }

    /// Bounds on its value that follow from the ranges of its symbols.
    pub fn bounds(&self) -> std::ops::RangeInclusive<i64> {
        self.range().min..=self.range().max
    }

    /// Its symbols, each once, sorted.
    pub fn symbols(&self) -> Vec<&Symbol> {
        let (mut found, mut open) = (Vec::new(), vec![self]);
        while let Some(expr) = open.pop() {
            found.extend(expr.as_symbol());
            expr.term().inspect(|term| term.for_each_child(|child| open.push(child)));
        }
        found.sort();
        found.dedup();
        found
    }

    /// The expression with each symbol for which `replace` gives something replaced, in canonical form again.
    #[must_use]
    pub fn substitute(&self, replace: &dyn Fn(&Symbol) -> Option<Expr>) -> Self {
        match self.term() {
            None => self.clone(),
            Some(Term::Symbol(symbol)) => replace(symbol).unwrap_or_else(|| self.clone()),
            Some(Term::Sum(constant, terms)) => {
                let terms = terms.iter().map(|(term, scale)| term.substitute(replace) * *scale);
                std::iter::once(Self::int(*constant)).chain(terms).sum()
            }
            Some(Term::Product(factors)) => factors.iter().map(|factor| factor.substitute(replace)).product(),
            Some(Term::Call(func, operands)) => {
                Self::call(*func, &operands.iter().map(|operand| operand.substitute(replace)).collect::<Vec<_>>())
            }
        }
    }

    /// Its value, given those of its symbols.
    ///
    /// # Errors
    /// If a symbol has no value or one outside its range, or the arithmetic overflows or divides by zero.
    pub fn evaluate(&self, value_of: &dyn Fn(&str) -> Option<i64>) -> Result<i64> {
        for symbol in self.symbols() {
            let Symbol { name, range, .. } = symbol;
            let value = value_of(name).ok_or_else(|| err!(Binding, "{name} has no value"))?;
            if !range.contains(value) {
                let (than, end) = if value < range.min { (">=", range.min) } else { ("<=", range.max) };
                return Err(err!(Binding, "{name} is {value}, but {self} holds only for {name} {than} {end}"));
            }
        }
        let value = self.substitute(&|symbol| value_of(&symbol.name).map(Self::int));
        value.as_number().unwrap_or(Number::Missing(Missing::Unknown)).int()
    }
}

impl Term {
    fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self {
            Self::Symbol(_) => {}
            Self::Product(children) | Self::Call(_, children) => children.iter().for_each(visit),
            Self::Sum(_, terms) => terms.iter().for_each(|(term, _)| visit(term)),
        }
    }
}

impl PartialEq for Expr {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Number(a), Repr::Number(b)) => a == b,
            (Repr::Node(a), Repr::Node(b)) => Arc::ptr_eq(a, b) || (a.hash == b.hash && a.term == b.term),
            _ => false,
        }
    }
}

impl Eq for Expr {}

impl PartialEq<i64> for Expr {
    fn eq(&self, other: &i64) -> bool {
        self.as_int() == Some(*other)
    }
}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Repr::Number(number) => number.hash(state),
            Repr::Node(node) => state.write_u64(node.hash),
        }
    }
}

impl Expr {
    /// The order of operands in canonical form. It says nothing of values, so `Expr` is not `Ord`.
    pub(super) fn structural_cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Repr::Number(a), Repr::Number(b)) => a.cmp(b),
            (Repr::Node(a), Repr::Node(b)) if Arc::ptr_eq(a, b) => Ordering::Equal,
            (Repr::Node(a), Repr::Node(b)) => a.term.structural_cmp(&b.term),
            (Repr::Node(_), Repr::Number(_)) => Ordering::Less,
            (Repr::Number(_), Repr::Node(_)) => Ordering::Greater,
        }
    }
}

impl Term {
    fn structural_cmp(&self, other: &Self) -> Ordering {
        let rank = |term: &Self| match term {
            Self::Symbol(_) => 0,
            Self::Product(_) => 1,
            Self::Call(..) => 2,
            Self::Sum(..) => 3,
        };
        match (self, other) {
            (Self::Symbol(a), Self::Symbol(b)) => a.cmp(b),
            (Self::Product(a), Self::Product(b)) => compare_lists(a, b),
            (Self::Call(f, a), Self::Call(g, b)) => f.cmp(g).then_with(|| compare_lists(a, b)),
            (Self::Sum(c, a), Self::Sum(d, b)) => {
                let mut pairs = a.iter().zip(b).map(|(a, b)| a.0.structural_cmp(&b.0).then(a.1.cmp(&b.1)));
                pairs.find(|order| order.is_ne()).unwrap_or((a.len(), c).cmp(&(b.len(), d)))
            }
            _ => rank(self).cmp(&rank(other)),
        }
    }
}

/// Longer lists first, then item by item. On products this is a monomial order: multiplying keeps it.
pub(super) fn compare_lists(a: &[Expr], b: &[Expr]) -> Ordering {
    let by_item = || a.iter().zip(b).map(|(a, b)| a.structural_cmp(b)).find(|order| order.is_ne());
    b.len().cmp(&a.len()).then_with(|| by_item().unwrap_or(Ordering::Equal))
}

impl Default for Expr {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self::int(value)
    }
}

impl From<&Expr> for Expr {
    fn from(value: &Expr) -> Self {
        value.clone()
    }
}

impl Expr {
    pub(crate) fn bool(value: bool) -> Self {
        Self::int(value.into())
    }

    pub(crate) fn count(value: usize) -> Self {
        i64::try_from(value).map_or(Self::OVERFLOW, Self::int)
    }
}

#[test]
fn an_expression_is_two_words() {
    assert_eq!(size_of::<Expr>(), 16);
}

impl From<&Symbol> for Expr {
    fn from(symbol: &Symbol) -> Self {
        Self::from_term(Term::Symbol(symbol.clone()))
    }
}
