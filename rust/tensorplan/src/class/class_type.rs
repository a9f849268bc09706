//! Classes and their slot tables. Attributes sit in dense slots in insertion order; constants are numbered apart and
//! share their names. An edit that is refused changes nothing.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock, RwLock};

use super::methods::Methods;
use super::subtype::check_subtype;
use super::types::Node;
use super::unit::{Hold, Mentions};
use super::{CompilationUnit, Table, Type, Value, read, write};
use crate::error::{Error, Result, bail, ensure, err, listing};

/// What an attribute is to its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AttributeKind {
    /// A tensor that is trained.
    Parameter,
    /// A tensor that is state, and is not trained.
    Buffer,
    /// Anything else, submodules included.
    Regular,
}

impl fmt::Display for AttributeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parameter => "parameter",
            Self::Buffer => "buffer",
            Self::Regular => "regular",
        })
    }
}

/// One row of a class's slot table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attribute {
    /// Its position in the table.
    pub slot: usize,
    /// Its name.
    pub name: Arc<str>,
    /// The type of its values.
    pub ty: Type,
    /// What it is to its module.
    pub kind: AttributeKind,
}

/// What is fixed when a class is defined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassOptions {
    /// Only modules have parameters and buffers.
    pub is_module: bool,
    /// The doc string.
    pub doc: String,
    /// Names that the Python class had, and that could not be given a type.
    pub unresolved_attributes: Vec<String>,
}

/// Identifies one meaning of a class's slot numbers. Adding a slot keeps it; removing or retyping one ends it.
#[derive(Default)]
pub(super) struct Layout {
    /// The edit that ended it.
    pub ended_by: OnceLock<String>,
}

#[derive(Clone)]
pub(super) struct Slot {
    pub ty: Arc<Node>,
    pub kind: AttributeKind,
}

#[derive(Default)]
pub(super) struct Slots {
    pub attributes: Table<Slot>,
    constants: Table<Value>,
    pub layout: Arc<Layout>,
}

impl Slots {
    fn end_layout(&mut self, edit: String) {
        std::mem::take(&mut self.layout).ended_by.get_or_init(|| edit);
    }
}

pub(super) struct Class {
    pub node: Arc<Node>,
    options: ClassOptions,
    pub slots: RwLock<Slots>,
    /// Locked apart, since subtyping reads methods while slots are being edited.
    pub methods: RwLock<Methods>,
    /// A copy is not its unit's, so it holds what it mentions by itself.
    copy_holds: Option<RwLock<Hold>>,
}

impl Class {
    pub fn new(name: &str, options: ClassOptions, unit: &CompilationUnit) -> Self {
        let node = Type::of_class(name.into(), unit).node;
        Self { node, options, slots: RwLock::default(), methods: RwLock::default(), copy_holds: None }
    }
}

/// A class: its attributes, constants, methods, properties and hooks.
///
/// A clone is the same class, and sees its edits. Classes are equal when they have one name in one unit.
#[derive(Clone)]
pub struct ClassType {
    pub(super) unit: CompilationUnit,
    pub(super) class: Arc<Class>,
}

impl ClassType {
    /// An empty class that is not a module, in a unit of its own. See also [`CompilationUnit::define_class`].
    pub fn new(name: &str) -> Result<Self> {
        CompilationUnit::new().define_class(name, ClassOptions::default())
    }

    /// An empty module class, in a unit of its own.
    pub fn module(name: &str) -> Result<Self> {
        CompilationUnit::new().define_class(name, ClassOptions { is_module: true, ..ClassOptions::default() })
    }

    /// The qualified name.
    pub fn name(&self) -> &str {
        &self.class.node.name
    }

    /// Whether this is the class of a module.
    pub fn is_module(&self) -> bool {
        self.class.options.is_module
    }

    /// The doc string.
    pub fn doc(&self) -> &str {
        &self.class.options.doc
    }

    /// Names that the Python class had, and that could not be given a type.
    pub fn unresolved_attributes(&self) -> &[String] {
        &self.class.options.unresolved_attributes
    }

    /// The unit within which its name identifies it.
    pub fn unit(&self) -> &CompilationUnit {
        &self.unit
    }

    /// The type of its instances.
    pub fn as_type(&self) -> Type {
        Type::hold(&self.class.node)
    }

    /// Whether it refuses edits, as a model's classes do. [`copy`](Self::copy) gives one that does not.
    pub fn is_frozen(&self) -> bool {
        !self.is_copy() && self.unit.is_frozen()
    }

    pub(super) fn is_copy(&self) -> bool {
        self.class.copy_holds.is_some()
    }

    pub(super) fn check_editable(&self) -> Result<()> {
        ensure!(!self.is_frozen(), Type, "{self} belongs to a model and is frozen; copy() gives one to edit");
        Ok(())
    }

    /// Keeps alive the units that something about to be stored mentions. It is the last step that can refuse an edit.
    pub(super) fn import(&self, mentions: &Mentions) -> Result<()> {
        let Some(holds) = &self.class.copy_holds else { return self.unit.import(mentions) };
        let mut holds = write(holds);
        let mut fresh = mentions.hold();
        fresh.retain(|unit| !holds.contains(unit));
        holds.extend(fresh);
        Ok(())
    }

    pub(super) fn missing<T>(&self, what: &str, name: &str, table: &Table<T>) -> Error {
        if what == "attribute" && self.unresolved_attributes().iter().any(|unresolved| unresolved == name) {
            return err!(NotFound, "{name:?} is a class attribute of {self} that could not be given a type");
        }
        err!(NotFound, "{self} has no {what} {name:?}; it has {}", listing(table.keys()))
    }

    pub(super) fn no_slot(&self, what: &str, slot: usize, count: usize) -> Error {
        err!(NotFound, "{self} has no {what} in slot {slot}; it has {count}")
    }

    fn check_unused(&self, slots: &Slots, name: &str) -> Result<()> {
        ensure!(!slots.constants.contains_key(name), Type, "{self} already has a constant {name:?}");
        ensure!(!slots.attributes.contains_key(name), Type, "{self} already has an attribute {name:?}");
        Ok(())
    }

    /// The slot for an attribute, if the rules allow it.
    fn admit(&self, name: &str, ty: &Type, kind: AttributeKind) -> Result<Slot> {
        if kind != AttributeKind::Regular {
            ensure!(self.is_module(), Type, "{self} is not a module, so {name:?} cannot be a {kind}");
            let fits = ty.node.is_tensor_like();
            ensure!(fits, Type, "{self}: the {kind} {name:?} must be Tensor, None or a union with Tensor, not {ty}");
        }
        self.import(&ty.node.mentions)?;
        Ok(Slot { ty: Arc::clone(&ty.node), kind })
    }

    fn append(&self, slots: &mut Slots, name: &str, ty: &Type, kind: AttributeKind) -> Result<usize> {
        self.check_editable()?;
        self.check_unused(slots, name)?;
        let slot = self.admit(name, ty, kind)?;
        Ok(slots.attributes.insert_full(name.into(), slot).0)
    }

    /// Appends an attribute, and returns its slot.
    pub fn add_attribute(&self, name: &str, ty: &Type, kind: AttributeKind) -> Result<usize> {
        self.append(&mut write(&self.class.slots), name, ty, kind)
    }

    /// Appends an attribute, or checks that the one of that name has this kind and can hold this type. Returns its slot.
    pub fn add_or_check_attribute(&self, name: &str, ty: &Type, kind: AttributeKind) -> Result<usize> {
        let mut slots = write(&self.class.slots);
        let Some((slot, _, known)) = slots.attributes.get_full(name) else {
            return self.append(&mut slots, name, ty, kind);
        };
        ensure!(known.kind == kind, Type, "{self}.{name} has the kind {}, not {kind}", known.kind);
        check_subtype(&ty.node, &known.ty).map_err(|error| error.at(format_args!("{self}.{name}")))?;
        Ok(slot)
    }

    /// Removes an attribute, which moves later ones down. Objects and paths made before then fail when used.
    pub fn remove_attribute(&self, name: &str) -> Result<()> {
        self.check_editable()?;
        let mut slots = write(&self.class.slots);
        slots.attributes.shift_remove(name).ok_or_else(|| self.missing("attribute", name, &slots.attributes))?;
        slots.end_layout(format!("{self}.{name} was removed"));
        Ok(())
    }

    /// Gives an attribute another type. Objects and paths made before then fail when used.
    pub fn change_attribute_type(&self, name: &str, ty: &Type) -> Result<()> {
        self.check_editable()?;
        let mut slots = write(&self.class.slots);
        let Some(slot) = slots.attributes.get_mut(name) else {
            return Err(self.missing("attribute", name, &slots.attributes));
        };
        if slot.ty != ty.node {
            *slot = self.admit(name, ty, slot.kind)?;
            slots.end_layout(format!("{self}.{name} was given the type {ty}"));
        }
        Ok(())
    }

    /// The number of attributes.
    pub fn attribute_count(&self) -> usize {
        read(&self.class.slots).attributes.len()
    }

    /// The slot of an attribute, in constant time.
    pub fn find_slot(&self, name: &str) -> Option<usize> {
        read(&self.class.slots).attributes.get_index_of(name)
    }

    /// Like [`find_slot`](Self::find_slot), with an error that lists the attributes.
    pub fn slot(&self, name: &str) -> Result<usize> {
        let slots = read(&self.class.slots);
        slots.attributes.get_index_of(name).ok_or_else(|| self.missing("attribute", name, &slots.attributes))
    }

    /// The attribute in a slot, in constant time.
    pub fn attribute(&self, slot: usize) -> Result<Attribute> {
        let attributes = &read(&self.class.slots).attributes;
        let found = attributes.get_index(slot).map(|entry| row((slot, entry)));
        found.ok_or_else(|| self.no_slot("attribute", slot, attributes.len()))
    }

    /// The attribute of that name, in constant time.
    pub fn find_attribute(&self, name: &str) -> Option<Attribute> {
        read(&self.class.slots).attributes.get_full(name).map(|(slot, name, found)| row((slot, (name, found))))
    }

    /// The attributes, in slot order.
    pub fn attributes(&self) -> Vec<Attribute> {
        read(&self.class.slots).attributes.iter().enumerate().map(row).collect()
    }

    /// The types of the attributes, in slot order.
    pub fn contained_types(&self) -> Vec<Type> {
        read(&self.class.slots).attributes.values().map(|slot| Type::hold(&slot.ty)).collect()
    }

    /// Appends a constant, and returns its slot among the constants.
    pub fn add_constant(&self, name: &str, value: Value) -> Result<usize> {
        self.check_editable()?;
        value.check_constant().map_err(|error| error.at(format_args!("{self}.{name}")))?;
        let mut slots = write(&self.class.slots);
        self.check_unused(&slots, name)?;
        Ok(slots.constants.insert_full(name.into(), value).0)
    }

    /// Removes a constant, which moves later ones down.
    pub fn remove_constant(&self, name: &str) -> Result<()> {
        self.check_editable()?;
        let constants = &mut write(&self.class.slots).constants;
        constants.shift_remove(name).map(drop).ok_or_else(|| self.missing("constant", name, constants))
    }

    /// The slot of a constant.
    pub fn find_constant_slot(&self, name: &str) -> Option<usize> {
        read(&self.class.slots).constants.get_index_of(name)
    }

    /// The value of a constant.
    pub fn find_constant(&self, name: &str) -> Option<Value> {
        read(&self.class.slots).constants.get(name).cloned()
    }

    /// The name and value of the constant in a slot.
    pub fn constant(&self, slot: usize) -> Result<(Arc<str>, Value)> {
        let constants = &read(&self.class.slots).constants;
        let found = constants.get_index(slot).map(|(name, value)| (Arc::clone(name), value.clone()));
        found.ok_or_else(|| self.no_slot("constant", slot, constants.len()))
    }

    /// The names and values of the constants, in slot order.
    pub fn constants(&self) -> Vec<(Arc<str>, Value)> {
        read(&self.class.slots).constants.clone().into_iter().collect()
    }

    fn detached(&self, slots: Slots, methods: Methods) -> Self {
        let holds = self.class.copy_holds.as_ref().map(|holds| read(holds).clone()).unwrap_or_default();
        let class = Class {
            node: Arc::clone(&self.class.node),
            options: self.class.options.clone(),
            slots: slots.into(),
            methods: methods.into(),
            copy_holds: Some(holds.into()),
        };
        Self { unit: self.unit.clone(), class: Arc::new(class) }
    }

    /// A copy of everything, to edit. It equals the original, which is still the one that the unit finds by name.
    #[must_use]
    pub fn copy(&self) -> Self {
        let slots = read(&self.class.slots);
        let attributes = slots.attributes.clone();
        let constants = slots.constants.clone();
        self.detached(Slots { attributes, constants, layout: Arc::default() }, read(&self.class.methods).clone())
    }

    /// A copy whose attributes have these subtypes of their types. As in PyTorch, it has the methods too, but not the
    /// constants, static methods, properties or hooks.
    pub fn refine(&self, types: &[Type]) -> Result<Self> {
        self.retyped(types, |old, new| check_subtype(new, old))
    }

    /// Like [`refine`](Self::refine), with supertypes.
    pub fn widen(&self, types: &[Type]) -> Result<Self> {
        self.retyped(types, check_subtype)
    }

    fn retyped(&self, types: &[Type], check: impl Fn(&Arc<Node>, &Arc<Node>) -> Result<()>) -> Result<Self> {
        let attributes = self.attributes();
        if attributes.len() != types.len() {
            bail!(Type, "{self} has {} attributes, but {} types were given", attributes.len(), types.len());
        }
        let copy = self.detached(Slots::default(), read(&self.class.methods).plain());
        for (old, new) in attributes.iter().zip(types) {
            check(&old.ty.node, &new.node).map_err(|error| error.at(format_args!("{self}.{}", old.name)))?;
            copy.add_attribute(&old.name, new, old.kind)?;
        }
        Ok(copy)
    }
}

fn row((slot, (name, found)): (usize, (&Arc<str>, &Slot))) -> Attribute {
    Attribute { slot, name: Arc::clone(name), ty: Type::hold(&found.ty), kind: found.kind }
}

impl PartialEq for ClassType {
    fn eq(&self, other: &Self) -> bool {
        self.class.node == other.class.node
    }
}

impl Eq for ClassType {}

impl Hash for ClassType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.class.node.hash(state);
    }
}

impl fmt::Display for ClassType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for ClassType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |row: &Attribute| match row.kind {
            AttributeKind::Regular => format!("{}: {}", row.name, row.ty),
            kind => format!("{kind} {}: {}", row.name, row.ty),
        };
        let what = if self.is_module() { "module" } else { "class" };
        let rows = self.attributes();
        write!(f, "<{what} {self}({})>", if rows.is_empty() { String::new() } else { listing(rows.iter().map(row)) })
    }
}
