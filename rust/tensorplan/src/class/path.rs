//! Dotted paths through objects and their containers. A resolved path remembers the layout of each object on its way,
//! so it reads the attribute that it was resolved to, or fails.

use std::fmt;
use std::sync::Arc;

use super::class_type::Layout;
use super::{Object, Value};
use crate::error::{Error, Result, bail, err};

#[derive(Clone)]
enum Step {
    Slot(Arc<Layout>, usize),
    Item(Box<str>),
}

/// A dotted path, resolved to slots by [`Object::resolve`]. It serves every object with the same classes along the way.
#[derive(Clone)]
pub struct SlotPath {
    text: Box<str>,
    steps: Vec<Step>,
}

fn item(container: &Value, key: &str) -> Result<Value> {
    let found = match container {
        Value::List(items) | Value::Tuple(items) => key.parse().ok().and_then(|at: usize| items.get(at)),
        Value::Dict(entries) => {
            let matches = |known: &Value| match known {
                Value::Str(known) => **known == *key,
                Value::Int(known) => key.parse() == Ok(*known),
                _ => false,
            };
            entries.iter().find(|entry| matches(&entry.0)).map(|entry| &entry.1)
        }
        _ => None,
    };
    found.cloned().ok_or_else(|| no_item(container, key))
}

fn no_item(value: &Value, key: &str) -> Error {
    err!(NotFound, "{} has no item {key:?}", value.type_name())
}

impl Step {
    fn to(from: &Value, name: &str) -> Result<Self> {
        match from {
            Value::Object(object) => Ok(Self::Slot(Arc::clone(object.layout()), object.slot(name)?)),
            _ => item(from, name).map(|_| Self::Item(name.into())),
        }
    }

    fn take(&self, from: &Value) -> Result<Value> {
        match self {
            Self::Slot(layout, slot) => Self::owner(layout, from)?.get_slot(*slot),
            Self::Item(key) => item(from, key),
        }
    }

    fn owner<'a>(layout: &Arc<Layout>, value: &'a Value) -> Result<&'a Object> {
        if let Some(edit) = layout.ended_by.get() {
            bail!(Type, "the path is out of date: {edit} after it was resolved");
        }
        let object = value.as_object().filter(|object| Arc::ptr_eq(object.layout(), layout));
        object.ok_or_else(|| err!(Type, "the path was resolved for another layout than this {}'s", value.type_name()))
    }
}

impl SlotPath {
    /// The slot in each object along the way. Items of containers have none.
    pub fn slots(&self) -> Vec<usize> {
        self.steps.iter().filter_map(|step| if let Step::Slot(_, slot) = step { Some(*slot) } else { None }).collect()
    }

    fn follow(steps: &[Step], root: &Object) -> Result<Value> {
        steps.iter().try_fold(Value::Object(root.clone()), |value, step| step.take(&value))
    }

    /// The value at this path below `root`, without looking up the name of any attribute.
    pub fn get(&self, root: &Object) -> Result<Value> {
        Self::follow(&self.steps, root).map_err(|error| error.at(self))
    }

    /// Sets the attribute at this path below `root`.
    pub fn set(&self, root: &Object, value: Value) -> Result<()> {
        match self.steps.split_last() {
            Some((Step::Slot(layout, slot), [])) if Arc::ptr_eq(layout, root.layout()) => root.set_slot(*slot, value),
            Some((Step::Slot(layout, slot), way)) => {
                Self::follow(way, root).and_then(|owner| Step::owner(layout, &owner)?.set_slot(*slot, value))
            }
            _ => bail!(Type, "{self} is not an attribute, and containers are replaced whole"),
        }
    }
}

impl Object {
    /// The value at a dotted path such as `layers.0.weight`. Lists, tuples and dicts are entered by index or key.
    pub fn lookup(&self, path: &str) -> Result<Value> {
        self.resolve(path)?.get(self)
    }

    /// Resolves a dotted path once, for repeated access. The empty path is the object itself.
    pub fn resolve(&self, path: &str) -> Result<SlotPath> {
        self.check_current()?;
        let mut steps = Vec::new();
        let mut here = Value::Object(self.clone());
        let mut left = path;
        let mut blocked = None;
        while let Some((name, rest)) = left.split_once('.') {
            match Step::to(&here, name).and_then(|step| Ok((step.take(&here)?, step))) {
                Ok((next @ (Value::Object(_) | Value::List(_) | Value::Tuple(_) | Value::Dict(_)), step)) => {
                    steps.push(step);
                    (here, left) = (next, rest);
                }
                // What is left may yet be one name with dots in it.
                dead_end => {
                    blocked = Some(dead_end.map_or_else(|error| error, |(leaf, _)| no_item(&leaf, rest)));
                    break;
                }
            }
        }
        if !path.is_empty() {
            let place = |error: Error| if path.contains('.') { error.at(path) } else { error };
            steps.push(Step::to(&here, left).map_err(|error| place(blocked.unwrap_or(error)))?);
        }
        Ok(SlotPath { text: path.into(), steps })
    }
}

impl fmt::Display for SlotPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for SlotPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<SlotPath {}: slots {:?}>", self.text, self.slots())
    }
}
