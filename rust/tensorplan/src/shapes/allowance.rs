//! A cap on all the large expressions that one analysis builds. The cap on each leaves a small file free to have every
//! node copy one of nearly that size, which takes time and memory in proportion to their product.

use rustc_hash::FxHashMap;

use crate::error::{Result, ensure};
use crate::limits::Limits;
use crate::sym::Expr;

/// Expressions up to this size are free, as are the dims of real models.
const SMALL: u32 = 256;
/// How many expressions of the greatest size may be built.
const LARGEST: u64 = 500;

pub(super) struct Allowance {
    each: u64,
    spent: u64,
    /// Those that are paid for, kept so that no other takes their address.
    paid: FxHashMap<Option<*const ()>, Expr>,
}

impl Allowance {
    pub(super) fn new(limits: &Limits) -> Self {
        Self { each: limits.expression_size, spent: 0, paid: FxHashMap::default() }
    }

    /// One that is only handed on costs nothing more.
    pub(super) fn charge(&mut self, expr: &Expr) {
        if expr.size() > SMALL && self.paid.insert(expr.address(), expr.clone()).is_none() {
            self.spent += u64::from(expr.size()).min(self.each);
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let each = self.each;
        ensure!(
            each <= SMALL.into() || self.spent <= each.saturating_mul(LARGEST),
            Limit,
            "the sizes up to here take more than {LARGEST} times the limit expression_size ({each}) to write down"
        );
        Ok(())
    }
}
