//! Attributes that are new, changed, or hold graphs.

use bytes::Bytes;

use super::wire::{self, Message};
use super::{Writer, tag};
use crate::error::{Result, bail, err};
use crate::format::onnx::proto::{self, decode};
use crate::ir::{Arg, NodeId, OpName};
use crate::ops::onnx::code_of;

/// The attributes that hold floats in every standard operator that has them. A caller may write `alpha=1`.
const FLOATS: &str = "activation_alpha activation_beta alpha base_values beta bias class_weights clip coefficients \
    cubic_coeff_a decay_factor default_float epsilon extrapolation_value gamma height_scale high imputed_value_floats \
    intercepts kernel_params keys_floats lambd low max mean min momentum nodes_hitrates nodes_values norm_coefficient \
    norm_coefficient_post offset prob_a prob_b ratio replaced_value_float rho scale scales softcap spatial_scale \
    support_vectors target_weights threshold value_float value_floats values_floats weights width_scale";

fn takes_floats(op: &OpName, name: &str) -> bool {
    let is_standard = op.domain.is_empty() || op.domain.starts_with("ai.onnx.");
    match name {
        "seed" => is_standard && !op.is_called("Dropout"),
        "value" => op.is_called("Pad"),
        _ => is_standard && FLOATS.split_whitespace().any(|listed| listed == name),
    }
}

/// What an attribute holds. The numbers are those of `AttributeType`, in which a list of each comes five later.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Float = 1,
    Int,
    String,
    Tensor,
    Graph,
}

impl Kind {
    fn of(item: &Arg) -> Self {
        match item {
            Arg::Float(_) => Self::Float,
            Arg::Str(_) => Self::String,
            Arg::Tensor(_) => Self::Tensor,
            Arg::Graph(_) => Self::Graph,
            _ => Self::Int,
        }
    }

    fn tag(self, is_list: bool) -> u32 {
        let (single, list) = match self {
            Self::Float => (tag::ATTRIBUTE_FLOAT, tag::ATTRIBUTE_FLOATS),
            Self::Int => (tag::ATTRIBUTE_INT, tag::ATTRIBUTE_INTS),
            Self::String => (tag::ATTRIBUTE_STRING, tag::ATTRIBUTE_STRINGS),
            Self::Tensor => (tag::ATTRIBUTE_TENSOR, tag::ATTRIBUTE_TENSORS),
            Self::Graph => (tag::ATTRIBUTE_GRAPH, tag::ATTRIBUTE_GRAPHS),
        };
        if is_list { list } else { single }
    }
}

/// An attribute of a node. `source` is the one of that name in the file, whose graphs the new ones are made from.
pub(super) fn encode(
    writer: &mut Writer,
    node: NodeId,
    name: &str,
    arg: &Arg,
    source: Option<&Bytes>,
) -> Result<Message> {
    let (items, is_list) = match arg {
        Arg::List(items) => (&items[..], true),
        single => (std::slice::from_ref(single), false),
    };
    let has_float = items.iter().any(|item| Kind::of(item) == Kind::Float);
    let kind = match items.first().map_or(Kind::Int, Kind::of) {
        Kind::Int if has_float || takes_floats(writer.model.graph.op(node), name) => Kind::Float,
        kind => kind,
    };
    let source = source.filter(|_| kind == Kind::Graph).cloned().unwrap_or_default();
    let before: proto::Attribute = decode(&source)?;
    let mut graphs = before.g.into_iter().chain(before.graphs);
    let field = kind.tag(is_list);
    let mut values = Message::default();
    for item in items {
        values = match (kind, item) {
            (Kind::Float, Arg::Float(number)) => values.with_float(field, *number as f32),
            (Kind::Float, Arg::Int(number)) => values.with_float(field, *number as f32),
            (Kind::Int, Arg::Int(number)) => values.with_int(field, *number),
            (Kind::Int, Arg::Bool(flag)) => values.with_int(field, (*flag).into()),
            (Kind::Int, Arg::DType(dtype)) => {
                values.with_int(field, code_of(*dtype).ok_or_else(|| err!(Unsupported, "ONNX has no {dtype}"))?)
            }
            (Kind::String, Arg::Str(text)) => values.with(field, &**text),
            (Kind::Tensor, Arg::Tensor(tensor)) => values.with(field, writer.data.new_tensor(tensor, None)?),
            (Kind::Graph, Arg::Graph(block)) => {
                values.with(field, writer.graph(*block, &graphs.next().unwrap_or_default(), Some(node))?)
            }
            _ => bail!(Unsupported, "ONNX has no type of attribute for what {name:?} holds"),
        };
    }
    let code = kind as i64 + if is_list { 5 } else { 0 };
    wire::replace(
        &source,
        [wire::one(tag::ATTRIBUTE_NAME, name), (field, values), wire::int(tag::ATTRIBUTE_KIND, code)],
    )
}

#[test]
fn an_integer_is_written_as_a_float_in_every_standard_domain() {
    assert!(takes_floats(&OpName::new("", "Gemm", 13), "alpha"));
    assert!(takes_floats(&OpName::new("ai.onnx.preview", "FlexAttention", 1), "scale"));
    assert!(!takes_floats(&OpName::new("com.example", "Resample", 1), "scale"));
}
