//! Seeded runs of the fuzz checks. The Python tests hold the facts that callers rely on, and the errors' words.

use super::fuzz;
use crate::seeded;

#[test]
fn schedules_agree_with_brute_force_and_the_verifier_with_a_run() {
    seeded::run(3000, 256, fuzz::small);
}

#[test]
fn every_policy_passes_the_verifier() {
    seeded::run(60, 2048, fuzz::large);
}

#[test]
fn a_damaged_graph_is_scheduled_or_refused() {
    seeded::run(2000, 160, fuzz::damaged);
}
