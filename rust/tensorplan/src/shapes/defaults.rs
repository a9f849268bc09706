//! Inputs that have a default. Each is a weight until the caller gives a size for it, and from then on a plain input.

use std::sync::Arc;

use super::computation::Computation;
use super::interface::{Input, Interface};
use super::{Described, Symbols};
use crate::ir::{Fact, InputRole, Signature, ValueId};
use crate::sym::Expr;

impl Computation {
    /// The computation in which the caller passes each input that may have another shape than its default, if there is one.
    pub(crate) fn passing_any_shape(&self) -> Option<Self> {
        let inputs = self.graph.root().input_values().map(|input| &self.graph[input]);
        let varying =
            inputs.filter(|input| input.input_type.as_ref().is_some_and(|fact| fact.static_shape().is_none()));
        self.passing(varying.map(|input| input.name()))
    }

    /// The computation in which the caller passes these inputs, if any of them has a default.
    pub(crate) fn passing<'a>(&self, names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let has_default = |value: &ValueId| self.graph[*value].input_type.is_some();
        let passed: Vec<ValueId> = names.filter_map(|name| self.graph.root().find(name)).filter(has_default).collect();
        let mut changed = (!passed.is_empty()).then(|| self.fork())?;
        let Interface { mut inputs, constants, symbols, guards, .. } = std::mem::take(&mut changed.interface);
        let mut symbols = Symbols::clone(&symbols);
        let graph = Arc::make_mut(&mut changed.graph);
        for &value in &passed {
            let entry = &mut graph.values[value];
            let Some(declared) = entry.input_type.take() else { continue };
            let mut fact = Fact::clone(&declared);
            fact.dtype = entry.weight.take().map(|default| default.dtype());
            for (axis, dim) in fact.shape.iter_mut().flatten().enumerate() {
                if !dim.is_known() || dim.symbols().iter().any(|symbol| !symbols.0.contains_key(&symbol.name)) {
                    let name = format!("default{}_dim{axis}", value.index());
                    *dim = Expr::symbol(&name);
                    symbols
                        .0
                        .insert(name.into(), Described { symbol: dim.clone(), label: String::new(), example: None });
                }
            }
            let fact = Arc::new(fact);
            entry.constant = false;
            entry.declared = Some(fact.clone());
            inputs.push(Input { name: entry.name.clone(), value, fact });
        }
        let mut specs = self.signature.inputs().to_vec();
        for (spec, input) in specs.iter_mut().zip(&graph.root().inputs) {
            if input.as_value().is_some_and(|value| passed.contains(&value)) {
                spec.role = InputRole::User;
            }
        }
        changed.signature = Arc::new(Signature::new(specs, self.signature.outputs().to_vec()));
        changed.interface = Interface::new(inputs, constants, symbols, guards);
        Some(changed)
    }
}
