//! Types, classes with their slot tables, and the objects that make up a model's module tree.
//!
//! ```
//! use tensorplan::class::{AttributeKind, ClassType, Object, Type, Value};
//!
//! let class = ClassType::module("demo.Dropout")?;
//! let slot = class.add_attribute("p", &Type::parse("Optional[float]")?, AttributeKind::Regular)?;
//! let object = Object::new(&class);
//! object.set("p", Value::Float(0.5))?;
//! assert_eq!(object.get_slot(slot)?, Value::Float(0.5));
//! assert!(object.set("p", Value::Int(1)).is_err());
//! # Ok::<(), tensorplan::Error>(())
//! ```

mod class_type;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod methods;
mod object;
mod path;
mod schema;
mod subtype;
pub(crate) mod syntax;
mod tree;
mod types;
mod unit;
mod value;

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use class_type::{Attribute, AttributeKind, ClassOptions, ClassType};
pub use methods::Property;
pub(crate) use object::Assembler;
pub use object::Object;
pub use path::SlotPath;
pub use schema::{Argument, Schema};
pub(crate) use tree::module_tree;
pub(crate) use types::MAX_DEPTH;
pub use types::{Type, TypeKind};
pub use unit::CompilationUnit;
pub use value::{EnumMember, Value};

/// Hashed with a random key, since names come from files; it iterates in insertion order.
type Table<T> = crate::ir::NameMap<T>;

// Every edit checks first and changes last, so what a poisoned lock holds is still whole.
fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}
