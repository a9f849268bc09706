//! Turns the items of a TorchScript pickle into values. A shared item gives one value, yet counts toward the limits at
//! each of its places, so that whoever walks the result does bounded work.

use std::collections::HashMap;
use std::sync::Arc;

use crate::class::{Assembler, ClassType, CompilationUnit, MAX_DEPTH, Type, Value};
use crate::error::{Result, bail, ensure, err};
use crate::format::pickle::{Id, Item, Tensors};
use crate::{ErrorKind, Limits};

/// A value, with what it would cost to spell out.
#[derive(Clone)]
struct Made {
    value: Value,
    size: u64,
    height: u32,
}

pub(super) struct Values<'a> {
    tensors: Tensors<'a>,
    unit: &'a CompilationUnit,
    /// Without one, objects are opaque: constants are read before the classes are complete.
    assembler: Option<Assembler>,
    limits: Limits,
    /// `None` marks an item that is being made.
    made: HashMap<Id, Option<Made>>,
    size: u64,
    depth: u32,
    deepest: u32,
}

impl<'a> Values<'a> {
    pub fn new(tensors: Tensors<'a>, unit: &'a CompilationUnit, assembler: Option<Assembler>, limits: &Limits) -> Self {
        Self { tensors, unit, assembler, limits: *limits, made: HashMap::new(), size: 0, depth: 0, deepest: 0 }
    }

    fn spend(&mut self, size: usize) -> Result<()> {
        self.size += size as u64;
        self.limits.check_pickle_size(self.size)
    }

    fn reach(&mut self, depth: u32) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        self.limits.check_nesting_depth(depth)?;
        ensure!(depth <= MAX_DEPTH, Limit, "values cannot nest more than {MAX_DEPTH} deep");
        Ok(())
    }

    pub fn get(&mut self, id: Id) -> Result<Value> {
        match self.made.get(&id).cloned() {
            Some(None) => bail!(Format, "a value contains itself"),
            Some(Some(Made { value, size, height })) => {
                self.spend(size as usize)?;
                return self.reach(self.depth + height).map(|()| value);
            }
            None => {}
        }
        let size = self.size;
        let depth = self.depth;
        let deepest = std::mem::take(&mut self.deepest);
        self.spend(1)?;
        self.reach(depth)?;
        self.made.insert(id, None);
        self.depth += 1;
        let value = self.make(self.tensors.pickle.untagged(id))?;
        self.made.insert(id, Some(Made { value: value.clone(), size: self.size - size, height: self.deepest - depth }));
        (self.depth, self.deepest) = (depth, self.deepest.max(deepest));
        Ok(value)
    }

    fn all(&mut self, ids: &[Id]) -> Result<Arc<[Value]>> {
        ids.iter().map(|&id| self.get(id)).collect()
    }

    /// A copy of text, which counts by its length.
    fn text(&mut self, text: &str) -> Result<Arc<str>> {
        self.spend(text.len() / 64).map(|()| text.into())
    }

    fn make(&mut self, id: Id) -> Result<Value> {
        let pickle = self.tensors.pickle;
        Ok(match pickle.get(id) {
            Item::None => Value::None,
            Item::Bool(flag) => Value::Bool(*flag),
            Item::Int(number) => Value::Int(*number),
            Item::Float(number) => Value::Float(*number),
            Item::Str(text) => Value::Str(self.text(text)?),
            Item::Tuple(items) => Value::Tuple(self.all(items)?),
            Item::List(items) => Value::List(self.all(items)?),
            Item::Dict(entries) => {
                let entries = entries.as_chunks().0.iter().map(|&[key, value]| Ok((self.get(key)?, self.get(value)?)));
                Value::Dict(entries.collect::<Result<_>>()?)
            }
            Item::Call(call) => match self.tensors.get(id) {
                Ok(Some(found)) => Value::Tensor(Arc::clone(&found.tensor)),
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ => self.call(id, call.callee, call.state)?,
            },
            Item::Global(..) => Value::Opaque(self.global_name(id)?),
            Item::HugeInt => Value::Opaque("an int of more than 64 bits".into()),
            Item::Bytes(_) => Value::Opaque("bytes".into()),
            Item::Set(_) => Value::Opaque("set".into()),
            Item::Persistent(_) => Value::Opaque("storage".into()),
        })
    }

    fn global_name(&mut self, id: Id) -> Result<Arc<str>> {
        let name = self.tensors.pickle.global(id).map(|(module, name)| format!("{module}.{name}"));
        self.text(name.as_deref().unwrap_or("the result of a call"))
    }

    fn call(&mut self, id: Id, callee: Id, state: Option<Id>) -> Result<Value> {
        let pickle = self.tensors.pickle;
        let name = self.global_name(callee)?;
        let arguments = pickle.call(id).map_or(&[][..], |call| call.2);
        let defined = self.unit.find_type(&name);
        if let Some(class) = defined.as_ref().and_then(Type::as_class).filter(|_| self.assembler.is_some()) {
            return self.object(&class, state);
        }
        let leading: Vec<_> = arguments.iter().take(3).map(|&argument| pickle.get(argument)).collect();
        Ok(match (&*name, defined, &leading[..], arguments) {
            ("torch.device", _, [Item::Str(device)], _) => Value::Device(self.text(device)?),
            ("builtins.complex", _, [Item::Float(real), Item::Float(imaginary)], _) => {
                Value::Complex(*real, *imaginary)
            }
            (_, Some(enumeration), _, &[value]) if enumeration.members().next().is_some() => {
                let value = self.get(value)?;
                let found = enumeration.members().enumerate().find(|(_, member)| *member.value() == value);
                let (searched, member) =
                    found.ok_or_else(|| err!(Format, "no member of {name} has the value {value}"))?;
                self.spend(searched / 8)?;
                Value::Enum(Arc::new(member))
            }
            _ => Value::Opaque(name),
        })
    }

    fn object(&mut self, class: &ClassType, state: Option<Id>) -> Result<Value> {
        let pickle = self.tensors.pickle;
        let mut values = Vec::new();
        // Only `__setstate__` knows which attribute each part of its state belongs in.
        if class.find_method("__setstate__").is_none() {
            let Some(Item::Dict(entries)) = state.map(|state| pickle.get(pickle.untagged(state))) else {
                bail!(Format, "an object of {class} has no dict of attributes");
            };
            values.resize(class.attribute_count(), None);
            for &[name, value] in entries.as_chunks().0 {
                let name = pickle.str(name).ok_or_else(|| err!(Format, "an attribute of {class} has no name"))?;
                self.spend(name.len() / 64)?;
                let slot = class.slot(name)?;
                values[slot] = Some(self.get(value).map_err(|error| error.at(name))?);
            }
            if let Some(slot) = values.iter().position(Option::is_none) {
                bail!(Format, "an object of {class} lacks the attribute {:?}", class.attribute(slot)?.name);
            }
        }
        let made = self.assembler.as_mut().map(|assembler| assembler.object(class, values)).transpose()?;
        Ok(made.map_or_else(|| Value::Opaque(class.name().into()), Value::Object))
    }
}
