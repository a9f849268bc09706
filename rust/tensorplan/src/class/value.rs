//! The values that objects hold. Containers are immutable, so what was checked against a type keeps that type.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::Arc;

use super::types::write_list;
use super::{Object, Type};
use crate::error::{Result, ensure};
use crate::ir::{DType, Storage, Tensor};

/// What a slot or a constant holds. It is cheap to clone, and prints as Python would write it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are named as Python names them")]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The real and the imaginary part.
    Complex(f64, f64),
    Str(Arc<str>),
    /// Such as `cpu` or `cuda:1`.
    Device(Arc<str>),
    Tensor(Arc<Tensor>),
    List(Arc<[Value]>),
    /// Also the value of a named tuple.
    Tuple(Arc<[Value]>),
    /// Keys and values, in order.
    Dict(Arc<[(Value, Value)]>),
    Enum(Arc<EnumMember>),
    Object(Object),
    /// Something that only running code could build. The text says what.
    Opaque(Arc<str>),
}

/// One member of an enum, from [`Type::members`].
#[derive(Clone, Debug, PartialEq)]
pub struct EnumMember {
    enumeration: Type,
    name: Arc<str>,
    value: Value,
}

impl EnumMember {
    pub(super) fn new(enumeration: &Type, name: &Arc<str>, value: &Value) -> Self {
        Self { enumeration: enumeration.clone(), name: Arc::clone(name), value: value.clone() }
    }

    /// The enum.
    pub fn enumeration(&self) -> &Type {
        &self.enumeration
    }

    /// The member's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The int, float or string that it stands for.
    pub fn value(&self) -> &Value {
        &self.value
    }
}

impl Value {
    /// A row-major tensor with these little-endian elements.
    pub fn tensor(dtype: DType, shape: &[i64], data: impl Into<bytes::Bytes>) -> Result<Self> {
        Ok(Self::Tensor(Arc::new(Tensor::dense(dtype, shape, Storage::new(data.into(), None))?)))
    }

    /// The tensor, if this is one.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The object, if this is one.
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub(super) fn type_name(&self) -> &str {
        match self {
            Self::None => "None",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Complex(..) => "complex",
            Self::Str(_) => "str",
            Self::Device(_) => "Device",
            Self::Tensor(_) => "Tensor",
            Self::List(_) => "a list",
            Self::Tuple(_) => "a tuple",
            Self::Dict(_) => "a dict",
            Self::Enum(member) => &member.enumeration.node.name,
            Self::Object(object) => object.class().name(),
            Self::Opaque(what) => what,
        }
    }

    /// The objects in this value and its containers, but not those inside other objects.
    pub(super) fn objects(&self) -> Vec<Object> {
        let mut found = Vec::new();
        let mut pending = Vec::new();
        let mut seen = HashSet::new();
        let mut next = Some(self);
        while let Some(value) = next {
            match value {
                Self::Object(object) => found.push(object.clone()),
                Self::List(items) | Self::Tuple(items) if seen.insert(items.as_ptr().addr()) => {
                    pending.extend(&**items)
                }
                Self::Dict(entries) if seen.insert(entries.as_ptr().addr()) => {
                    pending.extend(entries.iter().flat_map(|(key, value)| [key, value]));
                }
                _ => {}
            }
            next = pending.pop();
        }
        found
    }

    /// An object can change, and would keep alive the unit that keeps it.
    pub(super) fn check_constant(&self) -> Result<()> {
        ensure!(self.objects().is_empty(), Type, "a constant cannot hold an object");
        Ok(())
    }
}

fn float(number: f64) -> String {
    if number.is_nan() { "nan".into() } else { format!("{number:?}") }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if c.is_control() => format!("\\x{:02x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => f.write_str(&float(*number)),
            Self::Complex(real, imaginary) => write!(f, "complex({}, {})", float(*real), float(*imaginary)),
            Self::Str(text) => f.write_str(&quoted(text)),
            Self::Device(name) => write!(f, "torch.device({})", quoted(name)),
            Self::List(items) => {
                f.write_str("[")?;
                write_list(f, &**items)?;
                f.write_str("]")
            }
            Self::Tuple(items) => {
                f.write_str("(")?;
                write_list(f, &**items)?;
                f.write_str(if items.len() == 1 { ",)" } else { ")" })
            }
            Self::Dict(entries) => {
                f.write_str("{")?;
                write_list(f, entries.iter().map(|(key, value)| format!("{key}: {value}")))?;
                f.write_str("}")
            }
            Self::Enum(member) => write!(f, "{}.{}", member.enumeration, member.name),
            Self::Tensor(tensor) => write!(f, "<{tensor:?}>"),
            Self::Object(_) | Self::Opaque(_) => write!(f, "<{}>", self.type_name()),
        }
    }
}
