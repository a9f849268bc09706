//! Types and schemas. Wherever Python passes one, its text will do.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tensorplan::class::{self as core, TypeKind, Value};

use super::class_type::{ClassType, CompilationUnit};
use super::reason;
use super::values::{EnumMember, from_python, to_python};
use crate::bridge::{Listed, Raise, hash_of};

#[derive(FromPyObject)]
pub enum TypeLike<'py> {
    Type(Bound<'py, Type>),
    ClassType(Bound<'py, ClassType>),
    #[pyo3(annotation = "str")]
    Text(String),
}

impl TypeLike<'_> {
    /// Text may name the types of `unit`.
    pub fn within(&self, unit: &core::CompilationUnit) -> PyResult<core::Type> {
        match self {
            Self::Type(ty) => Ok(ty.get().0.clone()),
            Self::ClassType(class) => Ok(class.get().0.as_type()),
            Self::Text(text) => unit.parse_type(text).raise(),
        }
    }

    fn alone(&self) -> PyResult<core::Type> {
        self.within(&core::CompilationUnit::new())
    }
}

#[derive(FromPyObject)]
pub enum SchemaLike<'py> {
    Schema(Bound<'py, Schema>),
    #[pyo3(annotation = "str")]
    Text(String),
}

impl SchemaLike<'_> {
    pub fn within(&self, unit: &core::CompilationUnit) -> PyResult<core::Schema> {
        match self {
            Self::Schema(schema) => Ok(schema.get().0.clone()),
            Self::Text(text) => unit.parse_schema(text).raise(),
        }
    }
}

pub fn unit_or_new(unit: Option<&CompilationUnit>) -> core::CompilationUnit {
    unit.map(|unit| unit.0.clone()).unwrap_or_default()
}

/// A class equals the type of its instances.
pub fn is_same_type(ty: &core::Type, other: &Bound<'_, PyAny>) -> bool {
    other.cast::<Type>().is_ok_and(|other| other.get().0 == *ty)
        || other.cast::<ClassType>().is_ok_and(|other| other.get().0.as_type() == *ty)
}

pub fn schemas_by_name(py: Python<'_>, schemas: Vec<core::Schema>) -> PyResult<Bound<'_, PyDict>> {
    schemas.into_iter().map(|schema| (schema.name().to_owned(), Schema(schema))).into_py_dict(py)
}

fn all_alone(types: &[TypeLike<'_>]) -> PyResult<Vec<core::Type>> {
    types.iter().map(TypeLike::alone).collect()
}

fn pairs<'py, T>(
    dict: &Bound<'py, PyDict>,
    convert: impl Fn(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<(Vec<String>, Vec<T>)> {
    dict.copy()?.iter().map(|(name, item)| Ok((name.extract::<String>()?, convert(&item)?))).collect()
}

/// The type of an attribute, argument or result: `Type("Dict[str, Optional[Tensor]]")`.
#[pyclass(frozen, module = "tensorplan")]
pub struct Type(pub core::Type);

#[pymethods]
impl Type {
    #[new]
    #[pyo3(signature = (annotation, unit = None))]
    fn new(annotation: TypeLike<'_>, unit: Option<&CompilationUnit>) -> PyResult<Self> {
        annotation.within(&unit_or_new(unit)).map(Self)
    }

    /// `Optional[inner]`.
    #[staticmethod]
    fn optional(inner: TypeLike<'_>) -> PyResult<Self> {
        core::Type::optional(&inner.alone()?).raise().map(Self)
    }

    /// `Union[*members]`, flattened and without repeats.
    #[staticmethod]
    #[pyo3(signature = (*members))]
    fn union(members: Vec<TypeLike<'_>>) -> PyResult<Self> {
        core::Type::union(&all_alone(&members)?).raise().map(Self)
    }

    /// `List[item]`.
    #[staticmethod]
    fn list_of(item: TypeLike<'_>) -> PyResult<Self> {
        core::Type::list(&item.alone()?).raise().map(Self)
    }

    /// `Dict[key, value]`.
    #[staticmethod]
    fn dict_of(key: TypeLike<'_>, value: TypeLike<'_>) -> PyResult<Self> {
        core::Type::dict(&key.alone()?, &value.alone()?).raise().map(Self)
    }

    /// `Tuple[*items]`.
    #[staticmethod]
    #[pyo3(signature = (*items))]
    fn tuple_of(items: Vec<TypeLike<'_>>) -> PyResult<Self> {
        core::Type::tuple(&all_alone(&items)?).raise().map(Self)
    }

    /// A tuple whose items have names.
    #[staticmethod]
    fn named_tuple(name: &str, fields: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (names, types) = pairs(fields, |ty| ty.extract::<TypeLike>()?.alone())?;
        core::Type::named_tuple(name, &names.iter().map(String::as_str).zip(types).collect::<Vec<_>>())
            .raise()
            .map(Self)
    }

    /// An enum whose values are all ints, all floats or all strings.
    #[staticmethod]
    #[pyo3(name = "enum")]
    fn enumeration(name: &str, members: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (names, values) = pairs(members, from_python)?;
        let members: Vec<_> = names.iter().map(String::as_str).zip(values).collect();
        core::Type::enumeration(name, &members).raise().map(Self)
    }

    /// An interface. Any class with these methods is a subtype, though of a module interface only modules are.
    #[staticmethod]
    #[pyo3(signature = (name, methods, *, is_module = false))]
    fn interface(name: &str, methods: Listed<SchemaLike<'_>>, is_module: bool) -> PyResult<Self> {
        let unit = core::CompilationUnit::new();
        let methods = methods.0.iter().map(|method| method.within(&unit)).collect::<PyResult<Vec<_>>>()?;
        core::Type::interface(name, &methods, is_module).raise().map(Self)
    }

    /// The outermost form, such as "Tensor", "Optional", "NamedTuple" or "Class".
    #[getter]
    fn kind(&self) -> String {
        format!("{:?}", self.0.kind())
    }

    /// The qualified name of a class, interface, enum, named tuple or opaque type.
    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// The members of a union, the items of a list or tuple, a dict's key and value, or the type of an enum's values.
    #[getter]
    fn arguments(&self) -> Vec<Self> {
        self.0.arguments().into_iter().map(Self).collect()
    }

    /// The items of a named tuple, by name.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.field_names().iter().map(|name| &**name).zip(self.arguments()).into_py_dict(py)
    }

    /// The members of an enum, by name.
    #[getter]
    fn members<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.members().map(|member| (member.name().to_owned(), EnumMember(member.into()))).into_py_dict(py)
    }

    /// The methods of an interface, by name.
    #[getter]
    fn methods<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        schemas_by_name(py, self.0.methods())
    }

    /// Whether this is a module class or a module interface.
    #[getter]
    fn is_module(&self) -> bool {
        self.0.is_module()
    }

    /// The class that this type names, if it names one.
    fn as_class(&self) -> Option<ClassType> {
        self.0.as_class().map(ClassType)
    }

    /// Whether every value of this type can stand where `other` is expected.
    fn is_subtype_of(&self, other: TypeLike<'_>) -> PyResult<bool> {
        Ok(self.why_not_subtype_of(other)?.is_none())
    }

    /// Why this is not a subtype of `other`, or None if it is one.
    fn why_not_subtype_of(&self, other: TypeLike<'_>) -> PyResult<Option<String>> {
        reason(self.0.check_subtype_of(&other.alone()?))
    }

    /// Whether a slot of this type can hold `value`.
    fn accepts(&self, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(reason(self.0.check_value(&from_python(value)?))?.is_none())
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        is_same_type(&self.0, other)
    }

    fn __hash__(&self) -> u64 {
        hash_of(&self.0)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        match self.0.kind() {
            TypeKind::Class | TypeKind::Interface | TypeKind::Enum | TypeKind::NamedTuple | TypeKind::Opaque => {
                format!("<Type {}: {}>", self.0, self.kind())
            }
            _ => format!("Type({})", Value::Str(self.0.to_string().into())),
        }
    }
}

/// One argument of a `Schema`.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct Argument(core::Argument);

#[pymethods]
impl Argument {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn r#type(&self) -> Type {
        Type(self.0.ty.clone())
    }

    #[getter]
    fn has_default(&self) -> bool {
        self.0.default.is_some()
    }

    /// The default, or None if there is none.
    #[getter]
    fn default<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, self.0.default.as_ref().unwrap_or(&Value::None))
    }

    #[getter]
    fn keyword_only(&self) -> bool {
        self.0.keyword_only
    }

    fn __repr__(&self) -> String {
        let default = self.0.default.as_ref().map(|value| format!(" = {value}")).unwrap_or_default();
        format!("<Argument {}: {}{default}>", self.0.name, self.0.ty)
    }
}

/// The name, arguments and result of a function, or of a method without its receiver:
/// `Schema("forward(self, x: Tensor, scale: float = 1.0) -> Tensor")`.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct Schema(pub core::Schema);

#[pymethods]
impl Schema {
    #[new]
    #[pyo3(signature = (text, unit = None))]
    fn new(text: &str, unit: Option<&CompilationUnit>) -> PyResult<Self> {
        unit_or_new(unit).parse_schema(text).raise().map(Self)
    }

    /// A schema from types rather than their text. Its arguments have no defaults.
    #[staticmethod]
    fn of(name: &str, arguments: &Bound<'_, PyDict>, returns: TypeLike<'_>) -> PyResult<Self> {
        let (names, types) = pairs(arguments, |ty| ty.extract::<TypeLike>()?.alone())?;
        let arguments: Vec<_> = names.iter().zip(types).map(|(name, ty)| core::Argument::new(name, ty)).collect();
        core::Schema::new(name, &arguments, &returns.alone()?).raise().map(Self)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn arguments(&self) -> Vec<Argument> {
        self.0.arguments().into_iter().map(Argument).collect()
    }

    #[getter]
    fn returns(&self) -> Type {
        Type(self.0.returns())
    }

    fn __hash__(&self) -> u64 {
        hash_of(&self.0.name())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Schema({})", Value::Str(self.0.to_string().into()))
    }
}
