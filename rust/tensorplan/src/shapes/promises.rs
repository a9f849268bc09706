//! The user's bounds on data-dependent sizes: what each one names, and the refusal of one that bounds nothing.

use indexmap::IndexSet;

use super::Analysis;
use super::computation::Computation;
use super::data_sizes::data_dims;
use crate::error::{Hint, Result, bail, ensure};
use crate::ir::Fact;
use crate::sym::Expr;

impl Analysis {
    /// Subgraphs may repeat a name.
    fn facts_called(&self, name: &str) -> impl Iterator<Item = &Fact> {
        self.facts.iter().filter(move |(value, _)| self.graph[*value].name() == name).map(|(_, fact)| &**fact)
    }

    /// The data-dependent size of that name, or those in the shape of the value of that name.
    fn dims_called(&self, name: &str) -> IndexSet<Expr> {
        self.facts_called(name).flat_map(data_dims).chain(self.data_sizes.find(name).map(Expr::from)).collect()
    }

    pub(super) fn apply_bounds(&mut self, bounds: &[(String, Expr)]) {
        self.late_checks = self.data_sizes.late_checks();
        if bounds.is_empty() {
            return;
        }
        let each_dim =
            |(name, most): &(String, Expr)| self.dims_called(name).into_iter().zip(std::iter::repeat(most.clone()));
        let promised: Vec<_> = bounds.iter().flat_map(each_dim).collect();
        self.data_sizes.promise(&promised);
        // What the user vouches for needs no check.
        self.late_checks.retain(|late| {
            let size = Expr::from(&late.symbol);
            let is_vouched = |(dim, most): &(Expr, Expr)| *dim == size && most.le(&late.most) == 1;
            !promised.iter().any(is_vouched) && self.data_sizes.at_most(&size).lt(&late.most) != 1
        });
    }
}

impl Computation {
    pub(crate) fn check_bounds(&self, analysis: &Analysis, bounds: &[(String, Expr)]) -> Result<()> {
        for (name, most) in bounds {
            ensure!(most.range().max >= 0, Binding, "the bound of {name} is negative");
            let dims = analysis.dims_called(name);
            for dim in &dims {
                let [least, _] = analysis.extremes(dim);
                ensure!(least.gt(most) != 1, Binding, "the bound of {name} is {most}, but it is at least {least}");
            }
            // At some sizes it may have become a number, as the count of nonzeros of an empty tensor does.
            let varies = |symbolic: &Analysis| {
                let is_open = |fact: &Fact| fact.shape().is_none_or(|dims| !dims.iter().all(Expr::is_known));
                !symbolic.dims_called(name).is_empty()
                    || symbolic.facts_called(name).any(|fact| fact.is_tensor() && is_open(fact))
            };
            if !dims.is_empty() || self.symbolic().is_ok_and(|symbolic| varies(&symbolic.1)) {
                continue;
            }
            match analysis.facts_called(name).next() {
                Some(fact) => {
                    bail!(Binding => Hint::ListFacts, "{name} is {fact}, and has no data-dependent size to bound")
                }
                None => bail!(Binding => Hint::ListFacts, "{name:?} is neither a data-dependent size nor a value"),
            }
        }
        Ok(())
    }
}
