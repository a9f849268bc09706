//! Compilation units, which own classes, other named types and functions.
//!
//! A unit holds the other units that its definitions mention, and two units never hold each other, so all are freed.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock, Weak};

use smallvec::SmallVec;

use super::class_type::Class;
use super::schema::Signature;
use super::syntax::{Parser, Receiver};
use super::types::{Node, check_type_name};
use super::{ClassOptions, ClassType, Schema, Table, Type, TypeKind, read, write};
use crate::Limits;
use crate::error::{Result, ensure, err};

/// Units that are kept alive.
pub(super) type Hold = SmallVec<[CompilationUnit; 1]>;

/// The units whose classes a type mentions. Whoever stores the type holds them.
#[derive(Default)]
pub(super) struct Mentions(SmallVec<[Weak<Unit>; 1]>);

impl Mentions {
    pub fn of(unit: &CompilationUnit) -> Self {
        Self([Arc::downgrade(&unit.0)].into())
    }

    pub fn extend(&mut self, other: &Self) {
        for unit in &other.0 {
            if !self.0.iter().any(|known| known.ptr_eq(unit)) {
                self.0.push(unit.clone());
            }
        }
    }

    pub fn first(&self) -> Option<CompilationUnit> {
        self.0.first()?.upgrade().map(CompilationUnit)
    }

    pub fn hold(&self) -> Hold {
        self.0.iter().filter_map(Weak::upgrade).map(CompilationUnit).collect()
    }
}

impl PartialEq for Mentions {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Weak::as_ptr).eq(other.0.iter().map(Weak::as_ptr))
    }
}

enum Definition {
    Class(Arc<Class>),
    Other(Arc<Node>),
}

#[derive(Default)]
struct Unit {
    types: RwLock<Table<Definition>>,
    functions: RwLock<Table<Arc<Signature>>>,
    imports: RwLock<Hold>,
    is_imported: AtomicBool,
    is_frozen: AtomicBool,
}

impl Drop for Unit {
    /// A long chain of units must not unwind on the stack.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut *write(&self.imports));
        while let Some(CompilationUnit(unit)) = pending.pop() {
            if let Some(unit) = Arc::into_inner(unit) {
                pending.append(&mut write(&unit.imports));
            }
        }
    }
}

/// The owner of classes, other named types and functions, which it finds by qualified name. A clone is the same unit.
#[derive(Clone, Default)]
pub struct CompilationUnit(Arc<Unit>);

impl CompilationUnit {
    /// An empty unit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes an empty class that belongs to this unit.
    pub fn define_class(&self, name: &str, options: ClassOptions) -> Result<ClassType> {
        let class = Arc::new(Class::new(name, options, self));
        self.insert(name, Definition::Class(Arc::clone(&class)), &Mentions::default())?;
        Ok(ClassType { unit: self.clone(), class })
    }

    /// Makes an interface, enum or named tuple known by its name.
    pub fn define(&self, ty: &Type) -> Result<()> {
        let definable = matches!(ty.kind(), TypeKind::Interface | TypeKind::Enum | TypeKind::NamedTuple);
        ensure!(definable, Type, "{ty} is not an interface, an enum or a named tuple");
        self.insert(&ty.node.name, Definition::Other(Arc::clone(&ty.node)), &ty.node.mentions)
    }

    fn insert(&self, name: &str, definition: Definition, mentions: &Mentions) -> Result<()> {
        self.check_editable()?;
        check_type_name(name)?;
        let mut types = write(&self.0.types);
        ensure!(!types.contains_key(name), Type, "the compilation unit already has a type {name}");
        self.import(mentions)?;
        types.insert(name.into(), definition);
        Ok(())
    }

    /// Adds a function under the name of its schema.
    pub fn define_function(&self, schema: &Schema) -> Result<()> {
        self.check_editable()?;
        let mut functions = write(&self.0.functions);
        let name = schema.name();
        ensure!(!functions.contains_key(name), Type, "the compilation unit already has a function {name}");
        self.import(&schema.signature.mentions)?;
        functions.insert(name.into(), Arc::clone(&schema.signature));
        Ok(())
    }

    /// The class of that name.
    pub fn find_class(&self, name: &str) -> Option<ClassType> {
        read(&self.0.types).get(name).and_then(|definition| self.class_of(definition))
    }

    /// The class, interface, enum or named tuple of that name.
    pub fn find_type(&self, name: &str) -> Option<Type> {
        read(&self.0.types).get(name).map(Self::type_of)
    }

    /// The function of that name.
    pub fn find_function(&self, name: &str) -> Option<Schema> {
        read(&self.0.functions).get(name).map(Schema::hold)
    }

    /// The classes, in the order of their definition.
    pub fn classes(&self) -> Vec<ClassType> {
        read(&self.0.types).values().filter_map(|definition| self.class_of(definition)).collect()
    }

    /// All named types, in the order of their definition.
    pub fn types(&self) -> Vec<Type> {
        read(&self.0.types).values().map(Self::type_of).collect()
    }

    /// The functions, in the order of their definition.
    pub fn functions(&self) -> Vec<Schema> {
        read(&self.0.functions).values().map(Schema::hold).collect()
    }

    fn class_of(&self, definition: &Definition) -> Option<ClassType> {
        let Definition::Class(class) = definition else { return None };
        Some(ClassType { unit: self.clone(), class: Arc::clone(class) })
    }

    fn type_of(definition: &Definition) -> Type {
        match definition {
            Definition::Class(class) => Type::hold(&class.node),
            Definition::Other(node) => Type::hold(node),
        }
    }

    /// Reads an annotation, which may name the types of this unit.
    pub fn parse_type(&self, annotation: &str) -> Result<Type> {
        Parser::new(annotation, &mut &*self, &Limits::default()).whole(Parser::annotation)
    }

    /// Reads a schema such as `forward(self, x: Tensor, scale: float = 1.0) -> Tensor`, which may name the types of
    /// this unit. A first argument that is called `self` or has no type is the receiver, and is left out.
    pub fn parse_schema(&self, text: &str) -> Result<Schema> {
        Parser::new(text, &mut &*self, &Limits::default()).whole(|parser| parser.schema(Receiver::IfEvident))
    }

    /// Whether this unit and its classes refuse edits, as those of a model do.
    pub fn is_frozen(&self) -> bool {
        self.0.is_frozen.load(Ordering::Acquire)
    }

    pub(crate) fn freeze(&self) {
        self.0.is_frozen.store(true, Ordering::Release);
    }

    fn check_editable(&self) -> Result<()> {
        ensure!(!self.is_frozen(), Type, "the compilation unit of a model is frozen; define types in one of your own");
        Ok(())
    }

    /// Holds the other units that something about to be stored here mentions.
    pub(super) fn import(&self, mentions: &Mentions) -> Result<()> {
        let mut fresh = mentions.hold();
        fresh.retain(|unit| unit != self && !read(&self.0.imports).contains(unit));
        if self.0.is_imported.load(Ordering::Acquire) {
            let mut pending = fresh.clone();
            let mut seen = HashSet::new();
            while let Some(unit) = pending.pop() {
                if unit == *self {
                    return Err(err!(Type, "classes that refer to each other must be in one compilation unit"));
                }
                if seen.insert(Arc::as_ptr(&unit.0)) {
                    pending.extend(read(&unit.0.imports).iter().cloned());
                }
            }
        }
        fresh.iter().for_each(|unit| unit.0.is_imported.store(true, Ordering::Release));
        write(&self.0.imports).extend(fresh);
        Ok(())
    }
}

impl PartialEq for CompilationUnit {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for CompilationUnit {}

impl fmt::Debug for CompilationUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = read(&self.0.types).len();
        write!(f, "<CompilationUnit: {types} types, {} functions>", read(&self.0.functions).len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::class::AttributeKind::Regular;

    #[test]
    fn classes_that_mention_themselves_and_each_other_are_freed() -> Result<()> {
        let unit = CompilationUnit::new();
        let [a, b] = ["A", "B"].map(|name| unit.define_class(name, ClassOptions::default()).unwrap());
        a.add_attribute("next", &unit.parse_type("Union[A, B, None]")?, Regular)?;
        b.add_method(&unit.parse_schema("f(self, a: List[A]) -> B")?)?;
        let weak = Arc::downgrade(&unit.0);
        let kept = a.attribute(0)?.ty;
        drop((unit, a, b));
        assert_eq!(kept.arguments()[1].as_class().unwrap().methods().len(), 1);
        drop(kept);
        assert!(weak.upgrade().is_none());
        Ok(())
    }

    #[test]
    fn a_long_chain_of_units_lives_by_its_head_and_cannot_be_closed() -> Result<()> {
        let tail = ClassType::new("Link")?;
        let mut head = tail.clone();
        for _ in 0..50_000 {
            let link = ClassType::new("Link")?;
            link.add_attribute("next", &head.as_type(), Regular)?;
            head = link;
        }
        assert!(tail.add_attribute("next", &head.as_type(), Regular).is_err());
        let weak = Arc::downgrade(&tail.unit.0);
        drop(tail);
        assert!(weak.upgrade().is_some());
        drop(head);
        assert!(weak.upgrade().is_none());
        Ok(())
    }
}
