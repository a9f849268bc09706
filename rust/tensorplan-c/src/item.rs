//! One handle for whatever an argument, an end of a graph or a slot can hold, so that a binding walks them all alike.

use std::ffi::c_char;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use tensorplan::class::{Object, Value};
use tensorplan::{Arg, BlockId, ErrorKind, Model, Result, Tensor, ValueId};

use crate::boundary::{Text, answer, at, cached, fail, given, span, utf8};
use crate::graph::tp_graph;
use crate::status::tp_status;
use crate::tensor::tp_tensor;

/// One of the TP_KIND constants.
pub type tp_kind = i32;

/// None, or an ONNX input or output that is left out.
pub const TP_KIND_NONE: tp_kind = 0;
/// A value of the graph. Its text is its name. See tp_item_dtype, tp_item_shape and tp_item_tensor.
pub const TP_KIND_VALUE: tp_kind = 1;
/// See tp_item_int.
pub const TP_KIND_BOOL: tp_kind = 2;
/// See tp_item_int.
pub const TP_KIND_INT: tp_kind = 3;
/// See tp_item_float.
pub const TP_KIND_FLOAT: tp_kind = 4;
/// Its children are its real and its imaginary part.
pub const TP_KIND_COMPLEX: tp_kind = 5;
/// Its text is the string.
pub const TP_KIND_STRING: tp_kind = 6;
/// Its text is such as "float32".
pub const TP_KIND_DTYPE: tp_kind = 7;
/// Its text is such as "strided".
pub const TP_KIND_LAYOUT: tp_kind = 8;
/// Its text is such as "channels_last".
pub const TP_KIND_MEMORY_FORMAT: tp_kind = 9;
/// Its text is such as "cuda:1".
pub const TP_KIND_DEVICE: tp_kind = 10;
/// Its text is the full name of an operator that a higher-order one calls.
pub const TP_KIND_OPERATOR: tp_kind = 11;
/// See tp_item_graph.
pub const TP_KIND_GRAPH: tp_kind = 12;
/// See tp_item_tensor.
pub const TP_KIND_TENSOR: tp_kind = 13;
/// A list or tuple. Its children are its elements.
pub const TP_KIND_LIST: tp_kind = 14;
/// Its children are arguments with names.
pub const TP_KIND_MAP: tp_kind = 15;
/// Each child is a list of a key and its value.
pub const TP_KIND_DICT: tp_kind = 16;
/// Its text is the member's name, and its one child the member's value.
pub const TP_KIND_ENUM: tp_kind = 17;
/// A module or other object. Its text is the name of its class, and child i is slot i.
pub const TP_KIND_OBJECT: tp_kind = 18;
/// Something that only running the model's code could build. Its text says what.
pub const TP_KIND_OPAQUE: tp_kind = 19;

/// An argument, an input or output, a weight, the content of a slot, or a list of these. Always borrowed from the model.
pub struct tp_item {
    kind: tp_kind,
    name: Text,
    role: Text,
    text: Option<Text>,
    content: Content,
    children: OnceLock<Vec<tp_item>>,
}

enum Content {
    Nothing,
    Int(i64),
    Float(f64),
    Value(Arc<Model>, ValueId, OnceLock<Box<Known>>, OnceLock<Box<tp_tensor>>),
    Graph(Arc<Model>, BlockId, OnceLock<Box<tp_graph>>),
    Tensor(Box<tp_tensor>),
    /// Its children are made when they are asked for: a file can share one list or object among any number of others.
    Holder(Value),
}

/// What is known of a value before any size is bound.
struct Known {
    dtype: Option<Text>,
    shape: Option<(Vec<i64>, Vec<Text>)>,
}

impl tp_item {
    fn new(kind: tp_kind, content: Content) -> Self {
        Self { kind, name: Text::new(""), role: Text::new(""), text: None, content, children: OnceLock::new() }
    }

    fn with_text(self, text: impl Display) -> Self {
        Self { text: Some(Text::new(text)), ..self }
    }

    fn word(kind: tp_kind, text: impl Display) -> Self {
        Self::new(kind, Content::Nothing).with_text(text)
    }

    fn parent(kind: tp_kind, children: impl IntoIterator<Item = Self>) -> Self {
        Self { children: Vec::from_iter(children).into(), ..Self::new(kind, Content::Nothing) }
    }

    pub(crate) fn list(children: impl IntoIterator<Item = Self>) -> Self {
        Self::parent(TP_KIND_LIST, children)
    }

    pub(crate) fn called(self, name: &str, role: impl Display) -> Self {
        Self { name: Text::new(name), role: Text::new(role), ..self }
    }

    pub(crate) fn of_tensor(tensor: &Tensor) -> Self {
        Self::new(TP_KIND_TENSOR, Content::Tensor(tp_tensor::new(tensor)))
    }

    pub(crate) fn of_arg(model: &Arc<Model>, arg: &Arg) -> Result<Self> {
        Ok(match arg {
            Arg::None => Self::of_value(&Value::None),
            Arg::Bool(flag) => Self::of_value(&Value::Bool(*flag)),
            Arg::Int(number) => Self::of_value(&Value::Int(*number)),
            Arg::Float(number) => Self::of_value(&Value::Float(*number)),
            Arg::Complex(real, imaginary) => Self::of_value(&Value::Complex(*real, *imaginary)),
            Arg::Str(text) => Self::word(TP_KIND_STRING, text),
            Arg::DType(dtype) => Self::word(TP_KIND_DTYPE, dtype),
            Arg::Layout(layout) => Self::word(TP_KIND_LAYOUT, layout.name()),
            Arg::MemoryFormat(format) => Self::word(TP_KIND_MEMORY_FORMAT, format.name()),
            Arg::Device(device) => Self::word(TP_KIND_DEVICE, device),
            Arg::Operator(name) => Self::word(TP_KIND_OPERATOR, name),
            Arg::Tensor(tensor) => Self::of_tensor(tensor),
            Arg::Value(id) => {
                let content = Content::Value(model.clone(), *id, OnceLock::new(), OnceLock::new());
                Self::new(TP_KIND_VALUE, content).with_text(model.graph()?[*id].name())
            }
            Arg::Graph(id) => Self::new(TP_KIND_GRAPH, Content::Graph(model.clone(), *id, OnceLock::new())),
            Arg::List(items) => Self::list(items.iter().map(|it| Self::of_arg(model, it)).collect::<Result<Vec<_>>>()?),
            Arg::Map(items) => {
                let named = items.iter().map(|(name, it)| Ok(Self::of_arg(model, it)?.called(name, "keyword")));
                Self::parent(TP_KIND_MAP, named.collect::<Result<Vec<_>>>()?)
            }
            other => Self::word(TP_KIND_OPAQUE, format_args!("{other:?}")),
        })
    }

    pub(crate) fn of_value(value: &Value) -> Self {
        let holder = |kind| Self::new(kind, Content::Holder(value.clone()));
        match value {
            Value::None => Self::new(TP_KIND_NONE, Content::Nothing),
            Value::Bool(flag) => Self::new(TP_KIND_BOOL, Content::Int((*flag).into())),
            Value::Int(number) => Self::new(TP_KIND_INT, Content::Int(*number)),
            Value::Float(number) => Self::new(TP_KIND_FLOAT, Content::Float(*number)),
            Value::Complex(..) => holder(TP_KIND_COMPLEX),
            Value::Str(text) => Self::word(TP_KIND_STRING, text),
            Value::Device(device) => Self::word(TP_KIND_DEVICE, device),
            Value::Tensor(tensor) => Self::of_tensor(tensor),
            Value::List(_) | Value::Tuple(_) => holder(TP_KIND_LIST),
            Value::Dict(_) => holder(TP_KIND_DICT),
            Value::Enum(member) => holder(TP_KIND_ENUM).with_text(member.name()),
            Value::Object(object) => holder(TP_KIND_OBJECT).with_text(object.class().name()),
            other => Self::word(TP_KIND_OPAQUE, other),
        }
    }

    fn slots(object: &Object) -> Vec<Self> {
        let slots = object.class().attributes().into_iter().map(|it| {
            let held = object.get_slot(it.slot);
            held.map_or_else(|why| Self::word(TP_KIND_OPAQUE, why), |held| Self::of_value(&held))
                .called(&it.name, it.kind)
        });
        slots.collect()
    }

    fn lacks<T>(&self, what: &str) -> Result<T> {
        fail(ErrorKind::Type, format!("an item of kind {} has no {what}", self.kind))
    }

    pub(crate) fn children(&self) -> Result<&[Self]> {
        let pair = |(key, value): &(Value, Value)| Self::list([key, value].map(Self::of_value));
        Ok(cached(&self.children, || match &self.content {
            Content::Holder(Value::Complex(real, imaginary)) => {
                Ok([real, imaginary].map(|part| Self::of_value(&Value::Float(*part))).into())
            }
            Content::Holder(Value::List(items) | Value::Tuple(items)) => Ok(items.iter().map(Self::of_value).collect()),
            Content::Holder(Value::Dict(pairs)) => Ok(pairs.iter().map(pair).collect()),
            Content::Holder(Value::Enum(member)) => Ok(vec![Self::of_value(member.value())]),
            Content::Holder(Value::Object(object)) => Ok(Self::slots(object)),
            _ => self.lacks("children"),
        })?)
    }

    pub(crate) fn tensor(&self) -> Result<&tp_tensor> {
        match &self.content {
            Content::Tensor(tensor) => Ok(tensor),
            Content::Value(model, id, _, weight) => Ok(cached(weight, || {
                let value = &model.graph()?[*id];
                let other = || fail(ErrorKind::NotFound, format!("{} is no weight", value.name()));
                value.weight().map(tp_tensor::new).map_or_else(other, Ok)
            })?),
            _ => self.lacks("tensor"),
        }
    }

    fn text(&self) -> Result<&Text> {
        self.text.as_ref().map_or_else(|| self.lacks("text"), Ok)
    }

    fn known<T>(&self, what: &str, part: impl FnOnce(&Known) -> &Option<T>) -> Result<&T> {
        let Content::Value(model, id, known, _) = &self.content else { return self.lacks(what) };
        let known = cached(known, || {
            let fact = model.fact(*id)?;
            let dims = fact
                .shape()
                .map(|dims| dims.iter().map(|dim| (dim.as_int().unwrap_or(-1), Text::new(model.show(dim)))));
            Ok(Box::new(Known { dtype: fact.dtype().map(Text::new), shape: dims.map(Iterator::unzip) }))
        })?;
        let name = self.text()?.as_str();
        part(known).as_ref().map_or_else(|| fail(ErrorKind::Shape, format!("the {what} of {name} is unknown")), Ok)
    }
}

/// What it is. A call below that does not suit the kind gives TP_ERROR_TYPE.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_kind(item: Option<&tp_item>, kind: Option<&mut MaybeUninit<tp_kind>>) -> tp_status {
    answer(kind, || Ok(given(item, "item")?.kind))
}

/// What its parent calls it: the name of a parameter, weight or slot, or "". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_name(item: Option<&tp_item>, name: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(name, || given(item, "item")?.name.pointer())
}

/// What it is to its parent, such as "keyword", "parameter" or "buffer", or "". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_role(item: Option<&tp_item>, role: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(role, || given(item, "item")?.role.pointer())
}

/// Its text, as its kind describes. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_text(item: Option<&tp_item>, text: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(text, || given(item, "item")?.text()?.pointer())
}

/// The same text as an array, which may hold NULs. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_bytes(
    item: Option<&tp_item>,
    bytes: Option<&mut MaybeUninit<*const u8>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((bytes, count), || Ok(span(given(item, "item")?.text()?.as_str().as_bytes())))
}

/// An integer, or a bool as 0 or 1.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_int(item: Option<&tp_item>, number: Option<&mut MaybeUninit<i64>>) -> tp_status {
    answer(number, || match given(item, "item")? {
        tp_item { content: Content::Int(number), .. } => Ok(*number),
        other => other.lacks("integer"),
    })
}

/// A float.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_float(item: Option<&tp_item>, number: Option<&mut MaybeUninit<f64>>) -> tp_status {
    answer(number, || match given(item, "item")? {
        tp_item { content: Content::Float(number), .. } => Ok(*number),
        other => other.lacks("float"),
    })
}

/// A tensor, or the weight that a value stands for: TP_ERROR_NOT_FOUND if it is none. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_tensor(
    item: Option<&tp_item>,
    tensor: Option<&mut MaybeUninit<*const tp_tensor>>,
) -> tp_status {
    answer(tensor, || Ok(given(item, "item")?.tensor()?))
}

/// A subgraph. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_graph(item: Option<&tp_item>, graph: Option<&mut MaybeUninit<*const tp_graph>>) -> tp_status {
    answer(graph, || match given(item, "item")? {
        tp_item { content: Content::Graph(model, id, graph), .. } => {
            Ok(&**cached(graph, || tp_graph::new(model, *id).map(Box::new))?)
        }
        other => other.lacks("graph"),
    })
}

/// How many children it has.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_count(item: Option<&tp_item>, count: Option<&mut MaybeUninit<usize>>) -> tp_status {
    answer(count, || Ok(given(item, "item")?.children()?.len()))
}

/// One child; of an object, the content of that slot. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_child(
    item: Option<&tp_item>,
    index: usize,
    child: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(child, || Ok(at(given(item, "item")?.children()?, index, "child")?))
}

/// The index of the first child with a name; in an object, its slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_item_find(
    item: Option<&tp_item>,
    name: *const c_char,
    index: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer(index, || {
        // SAFETY: the header's rule for text.
        let (children, name) = (given(item, "item")?.children()?, unsafe { utf8(name, "name") }?);
        let found = children.iter().position(|child| child.name.as_str() == name);
        found.map_or_else(|| fail(ErrorKind::NotFound, format!("no child is called {name:?}")), Ok)
    })
}

/// A value's element type, such as "float32". TP_ERROR_SHAPE if it is unknown. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_dtype(item: Option<&tp_item>, dtype: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(dtype, || given(item, "item")?.known("dtype", |known| &known.dtype)?.pointer())
}

/// A value's shape before sizes are bound, with -1 for a dim that is not fixed. TP_ERROR_SHAPE if its rank is unknown.
/// Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_shape(
    item: Option<&tp_item>,
    dims: Option<&mut MaybeUninit<*const i64>>,
    rank: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((dims, rank), || Ok(span(&given(item, "item")?.known("shape", |known| &known.shape)?.0)))
}

/// One dim of that shape as people read it, such as "2*x.shape[0]". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_item_dim_text(
    item: Option<&tp_item>,
    axis: usize,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(text, || at(&given(item, "item")?.known("shape", |known| &known.shape)?.1, axis, "axis")?.pointer())
}
