//! The sizes at the ends of a range where a symbolic analysis is not to be taken on trust.
//!
//! PyTorch lays results out by comparing strides, and where a dim is 1 those tie. So beside a tensor that is not
//! row-major, the layouts hold only for dims of 2 or more, and at corners that have passed the verifier. At the other
//! end, ranges stop at 2^63, so a size that comes close may have been simplified to something that hides its overflow.

use std::sync::Arc;

use indexmap::IndexSet;
use smallvec::SmallVec;

use super::Extent;
use crate::ir::{Fact, ValueId};
use crate::ops::is_row_major;
use crate::shapes::{Analysis, SymbolValues};
use crate::sym::Expr;

/// Those of [`Corners::dims`] that are 0 or 1 at some sizes, each by its place and with its value.
type Corner = SmallVec<[(usize, i64); 4]>;

/// Only so many symbols are put at an end by themselves.
const MOST_VARIED: usize = 4;

/// So many elements of the widest dtype are still far from 2^63 bytes.
const HUGE: i64 = 1 << 56;

pub(super) struct Corners {
    dims: IndexSet<Expr>,
    pub passed: Vec<Corner>,
    /// The tensors that may be huge, of which a real range has none.
    large: Vec<Arc<Fact>>,
}

/// Whether a tensor, with any empty dim taken as 1, may have or span a huge number of elements.
fn may_be_huge(fact: &Fact, at_sizes: impl Fn(&Expr) -> Expr) -> bool {
    let most =
        |size: &Expr| if size.is_known() && !size.is_data_dependent() { at_sizes(size).range().max.max(1) } else { 1 };
    let shape = fact.shape().unwrap_or_default();
    let steps = shape.iter().zip(fact.strides().unwrap_or_default());
    let span = steps
        .map(|(size, stride)| most(size).saturating_mul(most(stride)))
        .fold(most(&fact.offset), i64::saturating_add);
    span.max(shape.iter().map(most).fold(1, i64::saturating_mul)) >= HUGE
}

/// Sizes with each symbol at an end of its range: all at the least, then one at the least, then all but one.
pub(super) fn ends(extent: &Extent) -> Vec<SymbolValues> {
    let point = |is_least: &dyn Fn(usize) -> bool| {
        let ends = extent.iter().enumerate();
        SymbolValues(
            ends.map(|(place, (name, (min, max)))| (name.clone(), Expr::int(*if is_least(place) { min } else { max })))
                .collect(),
        )
    };
    let open = (0..extent.len()).filter(|&place| extent[place].1.0 < extent[place].1.1).take(MOST_VARIED);
    let one = open.clone().map(|chosen| point(&|place| place == chosen));
    let all_but_one = open.map(|chosen| point(&|place| place != chosen));
    std::iter::once(point(&|_| true)).chain(one).chain(all_but_one).collect()
}

impl Corners {
    pub(super) fn of(analysis: &Analysis) -> Self {
        let shape = |&value: &ValueId| analysis.facts[value].shape().unwrap_or_default();
        let is_strided = |value: &ValueId| {
            let fact = &analysis.facts[*value];
            fact.strides.is_some() && !is_row_major(fact)
        };
        let nodes = analysis.graph.nodes.iter().filter(|(_, node)| node.inputs.iter().any(is_strided));
        let dims = nodes.flat_map(|(_, node)| &node.inputs).flat_map(shape);
        let may_be_small = |dim: &&Expr| dim.term().is_some() && dim.range().min < 2 && !dim.is_data_dependent();
        let mut seen = rustc_hash::FxHashSet::default();
        let large =
            analysis.facts.iter().map(|(_, fact)| fact).filter(|fact| {
                may_be_huge(fact, Expr::clone) && seen.insert((&fact.shape, &fact.strides, &fact.offset))
            });
        Self { dims: dims.filter(may_be_small).cloned().collect(), passed: Vec::new(), large: large.cloned().collect() }
    }

    pub(super) fn at(&self, sizes: &SymbolValues) -> Corner {
        let small = |(place, dim)| Some((place, sizes.apply(dim).as_int().filter(|&size| size < 2)?));
        self.dims.iter().enumerate().filter_map(small).collect()
    }

    pub(super) fn allow(&self, sizes: &SymbolValues) -> bool {
        let corner = self.at(sizes);
        (corner.is_empty() || self.passed.contains(&corner))
            && !self.large.iter().any(|fact| may_be_huge(fact, |size| sizes.apply(size)))
    }
}

#[test]
fn each_of_two_sizes_is_tried_at_its_least_with_the_other_at_either_end() {
    let points = ends(&vec![("batch".into(), (1, 8)), ("length".into(), (1, 512))]);
    let pairs: Vec<_> = points.iter().filter_map(|point| point.int("batch").zip(point.int("length"))).collect();
    assert!([(1, 1), (1, 512), (8, 1)].iter().all(|pair| pairs.contains(pair)));
}
