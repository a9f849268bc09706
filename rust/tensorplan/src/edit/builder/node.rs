//! Adding one node. All that can fail comes before the draft changes, except for the constants that its arguments
//! become, which the caller takes back.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Builder, NodeSpec};
use crate::edit::copy::map_leaves;
use crate::edit::overload::name_arguments;
use crate::edit::trial::Trial;
use crate::edit::{DraftNode, disagree};
use crate::error::{Result, bail, ensure};
use crate::ir::{Arg, Argument, Fact, OpId, OpName, Tensor, ValueId, WeightKind};
use crate::ops::Operator;

/// No operator has more results.
const MOST_RESULTS: usize = 1 << 16;

impl Builder {
    pub(super) fn add_node(&mut self, spec: NodeSpec) -> Result<Vec<ValueId>> {
        self.limits.check_nodes(self.draft.nodes.len() + 1)?;
        let NodeSpec { op, outputs, names, facts, mut arguments } = spec;
        arguments.sort_by_key(|argument| argument.keyword);
        for argument in &mut arguments {
            argument.arg = self.checked(argument)?;
        }
        let op = self.full_name(&op, &arguments)?;
        let (op_id, operator) = self.operator(&op)?;
        if self.conventions().plain_numbers {
            name_arguments(&op, &operator, &mut arguments)?;
            let has = operator.results.len();
            ensure!(has <= 1 || has == outputs, Usage, "{op} has {has} results, not {outputs}");
        }
        ensure!(outputs <= MOST_RESULTS, Usage, "a node cannot have {outputs} results");
        let fits = |given: usize| given == 0 || given == outputs;
        ensure!(fits(names.len()) && fits(facts.len()), Usage, "give a name or a fact for each result, or for none");
        let names = self.result_names(&op, &names, outputs)?;
        let mut node = DraftNode::new(op_id, arguments);

        let Self { draft, assumed, registry, limits, .. } = &*self;
        let resolve = |op: &OpName| self.operators.get(op).map_or(operator.clone(), |known| known.1.clone());
        let trial = Trial { draft, facts: &self.facts, assumed, symbols: &self.sizes.narrowed, registry, limits };
        let inferred = trial.results(&node, &self.reads(&node), draft[self.current()].nodes.len(), &names, &resolve)?;
        let mut stated = Vec::new();
        for ((fact, inferred), name) in facts.iter().zip(&inferred).zip(&names) {
            stated.push(self.stated(name, fact, inferred)?);
        }

        let (block, mut stated) = (self.current(), stated.into_iter());
        for (name, inferred) in names.into_iter().zip(inferred) {
            let stated = stated.next().flatten();
            let value = self.define(block, name, stated.as_ref().map_or(inferred, |fact| self.sizes.seen(fact)))?;
            self.draft.values[value].declared = stated.clone().map(Arc::new);
            self.assumed.extend(stated.map(|fact| (value, fact)));
            node.outputs.push(Some(value));
        }
        let results: Vec<_> = node.results().collect();
        self.draft.add_node(block, node)?;
        Ok(results)
    }

    /// An argument whose values are all in scope, with a constant of the model for each tensor that is an operand.
    fn checked(&mut self, argument: &Argument) -> Result<Arg> {
        let is_attribute = !self.conventions().plain_numbers && argument.keyword;
        let is_operand = matches!(argument.arg, Arg::Value(_) | Arg::Tensor(_) | Arg::None);
        ensure!(
            self.conventions().plain_numbers || is_attribute || is_operand,
            Usage,
            "an ONNX input is a value or a tensor, and an attribute goes by keyword"
        );
        map_leaves(&argument.arg, &mut |leaf| {
            match leaf {
                Arg::Value(_) if is_attribute => bail!(Usage, "the attribute {} cannot be a value", argument.name),
                Arg::Value(value) => self.check_visible(*value)?,
                Arg::Graph(block) => {
                    let Some(captures) = self.closed.get(block) else {
                        bail!(Usage, "the subgraph is not a closed one of this builder")
                    };
                    captures.iter().try_for_each(|&value| self.check_visible(value))?;
                }
                Arg::Tensor(tensor) if !is_attribute => {
                    let name = self.make_names("constant", 1).concat();
                    let value = self.weight(&name, Tensor::clone(tensor), WeightKind::Constant)?;
                    self.lifted.insert(value);
                    return self.check_visible(value).map(|()| Arg::Value(value));
                }
                _ => {}
            }
            Ok(leaf.clone())
        })
    }

    fn full_name(&mut self, text: &str, arguments: &[Argument]) -> Result<OpName> {
        let op = if self.conventions().plain_numbers {
            let is_tensor = |arg: &Arg| arg.as_value().is_some_and(|value| self.facts[value].is_tensor());
            self.overloads.complete(text, arguments, &is_tensor)?
        } else {
            let text = OpName::plain(text);
            let (domain, name) = text.rsplit_once('.').unwrap_or(("", &text));
            OpName::new(domain, name, self.opsets.get(domain).copied().unwrap_or(1))
        };
        ensure!(!op.name.is_empty(), Usage, "{text:?} names no operator");
        Ok(op)
    }

    fn operator(&mut self, op: &OpName) -> Result<(OpId, Arc<Operator>)> {
        if let Some(known) = self.operators.get(op) {
            return Ok(known.clone());
        }
        let new = (self.draft.operator(op)?, self.registry.resolve(self.draft.dialect, op));
        self.operators.insert(op.clone(), new.clone());
        Ok(new)
    }

    fn result_names(&mut self, op: &OpName, given: &[String], count: usize) -> Result<Vec<Arc<str>>> {
        if given.is_empty() {
            return Ok(self.make_names(&op.name.split('.').next().unwrap_or_default().to_lowercase(), count));
        }
        let mut seen = FxHashSet::default();
        for name in given {
            self.check_free(name)?;
            ensure!(seen.insert(name), Graph, "{name:?} is defined twice");
        }
        Ok(given.iter().map(|name| name.as_str().into()).collect())
    }

    /// The values in a node's arguments, and those that its subgraphs capture.
    pub(in crate::edit) fn reads(&self, node: &DraftNode) -> Vec<ValueId> {
        let mut read = Vec::new();
        node.for_each_leaf(&mut |leaf| match leaf {
            Arg::Graph(subgraph) => read.extend(self.closed.get(subgraph).into_iter().flatten()),
            _ => read.extend(leaf.as_value()),
        });
        read
    }

    /// The user's fact of a result, unless the rule knows as much.
    fn stated(&self, name: &str, fact: &Fact, inferred: &Fact) -> Result<Option<Fact>> {
        ensure!(fact.is_complete(), Usage, "the fact of {name:?} needs a dtype and every dim, but is {fact}");
        let fact = self.laid_out(name, self.sizes.of_result(fact)?)?;
        let fixed = inferred.map(&mut |expr| if expr.is_data_dependent() { Default::default() } else { expr.clone() });
        ensure!(!disagree(&self.sizes.seen(&fact), &fixed), Shape, "{name} is {inferred}, not {fact}");
        Ok((!fixed.is_complete()).then_some(fact))
    }
}
