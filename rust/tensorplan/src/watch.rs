//! Progress reports and cancellation for long searches. Watching never changes a result.

use std::fmt;
use std::sync::Arc;

use crate::error::{Result, ensure};

/// An effort scales a search's work budget.
pub(crate) fn check_effort(effort: f64) -> Result<()> {
    ensure!(effort.is_finite() && effort >= 0.0, Usage, "effort must be a finite number from 0 up, not {effort}");
    Ok(())
}

/// How far a search has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being searched for: `"order"`, `"pack"`, `"fit"` or `"shrink"`.
    pub stage: &'static str,
    /// The share of the stage's work budget that is spent, from 0 to 1.
    pub spent: f64,
    /// The best result so far, in bytes.
    pub best_bytes: u64,
    /// What no result can be below, in bytes.
    pub bound_bytes: u64,
}

/// A callback that long searches call every few milliseconds. It returns whether to go on.
#[derive(Clone, Default)]
pub struct Watch(Option<Arc<dyn Fn(Progress) -> bool + Send + Sync>>);

impl Watch {
    /// When `callback` returns false, the search ends with [`ErrorKind::Interrupted`](crate::ErrorKind).
    pub fn new(callback: impl Fn(Progress) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(crate) fn report(&self, stage: &'static str, spent: f64, best_bytes: u64, bound_bytes: u64) -> Result<()> {
        let progress = Progress { stage, spent: spent.clamp(0.0, 1.0), best_bytes, bound_bytes };
        ensure!(self.0.as_ref().is_none_or(|callback| callback(progress)), Interrupted, "the search was interrupted");
        Ok(())
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Watch(..)" } else { "Watch(None)" })
    }
}
