//! Facts as declared types. A type changes only in what the fact knows.

use bytes::Bytes;

use super::tag;
use super::wire::{Message, all, contents, edit_one, int, none, one, replace};
use crate::error::Result;
use crate::format::onnx::proto::{self, decode};
use crate::format::writing::Symbols;
use crate::ir::{Fact, ValueKind};
use crate::ops::onnx::code_of;
use crate::sym::{Expr, Symbol, is_identifier};

/// A `ValueInfoProto` of that name, made from another or from no bytes.
pub(super) fn named(info: &Bytes, name: &str) -> Result<Bytes> {
    replace(info, [one(tag::INFO_NAME, name)]).map(Bytes::from)
}

pub(super) fn is_optional(info: &Bytes) -> Result<bool> {
    Ok(decode::<proto::Type>(&decode::<proto::ValueInfo>(info)?.type_proto)?.optional.is_some())
}

pub(super) struct Types<'a> {
    pub symbols: &'a Symbols,
    /// Whether a dim that the fact does not know keeps what the file says of it.
    pub keeps_unknown: bool,
}

impl Types<'_> {
    /// A `ValueInfoProto` with the type that `fact` states. A fact does not say whether its value is an optional.
    pub(super) fn apply(&self, info: &Bytes, fact: &Fact, optional: bool) -> Result<Bytes> {
        let code =
            fact.dtype.and_then(code_of).filter(|_| matches!(fact.kind, ValueKind::Tensor | ValueKind::Sequence));
        let Some(code) = code else { return Ok(info.clone()) };
        let typed = edit_one(info, tag::INFO_TYPE, |old| {
            within(optional || is_optional(info)?, tag::TYPE_OPTIONAL, old, |old| {
                within(fact.kind == ValueKind::Sequence, tag::TYPE_SEQUENCE, old, |old| {
                    within_kind(old, tag::TYPE_TENSOR, |old| self.tensor_type(old, code, fact))
                })
            })
        });
        typed.map(Bytes::from)
    }

    fn tensor_type(&self, old: &Bytes, code: i64, fact: &Fact) -> Result<Message> {
        let dtype = int(tag::TENSOR_TYPE_DTYPE, code);
        let Some(dims) = fact.shape() else {
            let shape = (!self.keeps_unknown).then(|| none(tag::TENSOR_TYPE_SHAPE));
            return replace(old, shape.into_iter().chain([dtype]));
        };
        edit_one(&replace(old, [dtype])?.into(), tag::TENSOR_TYPE_SHAPE, |old| {
            let mut old_dims = contents(old, tag::SHAPE_DIM)?;
            if old_dims.len() != dims.len() {
                old_dims = vec![Bytes::new(); dims.len()];
            }
            let dims = dims.iter().zip(&old_dims).map(|(dim, old)| self.dim(old, dim));
            replace(old, [all(tag::SHAPE_DIM, dims.collect::<Result<Vec<_>>>()?)])
        })
    }

    fn dim(&self, old: &Bytes, dim: &Expr) -> Result<Message> {
        let operand = |symbol: &Symbol| match self.label(symbol) {
            name if is_identifier(&name) || dim.as_symbol().is_some() => name,
            name => format!("({name})"),
        };
        match dim.as_int() {
            Some(size) => replace(old, [int(tag::DIM_VALUE, size), none(tag::DIM_PARAM)]),
            None if dim.is_known() => replace(old, [none(tag::DIM_VALUE), one(tag::DIM_PARAM, &*dim.show(&operand))]),
            None if self.keeps_unknown => Ok(old.into()),
            None => replace(old, [none(tag::DIM_VALUE), none(tag::DIM_PARAM)]),
        }
    }

    fn label(&self, symbol: &Symbol) -> String {
        let input = self.symbols.get(symbol.name()).filter(|_| !symbol.is_data_dependent());
        input.and_then(|input| input.label.clone()).unwrap_or_else(|| symbol.name().into())
    }
}

/// Changes a type, or if it is `wrapped` in a container of that kind, the type of the elements.
fn within(wrapped: bool, kind: u32, old: &Bytes, change: impl FnOnce(&Bytes) -> Result<Message>) -> Result<Message> {
    match wrapped {
        true => within_kind(old, kind, |container| edit_one(container, tag::CONTAINER_ELEMENT, change)),
        false => change(old),
    }
}

/// Changes a type of that kind, or of none yet. One of another kind stays as it is.
fn within_kind(old: &Bytes, kind: u32, change: impl FnOnce(&Bytes) -> Result<Message>) -> Result<Message> {
    let others: proto::Type = decode(&replace(old, [none(kind)])?.into())?;
    if prost::Message::encoded_len(&others) > 0 { Ok(old.into()) } else { edit_one(old, kind, change) }
}
