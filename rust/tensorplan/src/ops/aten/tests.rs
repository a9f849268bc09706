//! The tables against the schemas.

use std::collections::BTreeSet;

use super::*;

#[test]
fn every_rule_is_for_an_operator_that_exists_and_has_no_other() {
    let aten = [
        arrange::NAMES,
        convert::NAMES,
        factory::NAMES,
        index::NAMES,
        matrix::NAMES,
        norm::NAMES,
        pointwise::NAMES,
        reduce::NAMES,
        reshape::NAMES,
        scalar::NAMES,
        sequence::NAMES,
        view::NAMES,
        window::NAMES,
    ];
    let mut unused: BTreeSet<_> =
        Schema::all().filter_map(|schema| Some(schema.full_name.rsplit_once('.')?.0)).collect();
    for (domain, names) in
        [("aten", &aten.concat()[..]), ("prims", prims::NAMES), ("quantized_decomposed", quantized::NAMES)]
    {
        for name in names {
            assert!(unused.remove(&*format!("{domain}.{name}")), "{domain}.{name}");
        }
    }
}
