//! How a rule's result meets an annotation, such as ONNX's `value_info`. Annotations may be stale, so they only fill in
//! what the rules leave unknown.

use std::sync::Arc;

use super::Source;
use super::engine::Engine;
use crate::ir::{Fact, ValueId};
use crate::ops::Host;

impl Engine<'_> {
    pub(super) fn prefer_rule(&mut self, value: ValueId, mut fact: Fact, declared: &Fact) -> (Arc<Fact>, Source) {
        if fact == Fact::default() {
            return (Arc::new(declared.clone()), Source::Declared);
        }
        let dims = || fact.shape().unwrap_or_default().iter().zip(declared.shape().unwrap_or_default());
        let stale = fact.dtype.zip(declared.dtype).is_some_and(|(a, b)| a != b)
            || fact.rank().zip(declared.rank()).is_some_and(|(a, b)| a != b)
            || dims().any(|(a, b)| {
                a != b
                    && a.is_known()
                    && !a.is_data_dependent()
                    && b.is_known()
                    && (b.as_int().is_some() || a.proves_equal(b) == Some(false))
            });
        if stale && fact.is_tensor() {
            let message =
                format!("the file says that {} is {declared}, but it is {fact}", self.setup.graph[value].name);
            self.node.inspect(|&node| self.warn(node, message));
        }
        if stale || fact.kind != declared.kind {
            return (Arc::new(fact), Source::Inferred);
        }
        if fact.is_complete() {
            return (Arc::new(fact), Source::Both);
        }
        let before = fact.clone();
        fact.dtype = fact.dtype.or(declared.dtype);
        fact.shape = fact.shape.or_else(|| declared.shape.clone());
        for (dim, declared) in fact.shape.iter_mut().flatten().zip(declared.shape().unwrap_or_default()) {
            if !dim.is_known() && declared.is_known() {
                *dim = declared.clone();
            }
        }
        let source = if fact == before { Source::Inferred } else { Source::Declared };
        (Arc::new(fact), source)
    }
}
