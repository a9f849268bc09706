//! The calls that compute a region piece by piece. Pricing and rewriting both start from this list, so they agree.
//!
//! A piece holds some rows of each tensor. Those that it needs are right, and the others may have been computed from
//! padding that the whole tensor does not have; they are cropped before the join.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::stages::{Kind, Shape, Stage, Stages};
use crate::ops::axes::tflite::Sliding;

/// TFLite Micro's CONCATENATION takes no more inputs.
const MOST_JOINED: usize = 10;

/// How a strip gets the padding of a window that has SAME.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// SAME on a taller strip, which is cropped only where it must be. This takes the fewest operators.
    Tall,
    /// Likewise, but cropped before each product.
    Cropped,
    /// PAD and VALID on the exact rows. This takes the fewest multiply-adds.
    Exact,
}

/// The rows from `start` up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Span {
    start: i64,
    end: i64,
}

impl Span {
    fn len(self) -> i64 {
        self.end - self.start
    }

    fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    fn meet(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    fn covers(self, other: Self) -> bool {
        self.hull(other) == self
    }

    fn within(self, rows: i64) -> Option<Self> {
        Some(self.meet(Self { start: 0, end: rows })).filter(|span| span.len() > 0)
    }

    /// The input rows, with those of the padding, that these rows of a window's result read.
    fn under(self, window: Sliding) -> Self {
        let start = self.start * window.stride - window.padding[0];
        Self { start, end: start + (self.len() - 1) * window.stride + window.extent }
    }

    /// The result rows that a kernel gives for these input rows, if its windows then fall where the whole's do.
    fn over(self, window: Sliding, is_same: bool) -> Option<Self> {
        let (rows, before) = match is_same {
            true => Sliding::same(window.extent, window.stride, self.len()),
            false => (Sliding::valid(window.extent, window.stride, self.len()), 0),
        };
        let first = self.start - before + window.padding[0];
        (first >= 0 && first % window.stride == 0)
            .then(|| Self { start: first / window.stride, end: first / window.stride + rows })
    }
}

/// One tensor of the rewritten region. Wholes are named by their places in [`Stages::wholes`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    /// A tensor of the model as it is.
    Whole(usize),
    /// Some rows of a weight.
    Weight { whole: usize, axis: usize, start: i64, rows: i64 },
    /// A constant of int32 with this many columns, or a vector for none.
    Numbers(SmallVec<[i64; 8]>, Option<i64>),
    /// A result with the dtype and quantisation of a whole.
    Made(usize, Shape),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// A stage's own operator, perhaps with VALID in place of SAME.
    Stage {
        stage: usize,
        to_valid: bool,
    },
    Slice,
    Pad,
    Reshape,
    Join,
}

pub(super) struct Call {
    pub action: Action,
    pub inputs: SmallVec<[usize; 4]>,
    pub result: usize,
    pub piece: usize,
}

/// What a piece needs of a tensor.
#[derive(Clone, Copy)]
struct Need {
    /// The rows that must be right.
    right: Span,
    /// The rows that must be there.
    present: Span,
}

pub(super) struct Pieces<'a> {
    pub stages: &'a Stages,
    pub parts: Vec<Part>,
    pub calls: Vec<Call>,
    style: Style,
    shared: FxHashMap<Part, usize>,
    /// The current piece, and for each whole the part that it holds.
    piece: usize,
    held: Vec<Option<(usize, Span)>>,
    slices: Vec<((usize, usize, Span), usize)>,
}

impl<'a> Pieces<'a> {
    /// A piece for each of `lengths`, which count the sink's rows.
    pub(super) fn new(stages: &'a Stages, style: Style, lengths: &[i64]) -> Option<Self> {
        let mut this = Self {
            stages,
            parts: Vec::new(),
            calls: Vec::new(),
            style,
            shared: FxHashMap::default(),
            piece: 0,
            held: Vec::new(),
            slices: Vec::new(),
        };
        // Too many pieces are joined in groups, each as soon as it is complete.
        let group = lengths.len().div_ceil(lengths.len().div_ceil(MOST_JOINED));
        let mut groups = SmallVec::new();
        let mut start = 0;
        for lengths in lengths.chunks(group) {
            let first = start;
            let mut done = SmallVec::new();
            for length in lengths {
                done.push(this.piece(Span { start, end: start + length })?);
                this.piece += 1;
                start += length;
            }
            if start - first == stages.rows {
                groups = done;
            } else {
                this.piece -= 1;
                groups.push(this.call(
                    Action::Join,
                    done,
                    stages.sink,
                    this.shape(stages.sink, stages.axis, start - first),
                ));
                this.piece += 1;
            }
        }
        let result = this.share(Part::Whole(stages.sink));
        this.calls.push(Call { action: Action::Join, inputs: groups, result, piece: lengths.len() });
        Some(this)
    }

    fn shape(&self, whole: usize, axis: usize, rows: i64) -> Shape {
        let mut shape = self.stages.wholes[whole].shape.clone();
        shape[axis] = rows;
        shape
    }

    fn share(&mut self, part: Part) -> usize {
        *self.shared.entry(part).or_insert_with_key(|part| {
            self.parts.push(part.clone());
            self.parts.len() - 1
        })
    }

    fn numbers(&mut self, numbers: &[i64], columns: Option<i64>) -> usize {
        self.share(Part::Numbers(numbers.into(), columns))
    }

    fn call(&mut self, action: Action, inputs: SmallVec<[usize; 4]>, like: usize, shape: Shape) -> usize {
        self.parts.push(Part::Made(like, shape));
        self.calls.push(Call { action, inputs, result: self.parts.len() - 1, piece: self.piece });
        self.parts.len() - 1
    }

    /// Exactly these rows of a tensor.
    fn rows(&mut self, whole: usize, axis: usize, span: Span) -> Option<usize> {
        let tensor = &self.stages.wholes[whole];
        let all = Span { start: 0, end: tensor.shape[axis] };
        let (part, held) = match self.held[whole] {
            Some(held) => held,
            None if tensor.is_weight && span != all => {
                return Some(self.share(Part::Weight { whole, axis, start: span.start, rows: span.len() }));
            }
            None => (self.share(Part::Whole(whole)), all),
        };
        if held == span {
            return Some(part);
        }
        if let Some(known) = self.slices.iter().find(|slice| slice.0 == (whole, axis, span)) {
            return Some(known.1);
        }
        if !tensor.is_movable || !held.covers(span) {
            return None;
        }
        let shape = self.shape(whole, axis, span.len());
        let mut begin: Shape = smallvec![0; shape.len()];
        begin[axis] = span.start - held.start;
        let inputs = smallvec![part, self.numbers(&begin, None), self.numbers(&shape, None)];
        let slice = self.call(Action::Slice, inputs, whole, shape);
        self.slices.push(((whole, axis, span), slice));
        Some(slice)
    }

    /// Whether a window runs as SAME in this piece, given the rows of its result that must be there.
    fn stays_same(&self, stage: &Stage, present: Span) -> bool {
        let Kind::Window { along, across, is_same, may_pad } = stage.kind else { return false };
        let read = present.under(along);
        let needs_padding = across != [0, 0] || read.within(self.input_rows(stage)) != Some(read);
        is_same && needs_padding && !(may_pad && self.style == Style::Exact)
    }

    fn input_rows(&self, stage: &Stage) -> i64 {
        self.stages.wholes[stage.operands[0].0].shape[stage.axis]
    }

    /// What a stage needs of its operands that are cut.
    fn need_under(&self, stage: &Stage, need: Need) -> Option<Need> {
        let window = match &stage.kind {
            Kind::Rows | Kind::Reshape => return Some(need),
            Kind::Pad(amounts) => Sliding { extent: 1, stride: 1, padding: [amounts[2 * stage.axis], 0] },
            Kind::Window { along, .. } => *along,
        };
        let rows = self.input_rows(stage);
        let right = need.right.under(window).within(rows)?;
        if !self.stays_same(stage, need.present) {
            return Some(Need { right, present: need.present.under(window).within(rows)? });
        }
        // The kernel works out its padding from the strip's height, so the shortest strip that suits it is found by trial.
        let core = Span { start: need.present.start * window.stride, end: (need.present.end - 1) * window.stride + 1 };
        let core = core.within(rows)?.hull(right);
        let slack = 2 * window.stride.min(16);
        let mut strips = (0..2 * slack)
            .flat_map(|more| (0..=more).map(move |top| Span { start: core.start - top, end: core.end + more - top }));
        let suits = |strip: &Span| {
            strip.within(rows) == Some(*strip)
                && self.gives(stage, *strip, true).is_some_and(|made| made.covers(need.present))
        };
        Some(Need { right, present: strips.find(suits)? })
    }

    /// The rows that a window makes of a strip, if they are rows of its result.
    fn gives(&self, stage: &Stage, strip: Span, is_same: bool) -> Option<Span> {
        let Kind::Window { along, .. } = stage.kind else { return None };
        strip.over(along, is_same).filter(|made| made.end <= self.stages.wholes[stage.result].shape[stage.axis])
    }

    /// Adds the calls for these rows of the sink, and gives the part that holds them.
    fn piece(&mut self, span: Span) -> Option<usize> {
        let stages = self.stages;
        let mut needs: Vec<Option<Need>> = vec![None; stages.wholes.len()];
        needs[stages.sink] = Some(Need { right: span, present: span });
        let mut spans = Vec::with_capacity(stages.all.len());
        for stage in stages.all.iter().rev() {
            let own = needs[stage.result]?;
            let under = self.need_under(stage, own)?;
            spans.push((under.present, own.present));
            for &(whole, _) in stage.operands.iter().filter(|operand| operand.1.is_some()) {
                let all = needs[whole].get_or_insert(under);
                *all = Need { right: all.right.hull(under.right), present: all.present.hull(under.present) };
            }
        }
        self.held = vec![None; stages.wholes.len()];
        self.slices.clear();
        for (index, (read, made)) in spans.into_iter().rev().enumerate() {
            self.held[stages.all[index].result] = Some(self.stage(index, read, made)?);
        }
        self.rows(stages.sink, stages.axis, span)
    }

    /// Runs a stage on at least the rows `read`, for at least the rows `made`.
    fn stage(&mut self, index: usize, read: Span, made: Span) -> Option<(usize, Span)> {
        let stage = &self.stages.all[index];
        let stays_same = self.stays_same(stage, made);
        let held =
            stage.operands.iter().filter(|operand| operand.1.is_some()).filter_map(|operand| self.held[operand.0]);
        let held = held
            .map(|held| held.1)
            .reduce(Span::meet)
            .filter(|_| self.style == Style::Tall || stage.multiply_adds == 0.0);
        let (read, made) = match &stage.kind {
            Kind::Rows | Kind::Reshape => (held.unwrap_or(read), held.unwrap_or(read)),
            Kind::Pad(amounts) => {
                let read = held.unwrap_or(read);
                let before = amounts[2 * stage.axis];
                (read, made.hull(Span { start: read.start + before, end: read.end + before }))
            }
            Kind::Window { .. } => {
                let as_it_is =
                    |strip| Some((strip, self.gives(stage, strip, stays_same).filter(|rows| rows.covers(made))?));
                let pads_across = matches!(stage.kind, Kind::Window { across, .. } if across != [0, 0]);
                match held.filter(|_| stays_same || !pads_across).and_then(as_it_is) {
                    Some(found) => found,
                    None if stays_same => as_it_is(read)?,
                    None => (read, made),
                }
            }
        };
        let mut inputs = SmallVec::<[usize; 4]>::new();
        for &(whole, axis) in &stage.operands {
            inputs.push(match axis {
                Some(axis) => self.rows(whole, axis, read)?,
                None => self.share(Part::Whole(whole)),
            });
        }
        let shape = self.shape(stage.result, stage.axis, made.len());
        let mut action = Action::Stage { stage: index, to_valid: false };
        match &stage.kind {
            Kind::Rows => {}
            Kind::Reshape => {
                action = Action::Reshape;
                inputs = smallvec![inputs[0], self.numbers(&shape, None)];
            }
            Kind::Pad(amounts) => {
                let mut amounts = amounts.clone();
                let before = read.start + amounts[2 * stage.axis] - made.start;
                amounts[2 * stage.axis..][..2].copy_from_slice(&[before, made.len() - read.len() - before]);
                inputs[1] = self.numbers(&amounts, Some(2));
            }
            &Kind::Window { along, across, is_same, .. } if is_same && !stays_same => {
                action = Action::Stage { stage: index, to_valid: true };
                let wanted = made.under(along);
                let mut amounts = [[0; 2]; 4];
                amounts[stage.axis] = [read.start - wanted.start, (wanted.end - read.end).max(0)];
                amounts[3 - stage.axis] = across;
                inputs[0] = self.padded(inputs[0], stage, read.len(), &amounts)?;
            }
            Kind::Window { .. } => {}
        }
        Some((self.call(action, inputs, stage.result, shape), made))
    }

    /// PAD fills with the zero point, which is what SAME leaves out of its sums.
    fn padded(&mut self, part: usize, stage: &Stage, rows: i64, amounts: &[[i64; 2]; 4]) -> Option<usize> {
        if *amounts == [[0; 2]; 4] {
            return Some(part);
        }
        let whole = Some(stage.operands[0].0).filter(|&whole| self.stages.wholes[whole].is_movable)?;
        let shape = self
            .shape(whole, stage.axis, rows)
            .iter()
            .zip(amounts)
            .map(|(size, [before, after])| before + size + after)
            .collect();
        let inputs = smallvec![part, self.numbers(amounts.as_flattened(), Some(2))];
        Some(self.call(Action::Pad, inputs, whole, shape))
    }
}
