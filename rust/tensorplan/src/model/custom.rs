//! Models that know more operators.

use std::sync::Arc;

use super::Model;
use crate::custom::Operator;
use crate::error::Result;

impl Model {
    /// A model that knows these operators. A description replaces an earlier or built-in one of the same name, and one
    /// that the graph does not use does nothing.
    ///
    /// # Errors
    /// If there is no graph, or a description fails [`Operator::check`].
    pub fn with_operators<'a>(&self, operators: impl IntoIterator<Item = &'a Operator>) -> Result<Self> {
        let mut computation = self.computation()?.fork();
        for operator in operators {
            computation.registry.insert(operator.name(), operator.row()?);
        }
        Ok(Self { computation: Some(Arc::new(computation)), ..self.clone() })
    }
}
