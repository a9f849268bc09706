//! How a rule's result meets an annotation, such as ONNX's `value_info`. Annotations may be stale, so they only fill in
//! what the rules leave unknown.

use std::sync::Arc;

use super::Source;
use super::engine::Engine;
use crate::ir::{Fact, ValueId};
use crate::ops::Host;
use crate::sym::Expr;

impl Engine<'_> {
    /// Annotations are wrong for one cause if they are wrong in the same way, or if one's value is made from the other's.
    fn contradict(&mut self, value: ValueId, fact: &Fact, declared: &Fact, differ: Expr) {
        let graph = self.setup.graph;
        let inputs = self.node.map_or(&[][..], |node| &graph[node].inputs);
        let inherited = inputs.iter().find_map(|input| self.stale.get(input).cloned());
        let cause = inherited.unwrap_or_else(|| match differ.term() {
            Some(_) => differ.to_string(),
            None => format!("{declared} {fact}"),
        });
        self.stale.insert(value, cause.clone());
        self.dispute(
            differ,
            cause,
            format!("the file says that {} is {declared}, but it is {fact}", graph[value].name),
        );
    }

    pub(super) fn prefer_rule(&mut self, value: ValueId, mut fact: Fact, declared: &Fact) -> (Arc<Fact>, Source) {
        if fact == Fact::default() {
            return (Arc::new(declared.clone()), Source::Declared);
        }
        let dims = || fact.shape().unwrap_or_default().iter().zip(declared.shape().unwrap_or_default());
        let other_type = fact.dtype.zip(declared.dtype).is_some_and(|(a, b)| a != b)
            || fact.rank().zip(declared.rank()).is_some_and(|(a, b)| a != b);
        let doubted = dims().filter(|(a, b)| {
            a != b
                && a.is_known()
                && !a.is_data_dependent()
                && b.is_known()
                && (b.as_int().is_some() || a.proves_equal(b) == Some(false))
        });
        let differ = doubted.fold(Expr::bool(other_type), |any, (a, b)| any.or(a.differs(b)));
        let stale = differ != 0;
        if stale && fact.is_tensor() {
            self.contradict(value, &fact, declared, differ);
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
