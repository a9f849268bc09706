//! Reads annotations, literals and schemas as Python and TorchScript write them. Nothing is evaluated, and nesting is
//! held to the limits.

use std::sync::Arc;

use super::types::{MAX_DEPTH, SIMPLE};
use super::{Argument, CompilationUnit, Schema, Type, Value};
use crate::Limits;
use crate::error::{Error, Result, ensure, err};

/// What the names in a text stand for.
pub(crate) trait Scope {
    /// The type that is not built in and is written as `text`.
    fn named_type(&mut self, text: &str) -> Result<Type>;

    /// The value of a name or call that is not a literal.
    fn named_value(&mut self, text: &str) -> Result<Value>;
}

impl Scope for &CompilationUnit {
    fn named_type(&mut self, text: &str) -> Result<Type> {
        self.find_type(text).ok_or_else(|| err!(Type, "no type is called {text}"))
    }

    fn named_value(&mut self, text: &str) -> Result<Value> {
        let member = text.rsplit_once('.').and_then(|(owner, name)| self.find_type(owner)?.member(name));
        member.ok_or_else(|| err!(Type, "{text} is not a literal"))
    }
}

impl Type {
    fn member(&self, name: &str) -> Option<Value> {
        let super::types::Detail::Members(members) = &self.node.detail else { return None };
        let (name, value) = members.get_key_value(name)?;
        Some(Value::Enum(Arc::new(super::EnumMember::new(self, name, value))))
    }
}

/// Whether a schema's first argument is the receiver, which is left out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Receiver {
    Always,
    Never,
    /// If it is called `self` or has no type.
    IfEvident,
}

pub(crate) struct Parser<'a> {
    rest: &'a str,
    scope: &'a mut dyn Scope,
    limits: Limits,
    depth: u32,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, scope: &'a mut dyn Scope, limits: &Limits) -> Self {
        Self { rest: text, scope, limits: *limits, depth: 0 }
    }

    /// Reads one thing, which must be all that is left.
    pub fn whole<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let found = read(self)?;
        if self.rest.trim_start().is_empty() { Ok(found) } else { Err(self.expected("the end")) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest.trim_start().chars().take(30).collect::<String>() {
            found if found.is_empty() => err!(Type, "expected {what}, but the text ends"),
            found => err!(Type, "expected {what} at {found:?}"),
        }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("{token:?}"))) }
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (taken, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        self.rest = rest;
        taken
    }

    /// What was read since `start` was left.
    fn since(&self, start: &'a str) -> &'a str {
        start.get(..start.len() - self.rest.len()).unwrap_or_default().trim()
    }

    /// A name, perhaps with dots. Python puts `<locals>` in some.
    pub fn name(&mut self) -> Result<&'a str> {
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || "_.<>".contains(c) || !c.is_ascii());
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name) }
    }

    /// Items with commas between them, and perhaps after them, up to `close`.
    pub fn items<T>(&mut self, close: &str, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.depth += 1;
        self.limits.check_nesting_depth(self.depth)?;
        ensure!(self.depth < MAX_DEPTH, Limit, "the text nests more than {MAX_DEPTH} deep");
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(read(self)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        self.depth -= 1;
        Ok(items)
    }

    pub fn annotation(&mut self) -> Result<Type> {
        let mut members = vec![self.single_type()?];
        while self.eat("|") {
            members.push(self.single_type()?);
        }
        let ty = match &members[..] {
            [only] => only.clone(),
            _ => Type::union(&members)?,
        };
        self.limits.check_expression_size(ty.size())?;
        Ok(ty)
    }

    fn single_type(&mut self) -> Result<Type> {
        let start = self.rest;
        let name = self.name()?;
        let bare = name.strip_prefix("typing.").unwrap_or(name);
        if !self.eat("[") {
            let simple = SIMPLE.iter().find(|simple| simple.0 == bare);
            return simple.map_or_else(|| self.scope.named_type(name), |simple| Ok(Type::simple(simple.1)));
        }
        if matches!(bare, "Tuple" | "tuple") && self.eat("(") {
            self.expect(")")?;
            self.expect("]")?;
            return Type::tuple(&[]);
        }
        match (bare, &self.items("]", Self::annotation)?[..]) {
            ("Optional", [inner]) => Type::optional(inner),
            ("List" | "list", [item]) => Type::list(item),
            ("Dict" | "dict", [key, value]) => Type::dict(key, value),
            ("Tuple" | "tuple", items) => Type::tuple(items),
            ("Union", members) => Type::union(members),
            ("Optional" | "List" | "list", given) => Err(err!(Type, "{name} takes one type, not {}", given.len())),
            ("Dict" | "dict", given) => Err(err!(Type, "{name} takes two types, not {}", given.len())),
            _ => {
                let text = self.since(start);
                self.scope.named_type(text)
            }
        }
    }

    pub fn literal(&mut self) -> Result<Value> {
        if self.eat("[") {
            return Ok(Value::List(self.items("]", Self::literal)?.into()));
        }
        if self.eat("(") {
            return Ok(Value::Tuple(self.items(")", Self::literal)?.into()));
        }
        if self.eat("{") {
            let entry =
                |parser: &mut Self| Ok((parser.literal()?, parser.expect(":").and_then(|()| parser.literal())?));
            return Ok(Value::Dict(self.items("}", entry)?.into()));
        }
        match self.rest.chars().next() {
            Some('"' | '\'') => Ok(Value::Str(self.string()?.into())),
            Some('0'..='9' | '-' | '+' | '.') => self.number(),
            _ => self.named_literal(),
        }
    }

    fn named_literal(&mut self) -> Result<Value> {
        let start = self.rest;
        let name = self.name()?;
        if !self.eat("(") {
            return match name {
                "None" => Ok(Value::None),
                "True" | "False" => Ok(Value::Bool(name == "True")),
                "inf" => Ok(Value::Float(f64::INFINITY)),
                "nan" => Ok(Value::Float(f64::NAN)),
                _ => self.scope.named_value(name),
            };
        }
        // `annotate(List[int], [])` gives a type to what has none of its own.
        let mut typed = name == "annotate";
        let arguments = self.items(")", |parser| match std::mem::take(&mut typed) {
            true => parser.annotation().map(|_| Value::None),
            false => parser.literal(),
        })?;
        match (name, &arguments[..]) {
            ("annotate", [_, value]) => Ok(value.clone()),
            ("torch.device", [Value::Str(device)]) => Ok(Value::Device(Arc::clone(device))),
            ("complex", [Value::Float(real), Value::Float(imaginary)]) => Ok(Value::Complex(*real, *imaginary)),
            _ => {
                let text = self.since(start);
                match self.scope.named_type(name) {
                    Ok(ty) if !ty.field_names().is_empty() => Ok(Value::Tuple(arguments.into())),
                    _ => self.scope.named_value(text),
                }
            }
        }
    }

    fn numeral(&mut self) -> &'a str {
        let mut previous = 'e';
        self.take_while(|c| {
            let signed = matches!(std::mem::replace(&mut previous, c), 'e' | 'E') && matches!(c, '+' | '-');
            signed || c.is_ascii_alphanumeric() || c == '.'
        })
    }

    /// An int, a float, or a complex such as `1.-2.j`.
    fn number(&mut self) -> Result<Value> {
        let float = |text: &str| text.parse().map_err(|_| err!(Type, "{text:?} is not a number"));
        let text = self.numeral();
        if let Some(imaginary) = text.strip_suffix('j') {
            return Ok(Value::Complex(0.0, float(imaginary)?));
        }
        if let Some((_, sign)) = [("+", 1.0), ("-", -1.0)].into_iter().find(|(token, _)| self.eat(token)) {
            let imaginary = self.numeral().strip_suffix('j').ok_or_else(|| self.expected("an imaginary number"))?;
            return Ok(Value::Complex(float(text)?, sign * float(imaginary)?));
        }
        match text.trim_start_matches(['+', '-']).bytes().all(|byte| byte.is_ascii_digit()) {
            true => text.parse().map(Value::Int).map_err(|_| err!(Type, "{text:?} is not a 64-bit integer")),
            false => float(text).map(Value::Float),
        }
    }

    pub fn string(&mut self) -> Result<String> {
        let mut chars = self.rest.trim_start().chars();
        let quote = chars.next().filter(|c| matches!(c, '"' | '\'')).ok_or_else(|| self.expected("a string"))?;
        // TorchScript escapes each byte of what is not ASCII in octal, so the text is gathered as bytes.
        let mut bytes = Vec::new();
        let bad = || err!(Type, "a string is not closed, or has a bad escape");
        loop {
            let plain = match chars.next().ok_or_else(bad)? {
                c if c == quote => break,
                '\\' => {
                    let escape = chars.as_str();
                    let code =
                        |range, radix| escape.get(range).and_then(|digits| u8::from_str_radix(digits, radix).ok());
                    match chars.next().ok_or_else(bad)? {
                        '0'..='7' => {
                            bytes.push(code(0..3, 8).ok_or_else(bad)?);
                            chars.nth(1);
                            continue;
                        }
                        'x' => chars.nth(1).and(code(1..3, 16)).map(char::from).ok_or_else(bad)?,
                        c => "abtnvfr".find(c).map_or(c, |at| char::from(7 + at as u8)),
                    }
                }
                c => c,
            };
            bytes.extend(plain.encode_utf8(&mut [0; 4]).as_bytes());
        }
        self.rest = chars.as_str();
        String::from_utf8(bytes).map_err(|_| err!(Type, "a string is not UTF-8"))
    }

    /// `name(arguments) -> type`, with or without `def` before it and a colon after.
    pub fn schema(&mut self, receiver: Receiver) -> Result<Schema> {
        self.eat("def ");
        let name = self.name()?;
        self.expect("(")?;
        let mut first = true;
        let mut keyword_only = false;
        let arguments = self.items(")", |parser| {
            let is_first = std::mem::take(&mut first);
            if parser.eat("*") {
                keyword_only = true;
                return Ok(None);
            }
            let name = parser.name()?;
            let ty = if parser.eat(":") { Some(parser.annotation()?) } else { None };
            let has_default = parser.eat("=");
            let start = parser.rest;
            let default = has_default.then(|| parser.literal()).transpose()?;
            let written = parser.since(start);
            let evident = receiver == Receiver::IfEvident && (name == "self" || ty.is_none());
            if is_first && (evident || receiver == Receiver::Always) {
                return Ok(None);
            }
            let ty = ty.ok_or_else(|| err!(Type, "the argument {name} has no type"))?;
            // As in Python, an int will do where a float is wanted.
            let default = default.map(|value| match value {
                _ if ty.check_value(&value).is_ok() => value,
                Value::Int(whole) if Type::float().is_subtype_of(&ty) => Value::Float(whole as f64),
                // TorchScript converts more than that, such as a string to a device.
                _ if receiver != Receiver::IfEvident => Value::Opaque(written.into()),
                _ => value,
            });
            Ok(Some(Argument { name: name.into(), ty, default, keyword_only }))
        })?;
        ensure!(self.eat("->"), Type, "{name} must declare a return type");
        let returns = self.annotation()?;
        self.eat(":");
        Schema::new(name, &arguments.into_iter().flatten().collect::<Vec<_>>(), &returns)
    }
}
