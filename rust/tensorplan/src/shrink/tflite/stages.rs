//! A region in plain numbers: how each of its steps maps rows of its operands to rows of its result.

use smallvec::SmallVec;

use super::Micro;
use crate::format::tflite::kernels::Tail;
use crate::ir::DType;
use crate::ops::axes::tflite::Sliding;
use crate::ops::axes::{Change, Need};
use crate::shrink::body::{Body, TensorId};
use crate::shrink::region::{Member, Region};
use crate::shrink::source::Source;

pub(super) type Shape = SmallVec<[i64; 4]>;

/// What SLICE, PAD and CONCATENATION take in every release of TFLite Micro.
const MOVABLE: [DType; 4] = [DType::Float32, DType::Int8, DType::Int16, DType::Int32];
const MOST_AXES: usize = 4;

/// A tensor that a region reads or makes.
pub(super) struct Whole {
    pub id: TensorId,
    pub shape: Shape,
    pub element_bytes: u64,
    /// Its pieces are cut from the file, and not at run time.
    pub is_weight: bool,
    pub is_movable: bool,
}

pub(super) enum Kind {
    /// The same rows of each operand that is cut.
    Rows,
    Reshape,
    /// A PAD, with the amounts for all axes.
    Pad(SmallVec<[i64; 8]>),
    /// `across` is the padding of the other spatial axis. With `may_pad`, a PAD gives what SAME does; a pooling counts
    /// real rows alone.
    Window {
        along: Sliding,
        across: [i64; 2],
        is_same: bool,
        may_pad: bool,
    },
}

pub(super) struct Stage {
    pub step: usize,
    pub kind: Kind,
    /// Each by its place among the wholes, with the axis along which it is cut.
    pub operands: SmallVec<[(usize, Option<usize>); 3]>,
    pub result: usize,
    pub axis: usize,
    pub tail: Tail,
    pub in_place: bool,
    /// For each row of its result.
    pub multiply_adds: f64,
}

/// The stages run in order, and the last gives the sink.
pub(super) struct Stages {
    pub wholes: Vec<Whole>,
    pub all: Vec<Stage>,
    /// The sink's place among the wholes, its axis, and the rows along that.
    pub sink: usize,
    pub axis: usize,
    pub rows: i64,
}

impl Stages {
    /// `None` if the region needs a cut that TFLite's operators cannot make.
    pub(super) fn of(micro: &Micro, source: &Source, body: &Body, region: &Region) -> Option<Self> {
        let mut this = Self { wholes: Vec::new(), all: Vec::new(), sink: 0, axis: region.axis, rows: 0 };
        for member in region.members.iter().rev() {
            let stage = this.stage(micro, source, body, member)?;
            this.sink = stage.result;
            this.all.push(stage);
        }
        let sink = this.wholes.get(this.sink).filter(|sink| sink.is_movable)?;
        this.rows = sink.shape[this.axis];
        Some(this)
    }

    fn whole(&mut self, micro: &Micro, source: &Source, body: &Body, id: TensorId) -> Option<usize> {
        if let Some(place) = self.wholes.iter().rposition(|whole| whole.id == id) {
            return Some(place);
        }
        let value = &source.graph[body[id].value];
        let dtype = source.facts.facts[body[id].value].dtype?;
        let shape: Shape =
            body[id].shape.as_ref()?.iter().map(|dim| dim.as_int().filter(|&dim| dim > 0)).collect::<Option<_>>()?;
        // SLICE and CONCATENATION would keep all of a tensor's scales.
        let is_movable =
            MOVABLE.contains(&dtype) && shape.len() <= MOST_AXES && !micro.file.is_scaled_by_channel(value);
        let is_weight = value.weight().is_some_and(|weight| weight.file_range().is_some()) && value.constant;
        self.wholes.push(Whole { id, shape, element_bytes: dtype.bits().div_ceil(8).into(), is_weight, is_movable });
        Some(self.wholes.len() - 1)
    }

    fn stage(&mut self, micro: &Micro, source: &Source, body: &Body, member: &Member) -> Option<Stage> {
        let step = &body.steps[member.step];
        let [Some(result)] = step.results[..] else { return None };
        let name = &*source.graph.op(step.node).name;
        let mut operands = SmallVec::<[_; 3]>::new();
        for (&input, cut) in step.inputs.iter().zip(&member.operands) {
            operands.push((self.whole(micro, source, body, input)?, cut.as_ref().map(|cut| cut.axis)));
        }
        let made = &source.graph[body[result].value];
        let dtype = source.facts.facts[body[result].value].dtype;
        let result = self.whole(micro, source, body, result).filter(|_| !micro.file.is_scaled_by_channel(made))?;
        let axis = member.cut.axis;
        let rows = self.wholes[result].shape[axis];
        let is_plain = member.operands.iter().flatten().chain([&member.cut]).all(|cut| cut.outer == 1);
        let has_same_rows =
            operands.iter().all(|&(whole, axis)| axis.is_none_or(|axis| self.wholes[whole].shape[axis] == rows));
        let is_window = member.split.needs.iter().any(|need| matches!(need.1, Need::Window(..)));
        let kind = body.at_site(source, step, |site| match name {
            _ if !is_plain => None,
            _ if !is_window && member.split.change == Change::Reshape => has_same_rows.then_some(Kind::Reshape),
            _ if !is_window => has_same_rows.then_some(Kind::Rows),
            "PAD" | "PADV2" => Some(Kind::Pad(site.ints(1)?.into_iter().collect())),
            _ => Some(Kind::Window {
                along: Sliding::of(site, axis)?,
                across: Sliding::of(site, 3 - axis)?.padding.map(|rows| rows.max(0)),
                is_same: site.text("padding")? == "SAME",
                may_pad: name.ends_with("CONV_2D"),
            }),
        })?;
        let by_channel = step
            .inputs
            .get(1)
            .is_some_and(|&weight| micro.file.is_scaled_by_channel(&source.graph[body[weight].value]));
        Some(Stage {
            step: member.step,
            in_place: matches!(kind, Kind::Reshape)
                || micro.options.may_overwrite(source.graph, step.node, source.operator(step.node).elementwise),
            kind,
            operands,
            result,
            axis,
            tail: Tail::of(name, dtype, by_channel),
            multiply_adds: step.multiply_adds / rows as f64,
        })
    }

    /// Whether the pieces are groups of channels, each with its own part of some weights.
    pub(super) fn cuts_weights(&self) -> bool {
        self.all
            .iter()
            .flat_map(|stage| &stage.operands)
            .any(|&(whole, axis)| axis.is_some() && self.wholes[whole].is_weight)
    }

    /// Whether some window reaches into padding, so that there is more than one style of strip.
    pub(super) fn has_padding(&self) -> bool {
        self.all.iter().any(|stage| matches!(stage.kind, Kind::Window { along, across, .. } if along.padding.iter().chain(&across).any(|&rows| rows > 0)))
    }
}
