//! Descriptions as TOML: an `[[operator]]` table for each, with an `[[operator.result]]` for each of its results.
//! A key that is not known is an error, so a misspelt one cannot weaken a description. Every error names its line.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;
use serde::Deserialize;
use toml::Spanned;

use super::formula::{Scope, liked};
use super::{Arguments, Memory, Operator};
use crate::error::{Error, ErrorKind, Result, ensure, err};
use crate::ir::{Arg, Fact, OpName};
use crate::sym::Expr;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    operator: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Spanned<String>,
    #[serde(default)]
    params: Vec<String>,
    #[serde(default)]
    defaults: BTreeMap<String, Spanned<Literal>>,
    #[serde(default)]
    pure: bool,
    writes: Option<Vec<Spanned<String>>>,
    random: Option<bool>,
    #[serde(default)]
    elementwise: bool,
    #[serde(default)]
    result: Vec<Described>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a default is a number, true, false or a list of integers")]
enum Literal {
    Bool(bool),
    Int(i64),
    Float(f64),
    Ints(Vec<i64>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Described {
    memory: Option<Spanned<String>>,
    overwrites: Option<Spanned<String>>,
    like: Option<Spanned<String>>,
    dtype: Option<Spanned<String>>,
    shape: Option<Spanned<Shape>>,
    #[serde(default)]
    contiguous: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a shape is \"like x\", or a list of integers and quoted expressions")]
enum Shape {
    Like(String),
    Dims(Vec<Dim>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Dim {
    Int(i64),
    Text(String),
}

/// An error, and the bytes of the text that it is about.
type Located<T> = Result<T, (Range<usize>, Error)>;

fn at<T, U>(place: &Spanned<T>, read: impl FnOnce(&T) -> Result<U>) -> Located<U> {
    read(place.get_ref()).map_err(|error| (place.span(), error))
}

fn scope<'a>(params: &'a [String], call: &'a Option<&mut Arguments>) -> Scope<'a> {
    let limits = call.as_ref().map(|call| call.limits).unwrap_or_default();
    Scope { params, call: call.as_ref().map(|call| &call.params[..]), limits }
}

impl Shape {
    fn dims(&self, params: &[String], call: &mut Option<&mut Arguments>) -> Result<Option<Vec<Expr>>> {
        let dims = match self {
            Self::Dims(dims) => dims,
            Self::Like(text) => {
                let name = liked(text).or(text.trim().strip_suffix(".shape"));
                let name = name.ok_or_else(|| err!(Usage, "a shape is \"like x\" or a list of dims, not {text:?}"))?;
                return Ok(scope(params, call).fact(name)?.shape().map(<[Expr]>::to_vec));
            }
        };
        let mut parts = Vec::new();
        for dim in dims {
            parts.push(match dim {
                Dim::Int(size) => {
                    ensure!(*size >= 0, Usage, "{size} is no size; write \"?\" for one that is not known");
                    Some(vec![Expr::int(*size)])
                }
                Dim::Text(text) => match (text.trim().strip_prefix('*'), text.trim().strip_prefix("at most ")) {
                    (Some(list), _) => scope(params, call).sizes(list.trim())?,
                    (_, Some(most)) => {
                        let most = scope(params, call).size(most)?;
                        call.as_mut().map(|call| vec![call.at_most(most)])
                    }
                    _ if text.trim() == "?" => Some(vec![Expr::UNKNOWN]),
                    _ => Some(vec![scope(params, call).size(text)?]),
                },
            });
        }
        Ok(parts.into_iter().collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
    }
}

impl Described {
    fn fact(&self, params: &[String], call: &mut Option<&mut Arguments>) -> Located<Fact> {
        let like = self.like.as_ref().map(|like| at(like, |name| scope(params, call).fact(name))).transpose()?;
        let like = like.unwrap_or_default();
        let dtype = match &self.dtype {
            Some(dtype) => at(dtype, |text| scope(params, call).dtype(text))?,
            None => like.dtype(),
        };
        let shape = match &self.shape {
            Some(shape) => at(shape, |shape| shape.dims(params, call))?,
            None => like.shape().map(<[Expr]>::to_vec),
        };
        let fact = shape.map_or(Fact::unranked(dtype), |dims| Fact::tensor(dtype, dims));
        // Where a view starts in its base is not said. A fresh result gets its offset when the answer is applied.
        Ok(if self.contiguous { Fact { offset: Expr::UNKNOWN, ..fact.contiguous() } } else { fact })
    }
}

impl Entry {
    fn operator(self) -> Located<Operator> {
        let mut operator = Operator::new(self.name.get_ref(), &self.params);
        operator.pure = self.pure;
        operator.random = self.random;
        operator.elementwise = self.elementwise;
        for written in self.writes.iter().flatten() {
            at(written, |name| operator.position(name))?;
        }
        operator.writes = self.writes.map(|names| names.into_iter().map(Spanned::into_inner).collect());
        for (name, literal) in self.defaults {
            at(&literal, |_| operator.position(&name))?;
            let literal = match literal.into_inner() {
                Literal::Bool(value) => Arg::Bool(value),
                Literal::Int(value) => Arg::Int(value),
                Literal::Float(value) => Arg::Float(value),
                Literal::Ints(values) => Arg::List(values.into_iter().map(Arg::Int).collect()),
            };
            operator = operator.default(&name, literal);
        }
        for result in &self.result {
            let read = |text: &String| text.parse().and_then(|it: Memory| operator.aliasing(Some(&it)).map(|_| it));
            let memory = result.memory.as_ref().map(|memory| at(memory, read)).transpose()?;
            if let Some(name) = &result.overwrites {
                at(name, |name| operator.position(name))?;
                operator.overwrites.push((operator.results.len(), name.get_ref().clone()));
            }
            operator.results.push(memory);
            result.fact(&self.params, &mut None)?;
        }
        at(&self.name, |_| operator.check())?;
        let (params, results) = (self.params, self.result);
        Ok(operator.rule(move |call| {
            results.iter().map(|result| result.fact(&params, &mut Some(call)).map_err(|located| located.1)).collect()
        }))
    }
}

fn read(text: &str) -> Located<Vec<Operator>> {
    let file: File = toml::from_str(text)
        .map_err(|error| (error.span().unwrap_or_default(), err!(Format, "{}", error.message().trim_end())))?;
    let mut names = FxHashSet::default();
    for entry in &file.operator {
        at(&entry.name, |name| {
            ensure!(names.insert(OpName::plain(name)), Format, "{name:?} is described twice");
            Ok(())
        })?;
    }
    file.operator.into_iter().map(Entry::operator).collect()
}

/// The descriptions in a TOML text.
///
/// ```
/// let text = "[[operator]]\nname = 'mylib::gelu'\nparams = ['x']\npure = true\nresult = [{ like = 'x' }]";
/// assert_eq!(tensorplan::custom::from_toml(text)?[0].name(), "mylib::gelu");
/// # Ok::<(), tensorplan::Error>(())
/// ```
///
/// # Errors
/// If the text is not TOML, describes nothing, or holds a bad description. The message starts with the line.
pub fn from_toml(text: &str) -> Result<Vec<Operator>> {
    let operators = read(text).map_err(|(span, error)| {
        let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Error::new(ErrorKind::Format, format!("line {line}: {error}"))
    })?;
    ensure!(!operators.is_empty(), Format, "it describes no operator: each starts with the line [[operator]]");
    Ok(operators)
}

#[test]
fn a_contiguous_result_like_a_contiguous_argument_keeps_its_strides() {
    use crate::edit::{Builder, NodeSpec};
    let text =
        "[[operator]]\nname = 'my::f'\nparams = ['x']\npure = true\nresult = [{ like = 'x', contiguous = true }]";
    let mut builder = Builder::aten();
    let fact = Fact::tensor(crate::DType::Float32, [2, 3]).contiguous();
    let x = builder.input("x", &fact).unwrap();
    let y = builder.call(NodeSpec::new("my.f").arg(Arg::Value(x))).unwrap()[0];
    let model = builder.build(&[y]).unwrap().with_operators(&from_toml(text).unwrap()).unwrap();
    let result = model.fact(model.graph().unwrap().root().output_values().next().unwrap()).unwrap();
    assert_eq!((result.strides(), result.storage_offset()), (fact.strides(), Some(&Expr::ZERO)));
}
