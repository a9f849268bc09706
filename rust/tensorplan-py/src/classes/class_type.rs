//! Classes and compilation units. The text of a type or schema given to a class may name the types of its unit.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tensorplan::ErrorKind;
use tensorplan::class::{self as core, AttributeKind};

use super::types::{Schema, SchemaLike, Type, TypeLike, is_same_type, schemas_by_name, unit_or_new};
use super::values::{from_python, to_python};
use super::{reason, slot_number};
use crate::bridge::{Listed, Raise, hash_of, refusal, usage};

fn attribute_kind(name: &str) -> PyResult<AttributeKind> {
    match name {
        "parameter" => Ok(AttributeKind::Parameter),
        "buffer" => Ok(AttributeKind::Buffer),
        "regular" => Ok(AttributeKind::Regular),
        _ => Err(usage(format!("kind is \"parameter\", \"buffer\" or \"regular\", not {name:?}"))),
    }
}

#[derive(FromPyObject)]
enum NameOrSlot {
    #[pyo3(annotation = "int")]
    Slot(i64),
    #[pyo3(annotation = "str")]
    Name(String),
}

/// One row of a class's slot table.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct Attribute(core::Attribute);

#[pymethods]
impl Attribute {
    #[getter]
    fn slot(&self) -> usize {
        self.0.slot
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn r#type(&self) -> Type {
        Type(self.0.ty.clone())
    }

    /// "parameter", "buffer" or "regular".
    #[getter]
    fn kind(&self) -> String {
        self.0.kind.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Attribute {}: {}, {} in slot {}>", self.0.name, self.0.ty, self.0.kind, self.0.slot)
    }
}

/// A name that is read, and perhaps written, through methods.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct Property(core::Property);

#[pymethods]
impl Property {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn getter(&self) -> Schema {
        Schema(self.0.getter.clone())
    }

    #[getter]
    fn setter(&self) -> Option<Schema> {
        self.0.setter.clone().map(Schema)
    }

    fn __repr__(&self) -> String {
        let access = if self.0.setter.is_some() { "" } else { ", read-only" };
        format!("<Property {}: {}{access}>", self.0.name, self.0.getter.returns())
    }
}

/// The owner of classes, other named types and functions, which it finds by qualified name.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct CompilationUnit(pub core::CompilationUnit);

#[pymethods]
impl CompilationUnit {
    #[new]
    fn new() -> Self {
        Self(core::CompilationUnit::new())
    }

    /// Makes an interface, enum or named tuple known by its name. A class joins through `ClassType(name, unit=)`.
    fn define(&self, r#type: &Type) -> PyResult<()> {
        self.0.define(&r#type.0).raise()
    }

    /// Adds a function under the name of its schema.
    fn define_function(&self, schema: SchemaLike<'_>) -> PyResult<()> {
        self.0.define_function(&schema.within(&self.0)?).raise()
    }

    fn find_class(&self, name: &str) -> Option<ClassType> {
        self.0.find_class(name).map(ClassType)
    }

    fn find_type(&self, name: &str) -> Option<Type> {
        self.0.find_type(name).map(Type)
    }

    fn find_function(&self, name: &str) -> Option<Schema> {
        self.0.find_function(name).map(Schema)
    }

    /// The classes, by name.
    #[getter]
    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.classes().into_iter().map(|class| (class.to_string(), ClassType(class))).into_py_dict(py)
    }

    /// The classes, interfaces, enums and named tuples, by name.
    #[getter]
    fn types<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.types().into_iter().map(|ty| (ty.to_string(), Type(ty))).into_py_dict(py)
    }

    /// The functions, by name.
    #[getter]
    fn functions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        schemas_by_name(py, self.0.functions())
    }

    #[getter]
    fn is_frozen(&self) -> bool {
        self.0.is_frozen()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A class: attributes in dense slots, constants, methods, properties and hooks.
///
/// Classes are equal when they have one name in one unit. Without `unit`, a class gets a unit of its own.
#[pyclass(frozen, module = "tensorplan")]
pub struct ClassType(pub core::ClassType);

impl ClassType {
    fn types(&self, types: &[TypeLike<'_>]) -> PyResult<Vec<core::Type>> {
        types.iter().map(|ty| ty.within(self.0.unit())).collect()
    }
}

#[pymethods]
impl ClassType {
    #[new]
    #[pyo3(signature = (name, *, is_module = false, doc = "", unresolved_attributes = None, unit = None))]
    fn new(
        name: &str,
        is_module: bool,
        doc: &str,
        unresolved_attributes: Option<Listed<String>>,
        unit: Option<&CompilationUnit>,
    ) -> PyResult<Self> {
        let mut options = core::ClassOptions::default();
        options.is_module = is_module;
        options.doc = doc.into();
        options.unresolved_attributes = unresolved_attributes.map_or(Vec::new(), |names| names.0);
        unit_or_new(unit).define_class(name, options).raise().map(Self)
    }

    /// The qualified name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn is_module(&self) -> bool {
        self.0.is_module()
    }

    /// Whether it refuses edits, as a model's classes do. `copy()` gives one that does not.
    #[getter]
    fn is_frozen(&self) -> bool {
        self.0.is_frozen()
    }

    #[getter]
    fn doc(&self) -> &str {
        self.0.doc()
    }

    /// Names that the Python class had, and that could not be given a type.
    #[getter]
    fn unresolved_attributes(&self) -> Vec<String> {
        self.0.unresolved_attributes().to_vec()
    }

    #[getter]
    fn unit(&self) -> CompilationUnit {
        CompilationUnit(self.0.unit().clone())
    }

    /// Appends an attribute, and returns its slot.
    #[pyo3(signature = (name, r#type, kind = "regular"))]
    fn add_attribute(&self, name: &str, r#type: TypeLike<'_>, kind: &str) -> PyResult<usize> {
        self.0.add_attribute(name, &r#type.within(self.0.unit())?, attribute_kind(kind)?).raise()
    }

    /// Appends an attribute, or checks that the one of that name has this kind and can hold this type.
    #[pyo3(signature = (name, r#type, kind = "regular"))]
    fn add_or_check_attribute(&self, name: &str, r#type: TypeLike<'_>, kind: &str) -> PyResult<usize> {
        self.0.add_or_check_attribute(name, &r#type.within(self.0.unit())?, attribute_kind(kind)?).raise()
    }

    /// Removes an attribute, which moves later ones down. Objects and paths made before then fail when used.
    fn remove_attribute(&self, name: &str) -> PyResult<()> {
        self.0.remove_attribute(name).raise()
    }

    /// Gives an attribute another type. Objects and paths made before then fail when used.
    fn change_attribute_type(&self, name: &str, r#type: TypeLike<'_>) -> PyResult<()> {
        self.0.change_attribute_type(name, &r#type.within(self.0.unit())?).raise()
    }

    /// The slot of an attribute, in constant time.
    fn slot(&self, name: &str) -> PyResult<usize> {
        self.0.slot(name).raise()
    }

    fn find_slot(&self, name: &str) -> Option<usize> {
        self.0.find_slot(name)
    }

    fn find_attribute(&self, name: &str) -> Option<Attribute> {
        self.0.find_attribute(name).map(Attribute)
    }

    /// The attributes, in slot order.
    #[getter]
    fn attributes(&self) -> Vec<Attribute> {
        self.0.attributes().into_iter().map(Attribute).collect()
    }

    /// The types of the attributes, in slot order.
    #[getter]
    fn contained_types(&self) -> Vec<Type> {
        self.0.contained_types().into_iter().map(Type).collect()
    }

    /// Appends a constant, and returns its slot among the constants.
    fn add_constant(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<usize> {
        self.0.add_constant(name, from_python(value)?).raise()
    }

    fn remove_constant(&self, name: &str) -> PyResult<()> {
        self.0.remove_constant(name).raise()
    }

    fn find_constant_slot(&self, name: &str) -> Option<usize> {
        self.0.find_constant_slot(name)
    }

    /// The value of a constant, by name or slot.
    fn constant<'py>(&self, py: Python<'py>, key: NameOrSlot) -> PyResult<Bound<'py, PyAny>> {
        let value = match key {
            NameOrSlot::Slot(slot) => self.0.constant(slot_number(slot)?).raise()?.1,
            NameOrSlot::Name(name) => {
                let missing = || refusal(ErrorKind::NotFound, format!("{} has no constant {name:?}", self.0));
                self.0.find_constant(&name).ok_or_else(missing)?
            }
        };
        to_python(py, &value)
    }

    /// The constants by name, in slot order.
    #[getter]
    fn constants<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let constants = PyDict::new(py);
        self.0.constants().iter().try_for_each(|(name, value)| constants.set_item(&**name, to_python(py, value)?))?;
        Ok(constants)
    }

    fn add_method(&self, schema: SchemaLike<'_>) -> PyResult<()> {
        self.0.add_method(&schema.within(self.0.unit())?).raise()
    }

    fn add_static_method(&self, schema: SchemaLike<'_>) -> PyResult<()> {
        self.0.add_static_method(&schema.within(self.0.unit())?).raise()
    }

    /// Removes a method or, if there is none of that name, a static method. `forward` stays while it has hooks.
    fn remove_method(&self, name: &str) -> PyResult<()> {
        self.0.remove_method(name).raise()
    }

    #[pyo3(signature = (name, getter, setter = None))]
    fn add_property(&self, name: &str, getter: SchemaLike<'_>, setter: Option<SchemaLike<'_>>) -> PyResult<()> {
        let setter = setter.map(|setter| setter.within(self.0.unit())).transpose()?;
        self.0.add_property(name, &getter.within(self.0.unit())?, setter.as_ref()).raise()
    }

    /// Adds a hook that takes forward's arguments as one tuple, and returns None or what replaces them.
    fn add_forward_pre_hook(&self, schema: SchemaLike<'_>) -> PyResult<()> {
        self.0.add_forward_pre_hook(&schema.within(self.0.unit())?).raise()
    }

    /// Adds a hook that takes forward's arguments as one tuple, then the result of the hook before it or of forward.
    fn add_forward_hook(&self, schema: SchemaLike<'_>) -> PyResult<()> {
        self.0.add_forward_hook(&schema.within(self.0.unit())?).raise()
    }

    fn find_method(&self, name: &str) -> Option<Schema> {
        self.0.find_method(name).map(Schema)
    }

    fn find_static_method(&self, name: &str) -> Option<Schema> {
        self.0.find_static_method(name).map(Schema)
    }

    fn find_property(&self, name: &str) -> Option<Property> {
        self.0.find_property(name).map(Property)
    }

    fn find_forward_pre_hook(&self, name: &str) -> Option<Schema> {
        self.0.find_forward_pre_hook(name).map(Schema)
    }

    fn find_forward_hook(&self, name: &str) -> Option<Schema> {
        self.0.find_forward_hook(name).map(Schema)
    }

    #[getter]
    fn methods<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        schemas_by_name(py, self.0.methods())
    }

    #[getter]
    fn static_methods<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        schemas_by_name(py, self.0.static_methods())
    }

    #[getter]
    fn properties<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.properties().into_iter().map(|found| (found.name.to_string(), Property(found))).into_py_dict(py)
    }

    /// The pre-hooks, in the order that they run.
    #[getter]
    fn forward_pre_hooks(&self) -> Vec<Schema> {
        self.0.forward_pre_hooks().into_iter().map(Schema).collect()
    }

    /// The hooks, in the order that they run.
    #[getter]
    fn forward_hooks(&self) -> Vec<Schema> {
        self.0.forward_hooks().into_iter().map(Schema).collect()
    }

    /// A copy of everything, to edit. It equals the original, which is still the one that the unit finds by name.
    fn copy(&self) -> Self {
        Self(self.0.copy())
    }

    /// A copy whose attributes have these subtypes of their types. It has the methods too, but not the constants,
    /// static methods, properties or hooks.
    fn refine(&self, types: Listed<TypeLike<'_>>) -> PyResult<Self> {
        self.0.refine(&self.types(&types.0)?).raise().map(Self)
    }

    /// Like `refine`, with supertypes.
    fn widen(&self, types: Listed<TypeLike<'_>>) -> PyResult<Self> {
        self.0.widen(&self.types(&types.0)?).raise().map(Self)
    }

    /// Whether instances of this class can stand where `other` is expected.
    fn is_subtype_of(&self, other: TypeLike<'_>) -> PyResult<bool> {
        Ok(self.why_not_subtype_of(other)?.is_none())
    }

    /// Why this is not a subtype of `other`, or None if it is one.
    fn why_not_subtype_of(&self, other: TypeLike<'_>) -> PyResult<Option<String>> {
        reason(self.0.check_subtype_of(&other.within(self.0.unit())?))
    }

    /// The attribute with that name or in that slot.
    fn __getitem__(&self, key: NameOrSlot) -> PyResult<Attribute> {
        let slot = match key {
            NameOrSlot::Slot(slot) => slot_number(slot)?,
            NameOrSlot::Name(name) => self.slot(&name)?,
        };
        self.0.attribute(slot).raise().map(Attribute)
    }

    fn __contains__(&self, name: &str) -> bool {
        self.0.find_slot(name).is_some()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyIterator>> {
        self.attributes().into_pyobject(py)?.try_iter()
    }

    fn __len__(&self) -> usize {
        self.0.attribute_count()
    }

    /// A class without attributes is still a class that was found.
    fn __bool__(&self) -> bool {
        true
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        is_same_type(&self.0.as_type(), other)
    }

    fn __hash__(&self) -> u64 {
        hash_of(&self.0.as_type())
    }

    fn __str__(&self) -> &str {
        self.0.name()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
