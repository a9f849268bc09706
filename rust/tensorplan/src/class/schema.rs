//! Schemas of functions and methods. A method's schema leaves out its receiver, which is always its class.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::Arc;

use super::types::{Node, write_list};
use super::unit::{Hold, Mentions};
use super::{CompilationUnit, Type, Value};
use crate::error::{Result, ensure};

/// One argument of a [`Schema`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Argument {
    /// Its name.
    pub name: Arc<str>,
    /// Its type.
    pub ty: Type,
    /// What it is when a call leaves it out.
    pub default: Option<Value>,
    /// Whether a call must give it by name.
    pub keyword_only: bool,
}

impl Argument {
    /// An argument without a default.
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, default: None, keyword_only: false }
    }
}

pub(super) struct StoredArgument {
    pub name: Arc<str>,
    pub ty: Arc<Node>,
    pub default: Option<Value>,
    pub keyword_only: bool,
}

impl PartialEq for StoredArgument {
    fn eq(&self, other: &Self) -> bool {
        // As text, so that a NaN equals itself.
        let default = |argument: &Self| argument.default.as_ref().map(Value::to_string);
        (&self.name, &self.ty, self.keyword_only) == (&other.name, &other.ty, other.keyword_only)
            && default(self) == default(other)
    }
}

/// A schema as units store it, without a hold on any of them.
#[derive(PartialEq)]
pub(super) struct Signature {
    pub name: Arc<str>,
    pub arguments: Vec<StoredArgument>,
    pub returns: Arc<Node>,
    pub mentions: Mentions,
}

impl Signature {
    pub fn types(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.arguments.iter().map(|argument| &argument.ty).chain([&self.returns])
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first_keyword = self.arguments.iter().position(|argument| argument.keyword_only);
        let arguments = self.arguments.iter().enumerate().map(|(at, argument)| {
            let star = if first_keyword == Some(at) { "*, " } else { "" };
            let default = argument.default.as_ref().map(|value| format!(" = {value}")).unwrap_or_default();
            format!("{star}{}: {}{default}", argument.name, argument.ty)
        });
        write!(f, "{}(", self.name)?;
        write_list(f, arguments)?;
        write!(f, ") -> {}", self.returns)
    }
}

/// The name, arguments and result of a function, or of a method without its receiver.
#[derive(Clone)]
pub struct Schema {
    pub(super) signature: Arc<Signature>,
    _hold: Hold,
}

impl Schema {
    /// Makes a schema. Arguments have names of their own, and a default is a constant of its argument's type.
    pub fn new(name: &str, arguments: &[Argument], returns: &Type) -> Result<Self> {
        let mut names = HashSet::new();
        let mut keywords = false;
        let mut mentions = Mentions::default();
        let mut stored = Vec::with_capacity(arguments.len());
        for Argument { name: argument, ty, default, keyword_only } in arguments.iter().cloned() {
            ensure!(names.insert(argument.clone()), Type, "{name} has the argument {argument:?} twice");
            ensure!(keyword_only || !keywords, Type, "{name}: {argument:?} follows a keyword-only argument");
            if let Some(default) = &default {
                let checked = default.check_constant().and_then(|()| ty.check_read_value(default));
                checked.map_err(|error| error.at(format_args!("{name}: the default of {argument:?}")))?;
            }
            keywords = keyword_only;
            mentions.extend(&ty.node.mentions);
            stored.push(StoredArgument { name: argument, ty: Arc::clone(&ty.node), default, keyword_only });
        }
        mentions.extend(&returns.node.mentions);
        let returns = Arc::clone(&returns.node);
        Ok(Self::hold(&Arc::new(Signature { name: name.into(), arguments: stored, returns, mentions })))
    }

    /// Reads a schema that names no class; see [`CompilationUnit::parse_schema`].
    pub fn parse(text: &str) -> Result<Self> {
        CompilationUnit::new().parse_schema(text)
    }

    pub(super) fn hold(signature: &Arc<Signature>) -> Self {
        Self { signature: Arc::clone(signature), _hold: signature.mentions.hold() }
    }

    /// The name of the function or method.
    pub fn name(&self) -> &str {
        &self.signature.name
    }

    /// The arguments, in order.
    pub fn arguments(&self) -> Vec<Argument> {
        let held = |stored: &StoredArgument| Argument {
            name: Arc::clone(&stored.name),
            ty: Type::hold(&stored.ty),
            default: stored.default.clone(),
            keyword_only: stored.keyword_only,
        };
        self.signature.arguments.iter().map(held).collect()
    }

    /// The type of the result.
    pub fn returns(&self) -> Type {
        Type::hold(&self.signature.returns)
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature
    }
}

impl Eq for Schema {}

impl Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.signature.fmt(f)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.signature.fmt(f)
    }
}
