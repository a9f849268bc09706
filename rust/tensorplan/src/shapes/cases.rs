//! Tensors whose rank depends on data. Such a tensor has a few cases, each of a known rank, and a node that reads it is
//! worked out once for each. Its results have cases too, until their ranks and dtypes agree again.

use std::sync::Arc;

use smallvec::SmallVec;

use super::engine::Engine;
use super::record::Drift;
use crate::error::{ErrorKind, Result};
use crate::ir::{Fact, NodeId, ValueId, ValueKind};
use crate::ops::{Effects, Host};
use crate::sym::{Expr, Func};

/// A node whose inputs have more combinations of cases sees them as tensors of unknown rank.
const MOST_COMBINATIONS: usize = 64;

type Applied = (SmallVec<[Fact; 1]>, Effects);

impl Engine<'_> {
    /// [`Self::apply`], for each combination of the inputs' cases. One with a shape error is one that does not occur.
    pub(super) fn apply_to_cases(&mut self, id: NodeId, drift: Drift) -> Result<Applied> {
        let node = &self.setup.graph[id];
        let mut open: Vec<(ValueId, Arc<Fact>)> = (node.inputs.iter())
            .filter(|&&input| self.found.facts[input].cases.is_some())
            .map(|&input| (input, self.found.facts[input].clone()))
            .collect();
        open.sort_by_key(|input| input.0);
        open.dedup_by_key(|input| input.0);
        let combinations = open.iter().fold(1_usize, |count, input| count.saturating_mul(input.1.cases().len()));
        // Only the last analysis of a subgraph counts, so its own nodes go through the cases.
        if open.is_empty() || combinations > MOST_COMBINATIONS || !node.subgraphs.is_empty() {
            return self.apply(id, drift);
        }
        let always = std::mem::replace(&mut self.always, false);
        let mut outcomes = Vec::new();
        for mut combination in 0..combinations {
            for (input, fact) in &open {
                self.found.facts[*input] = Arc::new(fact.cases()[combination % fact.cases().len()].clone());
                combination /= fact.cases().len();
            }
            outcomes.push(self.apply(id, drift));
        }
        self.always = always;
        open.into_iter().for_each(|(input, fact)| self.found.facts[input] = fact);
        if outcomes.iter().any(Result::is_ok) {
            outcomes.retain(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Shape));
        }
        let outcomes: Vec<Applied> = outcomes.into_iter().collect::<Result<_>>()?;
        let cases = |result: usize| outcomes.iter().map(|outcome| outcome.0[result].clone()).collect();
        let results = (0..node.outputs.len()).map(|result| self.merge(cases(result))).collect();
        Ok((results, outcomes.into_iter().map(|outcome| outcome.1).reduce(either).unwrap_or_default()))
    }

    /// One fact for all the cases. Those of a shape tensor stay apart, since later nodes need its elements.
    fn merge(&mut self, cases: Vec<Fact>) -> Fact {
        let first = &cases[0];
        let alike = |case: &Fact| {
            (case.kind, case.dtype, case.rank()) == (first.kind, first.dtype, first.rank()) && case.cases.is_none()
        };
        let keeps_elements = |case: &Fact| case.shape != first.shape && case.contents.is_some();
        if cases.iter().all(|case| case == first) || !cases.iter().all(alike) || cases.iter().any(keeps_elements) {
            return Fact::one_of(cases);
        }
        let mut between = |sizes: Vec<Expr>| match sizes.iter().all(|size| *size == sizes[0]) {
            true => sizes[0].clone(),
            false if !sizes.iter().all(|size| size.is_known() && !size.is_float()) => Expr::UNKNOWN,
            false => self.data_symbol(Expr::call(Func::Min, &sizes), Expr::call(Func::Max, &sizes)),
        };
        let mut fact = Fact { kind: first.kind, ..Fact::unranked(first.dtype) };
        let dims = |axis: usize| cases.iter().filter_map(|case| case.shape()?.get(axis).cloned()).collect();
        fact.shape = first.rank().map(|rank| (0..rank).map(|axis| between(dims(axis))).collect());
        if cases.iter().all(|case| case.shape == first.shape && case.strides == first.strides) {
            fact.strides.clone_from(&first.strides);
        }
        if cases.iter().all(|case| case.offset == first.offset) {
            fact.offset = first.offset.clone();
        }
        if fact.kind == ValueKind::Scalar {
            return fact.with_contents([between(cases.iter().map(Fact::item).collect())]);
        }
        // Without strides a result is planned as dense, which a view that skips elements is not.
        if fact.strides.is_none() && first.strides.is_some() { Fact::one_of(cases) } else { fact }
    }
}

/// The most that a node does in either of two cases.
fn either(mut a: Effects, b: Effects) -> Effects {
    a.aliases.iter_mut().zip(&b.aliases).filter(|(a, b)| a != b).for_each(|(a, b)| *a = a.either(b));
    a.writes.extend(b.writes);
    a.writes.sort_unstable();
    a.writes.dedup();
    a.random |= b.random;
    a.assertion |= b.assertion;
    a.metadata_only &= b.metadata_only;
    a.elementwise = false;
    a
}
