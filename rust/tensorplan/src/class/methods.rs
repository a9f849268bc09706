//! The methods, static methods, properties and hooks of a class. Hooks always agree with `forward`.

use std::sync::Arc;

use super::schema::Signature;
use super::types::Node;
use super::unit::Mentions;
use super::{ClassType, Schema, Table, Type, TypeKind, read, write};
use crate::error::{Result, bail, ensure, err};

/// A name that is read, and perhaps written, through methods.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Property {
    /// Its name.
    pub name: Arc<str>,
    /// Takes nothing, and returns the value.
    pub getter: Schema,
    /// Takes the value.
    pub setter: Option<Schema>,
}

type Accessors = (Arc<Signature>, Option<Arc<Signature>>);

#[derive(Clone, Default)]
pub(super) struct Methods {
    plain: Table<Arc<Signature>>,
    statics: Table<Arc<Signature>>,
    properties: Table<Accessors>,
    /// One function can be registered twice, so these are lists.
    pre_hooks: Vec<Arc<Signature>>,
    hooks: Vec<Arc<Signature>>,
}

impl Methods {
    pub fn plain(&self) -> Self {
        Self { plain: self.plain.clone(), ..Self::default() }
    }

    /// Checks that `hook` takes forward's arguments as one tuple and then `more`. Returns forward and that tuple.
    fn check_hook_input(&self, hook: &Signature, more: &[&str]) -> Result<(&Signature, Arc<Node>)> {
        let forward = self.plain.get("forward").ok_or_else(|| err!(Type, "the class has no forward method"))?;
        let inputs: Vec<_> = forward.arguments.iter().map(|argument| Type::hold(&argument.ty)).collect();
        let expected = Type::tuple(&inputs)?.node;
        match &hook.arguments[..] {
            [input, rest @ ..] if rest.len() == more.len() => {
                ensure!(input.ty == expected, Type, "its input must be {expected}, as for forward, not {}", input.ty);
            }
            _ => bail!(Type, "it must take exactly ({})", [&["self", "input"], more].concat().join(", ")),
        }
        Ok((forward, expected))
    }

    fn check_pre_hook(&self, hook: &Signature) -> Result<()> {
        let ((_, inputs), returns) = (self.check_hook_input(hook, &[])?, &hook.returns);
        // A tuple that comes back is taken for all the arguments, so a lone tuple argument has to stay wrapped.
        let bare = match &inputs.parts[..] {
            [only] if !matches!(only.kind, TypeKind::Tuple | TypeKind::NamedTuple) => Some(only),
            _ => None,
        };
        if returns.kind != TypeKind::None && *returns != inputs && bare != Some(returns) {
            let also = bare.map(|bare| format!(", {bare}")).unwrap_or_default();
            bail!(Type, "it must return None{also} or {inputs}, not {returns}");
        }
        Ok(())
    }

    fn check_hook(&self, hook: &Signature) -> Result<()> {
        let (forward, _) = self.check_hook_input(hook, &["output"])?;
        let Signature { name, returns, .. } = self.hooks.last().map_or(forward, |previous| previous);
        match hook.arguments.last() {
            Some(output) if output.ty != *returns => {
                bail!(Type, "its output must be {returns}, which {name} returns, not {}", output.ty)
            }
            _ => Ok(()),
        }
    }
}

fn property((name, (getter, setter)): (&Arc<str>, &Accessors)) -> Property {
    Property { name: Arc::clone(name), getter: Schema::hold(getter), setter: setter.as_ref().map(Schema::hold) }
}

impl ClassType {
    fn add_function(
        &self,
        schema: &Schema,
        check: impl FnOnce(&Methods, &Signature) -> Result<()>,
        store: impl FnOnce(&mut Methods, Arc<Signature>),
    ) -> Result<()> {
        self.check_editable()?;
        let mut methods = write(&self.class.methods);
        let checked = check(&methods, &schema.signature).and_then(|()| self.import(&schema.signature.mentions));
        checked.map_err(|error| error.at(format_args!("{self}.{}", schema.name())))?;
        store(&mut methods, Arc::clone(&schema.signature));
        Ok(())
    }

    /// Adds a method, whose name no other method has.
    pub fn add_method(&self, schema: &Schema) -> Result<()> {
        let check = |methods: &Methods, new: &Signature| {
            ensure!(!methods.plain.contains_key(&new.name), Type, "there is already a method of that name");
            Ok(())
        };
        self.add_function(schema, check, |methods, new| drop(methods.plain.insert(Arc::clone(&new.name), new)))
    }

    /// Adds a static method, whose name no method of either kind has.
    pub fn add_static_method(&self, schema: &Schema) -> Result<()> {
        let check = |methods: &Methods, new: &Signature| {
            let taken = methods.plain.contains_key(&new.name) || methods.statics.contains_key(&new.name);
            ensure!(!taken, Type, "there is already a method or static method of that name");
            Ok(())
        };
        self.add_function(schema, check, |methods, new| drop(methods.statics.insert(Arc::clone(&new.name), new)))
    }

    /// Adds a hook to run before `forward`. It takes forward's arguments as one tuple, and returns `None` or what
    /// replaces them.
    pub fn add_forward_pre_hook(&self, schema: &Schema) -> Result<()> {
        self.add_function(schema, Methods::check_pre_hook, |methods, new| methods.pre_hooks.push(new))
    }

    /// Adds a hook to run after `forward`. It takes forward's arguments as one tuple, and then the result of the hook
    /// before it or of forward.
    pub fn add_forward_hook(&self, schema: &Schema) -> Result<()> {
        self.add_function(schema, Methods::check_hook, |methods, new| methods.hooks.push(new))
    }

    /// Adds a property. Its getter takes nothing, and its setter one argument.
    pub fn add_property(&self, name: &str, getter: &Schema, setter: Option<&Schema>) -> Result<()> {
        self.check_editable()?;
        let getter = Arc::clone(&getter.signature);
        let setter = setter.map(|setter| Arc::clone(&setter.signature));
        ensure!(getter.arguments.is_empty(), Type, "{self}.{name}: a getter takes nothing but self");
        let one = setter.iter().all(|setter| setter.arguments.len() == 1);
        ensure!(one, Type, "{self}.{name}: a setter takes self and one value");
        let mut methods = write(&self.class.methods);
        ensure!(!methods.properties.contains_key(name), Type, "{self} already has a property {name:?}");
        let mut mentions = Mentions::default();
        setter.iter().chain([&getter]).for_each(|accessor| mentions.extend(&accessor.mentions));
        self.import(&mentions)?;
        methods.properties.insert(name.into(), (getter, setter));
        Ok(())
    }

    /// Removes a method or, if there is none of that name, a static method. `forward` stays while it has hooks.
    pub fn remove_method(&self, name: &str) -> Result<()> {
        self.check_editable()?;
        let mut methods = write(&self.class.methods);
        let hooked = name == "forward" && !(methods.hooks.is_empty() && methods.pre_hooks.is_empty());
        ensure!(!hooked, Type, "{self}.forward cannot be removed, since hooks were checked against it");
        let removed = methods.plain.shift_remove(name).or_else(|| methods.statics.shift_remove(name));
        removed.map(drop).ok_or_else(|| self.missing("method", name, &methods.plain))
    }

    /// The method of that name.
    pub fn find_method(&self, name: &str) -> Option<Schema> {
        read(&self.class.methods).plain.get(name).map(Schema::hold)
    }

    /// The static method of that name.
    pub fn find_static_method(&self, name: &str) -> Option<Schema> {
        read(&self.class.methods).statics.get(name).map(Schema::hold)
    }

    /// The property of that name.
    pub fn find_property(&self, name: &str) -> Option<Property> {
        read(&self.class.methods).properties.get_key_value(name).map(property)
    }

    /// The first pre-hook of that name.
    pub fn find_forward_pre_hook(&self, name: &str) -> Option<Schema> {
        self.forward_pre_hooks().into_iter().find(|hook| hook.name() == name)
    }

    /// The first hook of that name.
    pub fn find_forward_hook(&self, name: &str) -> Option<Schema> {
        self.forward_hooks().into_iter().find(|hook| hook.name() == name)
    }

    /// The methods, in the order that they were added.
    pub fn methods(&self) -> Vec<Schema> {
        read(&self.class.methods).plain.values().map(Schema::hold).collect()
    }

    /// The static methods, in the order that they were added.
    pub fn static_methods(&self) -> Vec<Schema> {
        read(&self.class.methods).statics.values().map(Schema::hold).collect()
    }

    /// The properties, in the order that they were added.
    pub fn properties(&self) -> Vec<Property> {
        read(&self.class.methods).properties.iter().map(property).collect()
    }

    /// The pre-hooks, in the order that they run.
    pub fn forward_pre_hooks(&self) -> Vec<Schema> {
        read(&self.class.methods).pre_hooks.iter().map(Schema::hold).collect()
    }

    /// The hooks, in the order that they run.
    pub fn forward_hooks(&self) -> Vec<Schema> {
        read(&self.class.methods).hooks.iter().map(Schema::hold).collect()
    }
}
