//! Analysis of a subgraph on behalf of its node, whose writes, aliases and random draws those of the subgraph become.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::engine::Engine;
use super::record::Drift;
use crate::error::{Result, ensure};
use crate::ir::{Arg, BlockId, Fact, NodeId, ValueId, ValueKind};
use crate::ops::{Alias, Context, Effects, Host, Operand, Operator, Returned, literal_fact};
use crate::sym::Expr;

/// Whose memory a value of a subgraph is.
#[derive(Clone)]
struct Lineage {
    /// The value that it is certainly a view of, or itself.
    root: ValueId,
    /// The subgraph's inputs and captures that it may be a view of.
    outer: SmallVec<[ValueId; 2]>,
}

impl Engine<'_> {
    pub(super) fn run_subgraph(
        &mut self,
        id: BlockId,
        operands: &[Operand],
        always: bool,
        effects: &mut Effects,
    ) -> Result<Vec<Returned>> {
        let graph = &**self.setup.graph;
        let block = &graph[id];
        let (wanted, given) = (block.inputs.len(), operands.len());
        ensure!(wanted == given, Graph, "its subgraph {} takes {wanted} inputs, not {given}", block.name);
        let around = self.node.map_or(&[][..], |node| &graph[node].inputs);
        let drift = around.iter().map(|&input| self.drift[input]).max().unwrap_or(Drift::None);
        for (input, operand) in block.inputs.iter().zip(operands) {
            let Some(input) = input.as_value() else { continue };
            let alias = operand.memory.map_or(Alias::Fresh, Alias::View);
            let (fact, source) = self.reconcile(input, Fact::clone(&operand.fact), &alias, drift)?;
            self.store(input, fact, source)?;
            match operand.memory {
                Some(_) => self.found.carried.remove(&input),
                None => self.found.carried.insert(input),
            };
        }
        block.constants.iter().try_for_each(|&constant| self.seed(constant))?;
        let outer_always = self.always;
        self.always &= always;
        let outcome = self.walk(id);
        self.always = outer_always;
        if outcome.is_err() {
            effects.runs.retain(|run| *run != id);
        }
        outcome?;
        if !effects.runs.contains(&id) {
            effects.runs.push(id);
        }
        Ok(self.summarise(id, operands, effects))
    }

    /// Simplifies the dims that are functions of a loop's counter. One that is still clamped, as the length of a piece
    /// is, becomes a symbol with its exact bounds, so that later sizes are plain polynomials of that symbol.
    pub(super) fn name_counted_sizes(&mut self, fact: &mut Fact) {
        if self.counters.is_empty() || !fact.is_tensor() {
            return;
        }
        for dim in fact.shape.iter_mut().flatten().filter(|dim| dim.is_known()) {
            for level in (0..self.counters.len()).rev() {
                let counter = &self.counters[level];
                if counter.degree(dim).is_some() {
                    continue;
                }
                let function = counter.simplify(&counter.expand(dim));
                if counter.degree(&function).is_some() {
                    *dim = function;
                } else if let Some((symbol, _)) = counter.named.iter().find(|named| named.1 == function) {
                    *dim = symbol.into();
                } else {
                    let [least, most] = counter.extremes(&function);
                    let least = if least.range().min >= 1 { least } else { Expr::bool(least.ge(1) == 1) };
                    *dim = self.data_symbol(least, most);
                    self.counters[level].named.extend(dim.as_symbol().map(|symbol| (symbol.clone(), function)));
                }
            }
        }
    }

    fn summarise(&self, id: BlockId, operands: &[Operand], effects: &mut Effects) -> Vec<Returned> {
        let graph = &**self.setup.graph;
        let block = &graph[id];
        let position_of: FxHashMap<ValueId, usize> = block
            .inputs
            .iter()
            .enumerate()
            .filter_map(|(position, input)| Some((input.as_value()?, position)))
            .collect();
        let outside =
            |value: ValueId| position_of.get(&value).map_or(Some(value), |&position| operands[position].memory);
        let mut lineages: FxHashMap<ValueId, Lineage> = FxHashMap::default();
        let lineage = |known: &FxHashMap<ValueId, Lineage>, root: ValueId| {
            let from_outside = position_of.contains_key(&root) || graph[root].block != id;
            known
                .get(&root)
                .cloned()
                .unwrap_or_else(|| Lineage { root, outer: from_outside.then_some(root).into_iter().collect() })
        };
        for &node in &block.sorted {
            let inner = &self.found.effects[node];
            effects.random |= inner.random;
            effects.assertion |= inner.assertion && !inner.metadata_only;
            effects.known &= inner.known;
            effects
                .writes
                .extend(inner.writes.iter().flat_map(|&written| lineage(&lineages, written).outer).filter_map(outside));
            for (output, alias) in graph[node].outputs.iter().zip(&inner.aliases) {
                let (Some(output), [first, ..]) = (*output, alias.bases()) else { continue };
                let mut outer: SmallVec<_> =
                    alias.bases().iter().flat_map(|&base| lineage(&lineages, base).outer).collect();
                outer.sort_unstable();
                outer.dedup();
                let root = if matches!(alias, Alias::View(_)) { lineage(&lineages, *first).root } else { output };
                lineages.insert(output, Lineage { root, outer });
            }
        }
        effects.writes.sort_unstable();
        effects.writes.dedup();

        let results = self.node.map(|node| &graph[node].outputs).filter(|results| results.len() == block.outputs.len());
        let mut first_with_root = FxHashMap::default();
        let mut returned = |(position, output): (usize, &Arg)| {
            let Some(value) = output.as_value() else {
                let fact = literal_fact(output).unwrap_or_else(|| Fact::of_kind(ValueKind::Opaque));
                return Returned { fact: Arc::new(fact), alias: Alias::Fresh, passes: Vec::new() };
            };
            let Lineage { root, outer } = lineage(&lineages, value);
            let bases: Box<[ValueId]> = outer.iter().copied().filter_map(outside).collect();
            let first = *first_with_root.entry(root).or_insert(position);
            let alias = match (&*bases, results.and_then(|results| results[first])) {
                ([base], _) if outer[..] == [root] => Alias::View(*base),
                ([_, ..], _) => Alias::Maybe(bases),
                ([], Some(sibling)) if first < position && graph.conventions().mutable => Alias::Sometimes(sibling),
                ([], _) => Alias::Fresh,
            };
            let carried = outer.iter().filter(|&&input| outside(input).is_none());
            Returned {
                fact: self.found.facts[value].clone(),
                alias,
                passes: carried.map(|input| position_of[input]).collect(),
            }
        };
        block.outputs.iter().enumerate().map(&mut returned).collect()
    }

    /// A call of an ONNX function. Its results are their own memory, as those of any other operator are.
    pub(super) fn call_function(&mut self, id: NodeId, body: BlockId) -> Result<(SmallVec<[Fact; 1]>, Effects)> {
        let (graph, operator) = (&**self.setup.graph, Operator::pure(None));
        let mut cx = Context::new(graph, id, &graph[id], &operator, self);
        let operands: Vec<_> = cx.positional().filter(|arg| **arg != Arg::None).map(|arg| cx.operand(arg)).collect();
        for (index, returned) in cx.run(body, &operands, true)?.into_iter().enumerate() {
            cx.set(index, Fact::clone(&returned.fact));
        }
        Ok((cx.results, cx.effects))
    }

    /// Analyses the subgraphs of a node whose rule did not, with what the file says of their inputs.
    pub(super) fn run_blind(&mut self, id: NodeId, effects: &mut Effects) -> Result<()> {
        let graph = &**self.setup.graph;
        let node = &graph[id];
        for &block in &node.subgraphs {
            let operands = vec![Operand { fact: Arc::default(), memory: None }; graph[block].inputs.len()];
            self.run_subgraph(block, &operands, false, effects)?;
        }
        if graph.conventions().mutable {
            // Which operand reaches which input is not known, so any may be written or come back.
            effects.writes = node
                .inputs
                .iter()
                .copied()
                .filter(|&input| self.found.facts[input].kind != ValueKind::Scalar)
                .collect();
            effects.aliases.fill(Alias::Maybe(effects.writes[..].into()));
        }
        Ok(())
    }
}
