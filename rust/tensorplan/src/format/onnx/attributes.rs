//! A node's attributes, as keyword arguments. Inside a function an attribute may refer to one of the call's, and is
//! left out if the call has none and the function no default.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::BODY;
use super::graph::{Reader, Scope};
use super::proto::{self, decode, text};
use crate::error::{Result, bail, ensure};
use crate::format::placed;
use crate::ir::{Arg, Argument};

/// The attributes of one call of a function. Each is a value, never a reference, with the scope that it was written in
/// unless that is the function's own.
#[derive(Default)]
pub(super) struct Bindings<'a>(FxHashMap<Bytes, (Bytes, Option<&'a Scope<'a>>)>);

impl<'a> Bindings<'a> {
    pub(super) fn of_call(given: &[Bytes], defaults: &[Bytes], caller: &'a Scope<'a>) -> Result<Self> {
        let mut all = FxHashMap::default();
        for message in defaults {
            all.insert(decode::<proto::Attribute>(message)?.name, (message.clone(), None));
        }
        for message in given {
            let attribute: proto::Attribute = decode(message)?;
            let bound = match attribute.ref_attr_name.is_empty() {
                true => Some((message, caller)),
                false => Self::lookup(caller, &attribute.ref_attr_name),
            };
            all.extend(bound.map(|(message, scope)| (attribute.name, (message.clone(), Some(scope)))));
        }
        Ok(Self(all))
    }

    fn lookup(scope: &'a Scope<'a>, name: &[u8]) -> Option<(&'a Bytes, &'a Scope<'a>)> {
        scope.attributes.0.get(name).map(|(message, written_in)| (message, written_in.unwrap_or(scope)))
    }
}

/// `AttributeProto.AttributeType`.
mod kind {
    pub const UNDEFINED: i32 = 0;
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const TENSOR: i32 = 4;
    pub const GRAPH: i32 = 5;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const STRINGS: i32 = 8;
    pub const TENSORS: i32 = 9;
    pub const GRAPHS: i32 = 10;
    pub const SPARSE_TENSOR: i32 = 11;
    pub const SPARSE_TENSORS: i32 = 12;
    pub const TYPE: i32 = 13;
    pub const TYPES: i32 = 14;
}

/// Early files state no type: there it is that of the field which is set.
fn kind_of(attribute: &proto::Attribute) -> i32 {
    let proto::Attribute { f, i, s, t, g, floats, ints, strings, .. } = attribute;
    let set = [
        (attribute.kind != kind::UNDEFINED, attribute.kind),
        (f.is_some(), kind::FLOAT),
        (i.is_some(), kind::INT),
        (s.is_some(), kind::STRING),
        (t.is_some(), kind::TENSOR),
        (g.is_some(), kind::GRAPH),
        (!floats.is_empty(), kind::FLOATS),
        (!ints.is_empty(), kind::INTS),
        (!strings.is_empty(), kind::STRINGS),
    ];
    set.into_iter().find(|(is_set, _)| *is_set).map_or(kind::UNDEFINED, |(_, kind)| kind)
}

fn holds_graphs(attribute: &proto::Attribute) -> bool {
    matches!(kind_of(attribute), kind::GRAPH | kind::GRAPHS)
}

/// The bytes of IR that one byte of a graph counts as. Graphs that are passed to functions can double at every level,
/// and no count is made of them beforehand.
const GRAPH_GROWTH: usize = 256;

fn list(items: &[Bytes], item: impl FnMut(&Bytes) -> Result<Arg>) -> Result<Arg> {
    items.iter().map(item).collect::<Result<_>>().map(Arg::List)
}

impl Reader<'_> {
    /// Appends the attributes to `arguments`. A call of a function goes without its graphs, which run in the body.
    pub(super) fn attributes(
        &mut self,
        messages: &[Bytes],
        scope: &Scope,
        with_graphs: bool,
        arguments: &mut Vec<Argument>,
    ) -> Result<()> {
        let first = arguments.len();
        for message in messages {
            let mut attribute: proto::Attribute = decode(message)?;
            let name = std::mem::take(&mut attribute.name);
            let name = text(&name)?;
            let mut written_in = scope;
            let in_place = attribute.ref_attr_name.is_empty();
            ensure!(name != BODY, Format, "an attribute cannot be named {name:?}");
            if !in_place {
                ensure!(scope.in_function(), Format, "attribute {name:?} is a reference, but is in no function");
                let Some(bound) = Bindings::lookup(scope, &attribute.ref_attr_name) else { continue };
                (attribute, written_in) = (decode(bound.0)?, bound.1);
                let growth = if holds_graphs(&attribute) { GRAPH_GROWTH } else { 1 };
                self.charge(bound.0.len().saturating_mul(growth))?;
            }
            if scope.in_function() {
                self.charge(
                    (attribute.ints.len() + attribute.floats.len() + attribute.strings.len()) * size_of::<Arg>(),
                )?;
            }
            if with_graphs || !holds_graphs(&attribute) {
                let arg = self.attribute(&attribute, name, written_in, in_place);
                let arg = arg.map_err(|error| placed(error, format_args!("attribute {name:?}")))?;
                arguments.push(self.keyword(name, arg));
            }
        }
        let mut names: smallvec::SmallVec<[&str; 8]> = arguments.iter().skip(first).map(|given| &*given.name).collect();
        names.sort_unstable();
        if let Some((name, _)) = names.iter().zip(names.iter().skip(1)).find(|(name, next)| name == next) {
            bail!(Format, "attribute {name:?} is given twice");
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: &proto::Attribute, name: &str, scope: &Scope, in_place: bool) -> Result<Arg> {
        let field = |field: &Option<Bytes>| field.clone().unwrap_or_default();
        let string = |bytes: &Bytes| Ok(Arg::Str(String::from_utf8_lossy(bytes).into()));
        let graph = |this: &mut Self, message: &Bytes| this.subgraph(message, name, scope, in_place).map(Arg::Graph);
        let dense = |this: &mut Self, message: &Bytes| Ok(Arg::Tensor(this.tensors.dense(message)?.1));
        let sparse = |this: &mut Self, message: &Bytes| Ok(Arg::Tensor(this.tensors.sparse(message)?.1));
        let shown = |this: &mut Self, message: &Bytes| Ok(Arg::Str(this.types.fact(message, true)?.to_string().into()));
        match kind_of(attribute) {
            kind::FLOAT => Ok(Arg::Float(attribute.f.unwrap_or(0.0).into())),
            kind::INT => Ok(Arg::Int(attribute.i.unwrap_or(0))),
            kind::STRING => string(&field(&attribute.s)),
            kind::TENSOR => dense(self, &field(&attribute.t)),
            kind::GRAPH => graph(self, &field(&attribute.g)),
            kind::SPARSE_TENSOR => sparse(self, &field(&attribute.sparse_tensor)),
            kind::TYPE => shown(self, &field(&attribute.tp)),
            kind::FLOATS => Ok(Arg::List(attribute.floats.iter().map(|&item| Arg::Float(item.into())).collect())),
            kind::INTS => Ok(Arg::List(attribute.ints.iter().copied().map(Arg::Int).collect())),
            kind::STRINGS => list(&attribute.strings, string),
            kind::TENSORS => list(&attribute.tensors, |message| dense(self, message)),
            kind::GRAPHS => list(&attribute.graphs, |message| graph(self, message)),
            kind::SPARSE_TENSORS => list(&attribute.sparse_tensors, |message| sparse(self, message)),
            kind::TYPES => list(&attribute.type_protos, |message| shown(self, message)),
            kind::UNDEFINED => bail!(Format, "it has neither a type nor a value"),
            other => bail!(Unsupported, "its type {other} is unknown"),
        }
    }
}
