//! Operators that users describe. Whatever a description leaves out stays as it is for an unknown operator: it may
//! draw random numbers, and write or alias any argument.
//!
//! ```
//! use tensorplan::{Fact, custom::Operator};
//!
//! let doubled = Operator::new("mylib::doubled", ["x"]).pure().rule(|call| {
//!     let x = call.fact("x")?;
//!     let Some(dims) = x.shape() else { return Ok(Vec::new()) };
//!     Ok(vec![Fact::tensor(x.dtype(), dims.iter().map(|dim| dim * 2))])
//! });
//! doubled.check()?;
//! # Ok::<(), tensorplan::Error>(())
//! ```

mod arguments;
mod file;
pub(crate) mod formula;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use arguments::Arguments;
pub use file::from_toml;

use crate::error::{Error, Result, ensure, err, listing};
use crate::ir::{Arg, Fact};
use crate::ops::{self, Aliasing, Param, Rule};

/// Whose memory a result is. As text: `fresh`, `view of x`, `maybe view of x` or `any`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Always its own.
    Fresh,
    /// Always that of the argument for this parameter.
    View(String),
    /// That argument's or its own.
    MaybeView(String),
    /// Any argument's, or its own.
    Any,
}

impl FromStr for Memory {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["fresh"] => Ok(Self::Fresh),
            ["view", "of", name] => Ok(Self::View(name.into())),
            ["maybe", "view", "of", name] => Ok(Self::MaybeView(name.into())),
            ["any"] => Ok(Self::Any),
            _ => Err(err!(Usage, "{text:?} is none of \"fresh\", \"view of x\", \"maybe view of x\" and \"any\"")),
        }
    }
}

type ShapeRule = Arc<dyn Fn(&mut Arguments) -> Result<Vec<Fact>> + Send + Sync>;

/// The description of one operator, for [`Model::with_operators`](crate::Model::with_operators). Plans trust it.
#[derive(Clone)]
#[must_use]
pub struct Operator {
    name: String,
    params: Vec<String>,
    defaults: Vec<(String, Arg)>,
    results: Vec<Option<Memory>>,
    pure: bool,
    writes: Option<Vec<String>>,
    random: Option<bool>,
    elementwise: bool,
    overwrites: Vec<(usize, String)>,
    rule: Option<ShapeRule>,
}

fn owned(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

impl Operator {
    /// `name` is `mylib::op` (every overload), `mylib.op.overload`, or for ONNX `my.domain.Op`. `params` are the
    /// schema's names in order; for ONNX, any names for the inputs in order, and then the attributes.
    pub fn new(name: &str, params: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            name: name.into(),
            params: owned(params),
            defaults: Vec::new(),
            results: Vec::new(),
            pure: false,
            writes: None,
            random: None,
            elementwise: false,
            overwrites: Vec::new(),
            rule: None,
        }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Turns the defaults around: unless it is said otherwise, results are fresh, and nothing is written or random.
    pub fn pure(self) -> Self {
        Self { pure: true, ..self }
    }

    /// Whose memory the next result is.
    pub fn result(mut self, memory: Memory) -> Self {
        self.results.push(Some(memory));
        self
    }

    /// All the parameters whose elements it may write.
    pub fn writes(self, params: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { writes: Some(owned(params)), ..self }
    }

    /// Whether it draws random numbers, or has another effect that must keep its order.
    pub fn random(self, random: bool) -> Self {
        Self { random: Some(random), ..self }
    }

    /// Each element of its one fresh result depends only on the same element of each argument of that shape, so an
    /// in-place plan may put the result over one of them.
    pub fn elementwise(self) -> Self {
        Self { elementwise: true, ..self }
    }

    /// Its kernel allows the fresh result with this index, from 0, to lie over that parameter. An in-place plan does
    /// that where both have the same shape and layout, the argument dies there, and no other shares its memory.
    pub fn overwrites(mut self, result: usize, param: &str) -> Self {
        self.overwrites.push((result, param.into()));
        self
    }

    /// The literal that a parameter has where a call leaves it out.
    pub fn default(mut self, param: &str, literal: Arg) -> Self {
        self.defaults.push((param.into(), literal));
        self
    }

    /// Gives the facts of the results from those of the arguments, whose sizes may be symbolic or unknown.
    /// Without a rule, the shapes that the file records serve.
    pub fn rule(self, rule: impl Fn(&mut Arguments) -> Result<Vec<Fact>> + Send + Sync + 'static) -> Self {
        Self { rule: Some(Arc::new(rule)), ..self }
    }

    /// Checks it by itself, as [`Model::with_operators`](crate::Model::with_operators) does.
    ///
    /// # Errors
    /// If it names a parameter that it does not have, or contradicts itself.
    pub fn check(&self) -> Result<()> {
        self.row().map(drop)
    }

    fn position(&self, name: &str) -> Result<usize> {
        let found = self.params.iter().position(|param| param == name);
        found.ok_or_else(|| err!(Usage, "{name:?} is not among its params ({})", listing(&self.params)))
    }

    fn aliasing(&self, memory: Option<&Memory>) -> Result<Aliasing> {
        Ok(match memory {
            Some(Memory::Fresh) => Aliasing::Fresh,
            Some(Memory::View(name)) => Aliasing::View(self.position(name)?),
            Some(Memory::MaybeView(name)) => Aliasing::MaybeView(self.position(name)?),
            None if self.pure => Aliasing::Fresh,
            Some(Memory::Any) | None => Aliasing::Any,
        })
    }

    pub(crate) fn row(&self) -> Result<ops::Operator> {
        let is_word = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
        ensure!(is_word(&self.name), Usage, "{:?} cannot be the name of an operator", self.name);
        self.unnamed_row().map_err(|error| error.at(&self.name))
    }

    fn unnamed_row(&self) -> Result<ops::Operator> {
        let mut params = Vec::new();
        for (position, name) in self.params.iter().enumerate() {
            ensure!(!name.is_empty(), Usage, "one of its params has no name");
            ensure!(self.position(name)? == position, Usage, "two of its params are called {name:?}");
            params.push(Param { name: name.as_str().into(), default: Arg::None });
        }
        for (name, literal) in &self.defaults {
            let mut plain = true;
            literal.for_each_leaf(&mut |leaf| plain &= !matches!(leaf, Arg::Value(_) | Arg::Graph(_)));
            ensure!(plain, Usage, "the default of {name:?} is not a literal");
            params[self.position(name)?].default = literal.clone();
        }
        let memories = self.results.iter().map(Option::as_ref).chain([None]);
        let results: Vec<_> = memories.map(|memory| self.aliasing(memory)).collect::<Result<_>>()?;
        let writes: Vec<_> = self.writes.iter().flatten().map(|name| self.position(name)).collect::<Result<_>>()?;
        let known = self.pure || self.writes.is_some();
        ensure!(
            !self.elementwise || (known && writes.is_empty() && results[0] == Aliasing::Fresh && results.len() <= 2),
            Usage,
            "an elementwise operator must be said to have one fresh result and to write nothing, as pure does"
        );
        let mut overwrites = Vec::new();
        for (result, name) in &self.overwrites {
            let position = self.position(name)?;
            let is_fresh = results.get(*result).or(results.last()) == Some(&Aliasing::Fresh);
            ensure!(
                known && is_fresh && !writes.contains(&position),
                Usage,
                "result {result} can overwrite {name:?} only if it is said to be fresh, and {name:?} not to be written"
            );
            overwrites.push((*result, position));
        }
        let rule = self.rule.clone();
        let rule = Rule::Closure(Arc::new(move |cx| Ok(arguments::apply(cx, &overwrites, rule.as_ref())?)));
        let (random, elementwise) = (self.random.unwrap_or(!self.pure), self.elementwise);
        Ok(ops::Operator { params, results, writes, random, elementwise, known, ..ops::Operator::pure(Some(rule)) })
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Operator({}({}))", self.name, self.params.join(", "))
    }
}
