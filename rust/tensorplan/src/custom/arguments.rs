//! What a user's shape rule sees of one call, and how its answer becomes the node's results.
//! Nothing that the rule did not mean to say of a result is taken from it.

use std::sync::Arc;

use super::ShapeRule;
use super::formula::{argument, fact_of, operand_of};
use crate::error::{Result, ensure, err, listing};
use crate::ir::{Arg, CallOperand, Fact};
use crate::limits::Limits;
use crate::ops::{Alias, Context};
use crate::sym::{Expr, Origin, Range};

/// The arguments of one call of a described operator.
#[derive(Debug)]
pub struct Arguments {
    given: Vec<(Arc<str>, CallOperand)>,
    pub(super) params: Vec<(Arc<str>, CallOperand)>,
    outputs: usize,
    /// The stand-in for each data-dependent size, and the most that it can be.
    bounded: Vec<(Expr, Expr)>,
    pub(super) limits: Limits,
}

impl Arguments {
    /// The arguments as the node has them. The name is empty where the file gives none, as for ONNX inputs.
    pub fn given(&self) -> impl Iterator<Item = (&str, &CallOperand)> {
        self.given.iter().map(|(name, operand)| (&**name, operand))
    }

    /// The argument for a parameter, or its default. There is none if it is left out or `None`.
    pub fn get(&self, param: &str) -> Option<&CallOperand> {
        argument(&self.params, param)
    }

    /// What is known of the tensor or number for a parameter.
    ///
    /// # Errors
    /// If the argument is missing or is something else.
    pub fn fact(&self, param: &str) -> Result<Fact> {
        self.get(param).and_then(fact_of).ok_or_else(|| err!(Usage, "it is given no tensor or number for {param:?}"))
    }

    /// How many results the node has.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// A new size that depends on data, for a result's shape. Plans give it room for `most`.
    pub fn at_most(&mut self, most: Expr) -> Expr {
        let size = Expr::ranged(format!("bounded.{}", self.bounded.len()), Range::SIZE, Origin::Data);
        self.bounded.push((size.clone(), most));
        size
    }
}

fn operand(cx: &Context, arg: &Arg) -> CallOperand {
    operand_of(arg, &|value| cx.operand(&Arg::Value(value)).fact)
}

/// A description whose names differ from the file's would silently write and alias nothing.
fn check_names(cx: &Context) -> Result<()> {
    let params = || cx.operator.params.iter().map(|param| &param.name);
    for (position, argument) in cx.node.arguments.iter().enumerate() {
        let name = &argument.name;
        ensure!(
            params().len() == 0 || name.is_empty() || argument.arg.values().is_empty() || params().any(|p| p == name),
            Usage,
            "its argument {position} is called {name:?}, but its description has the params {}",
            listing(params())
        );
    }
    Ok(())
}

/// `overwrites` pairs the indices of results with the positions of parameters.
pub(super) fn apply(cx: &mut Context, overwrites: &[(usize, usize)], rule: Option<&ShapeRule>) -> Result<()> {
    check_names(cx)?;
    cx.effects.elementwise &= cx.results.len() == 1;
    let values =
        |&(result, param): &(usize, usize)| Some(((*cx.node.outputs.get(result)?)?, cx.arg(param).as_value()?));
    cx.effects.overwrites = overwrites.iter().filter_map(values).collect();
    let Some(rule) = rule else { return Ok(()) };
    let params = cx.operator.params.iter().enumerate();
    let mut arguments = Arguments {
        given: cx.node.arguments.iter().map(|given| (given.name.clone(), operand(cx, &given.arg))).collect(),
        params: params.map(|(position, param)| (param.name.clone(), operand(cx, cx.arg(position)))).collect(),
        outputs: cx.results.len(),
        bounded: Vec::new(),
        limits: *cx.limits(),
    };
    let results = rule(&mut arguments)?;
    let sizes: Vec<_> = arguments.bounded.iter().map(|(size, most)| (size, cx.data_dependent(0, most))).collect();
    let real = |symbol: &_| sizes.iter().find(|pair| pair.0.as_symbol() == Some(symbol)).map(|pair| pair.1.clone());
    for (index, fact) in results.iter().enumerate().take(cx.results.len()) {
        let mut result = fact.map(&mut |expr| expr.substitute(&real));
        // A rule that hands back an argument means "like that one", not its elements or its place in memory.
        let handed_back = cx.node.inputs.iter().any(|&input| *cx.operand(&Arg::Value(input)).fact == *fact);
        let is_view = matches!(cx.effects.aliases.get(index), Some(Alias::View(_)));
        if handed_back {
            result.contents = None;
        }
        if !cx.graph.conventions().strided || (handed_back && !is_view) {
            (result.strides, result.offset) = (None, Expr::UNKNOWN);
        } else if cx.effects.aliases.get(index) == Some(&Alias::Fresh) {
            result.offset = Expr::ZERO;
        }
        cx.set(index, result);
    }
    Ok(())
}
