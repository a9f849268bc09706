//! Turns TorchScript declarations into a compilation unit. A name may be used before its definition, and one that is
//! never defined is an opaque type.

use std::collections::{HashMap, HashSet};

use super::source::{Declaration, Form, Source};
use crate::class::syntax::{Parser, Receiver, Scope};
use crate::class::{AttributeKind, ClassOptions, ClassType, CompilationUnit, Schema, Type, Value};
use crate::error::{Result, ensure, err};
use crate::{Error, ErrorKind, Limits};

/// Classes of this namespace are written in C++, and any text for them means nothing.
const NATIVE: &str = "__torch__.torch.classes.";

/// Gives item N of `constants.pkl`, which the text calls `CONSTANTS.cN`.
pub(super) type Constants<'a> = &'a mut dyn FnMut(usize) -> Result<Value>;

struct Definer<'a> {
    unit: &'a CompilationUnit,
    constants: Constants<'a>,
    limits: &'a Limits,
    /// The names that were asked for and had no definition yet.
    unknown: Vec<String>,
    /// The parts of all types that were named, since a short name can stand for a type that is slow to compare.
    named_parts: u64,
}

impl Scope for Definer<'_> {
    fn named_type(&mut self, text: &str) -> Result<Type> {
        let ty = self.unit.find_type(text).unwrap_or_else(|| {
            self.unknown.push(text.into());
            Type::opaque(text)
        });
        self.named_parts += u64::from(ty.size());
        self.limits.check_pickle_size(self.named_parts).map(|()| ty)
    }

    fn named_value(&mut self, text: &str) -> Result<Value> {
        match text.strip_prefix("CONSTANTS.c").and_then(|index| index.parse().ok()) {
            Some(index) => (self.constants)(index),
            None => Ok({ self.unit }.named_value(text).unwrap_or_else(|_| Value::Opaque(text.into()))),
        }
    }
}

/// A broken rule of the type system is, in a file, damage.
pub(super) fn as_damage(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Type | ErrorKind::NotFound => err!(Format, "{error}"),
        _ => error,
    }
}

/// Defines everything in `source` in `unit`.
pub(super) fn define(unit: &CompilationUnit, source: &Source, constants: Constants, limits: &Limits) -> Result<()> {
    // The closure is borrowed anew so that it need not outlive the unit.
    let constants = &mut |index| constants(index);
    Definer { unit, constants, limits, unknown: Vec::new(), named_parts: 0 }.define_all(source).map_err(as_damage)
}

enum Statement {
    /// One of the lists, such as `__parameters__`, that say what other names are.
    Names(String, Vec<String>),
    Attribute(String, Type),
    Constant(String, Value),
}

fn statement(parser: &mut Parser) -> Result<Statement> {
    let mut name = parser.name()?.to_owned();
    if name == "__annotations__" && parser.eat("[") {
        name = parser.string()?;
        parser.expect("]")?;
        parser.expect("=")?;
    } else if parser.eat("=") {
        parser.expect("[")?;
        return Ok(Statement::Names(name, parser.items("]", Parser::string)?));
    } else {
        parser.expect(":")?;
    }
    let is_constant = parser.eat("Final[");
    let ty = parser.annotation()?;
    if !is_constant {
        return Ok(Statement::Attribute(name, ty));
    }
    parser.expect("]")?;
    parser.expect("=")?;
    Ok(Statement::Constant(name, parser.literal()?))
}

impl Definer<'_> {
    fn parse<T>(&mut self, text: &str, read: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
        let limits = self.limits;
        Parser::new(text, self, limits).whole(read)
    }

    fn parse_all<T>(&mut self, texts: &[&str], read: impl Fn(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
        texts.iter().map(|text| self.parse(text, &read)).collect()
    }

    fn define_all(&mut self, source: &Source) -> Result<()> {
        let mut classes = Vec::new();
        let mut others = Vec::new();
        for declaration in source.declarations.iter().filter(|declaration| !declaration.name.starts_with(NATIVE)) {
            if matches!(declaration.form, Form::Module | Form::Class) {
                let options = ClassOptions { is_module: declaration.form == Form::Module, ..ClassOptions::default() };
                classes.push((self.unit.define_class(&declaration.name, options)?, declaration));
            } else {
                others.push(declaration);
            }
        }
        self.define_others(&others)?;
        for (class, declaration) in classes {
            self.fill(&class, declaration).map_err(|error| error.at(format_args!("class {class}")))?;
        }
        for (qualifier, text) in &source.functions {
            let schema =
                self.parse(text, |parser| parser.schema(Receiver::Never)).map_err(|error| error.at(qualifier))?;
            let name = format!("{qualifier}.{}", schema.name());
            self.unit.define_function(&Schema::new(&name, &schema.arguments(), &schema.returns())?)?;
        }
        Ok(())
    }

    /// Enums, named tuples and interfaces are made whole, so each is read once to learn what it needs and again after
    /// those are defined. Where they form a cycle, one of the mentions stays opaque.
    fn define_others(&mut self, others: &[&Declaration]) -> Result<()> {
        let by_name: HashMap<_, _> = others.iter().map(|&other| (other.name.as_str(), other)).collect();
        ensure!(by_name.len() == others.len(), Format, "an enum, named tuple or interface is defined twice");
        let mut pending: Vec<_> = others.iter().rev().map(|&other| (other, false)).collect();
        let mut begun = HashSet::new();
        while let Some((declaration, ready)) = pending.pop() {
            if !ready && !begun.insert(&declaration.name) {
                continue;
            }
            self.unknown.clear();
            let ty = self.other(declaration).map_err(|error| error.at(format_args!("class {}", declaration.name)))?;
            if ready {
                self.limits.check_expression_size(ty.size())?;
                self.unit.define(&ty)?;
            } else {
                pending.push((declaration, true));
                pending.extend(self.unknown.iter().filter_map(|name| Some((*by_name.get(name.as_str())?, false))));
            }
        }
        Ok(())
    }

    fn other(&mut self, Declaration { name, form, statements, signatures }: &Declaration) -> Result<Type> {
        fn borrowed<T: Clone>(items: &[(String, T)]) -> Vec<(&str, T)> {
            items.iter().map(|(name, item)| (name.as_str(), item.clone())).collect()
        }
        let statements: Vec<_> = statements.iter().copied().filter(|&statement| statement != "pass").collect();
        match form {
            Form::Interface { is_module } => Type::interface(
                name,
                &self.parse_all(signatures, |parser| parser.schema(Receiver::Always))?,
                *is_module,
            ),
            Form::Enum => {
                let members = self.parse_all(&statements, |parser| {
                    Ok((parser.name()?.to_owned(), parser.expect("=").and_then(|()| parser.literal())?))
                })?;
                Type::enumeration(name, &borrowed(&members))
            }
            _ => {
                let fields = self.parse_all(&statements, |parser| {
                    let field = (parser.name()?.to_owned(), parser.expect(":").and_then(|()| parser.annotation())?);
                    if parser.eat("=") { parser.literal().map(|_| field) } else { Ok(field) }
                })?;
                Type::named_tuple(name, &borrowed(&fields))
            }
        }
    }

    fn fill(&mut self, class: &ClassType, declaration: &Declaration) -> Result<()> {
        let mut kinds = HashMap::new();
        let mut pre_hooks = Vec::new();
        let mut hooks = Vec::new();
        for text in declaration.statements.iter().filter(|&&text| text != "pass") {
            self.unknown.clear();
            match self.parse(text, statement)? {
                Statement::Names(list, names) => match list.as_str() {
                    "__parameters__" | "__buffers__" => {
                        let kind = if list == "__buffers__" { AttributeKind::Buffer } else { AttributeKind::Parameter };
                        for name in names {
                            let once = kinds.insert(name.clone(), kind).is_none_or(|known| known == kind);
                            ensure!(once, Format, "{name:?} is both a parameter and a buffer");
                        }
                    }
                    "__forward_pre_hooks__" => pre_hooks = names,
                    "__forward_hooks__" => hooks = names,
                    _ => {}
                },
                Statement::Attribute(name, ty) => {
                    class.add_attribute(&name, &ty, kinds.get(&name).copied().unwrap_or(AttributeKind::Regular))?;
                }
                Statement::Constant(name, value) => _ = class.add_constant(&name, value)?,
            }
        }
        let functions = self.parse_all(&declaration.signatures, |parser| parser.schema(Receiver::Always))?;
        let by_name: HashMap<_, _> = functions.iter().map(|schema| (schema.name(), schema)).collect();
        let is_hook: HashSet<_> = pre_hooks.iter().chain(&hooks).map(String::as_str).collect();
        for method in functions.iter().filter(|schema| !is_hook.contains(schema.name())) {
            class.add_method(method)?;
            let property = method.name().strip_prefix("__").and_then(|name| name.strip_suffix("_getter"));
            if let Some(name) = property.filter(|_| method.arguments().is_empty()) {
                class.add_property(name, method, by_name.get(format!("__{name}_setter").as_str()).copied())?;
            }
        }
        let mut hook = |name: &String| {
            let found = *by_name.get(name.as_str()).ok_or_else(|| err!(Format, "the hook {name} is not defined"))?;
            // A hook is checked each time that it is listed.
            self.named_parts += found.arguments().iter().map(|argument| u64::from(argument.ty.size())).sum::<u64>();
            self.limits.check_pickle_size(self.named_parts).map(|()| found)
        };
        pre_hooks.iter().try_for_each(|name| class.add_forward_pre_hook(hook(name)?))?;
        hooks.iter().try_for_each(|name| class.add_forward_hook(hook(name)?))
    }
}
