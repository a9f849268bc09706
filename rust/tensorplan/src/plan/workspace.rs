//! The workspace that the options give a node: a number of bytes, or a formula of the node's shapes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Job, PlanOptions};
use crate::custom::formula::{Scope, operand_of};
use crate::error::{Result, ensure};
use crate::ir::{Arg, BlockId, CallOperand, Graph, NodeId, OpName};
use crate::limits::Limits;
use crate::shapes::Analysis;
use crate::sym::Expr;

impl PlanOptions {
    pub(super) fn check_scratch(&self, graph: &Graph) -> Result<()> {
        for key in self.scratch.keys().chain(self.scratch_formulas.keys()) {
            let names_operator = graph.ops.iter().any(|(_, op)| op.is_called(key));
            let found = names_operator || graph.nodes.iter().any(|(node, _)| own_keys(graph, node).contains(key));
            ensure!(found, Usage, "scratch is given for {key:?}, which is no operator or node of this model");
        }
        for (key, &bytes) in &self.scratch {
            ensure!(i64::try_from(bytes).is_ok(), Overflow, "the scratch of {key:?} overflows 64 bits");
            ensure!(!self.scratch_formulas.contains_key(key), Usage, "scratch is given twice for {key:?}");
        }
        Ok(())
    }
}

/// The keys that mean this node alone: its position, if it is at the top level, and its name.
fn own_keys(graph: &Graph, node: NodeId) -> Vec<String> {
    let position = (graph[node].block == BlockId::ROOT).then(|| graph[node].position.to_string());
    position.into_iter().chain([graph.node_name(node).into()]).collect()
}

/// The key of `table` that spells an operator's plain name.
fn spelling<'a, T>(table: &'a BTreeMap<String, T>, name: &str) -> Option<&'a String> {
    table.keys().find(|key| OpName::plain(key) == name)
}

/// What is given for the node itself, or else for its operator. A size that depends on data counts at its bound.
/// Over a range of sizes, a formula may be negative at some of them.
pub(super) fn workspace(job: Job, node: NodeId) -> Result<Expr> {
    let graph = job.graph();
    let PlanOptions { scratch, scratch_formulas, .. } = job.options;
    if scratch.is_empty() && scratch_formulas.is_empty() {
        return Ok(Expr::ZERO);
    }
    let of_operator = |name: String| spelling(scratch, &name).or_else(|| spelling(scratch_formulas, &name)).cloned();
    for key in own_keys(graph, node).into_iter().chain(graph.op(node).spellings().filter_map(of_operator)) {
        if let Some(&bytes) = scratch.get(&key) {
            return Ok(Expr::int(bytes as i64));
        }
        if let Some(formula) = scratch_formulas.get(&key) {
            let bytes = evaluate(job.analysis, node, formula);
            return bytes.map_err(|error| error.within(graph.describe(node)).at(format!("the scratch of {key:?}")));
        }
    }
    Ok(Expr::ZERO)
}

fn evaluate(analysis: &Analysis, node: NodeId, formula: &str) -> Result<Expr> {
    let node = &analysis.graph[node];
    let operand = |arg: &Arg| operand_of(arg, &|value| analysis.facts[value].clone());
    let inputs = node.arguments.iter().filter(|argument| !argument.keyword).map(|argument| operand(&argument.arg));
    let outputs = node.outputs.iter().map(|output| operand(&output.map_or(Arg::None, Arg::Value)));
    let mut call: Vec<(Arc<str>, CallOperand)> = vec![
        ("inputs".into(), CallOperand::List(inputs.collect())),
        ("outputs".into(), CallOperand::List(outputs.collect())),
    ];
    let named = node.arguments.iter().filter(|argument| !argument.name.is_empty());
    call.extend(named.map(|argument| (argument.name.clone(), operand(&argument.arg))));
    let params: Vec<String> = call.iter().map(|(name, _)| name.to_string()).collect();
    let exact = Scope { params: &params, call: Some(&call), limits: Limits::default() }.size(formula)?;
    let bytes = analysis.at_most(&if exact.is_float() { exact.ceil() } else { exact });
    bytes.fault().map_or(Ok(()), Err)?;
    ensure!(bytes.is_known(), Shape, "{formula} is not known, or depends on data and has no bound");
    ensure!(bytes.range().max >= 0, Usage, "{formula} is {bytes}, which is no number of bytes");
    Ok(bytes)
}
