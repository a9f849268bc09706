//! JSON that is parsed one level at a time, so that what a change does not concern stays the file's own text.

use std::io;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::format::pt2::schema::parse;

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Json<'a> {
    Raw(&'a RawValue),
    New(Value),
    List(Vec<Json<'a>>),
    Object(Object<'a>),
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self::Raw(raw)
    }
}

impl From<Value> for Json<'_> {
    fn from(value: Value) -> Self {
        Self::New(value)
    }
}

impl<'a> From<Vec<Json<'a>>> for Json<'a> {
    fn from(items: Vec<Json<'a>>) -> Self {
        Self::List(items)
    }
}

impl<'a> From<Object<'a>> for Json<'a> {
    fn from(object: Object<'a>) -> Self {
        Self::Object(object)
    }
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Object<'a>(Box<IndexMap<String, Json<'a>>>);

impl<'a> Object<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let fields: IndexMap<String, &RawValue> = parse(text)?;
        Ok(Self(Box::new(fields.into_iter().map(|(key, raw)| (key, raw.into())).collect())))
    }

    /// An object of the file, or else an empty one.
    pub(super) fn of(raw: Option<&'a RawValue>) -> Result<Self> {
        raw.filter(|raw| raw.get() != "null").map_or_else(|| Ok(Self::default()), |raw| Self::parse(raw.get()))
    }

    /// A field that is still as the file has it.
    pub(super) fn raw(&self, key: &str) -> Option<&'a RawValue> {
        if let Some(Json::Raw(raw)) = self.0.get(key) { Some(raw) } else { None }
    }

    /// All such fields.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.keys().filter_map(|key| Some((&**key, self.raw(key)?)))
    }

    pub(super) fn object(&self, key: &str) -> Result<Self> {
        Self::of(self.raw(key))
    }

    pub(super) fn list(&self, key: &str) -> Result<Vec<&'a RawValue>> {
        Ok(self.get(key)?.unwrap_or_default())
    }

    pub(super) fn get<T: serde::Deserialize<'a>>(&self, key: &str) -> Result<Option<T>> {
        self.raw(key).map_or(Ok(None), |raw| parse(raw.get()))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<Json<'a>>) {
        self.0.insert(key.into(), value.into());
    }

    pub(super) fn with(mut self, key: &str, value: impl Into<Json<'a>>) -> Self {
        self.set(key, value);
        self
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    /// Writes it with Python's spacing, which the reader is fastest on.
    pub(super) fn write(&self, to: impl io::Write) -> io::Result<()> {
        let mut buffered = io::BufWriter::with_capacity(1 << 16, to);
        self.serialize(&mut serde_json::Serializer::with_formatter(&mut buffered, Spaced))?;
        buffered.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    }
}

struct Spaced;

impl serde_json::ser::Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        if first { Ok(()) } else { to.write_all(b", ") }
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(to, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, to: &mut W) -> io::Result<()> {
        to.write_all(b": ")
    }
}

/// Calls `edit` on each name of a graph's value in an argument or a signature.
pub(super) fn edit_names(value: &mut Value, edit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_names(item, edit)),
        Value::Object(fields) => {
            for (key, item) in fields.iter_mut().filter(|(key, _)| *key != "constant_input") {
                match item {
                    Value::String(name) if matches!(&**key, "name" | "as_name" | "user_input_name") => edit(name),
                    _ => edit_names(item, edit),
                }
            }
        }
        _ => {}
    }
}

/// A float as PyTorch writes it: an infinity or NaN as a string.
pub(super) fn float(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().replace("inf", "Infinity").into() }
}
