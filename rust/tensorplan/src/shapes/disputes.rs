//! Warnings that two sources disagree on a size. Two expressions may differ in form only, so a warning needs sizes at
//! which the model runs and the two really differ. Those of one cause make one warning.

use indexmap::{IndexMap, IndexSet};

use super::{Analysis, Symbols};
use crate::ir::NodeId;
use crate::ops::Stake;
use crate::sym::{Expr, Range, Symbol, TapeBuilder};

#[derive(Clone, Debug)]
pub(super) struct Dispute {
    pub node: NodeId,
    /// The condition that the two differ.
    pub differ: Expr,
    pub cause: String,
    pub message: String,
}

/// Sizes to try: the smallest ones, then some near each power of two, where floats lose whole numbers.
fn trial_steps() -> impl Iterator<Item = i64> {
    (0..=64).chain((7..32).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1, 5040 << (bits - 7)]))
}

impl Analysis {
    /// For each dispute, sizes at which its two sides differ, as text, if any are found.
    fn witnesses(&self, symbols: &Symbols) -> Vec<Option<String>> {
        let needed: Vec<&Expr> = self.conditions.of(Stake::Run).chain(self.conditions.of(Stake::Shapes)).collect();
        let all = needed.iter().copied().chain(self.disputes.iter().map(|dispute| &dispute.differ));
        let mut ranges: IndexMap<&str, Range> = IndexMap::new();
        for symbol in all.collect::<IndexSet<_>>().into_iter().flat_map(Expr::symbols) {
            let [least, most] = self.extremes(&symbol.into());
            ranges.insert(symbol.name(), Range::new(least.range().min.max(0), most.range().max));
        }
        for condition in &needed {
            if let [symbol] = condition.symbols()[..] {
                ranges[symbol.name()] = ranges[symbol.name()].without_false_ends(condition);
            }
        }
        let mut tape = TapeBuilder::default();
        let needed: Vec<_> = needed.into_iter().map(|condition| tape.add(condition)).collect();
        let differ: Vec<_> = self.disputes.iter().map(|dispute| tape.add(&dispute.differ)).collect();
        let tape = tape.finish();
        let mut found: Vec<_> = self.disputes.iter().map(|dispute| (dispute.differ == 1).then(String::new)).collect();
        // Sizes are tried all alike, as conditions often demand, and then each a little above the last.
        for (step, spread) in trial_steps().flat_map(|step| [(step, 0), (step, 1)]) {
            let value = |name: &str| {
                let (place, _, range) = ranges.get_full(name)?;
                let size = if step <= 64 { range.min.saturating_add(step) } else { step.max(range.min) };
                Some(size.saturating_add(spread * place as i64).min(range.max))
            };
            let registers = tape.run(value);
            if needed.iter().any(|&register| registers.expr(register) != 1) {
                continue;
            }
            for ((found, dispute), &register) in found.iter_mut().zip(&self.disputes).zip(&differ) {
                if found.is_none() && registers.expr(register) == 1 {
                    let at = |symbol: &Symbol| Some(format!("{} = {}", symbols.label(symbol), value(symbol.name())?));
                    let sizes: Vec<_> = dispute.differ.symbols().into_iter().filter_map(at).collect();
                    *found = Some(format!(" (they differ at {})", sizes.join(", ")));
                }
            }
            if found.iter().all(Option::is_some) {
                break;
            }
        }
        found
    }

    /// Turns the disputes into warnings, once all conditions and bounds are known.
    pub(super) fn settle_disputes(&mut self, symbols: &Symbols) {
        if self.disputes.is_empty() {
            return;
        }
        let witnesses = self.witnesses(symbols);
        let mut by_cause: IndexMap<String, (String, IndexSet<NodeId>)> = IndexMap::new();
        for (Dispute { node, cause, message, .. }, witness) in
            std::mem::take(&mut self.disputes).into_iter().zip(witnesses)
        {
            let Some(witness) = witness else { continue };
            let first = || (format!("{}: {message}{witness}", self.graph.describe(node)), IndexSet::new());
            by_cause.entry(cause).or_insert_with(first).1.insert(node);
        }
        self.warnings.extend(by_cause.into_values().map(|(first, nodes)| match nodes.len() - 1 {
            0 => first,
            1 => format!("{first}; likewise at 1 more node"),
            more => format!("{first}; likewise at {more} more nodes"),
        }));
    }
}
