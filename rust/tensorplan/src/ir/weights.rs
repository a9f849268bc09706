//! A model's weights by qualified name, in one stable order: parameters, persistent buffers, non-persistent buffers,
//! tensor constants.

use std::sync::Arc;

use super::{NameMap, Tensor};

/// The part that a weight plays in its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WeightKind {
    /// A parameter, or an ONNX initializer.
    Parameter,
    /// A buffer that is part of the state dict.
    Buffer,
    /// A buffer that is not.
    NonPersistentBuffer,
    /// Any other tensor.
    Constant,
}

/// A named tensor of a model's file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Weight {
    /// The part that it plays.
    pub kind: WeightKind,
    /// Where its elements are.
    pub tensor: Arc<Tensor>,
}

/// A model's weights by qualified name.
#[derive(Clone, Debug, Default)]
pub struct Weights(NameMap<Weight>);

impl Weights {
    /// The weight of that name.
    pub fn get(&self, name: &str) -> Option<&Weight> {
        self.0.get(name)
    }

    /// The weight at that place in the order.
    pub fn get_index(&self, index: usize) -> Option<(&str, &Weight)> {
        self.0.get_index(index).map(|(name, weight)| (&**name, weight))
    }

    /// The place of that name in the order.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(name)
    }

    /// All of them, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Weight)> {
        self.0.iter().map(|(name, weight)| (&**name, weight))
    }

    /// How many names there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Sorts by kind, and keeps the given order within each. Of two with one name, the later counts.
impl FromIterator<(Arc<str>, Weight)> for Weights {
    fn from_iter<I: IntoIterator<Item = (Arc<str>, Weight)>>(weights: I) -> Self {
        let mut all: NameMap<Weight> = weights.into_iter().collect();
        all.sort_by(|_, a, _, b| a.kind.cmp(&b.kind));
        Self(all)
    }
}
