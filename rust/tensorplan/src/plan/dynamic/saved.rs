//! The JSON form of a dynamic plan: the ranges, the options and what the search chose. All else is worked out again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{DynamicPlan, Extent};
use crate::error::{Error, Result, ensure, err, listing};
use crate::ir::{Arg, Graph};
use crate::plan::PlanOptions;
use crate::plan::document::read_versioned;
use crate::plan::ranged::{Choices, Source};
use crate::shapes::Bindings;
use crate::shapes::computation::Computation;

/// Version 2 has options that a reader of version 1 would pass over.
const NEWEST_VERSION: u32 = 2;
const MOST_REGIONS: usize = 256;

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    format_version: u32,
    kind: String,
    model: String,
    pub ranges: Bindings,
    options: PlanOptions,
    regions: Vec<(Extent, Choices)>,
}

impl Saved {
    pub(crate) fn read(text: &str) -> Result<Self> {
        read_versioned(text, "dynamic plan", NEWEST_VERSION)
    }
}

/// FNV-1a over what the file itself says of its graph: operators, names, literals and the fixed dims of inputs. It must
/// stay the same in every release, so it takes in nothing that is inferred.
fn fingerprint(graph: &Graph) -> String {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let mut feed = |bytes: &[u8]| {
        bytes.iter().chain(&[0xff]).for_each(|&byte| hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    };
    for input in graph.root().input_values().map(|input| &graph[input]) {
        feed(input.name.as_bytes());
        feed(input.declared.as_ref().and_then(|fact| fact.dtype).map_or("", |dtype| dtype.name()).as_bytes());
        let dims = input.declared.as_ref().and_then(|fact| fact.shape()).unwrap_or_default();
        dims.iter().for_each(|dim| feed(&dim.as_int().unwrap_or(-1).to_le_bytes()));
    }
    let mut leaf = |leaf: &Arg| match leaf {
        Arg::Value(value) => feed(graph[*value].name.as_bytes()),
        Arg::Int(value) => feed(&value.to_le_bytes()),
        Arg::Float(value) => feed(&value.to_le_bytes()),
        Arg::Bool(value) => feed(&[u8::from(*value)]),
        Arg::Str(text) => feed(text.as_bytes()),
        Arg::DType(dtype) => feed(dtype.name().as_bytes()),
        _ => {}
    };
    for &node in &graph.root().nodes {
        leaf(&Arg::Str(graph.op(node).name.clone()));
        graph[node].arguments.iter().for_each(|argument| argument.arg.for_each_leaf(&mut leaf));
        graph[node].results().for_each(|result| leaf(&Arg::Value(result)));
    }
    graph.root().outputs.iter().for_each(|output| output.for_each_leaf(&mut leaf));
    format!("{hash:016x}")
}

impl DynamicPlan {
    /// Its versioned JSON form, which [`Model::load_dynamic_plan`](crate::Model::load_dynamic_plan) reads.
    pub fn to_json(&self) -> String {
        let has_new_options = self.options.inputs_in_arena || !self.options.scratch_formulas.is_empty();
        let regions = self.searched.iter().map(|region| (region.extent.clone(), region.ranged.choices().clone()));
        let saved = Saved {
            format_version: if has_new_options { NEWEST_VERSION } else { 1 },
            kind: "dynamic_plan".into(),
            model: fingerprint(&self.computation.graph),
            ranges: self.ranges.clone(),
            options: self.options.clone(),
            regions: regions.collect(),
        };
        serde_json::to_string(&saved).unwrap_or_default()
    }

    pub(crate) fn load(computation: &Arc<Computation>, warnings: &[String], saved: &Saved) -> Result<Self> {
        ensure!(saved.model == fingerprint(&computation.graph), Plan, "the dynamic plan was made for another model");
        let damaged = |error: Error| err!(Plan, "the dynamic plan does not fit this model: {error}");
        saved.options.check_saved(&computation.graph).map_err(damaged)?;
        let mut plan = Self::start(computation, warnings, &saved.ranges, &saved.options).map_err(damaged)?;
        let count = saved.regions.len();
        ensure!((1..=MOST_REGIONS).contains(&count), Plan, "the dynamic plan has {count} regions");
        let region = |(extent, choices): &(Extent, Choices)| {
            let inside = |(name, (min, max)): &(Arc<str>, (i64, i64))| {
                plan.extent
                    .iter()
                    .any(|(other, (least, most))| name == other && least <= min && min <= max && max <= most)
            };
            let names = || listing(extent.iter().map(|range| &range.0));
            ensure!(extent.iter().all(inside), Plan, "a region of {} lies outside its ranges", names());
            plan.region(extent, Source::Saved(choices), &saved.options)
        };
        plan.searched = saved.regions.iter().map(region).collect::<Result<_>>().map_err(damaged)?;
        Ok(plan)
    }
}
