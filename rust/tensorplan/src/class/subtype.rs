//! Subtyping, and whether a value has a type. Both can say why not.
//!
//! A class and an interface may mention each other, so a pair that is being compared is assumed to hold meanwhile.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::schema::Signature;
use super::types::{Detail, MAX_DEPTH, Node};
use super::{ClassType, Type, TypeKind as Kind, Value};
use crate::error::{Result, ensure, err};

/// Bounds the comparisons of one question, which a file could make quadratic or worse with wide unions.
const BUDGET: u64 = 20_000_000;

/// Why not, if there is more to say than that the types differ.
type Verdict = std::result::Result<(), Option<String>>;
type Pair = (*const Node, *const Node);

#[derive(Default)]
pub(super) struct Judge {
    assumed: IndexSet<Pair>,
    refuted: HashMap<Pair, Option<String>>,
    depth: u32,
    spent: u64,
    /// Whether values that could not be read fit every type.
    admits_opaque: bool,
    /// Whether anyone will read the reasons.
    quiet: bool,
}

impl Judge {
    /// For the values in a file: all of them share one budget.
    pub fn for_file() -> Self {
        Self { admits_opaque: true, ..Self::default() }
    }

    fn because(&self, reason: impl FnOnce() -> String) -> Verdict {
        Err((!self.quiet).then(reason))
    }

    fn spend(&mut self) -> Verdict {
        self.spent += 1;
        if self.spent > BUDGET { Err(None) } else { Ok(()) }
    }

    /// Tries the members of a union, whose own reasons would only be noise.
    fn any_of(&mut self, union: &Node, mut fits: impl FnMut(&mut Self, &Arc<Node>) -> Verdict) -> Verdict {
        let was_quiet = self.quiet;
        self.quiet |= union.kind != Kind::Optional;
        let mut reason = None;
        let found =
            union.parts.iter().any(|member| fits(self, member).map_err(|why| reason = reason.take().or(why)).is_ok());
        self.quiet = was_quiet;
        if found { Ok(()) } else { Err(reason) }
    }

    /// Like `subtype`, for a part: the reason names the part and its two types.
    fn part(&mut self, place: impl FnOnce() -> String, sub: &Arc<Node>, sup: &Arc<Node>) -> Verdict {
        self.subtype(sub, sup).or_else(|why| self.because(|| format!("{}{}", place(), not_subtype(sub, sup, why))))
    }

    fn subtype(&mut self, sub: &Arc<Node>, sup: &Arc<Node>) -> Verdict {
        self.spend()?;
        if self.depth >= 2 * MAX_DEPTH {
            self.spent = BUDGET + 1;
            return Err(None);
        }
        self.depth += 1;
        let verdict = self.compare(sub, sup);
        self.depth -= 1;
        verdict
    }

    fn compare(&mut self, sub: &Arc<Node>, sup: &Arc<Node>) -> Verdict {
        match (sub.kind, sup.kind) {
            _ if sub == sup => Ok(()),
            (_, Kind::Any) | (Kind::Class, Kind::AnyClass) => Ok(()),
            (Kind::Int | Kind::Float | Kind::Complex, Kind::Number) => Ok(()),
            _ if sub.is_union() => sub.parts.iter().try_for_each(|member| self.part(String::new, member, sup)),
            _ if sup.is_union() => self.any_of(sup, |judge, member| judge.subtype(sub, member)),
            (Kind::List, Kind::List) | (Kind::Dict, Kind::Dict) => {
                self.because(|| "it can be written to, so the types inside must be equal".into())
            }
            (Kind::Tuple, Kind::NamedTuple) => self.because(|| "its items have no names".into()),
            (Kind::Tuple | Kind::NamedTuple, Kind::Tuple | Kind::NamedTuple) => {
                self.same_count("item", sub.parts.len(), sup.parts.len())?;
                if let (Detail::Fields(ours), Detail::Fields(theirs)) = (&sub.detail, &sup.detail)
                    && ours != theirs
                {
                    return self.because(|| format!("its fields are {}, not {}", ours.join(", "), theirs.join(", ")));
                }
                let mut items = sub.parts.iter().zip(&sup.parts).enumerate();
                items.try_for_each(|(at, (ours, theirs))| self.part(|| format!("item {at}: "), ours, theirs))
            }
            (Kind::Class, Kind::Class) if sub.name == sup.name => {
                self.because(|| "they belong to different compilation units".into())
            }
            (Kind::Class | Kind::Interface, Kind::Interface) => self.assuming(sub, sup),
            _ => Err(None),
        }
    }

    fn same_count(&self, what: &str, ours: usize, theirs: usize) -> Verdict {
        let plural = if ours == 1 { "" } else { "s" };
        if ours == theirs { Ok(()) } else { self.because(|| format!("it has {ours} {what}{plural}, not {theirs}")) }
    }

    fn assuming(&mut self, sub: &Arc<Node>, interface: &Arc<Node>) -> Verdict {
        let pair = (Arc::as_ptr(sub), Arc::as_ptr(interface));
        if let Some(why) = self.refuted.get(&pair) {
            return Err(why.clone());
        }
        let (position, fresh) = self.assumed.insert_full(pair);
        let verdict = match (&sub.detail, sub.class()) {
            _ if !fresh => Ok(()),
            (Detail::Interface { is_module, methods }, _) => {
                self.implements(*is_module, |name| methods.get(name).cloned(), interface)
            }
            (_, class) => self.class_implements(&class.ok_or(None)?, interface),
        };
        if let Err(why) = &verdict {
            // What was concluded from the assumption falls with it.
            self.assumed.truncate(position);
            self.refuted.insert(pair, why.clone());
        }
        verdict
    }

    fn class_implements(&mut self, class: &ClassType, interface: &Node) -> Verdict {
        self.implements(class.is_module(), |name| Some(class.find_method(name)?.signature), interface)
    }

    fn implements(&mut self, module: bool, find: impl Fn(&str) -> Option<Arc<Signature>>, interface: &Node) -> Verdict {
        let Detail::Interface { is_module, methods } = &interface.detail else { return Err(None) };
        if *is_module && !module {
            return self.because(|| "it is not a module".into());
        }
        methods.iter().try_for_each(|(name, wanted)| match find(name) {
            None => self.because(|| format!("it has no method {name}")),
            Some(found) => self.stands_for(&found, wanted).map_err(|why| Some(format!("method {name}: {}", why?))),
        })
    }

    /// Whether every call of `wanted` is a valid call of `found`, with a result that its caller expects.
    fn stands_for(&mut self, found: &Signature, wanted: &Signature) -> Verdict {
        self.same_count("argument", found.arguments.len(), wanted.arguments.len())?;
        for (ours, theirs) in found.arguments.iter().zip(&wanted.arguments) {
            if ours.name != theirs.name {
                return self.because(|| format!("its argument {} should be called {}", ours.name, theirs.name));
            }
            self.part(|| format!("argument {}: ", ours.name), &theirs.ty, &ours.ty)?;
        }
        self.part(|| "the result: ".into(), &found.returns, &wanted.returns)
    }

    /// Unlike a type, which stands for the class that its unit has, a copy of a class goes by its own methods.
    fn class_fits(&mut self, class: &ClassType, sup: &Arc<Node>) -> Verdict {
        match sup.kind {
            Kind::Interface if class.is_copy() => self.class_implements(class, sup),
            _ if sup.is_union() => self.any_of(sup, |judge, member| judge.class_fits(class, member)),
            _ => self.subtype(&class.class.node, sup),
        }
    }

    fn item(&mut self, place: impl FnOnce() -> String, value: &Value, ty: &Arc<Node>) -> Verdict {
        self.fits(value, ty).or_else(|why| self.because(|| format!("{}: {}", place(), not_instance(value, ty, why))))
    }

    fn fits(&mut self, value: &Value, ty: &Arc<Node>) -> Verdict {
        self.spend()?;
        match (value, ty.kind, &ty.parts[..]) {
            (_, Kind::Any | Kind::Opaque, _) => Ok(()),
            (Value::Opaque(_), ..) if self.admits_opaque => Ok(()),
            _ if ty.is_union() => self.any_of(ty, |judge, member| judge.fits(value, member)),
            (Value::None, Kind::None, _)
            | (Value::Bool(_), Kind::Bool, _)
            | (Value::Int(_), Kind::Int | Kind::Number, _)
            | (Value::Float(_), Kind::Float | Kind::Number, _)
            | (Value::Complex(..), Kind::Complex | Kind::Number, _)
            | (Value::Str(_), Kind::Str, _)
            | (Value::Device(_), Kind::Device, _)
            | (Value::Tensor(_), Kind::Tensor, _) => Ok(()),
            (Value::Enum(member), ..) if member.enumeration().node == *ty => Ok(()),
            (Value::Object(object), ..) => self.class_fits(object.class(), ty),
            (Value::List(items), Kind::List, [inner]) => {
                items.iter().enumerate().try_for_each(|(at, item)| self.item(|| format!("item {at}"), item, inner))
            }
            (Value::Tuple(items), Kind::Tuple | Kind::NamedTuple, parts) => {
                self.same_count("item", items.len(), parts.len())?;
                let mut items = items.iter().zip(parts).enumerate();
                items.try_for_each(|(at, (item, part))| self.item(|| format!("item {at}"), item, part))
            }
            (Value::Dict(entries), Kind::Dict, [keys, values]) => entries.iter().try_for_each(|(key, value)| {
                self.item(|| "a key".into(), key, keys)?;
                self.item(|| format!("item {key}"), value, values)
            }),
            _ => Err(None),
        }
    }

    fn conclude(&self, verdict: Verdict, message: impl FnOnce(Option<String>) -> String) -> Result<()> {
        ensure!(self.spent <= BUDGET, Limit, "the types are too large or too deep to compare");
        verdict.map_err(|why| err!(Type, "{}", message(why)))
    }

    pub fn check_value(&mut self, value: &Value, ty: &Arc<Node>) -> Result<()> {
        // Pairs are known by address, which holds only while one question's types are borrowed.
        self.assumed.clear();
        self.refuted.clear();
        let verdict = self.fits(value, ty);
        self.conclude(verdict, |why| not_instance(value, ty, why))
    }
}

fn with_reason(claim: String, why: Option<String>) -> String {
    why.map_or_else(|| claim.clone(), |why| format!("{claim}: {why}"))
}

fn not_subtype(sub: &Node, sup: &Node, why: Option<String>) -> String {
    with_reason(format!("{sub} is not a subtype of {sup}"), why)
}

fn not_instance(value: &Value, ty: &Node, why: Option<String>) -> String {
    with_reason(format!("expected {ty}, got {}", value.type_name()), why)
}

pub(super) fn check_subtype(sub: &Arc<Node>, sup: &Arc<Node>) -> Result<()> {
    let mut judge = Judge::default();
    let verdict = judge.subtype(sub, sup);
    judge.conclude(verdict, |why| not_subtype(sub, sup, why))
}

impl Type {
    /// Whether every value of this type can stand where `other` is expected. Lists and dicts are invariant, tuples
    /// covariant, and a class is a subtype of an interface whose methods it has.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        Judge { quiet: true, ..Judge::default() }.subtype(&self.node, &other.node).is_ok()
    }

    /// Like [`is_subtype_of`](Self::is_subtype_of), with an error that says why not.
    pub fn check_subtype_of(&self, other: &Self) -> Result<()> {
        check_subtype(&self.node, &other.node)
    }

    /// Says why `value` does not have this type, if it does not.
    pub fn check_value(&self, value: &Value) -> Result<()> {
        Judge::default().check_value(value, &self.node)
    }

    /// Like `check_value`, but what a file holds and we cannot read fits every type.
    pub(super) fn check_read_value(&self, value: &Value) -> Result<()> {
        Judge::for_file().check_value(value, &self.node)
    }
}

impl ClassType {
    /// Whether instances of this class can stand where `other` is expected.
    pub fn is_subtype_of(&self, other: &Type) -> bool {
        self.check_subtype_of(other).is_ok()
    }

    /// Like [`is_subtype_of`](Self::is_subtype_of), with an error that says why not.
    pub fn check_subtype_of(&self, other: &Type) -> Result<()> {
        let mut judge = Judge::default();
        let verdict = judge.class_fits(self, &other.node);
        judge.conclude(verdict, |why| not_subtype(&self.class.node, &other.node, why))
    }
}
