//! Instances of classes. A slot holds a value of its type or none yet, no object contains itself, and an object whose
//! class has since lost or retyped a slot fails rather than read another.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, RwLock};

use super::class_type::{Layout, Slots};
use super::subtype::Judge;
use super::{Attribute, AttributeKind, ClassType, Value, read, write};
use crate::error::{Result, bail, ensure, err};
use crate::ir::{Weight, WeightKind, Weights};

struct Instance {
    class: ClassType,
    layout: Arc<Layout>,
    /// Shorter than the slot table until the last slot is set.
    values: RwLock<Vec<Option<Value>>>,
    is_frozen: bool,
}

impl Drop for Instance {
    /// A long chain of objects must not unwind on the stack.
    fn drop(&mut self) {
        let held = |instance: &Self| -> Vec<Object> {
            std::mem::take(&mut *write(&instance.values)).iter().flatten().flat_map(Value::objects).collect()
        };
        let mut pending = held(self);
        while let Some(Object(instance)) = pending.pop() {
            pending.extend(Arc::into_inner(instance).as_ref().map(held).unwrap_or_default());
        }
    }
}

/// An instance of a [`ClassType`], which holds values by slot and checks their types.
///
/// A clone is the same object, and only the same object is equal to it.
#[derive(Clone)]
pub struct Object(Arc<Instance>);

/// Makes a model's frozen objects from the leaves up, within one budget for checking their types.
pub(crate) struct Assembler(Judge);

impl Assembler {
    pub fn new() -> Self {
        Self(Judge::for_file())
    }

    pub fn object(&mut self, class: &ClassType, values: Vec<Option<Value>>) -> Result<Object> {
        let slots = read(&class.class.slots);
        for ((name, slot), value) in slots.attributes.iter().zip(&values) {
            let checked = value.as_ref().map_or(Ok(()), |value| self.0.check_value(value, &slot.ty));
            checked.map_err(|error| error.at(format_args!("{class}.{name}")))?;
        }
        Ok(Object::assemble(class, &slots.layout, values, true))
    }
}

impl Object {
    /// An object whose slots have no values yet.
    pub fn new(class: &ClassType) -> Self {
        Self::assemble(class, &read(&class.class.slots).layout, Vec::new(), false)
    }

    fn assemble(class: &ClassType, layout: &Arc<Layout>, values: Vec<Option<Value>>, is_frozen: bool) -> Self {
        Self(Arc::new(Instance { class: class.clone(), layout: Arc::clone(layout), values: values.into(), is_frozen }))
    }

    /// Its class.
    pub fn class(&self) -> &ClassType {
        &self.0.class
    }

    /// Whether it refuses edits, as a model's objects do. [`copy`](Self::copy) gives one that does not.
    pub fn is_frozen(&self) -> bool {
        self.0.is_frozen
    }

    pub(super) fn layout(&self) -> &Arc<Layout> {
        &self.0.layout
    }

    pub(super) fn check_current(&self) -> Result<()> {
        match self.0.layout.ended_by.get() {
            Some(edit) => bail!(Type, "this object is out of date: {edit} after it was made"),
            None => Ok(()),
        }
    }

    /// Asks the slot table something while it is certain to describe this object.
    fn with_slots<T>(&self, ask: impl FnOnce(&Slots) -> T) -> Result<T> {
        let slots = read(&self.class().class.slots);
        self.check_current()?;
        Ok(ask(&slots))
    }

    pub(super) fn slot(&self, name: &str) -> Result<usize> {
        self.with_slots(|Slots { attributes, .. }| {
            attributes.get_index_of(name).ok_or_else(|| self.class().missing("attribute", name, attributes))
        })?
    }

    /// The value of an attribute. For a dotted path, see [`lookup`](Self::lookup).
    pub fn get(&self, name: &str) -> Result<Value> {
        self.get_slot(self.slot(name)?)
    }

    fn peek(&self, slot: usize) -> Option<Value> {
        read(&self.0.values).get(slot)?.clone()
    }

    /// The value in a slot.
    pub fn get_slot(&self, slot: usize) -> Result<Value> {
        self.check_current()?;
        if let Some(value) = self.peek(slot) {
            return Ok(value);
        }
        let class = self.class();
        let name = self.class().attribute(slot)?.name;
        let why = if self.is_frozen() { "that can be read without running the model's code" } else { "yet" };
        Err(err!(NotFound, "{class}.{name} has no value {why}"))
    }

    /// Sets an attribute to a value of its type.
    pub fn set(&self, name: &str, value: Value) -> Result<()> {
        self.set_slot(self.slot(name)?, value)
    }

    /// Sets a slot to a value of its type.
    pub fn set_slot(&self, slot: usize, value: Value) -> Result<()> {
        let class = self.class();
        ensure!(!self.is_frozen(), Type, "this {class} belongs to a model and is frozen; copy() gives one to edit");
        let attribute = class.attribute(slot);
        self.check_current()?;
        let Attribute { name, ty, .. } = attribute?;
        ty.check_value(&value).map_err(|error| error.at(format_args!("{class}.{name}")))?;
        // An object that nothing else holds is inside nothing.
        let circular = Arc::strong_count(&self.0) > 1 && Self::below(value.objects()).contains(self);
        ensure!(!circular, Type, "{class}.{name}: an object cannot contain itself");
        let mut values = write(&self.0.values);
        if values.len() <= slot {
            values.resize(slot + 1, None);
        }
        values[slot] = Some(value);
        Ok(())
    }

    /// `roots` and all the objects inside them, once each, and each after those inside it.
    fn below(roots: Vec<Self>) -> Vec<Self> {
        let mut pending: Vec<_> = roots.into_iter().map(|root| (root, false)).collect();
        let mut done = Vec::new();
        let mut seen = HashSet::new();
        while let Some((object, opened)) = pending.pop() {
            if opened {
                done.push(object);
            } else if seen.insert(Arc::as_ptr(&object.0)) {
                pending.push((object.clone(), true));
                let values = read(&object.0.values);
                pending.extend(values.iter().flatten().flat_map(Value::objects).map(|inner| (inner, false)));
            }
        }
        done
    }

    /// A copy to edit, of this object and all those inside it. They share the originals' classes and tensors.
    #[must_use]
    pub fn copy(&self) -> Self {
        let mut copies = HashMap::new();
        let mut last = self.clone();
        for object in &Self::below(vec![self.clone()]) {
            let values = read(&object.0.values).iter().map(|value| Some(replaced(value.as_ref()?, &copies))).collect();
            last = Self::assemble(object.class(), object.layout(), values, false);
            copies.insert(Arc::as_ptr(&object.0), last.clone());
        }
        last
    }

    /// The attributes that have values, with them, in slot order.
    pub fn items(&self) -> Result<Vec<(Attribute, Value)>> {
        let attributes = self.class().attributes();
        self.check_current()?;
        let values = read(&self.0.values);
        Ok(attributes.into_iter().zip(values.iter()).filter_map(|(row, value)| Some((row, value.clone()?))).collect())
    }

    /// The submodules that are attributes of this object, by name.
    pub fn children(&self) -> Result<Vec<(Arc<str>, Self)>> {
        let child = |(row, value): (Attribute, Value)| match value {
            Value::Object(object) if object.class().is_module() => Some((row.name, object)),
            _ => None,
        };
        Ok(self.items()?.into_iter().filter_map(child).collect())
    }

    /// This object, with an empty path, and every submodule below it, by dotted path, parents first.
    pub fn modules(&self) -> Result<Vec<(String, Self)>> {
        let mut found = Vec::new();
        let mut pending = vec![(String::new(), self.clone())];
        while let Some((path, module)) = pending.pop() {
            pending.extend(module.children()?.into_iter().rev().map(|(name, child)| (join(&path, &name), child)));
            found.push((path, module));
        }
        Ok(found)
    }

    /// The parameters that are tensors, by dotted path, with those of submodules if `recurse`. A tied one is listed
    /// under each of its names.
    pub fn parameters(&self, recurse: bool) -> Result<Weights> {
        self.weights(Some(AttributeKind::Parameter), recurse)
    }

    /// Like [`parameters`](Self::parameters), for buffers.
    pub fn buffers(&self, recurse: bool) -> Result<Weights> {
        self.weights(Some(AttributeKind::Buffer), recurse)
    }

    /// Like [`parameters`](Self::parameters), for tensor attributes of every kind.
    pub fn tensors(&self, recurse: bool) -> Result<Weights> {
        self.weights(None, recurse)
    }

    fn weights(&self, wanted: Option<AttributeKind>, recurse: bool) -> Result<Weights> {
        let mut found = Vec::new();
        for (path, module) in if recurse { self.modules()? } else { vec![(String::new(), self.clone())] } {
            for (row, value) in
                module.items()?.into_iter().filter(|(row, _)| wanted.is_none_or(|kind| kind == row.kind))
            {
                let kind = match row.kind {
                    AttributeKind::Parameter => WeightKind::Parameter,
                    AttributeKind::Buffer => WeightKind::Buffer,
                    AttributeKind::Regular => WeightKind::Constant,
                };
                if let Value::Tensor(tensor) = value {
                    found.push((join(&path, &row.name).into(), Weight { kind, tensor }));
                }
            }
        }
        Ok(found.into_iter().collect())
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

fn replaced(value: &Value, copies: &HashMap<*const Instance, Object>) -> Value {
    let each = |value| replaced(value, copies);
    match value {
        Value::Object(object) => Value::Object(copies.get(&Arc::as_ptr(&object.0)).unwrap_or(object).clone()),
        Value::List(items) => Value::List(items.iter().map(each).collect()),
        Value::Tuple(items) => Value::Tuple(items.iter().map(each).collect()),
        Value::Dict(entries) => Value::Dict(entries.iter().map(|(key, value)| (each(key), each(value))).collect()),
        _ => value.clone(),
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.with_slots(|slots| crate::error::listing(slots.attributes.keys())) {
            Ok(names) => write!(f, "<{} object with attributes: {names}>", self.class()),
            Err(_) => write!(f, "<{} object, out of date>", self.class()),
        }
    }
}
