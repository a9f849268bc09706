//! The JSON of an exported program, as far as we use it. Text is borrowed from the file, and the parts that repeat
//! or are seldom wanted stay unparsed.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::error::{Result, err};
use crate::ir::{self, DType, Layout, MemoryFormat, Signature};

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        match message.strip_prefix("unknown variant ").and_then(|rest| rest.split_once(", expected")) {
            Some((kind, _)) => err!(Unsupported, "{kind:.80} is of no kind that PyTorch 2.5 to 2.14 writes"),
            None => err!(Format, "the JSON is malformed: {message:.300}"),
        }
    })
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize, Default)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

/// An object's fields in the file's order.
pub(super) struct Pairs<'a, T>(pub Vec<(Text<'a>, T)>);

impl<T> Default for Pairs<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Pairs<'_, T> {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Pairs<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<'a, T>(PhantomData<Pairs<'a, T>>);
        impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for Fields<'a, T> {
            type Value = Pairs<'a, T>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Pairs)
            }
        }
        deserializer.deserialize_map(Fields(PhantomData))
    }
}

/// Python lets a bool stand for an int and an int for a float, and writes an infinity or NaN as a string.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    pub(super) fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub(super) fn saturated(self) -> i64 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any;
        impl Visitor<'_> for Any {
            type Value = Number;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number")
            }
            fn visit_bool<E>(self, value: bool) -> Result<Number, E> {
                Ok(Number::Int(value.into()))
            }
            fn visit_i64<E>(self, value: i64) -> Result<Number, E> {
                Ok(Number::Int(value))
            }
            fn visit_u64<E>(self, value: u64) -> Result<Number, E> {
                Ok(i64::try_from(value).map_or(Number::Float(value as f64), Number::Int))
            }
            fn visit_f64<E>(self, value: f64) -> Result<Number, E> {
                Ok(Number::Float(value))
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
                let value = text.parse().ok().filter(|value: &f64| !value.is_finite());
                value.map(Number::Float).ok_or_else(|| E::invalid_type(de::Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(Any)
    }
}

#[derive(Deserialize)]
pub(super) struct Named<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
}

#[derive(Deserialize)]
pub(super) struct Device<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Text<'a>,
    pub index: Option<i32>,
}

impl From<&Device<'_>> for ir::Device {
    fn from(device: &Device<'_>) -> Self {
        Self { kind: (*device.kind).into(), index: device.index }
    }
}

#[derive(Deserialize)]
pub(super) struct Subgraph<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    /// Parsed when its turn comes, so that the limit on nesting is ours and not the parser's.
    pub graph: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) enum Argument<'a> {
    #[serde(rename = "as_tensor", alias = "as_custom_obj")]
    Named(Named<'a>),
    #[serde(rename = "as_int")]
    Int(Number),
    #[serde(rename = "as_name")]
    Name(Text<'a>),
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_float")]
    Float(Number),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_string")]
    String(Text<'a>),
    /// One of a union whose kinds are among these.
    #[serde(rename = "as_sym_int", alias = "as_sym_float", alias = "as_sym_bool", alias = "as_optional_tensor")]
    Union(Box<Self>),
    #[serde(rename = "as_sym_ints", alias = "as_sym_floats", alias = "as_sym_bools", alias = "as_optional_tensors")]
    Unions(Vec<Self>),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named<'a>>),
    #[serde(rename = "as_ints")]
    Ints(Vec<Number>),
    #[serde(rename = "as_floats")]
    Floats(Vec<Number>),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_strings")]
    Strings(Vec<Text<'a>>),
    #[serde(rename = "as_nested_tensors")]
    TensorLists(Vec<Vec<Named<'a>>>),
    #[serde(rename = "as_int_lists")]
    IntLists(Vec<Vec<Number>>),
    #[serde(rename = "as_float_lists")]
    FloatLists(Vec<Vec<Number>>),
    #[serde(rename = "as_scalar_type")]
    DType(u32),
    #[serde(rename = "as_layout")]
    Layout(u32),
    #[serde(rename = "as_memory_format")]
    MemoryFormat(u32),
    #[serde(rename = "as_device")]
    Device(Box<Device<'a>>),
    #[serde(rename = "as_graph")]
    Graph(Box<Subgraph<'a>>),
    #[serde(rename = "as_operator")]
    Operator(Text<'a>),
    #[serde(rename = "as_complex")]
    Complex(Box<Complex>),
    #[serde(rename = "as_string_to_argument")]
    Map(Pairs<'a, Self>),
}

#[derive(Deserialize)]
pub(super) struct Complex {
    pub real: Number,
    pub imag: Number,
}

impl Argument<'_> {
    /// Calls `visit` on each thing in it that is not a list, with its name if it is a value of the graph.
    pub(super) fn for_each_name<'s>(&'s self, visit: &mut impl FnMut(Option<&'s str>) -> Result<()>) -> Result<()> {
        match self {
            Self::Named(Named { name }) | Self::Name(name) => visit(Some(name)),
            Self::Union(one) => one.for_each_name(visit),
            Self::Unions(all) => all.iter().try_for_each(|one| one.for_each_name(visit)),
            Self::Tensors(all) => all.iter().try_for_each(|one| visit(Some(&one.name))),
            Self::TensorLists(all) => all.iter().flatten().try_for_each(|one| visit(Some(&one.name))),
            Self::Map(all) => all.iter().try_for_each(|(_, one)| one.for_each_name(visit)),
            _ => visit(None),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct NamedArgument<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    #[serde(borrow)]
    pub arg: Argument<'a>,
    /// 1 is positional and 2 keyword. PyTorch 2.5 and 2.6 do not say.
    pub kind: Option<u8>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Node<'a> {
    pub target: Text<'a>,
    pub inputs: Vec<NamedArgument<'a>>,
    pub outputs: SmallVec<[Argument<'a>; 1]>,
    pub metadata: Option<&'a RawValue>,
    pub name: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Graph<'a> {
    pub inputs: Vec<Argument<'a>>,
    pub outputs: Vec<Argument<'a>>,
    pub nodes: Vec<Node<'a>>,
    /// Each is a [`TensorMeta`]. A model has few distinct ones.
    pub tensor_values: Pairs<'a, &'a RawValue>,
    #[serde(default)]
    pub sym_int_values: Pairs<'a, Symbolic<'a>>,
    #[serde(default)]
    pub sym_float_values: Pairs<'a, Symbolic<'a>>,
    #[serde(default)]
    pub sym_bool_values: Pairs<'a, Symbolic<'a>>,
    #[serde(default)]
    pub custom_obj_values: Pairs<'a, IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) enum Symbolic<'a> {
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_float", alias = "as_bool")]
    Other(Number),
    #[serde(rename = "as_expr")]
    Expr {
        #[serde(borrow)]
        expr_str: Text<'a>,
        hint: Option<Hint>,
    },
}

#[derive(Deserialize)]
pub(super) struct Hint {
    pub as_int: Option<Number>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct TensorMeta<'a> {
    pub dtype: u32,
    pub sizes: Vec<Symbolic<'a>>,
    pub strides: Vec<Symbolic<'a>>,
    pub storage_offset: Symbolic<'a>,
    pub device: Device<'a>,
    pub layout: u32,
}

#[derive(Deserialize)]
pub(super) struct CallSignature {
    pub in_spec: String,
    pub out_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct ModuleCall {
    pub fqn: String,
    pub signature: Option<Box<CallSignature>>,
}

#[derive(Deserialize)]
pub(super) struct NamedTuple {
    pub field_names: Vec<String>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct GraphModule<'a> {
    pub graph: Graph<'a>,
    pub signature: Signature,
    #[serde(default)]
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: Pairs<'a, NamedTuple>,
}

/// Both ends are inclusive, and one that is absent has no bound.
#[derive(Deserialize)]
pub(super) struct Bounds {
    pub min_val: Option<Number>,
    pub max_val: Option<Number>,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub major: u32,
    pub minor: u32,
}

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub schema_version: Version,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct ExportedProgram<'a> {
    pub graph_module: GraphModule<'a>,
    #[serde(default)]
    pub range_constraints: Pairs<'a, Bounds>,
    pub schema_version: Version,
    pub torch_version: Option<String>,
    #[serde(default)]
    pub guards_code: Vec<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Payload<'a> {
    pub path_name: Text<'a>,
    pub is_param: bool,
    pub use_pickle: bool,
    pub tensor_meta: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct PayloadConfig<'a> {
    #[serde(borrow)]
    pub config: Pairs<'a, Payload<'a>>,
}

pub(super) fn dtype(code: u32) -> Option<DType> {
    crate::format::pickle::schema_dtype(code.into())
}

pub(super) fn layout(code: u32) -> Option<Layout> {
    use Layout::*;
    numbered(&[SparseCoo, SparseCsr, SparseCsc, SparseBsr, SparseBsc, Mkldnn, Strided], code)
}

pub(super) fn memory_format(code: u32) -> Option<MemoryFormat> {
    use MemoryFormat::*;
    numbered(&[Contiguous, ChannelsLast, ChannelsLast3d, Preserve], code)
}

/// The schema counts from 1, and keeps 0 for "unknown".
fn numbered<T: Copy>(items: &[T], code: u32) -> Option<T> {
    items.get(code.checked_sub(1)? as usize).copied()
}

/// PyTorch 2.5 and 2.6 write `Infinity`, `-Infinity` and `NaN` bare, which is not JSON. Later releases quote them.
pub(super) fn quote_bare_floats(json: Bytes) -> Bytes {
    if ["Infinity", "NaN"].iter().all(|word| memchr::memmem::find(&json, word.as_bytes()).is_none()) {
        return json;
    }
    let mut quoted = Vec::with_capacity(json.len());
    let mut rest = &json[..];
    let mut in_string = false;
    while let Some(&byte) = rest.first() {
        let words: &[&[u8]] = if in_string { &[] } else { &[b"Infinity", b"-Infinity", b"NaN"] };
        let word = words.iter().find(|word| rest.starts_with(word));
        let length = word.map_or(if in_string && byte == b'\\' { 2 } else { 1 }, |word| word.len());
        let (taken, after) = rest.split_at(length.min(rest.len()));
        match word {
            Some(_) => quoted.extend([b"\"", taken, b"\""].concat()),
            None => quoted.extend_from_slice(taken),
        }
        in_string ^= byte == b'"';
        rest = after;
    }
    quoted.into()
}
