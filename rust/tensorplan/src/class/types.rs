//! Types, their equality and their annotations.
//!
//! A [`Node`] points at classes weakly, so a class that mentions itself makes no reference cycle. A [`Type`] is a node
//! plus a strong hold on the units that it mentions.
#![allow(clippy::mutable_key_type, reason = "a node is compared by the address of a unit, never by its contents")]

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::schema::{Schema, Signature};
use super::unit::{Hold, Mentions};
use super::value::{EnumMember, Value};
use super::{ClassType, CompilationUnit, Table};
use crate::error::{Result, ensure, err};

/// No [`Limits`](crate::Limits) lets a type or literal nest deeper, so code may recurse on them.
pub(crate) const MAX_DEPTH: u32 = 200;
const MAX_SIZE: u32 = 1 << 20;

/// The outermost form of a [`Type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are named as annotations name them")]
pub enum TypeKind {
    Any,
    /// Any instance of a class.
    AnyClass,
    None,
    Tensor,
    /// An int, a float or a complex.
    Number,
    Int,
    Float,
    Complex,
    Bool,
    Str,
    Device,
    /// A union of `None` and one other type.
    Optional,
    Union,
    List,
    Dict,
    Tuple,
    NamedTuple,
    Enum,
    Class,
    Interface,
    /// A type that a file names and does not define, such as a native class or a future.
    Opaque,
}

/// The types without parts. A kind is printed by its first name here.
pub(super) const SIMPLE: [(&str, TypeKind); 15] = [
    ("Any", TypeKind::Any),
    ("AnyClassType", TypeKind::AnyClass),
    ("NoneType", TypeKind::None),
    ("Tensor", TypeKind::Tensor),
    ("number", TypeKind::Number),
    ("int", TypeKind::Int),
    ("float", TypeKind::Float),
    ("complex", TypeKind::Complex),
    ("bool", TypeKind::Bool),
    ("str", TypeKind::Str),
    ("Device", TypeKind::Device),
    ("None", TypeKind::None),
    ("torch.Tensor", TypeKind::Tensor),
    ("torch.device", TypeKind::Device),
    ("Scalar", TypeKind::Number),
];

/// What a type has besides its kind, name and parts.
pub(super) enum Detail {
    Nothing,
    /// A union that was written as `Optional[Union[..]]`, which only printing tells apart.
    WrittenOptional,
    Fields(Vec<Arc<str>>),
    Members(Table<Value>),
    Interface {
        is_module: bool,
        methods: Table<Arc<Signature>>,
    },
}

pub(super) struct Node {
    pub kind: TypeKind,
    /// Empty unless the type is known by name.
    pub name: Arc<str>,
    pub parts: Vec<Arc<Node>>,
    pub detail: Detail,
    /// For a class, its own unit alone.
    pub mentions: Mentions,
    depth: u32,
    size: u32,
    digest: u64,
}

impl Node {
    fn new(kind: TypeKind, name: Arc<str>, parts: Vec<Arc<Node>>, detail: Detail) -> Self {
        let mut node = Self { kind, name, parts, detail, mentions: Mentions::default(), depth: 1, size: 1, digest: 0 };
        let mut mentions = Mentions::default();
        let mut depth = 0;
        let mut size = 1u32;
        for inner in node.inner() {
            mentions.extend(&inner.mentions);
            (depth, size) = (depth.max(inner.depth), size.saturating_add(inner.size));
        }
        let mut hasher = FxHasher::default();
        (kind, &node.name).hash(&mut hasher);
        match node.is_union() {
            true => node.parts.iter().fold(0u64, |sum, part| sum.wrapping_add(part.digest)).hash(&mut hasher),
            false => node.parts.hash(&mut hasher),
        }
        (node.mentions, node.depth, node.size, node.digest) = (mentions, depth + 1, size, hasher.finish());
        node
    }

    fn inner(&self) -> impl Iterator<Item = &Arc<Node>> {
        let methods = match &self.detail {
            Detail::Interface { methods, .. } => Some(methods.values().flat_map(|method| method.types())),
            _ => None,
        };
        self.parts.iter().chain(methods.into_iter().flatten())
    }

    pub fn is_union(&self) -> bool {
        matches!(self.kind, TypeKind::Optional | TypeKind::Union)
    }

    /// Whether a parameter or buffer can have this type.
    pub fn is_tensor_like(&self) -> bool {
        matches!(self.kind, TypeKind::Tensor | TypeKind::None)
            || self.is_union() && self.parts.iter().any(|part| part.kind == TypeKind::Tensor)
    }

    pub fn class(&self) -> Option<ClassType> {
        (self.kind == TypeKind::Class).then(|| self.mentions.first()?.find_class(&self.name))?
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        if (self.digest, self.kind, self.parts.len(), &self.name)
            != (other.digest, other.kind, other.parts.len(), &other.name)
        {
            return false;
        }
        if self.is_union() {
            let members: HashSet<_> = other.parts.iter().collect();
            return self.parts.iter().all(|part| members.contains(part));
        }
        self.parts == other.parts
            && match (&self.detail, &other.detail) {
                (Detail::Fields(ours), Detail::Fields(theirs)) => ours == theirs,
                (Detail::Members(ours), Detail::Members(theirs)) => ours == theirs,
                (Detail::Interface { is_module, methods }, Detail::Interface { is_module: flag, methods: theirs }) => {
                    is_module == flag && methods == theirs
                }
                _ => self.kind != TypeKind::Class || self.mentions == other.mentions,
            }
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

pub(super) fn write_list<T: Display>(f: &mut fmt::Formatter<'_>, items: impl IntoIterator<Item = T>) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { ", " }))
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = match (self.kind, &self.detail) {
            _ if !self.name.is_empty() => return f.write_str(&self.name),
            (TypeKind::Optional, _) => ("Optional[", "]"),
            (TypeKind::Union, Detail::WrittenOptional) => ("Optional[Union[", "]]"),
            (TypeKind::Union, _) => ("Union[", "]"),
            (TypeKind::List, _) => ("List[", "]"),
            (TypeKind::Dict, _) => ("Dict[", "]"),
            (TypeKind::Tuple, _) if self.parts.is_empty() => ("Tuple[(", ")]"),
            (TypeKind::Tuple, _) => ("Tuple[", "]"),
            (kind, _) => (SIMPLE.iter().find(|simple| simple.1 == kind).map_or("", |simple| simple.0), ""),
        };
        f.write_str(open)?;
        write_list(f, self.parts.iter().filter(|part| part.kind != TypeKind::None || !open.starts_with("Optional")))?;
        f.write_str(close)
    }
}

/// The type of an attribute, argument or result. It is immutable, cheap to clone, and prints as its annotation.
///
/// Classes are equal by name within their unit, unions whatever the order of their members, and all else by structure.
#[derive(Clone)]
pub struct Type {
    pub(super) node: Arc<Node>,
    _hold: Hold,
}

macro_rules! simple_types {
    ($($name:ident $kind:ident $text:literal),*) => {$(
        #[doc = concat!("`", $text, "`.")]
        pub fn $name() -> Self {
            Self::simple(TypeKind::$kind)
        }
    )*};
}

impl Type {
    simple_types!(any Any "Any", none None "NoneType", tensor Tensor "Tensor", int Int "int", float Float "float");
    simple_types!(complex Complex "complex", bool Bool "bool", str Str "str", device Device "Device");

    pub(super) fn hold(node: &Arc<Node>) -> Self {
        Self { node: Arc::clone(node), _hold: node.mentions.hold() }
    }

    pub(super) fn simple(kind: TypeKind) -> Self {
        Self::hold(&Arc::new(Node::new(kind, Arc::default(), Vec::new(), Detail::Nothing)))
    }

    pub(super) fn of_class(name: Arc<str>, unit: &CompilationUnit) -> Self {
        let node = Node::new(TypeKind::Class, name, Vec::new(), Detail::Nothing);
        Self::hold(&Arc::new(Node { mentions: Mentions::of(unit), ..node }))
    }

    pub(crate) fn opaque(annotation: &str) -> Self {
        Self::hold(&Arc::new(Node::new(TypeKind::Opaque, annotation.into(), Vec::new(), Detail::Nothing)))
    }

    fn compose(kind: TypeKind, name: &str, parts: Vec<Arc<Node>>, detail: Detail) -> Result<Self> {
        let node = Node::new(kind, name.into(), parts, detail);
        ensure!(node.depth <= MAX_DEPTH, Limit, "a type cannot nest more than {MAX_DEPTH} deep");
        ensure!(node.size <= MAX_SIZE, Limit, "a type cannot have more than {MAX_SIZE} parts");
        Ok(Self::hold(&Arc::new(node)))
    }

    fn generic<'a>(kind: TypeKind, parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        Self::compose(kind, "", parts.into_iter().map(|part| Arc::clone(&part.node)).collect(), Detail::Nothing)
    }

    /// `List[item]`.
    pub fn list(item: &Self) -> Result<Self> {
        Self::generic(TypeKind::List, [item])
    }

    /// `Dict[key, value]`.
    pub fn dict(key: &Self, value: &Self) -> Result<Self> {
        Self::generic(TypeKind::Dict, [key, value])
    }

    /// `Tuple[items...]`.
    pub fn tuple(items: &[Self]) -> Result<Self> {
        Self::generic(TypeKind::Tuple, items)
    }

    /// `Optional[inner]`, which equals `Union[inner, None]`.
    pub fn optional(inner: &Self) -> Result<Self> {
        Self::flat_union(&[inner.clone(), Self::none()], Detail::WrittenOptional)
    }

    /// `Union[members...]`. Inner unions are flattened, repeats are dropped, and a lone member is itself.
    pub fn union(members: &[Self]) -> Result<Self> {
        Self::flat_union(members, Detail::Nothing)
    }

    fn flat_union(members: &[Self], detail: Detail) -> Result<Self> {
        let mut seen = HashSet::new();
        let nodes = members.iter().map(|member| &member.node);
        let flat = nodes.flat_map(|node| if node.is_union() { &node.parts[..] } else { std::slice::from_ref(node) });
        let parts: Vec<_> = flat.filter(|&part| seen.insert(part)).cloned().collect();
        match &parts[..] {
            [] => Err(err!(Type, "a Union needs at least one member")),
            [only] => Ok(Self::hold(only)),
            [a, b] if a.kind == TypeKind::None || b.kind == TypeKind::None => {
                Self::compose(TypeKind::Optional, "", parts, Detail::Nothing)
            }
            _ => Self::compose(TypeKind::Union, "", parts, detail),
        }
    }

    /// A tuple whose items have names.
    pub fn named_tuple(name: &str, fields: &[(&str, Self)]) -> Result<Self> {
        let fields = unique(name, "field", fields.iter().map(|(field, ty)| (*field, Arc::clone(&ty.node))))?;
        let (names, parts) = fields.into_iter().unzip();
        Self::compose(TypeKind::NamedTuple, name, parts, Detail::Fields(names))
    }

    /// An enum. Its values are all ints, all floats or all strings.
    pub fn enumeration(name: &str, members: &[(&str, Value)]) -> Result<Self> {
        let kind_of = |value: &Value| match value {
            Value::Int(_) => Some(TypeKind::Int),
            Value::Float(number) if !number.is_nan() => Some(TypeKind::Float),
            Value::Str(_) => Some(TypeKind::Str),
            _ => None,
        };
        let kind = members.first().and_then(|first| kind_of(&first.1));
        let kind = kind.filter(|&kind| members.iter().all(|member| kind_of(&member.1) == Some(kind)));
        let kind = kind.ok_or_else(|| err!(Type, "enum {name} needs values that are all int, all float or all str"))?;
        let members = unique(name, "member", members.iter().cloned())?;
        Self::compose(TypeKind::Enum, name, vec![Self::simple(kind).node], Detail::Members(members))
    }

    /// An interface: any class with these methods is a subtype, though of a module interface only modules are.
    pub fn interface(name: &str, methods: &[Schema], is_module: bool) -> Result<Self> {
        let methods = unique(name, "method", methods.iter().map(|method| (method.name(), method.signature.clone())))?;
        Self::compose(TypeKind::Interface, name, Vec::new(), Detail::Interface { is_module, methods })
    }

    /// Reads an annotation such as `Dict[str, Optional[Tensor]]` or `list[int] | None`. For one that names classes,
    /// see [`CompilationUnit::parse_type`].
    pub fn parse(annotation: &str) -> Result<Self> {
        CompilationUnit::new().parse_type(annotation)
    }

    /// The outermost form.
    pub fn kind(&self) -> TypeKind {
        self.node.kind
    }

    /// The qualified name of a class, interface, enum, named tuple or opaque type.
    pub fn name(&self) -> Option<&str> {
        Some(&*self.node.name).filter(|name| !name.is_empty())
    }

    /// The members of a union (`None` among them), the items of a list or tuple, a dict's key and value, or the type of
    /// an enum's values.
    pub fn arguments(&self) -> Vec<Self> {
        self.node.parts.iter().map(Self::hold).collect()
    }

    /// The names of a named tuple's items.
    pub fn field_names(&self) -> &[Arc<str>] {
        if let Detail::Fields(names) = &self.node.detail { names } else { &[] }
    }

    /// The members of an enum.
    pub fn members(&self) -> impl Iterator<Item = EnumMember> {
        let members = if let Detail::Members(members) = &self.node.detail { Some(members) } else { None };
        members.into_iter().flatten().map(|(name, value)| EnumMember::new(self, name, value))
    }

    /// The methods of an interface.
    pub fn methods(&self) -> Vec<Schema> {
        match &self.node.detail {
            Detail::Interface { methods, .. } => methods.values().map(Schema::hold).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether this is a module class or a module interface.
    pub fn is_module(&self) -> bool {
        matches!(self.node.detail, Detail::Interface { is_module: true, .. })
            || self.as_class().is_some_and(|class| class.is_module())
    }

    /// The class that its unit has under this type's name.
    pub fn as_class(&self) -> Option<ClassType> {
        self.node.class()
    }

    /// How many parts this has at every level, which is what comparing it can cost.
    pub(crate) fn size(&self) -> u32 {
        self.node.size
    }
}

/// Refuses a name that would print as something else.
pub(super) fn check_type_name(name: &str) -> Result<()> {
    ensure!(!name.is_empty(), Type, "a type needs a name");
    ensure!(SIMPLE.iter().all(|simple| simple.0 != name), Type, "{name} is the name of a built-in type");
    Ok(())
}

fn unique<'a, T>(owner: &str, what: &str, items: impl Iterator<Item = (&'a str, T)>) -> Result<Table<T>> {
    check_type_name(owner)?;
    let mut table = Table::default();
    for (name, item) in items {
        ensure!(table.insert(name.into(), item).is_none(), Type, "{owner} has the {what} {name:?} twice");
    }
    Ok(table)
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.node.hash(state);
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}
