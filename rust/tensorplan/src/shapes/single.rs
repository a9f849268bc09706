//! One operator on shapes and constants, with no model around it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Result, bail, ensure, listing};
use crate::ir::{Arg, Argument, CallOperand, Dialect, Fact, Graph, GraphBuilder, Metadata, NewNode, ValueId};
use crate::limits::Limits;
use crate::ops::{Alias, Registry};
use crate::shapes::{Analysis, Recorded, Setup, SymbolValues, analyse};
use crate::sym::{Expr, Origin, Range};

/// What a call does to memory. Operands are counted among its [`CallOperand::Fact`]s, in order.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct CallEffects {
    /// For each result `fresh`, `view`, `sometimes`, `maybe` or `constant`, and the operands whose memory it may be.
    pub aliases: Vec<(&'static str, Vec<usize>)>,
    /// The operands that it may write.
    pub writes: Vec<usize>,
    /// Whether it may draw random numbers.
    pub random: bool,
    /// Whether it checks its arguments and fails the run.
    pub assertion: bool,
    /// Whether it may write over an input of its result's layout.
    pub elementwise: bool,
    /// Whether the operator is in the table.
    pub known: bool,
}

/// One call of an operator. Symbols in its operands are taken to be at least 1.
///
/// ```
/// use tensorplan::{Call, CallOperand, DType, Expr, Fact};
///
/// let x = Fact::tensor(DType::Float32, [Expr::symbol("n"), 8.into()]);
/// let (results, _) = Call::new("aten.t.default").arg(CallOperand::Fact(x)).infer()?;
/// assert_eq!(results[0].to_string(), "float32[8, n]");
/// # Ok::<(), tensorplan::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// `aten.add.Tensor`, `Add` or `com.microsoft.Gelu`.
    pub op: String,
    /// For ONNX, the version of the operator's domain.
    pub opset: Option<i64>,
    /// How many results it has.
    pub outputs: usize,
    arguments: Vec<(String, CallOperand)>,
}

impl Call {
    /// A call with one result and no arguments yet.
    pub fn new(op: &str) -> Self {
        Self { op: op.into(), opset: None, outputs: 1, arguments: Vec::new() }
    }

    /// The next positional argument.
    #[must_use]
    pub fn arg(self, operand: CallOperand) -> Self {
        self.keyword("", operand)
    }

    /// An argument by name, or an ONNX attribute.
    #[must_use]
    pub fn keyword(mut self, name: &str, operand: CallOperand) -> Self {
        self.arguments.push((name.into(), operand));
        self
    }

    /// The facts of its results, and its effects.
    ///
    /// # Errors
    /// If the operands' shapes cannot agree, or an argument is missing.
    pub fn infer(&self) -> Result<(Vec<Fact>, CallEffects)> {
        ensure!(self.outputs <= 1 << 16, Usage, "a call cannot have {} results", self.outputs);
        let (dialect, op) = Dialect::of_operator(&self.op, self.opset);
        let mut builder = GraphBuilder::new(dialect, &Limits::default());
        let mut arguments = Vec::new();
        for (name, operand) in &self.arguments {
            arguments.push(Argument {
                name: name.as_str().into(),
                arg: add_operand(&mut builder, operand)?,
                keyword: !name.is_empty(),
            });
        }
        let results =
            (0..self.outputs).map(|index| builder.define(&format!("result{index}"))).collect::<Result<Vec<_>>>()?;
        let (op, outputs) = (builder.operator(op)?, results.iter().copied().map(Some).collect());
        let node = builder.add_node(NewNode { op, name: None, arguments, outputs, metadata: Metadata::None })?;
        let analysis = analyse_alone(builder.finish(Vec::new())?)?;
        let places = |values: &[ValueId]| values.iter().map(|value| value.index()).collect();
        let effects = &analysis.effects[node];
        let kind = |alias: &Alias| match alias {
            Alias::Fresh => "fresh",
            Alias::View(_) => "view",
            Alias::Sometimes(_) => "sometimes",
            Alias::Maybe(_) => "maybe",
            Alias::Constant => "constant",
        };
        let effects = CallEffects {
            aliases: effects.aliases.iter().map(|alias| (kind(alias), places(alias.bases()))).collect(),
            writes: places(&effects.writes),
            random: effects.random,
            assertion: effects.assertion,
            elementwise: effects.elementwise,
            known: effects.known,
        };
        Ok((results.iter().map(|&result| Fact::clone(&analysis.facts[result])).collect(), effects))
    }
}

/// The analysis of a graph with no model around it.
pub(super) fn analyse_alone(graph: Graph) -> Result<Analysis> {
    let graph = Arc::new(graph);
    let registry = Registry::default();
    analyse(&Setup {
        graph: &graph,
        registry: &registry,
        operators: &graph.ops.iter().map(|(_, op)| registry.resolve(graph.dialect, op)).collect(),
        limits: &Limits::default(),
        recorded: Recorded::Ignored,
        symbols: &SymbolValues::default(),
        assumed: &FxHashMap::default(),
        copies: &FxHashMap::default(),
        part: None,
    })
}

/// The operators in the table of `aten`, `onnx` or `tflite`, each with whether it has a shape rule as well as effects.
///
/// # Errors
/// For any other operator set.
pub fn supported_operators(operator_set: &str) -> Result<Vec<(String, bool)>> {
    let known = Dialect::ALL.map(Dialect::conventions);
    let Some(found) = known.iter().find(|dialect| dialect.name == operator_set) else {
        bail!(Usage, "the operator sets are {}, not {operator_set:?}", listing(known.map(|dialect| dialect.name)))
    };
    Ok((found.catalogue)())
}

fn add_operand(builder: &mut GraphBuilder, operand: &CallOperand) -> Result<Arg> {
    Ok(match operand {
        CallOperand::Literal(literal) => {
            let mut plain = true;
            literal.for_each_leaf(&mut |leaf| plain &= !matches!(leaf, Arg::Value(_) | Arg::Graph(_)));
            ensure!(plain, Usage, "a literal cannot be a value or a subgraph of some graph");
            literal.clone()
        }
        CallOperand::List(items) => {
            Arg::List(items.iter().map(|item| add_operand(builder, item)).collect::<Result<_>>()?)
        }
        CallOperand::Fact(fact) => {
            let from_one = |symbol: &crate::Symbol| {
                Some(Expr::ranged(symbol.name.clone(), Range::new(1, i64::MAX).intersect(symbol.range), Origin::Input))
            };
            let mut fact = fact.map(&mut |expr| expr.substitute(&from_one));
            if !builder.graph().conventions().strided {
                (fact.strides, fact.offset) = (None, Expr::UNKNOWN);
            } else if fact.strides.is_none() && fact.is_tensor() {
                fact = fact.contiguous();
            }
            let value = builder.define(&format!("operand{}", builder.graph().values.len()))?;
            builder.add_input(Arg::Value(value));
            builder.declare(value, Arc::new(fact))?;
            Arg::Value(value)
        }
    })
}
