//! The sizes that a plan records.

use super::BoundSizes;
use crate::ir::Fact;
use crate::shapes::interface::Interface;
use crate::shapes::solve::Solution;

impl Interface {
    /// A solution in numbers, as a plan records it.
    pub(crate) fn bound_sizes(&self, solution: &Solution) -> BoundSizes {
        let mut sizes = BoundSizes::default();
        for input in &self.inputs {
            let fact = input.fact.map(&mut |expr| solution.values.apply(expr));
            let given = solution.facts.iter().filter(|given| given.0 == input.value).map(|given| &given.1);
            let mut facts = given.chain([&fact]);
            sizes.shapes.extend(
                facts
                    .clone()
                    .filter(|_| fact.is_tensor())
                    .find_map(Fact::static_shape)
                    .map(|shape| (input.name.clone(), shape)),
            );
            sizes.ints.extend(facts.find_map(|fact| fact.item().as_int()).map(|value| (input.name.clone(), value)));
        }
        sizes.dims.extend(solution.values.0.iter().filter_map(|(name, value)| Some((name.clone(), value.as_int()?))));
        sizes
            .bounds
            .extend(solution.bounds.iter().filter_map(|(name, most)| Some((name.as_str().into(), most.as_int()?))));
        sizes.from_example =
            solution.from_example.iter().filter_map(|name| Some(self.symbols.0.get(name)?.label.clone())).collect();
        sizes
    }
}
