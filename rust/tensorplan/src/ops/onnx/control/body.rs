//! The body of a Loop or a Scan, and the values that it carries from trip to trip.
//!
//! [`Body::settle`] puts a symbol in the place of each size that changes, until the carried facts hold in every trip.
//! What a trip makes of each symbol then gives its value in every trip, or its bounds.

use std::sync::Arc;

use super::appends::Appends;
use super::trips::Trips;
use super::{run, set_result};
use crate::ir::{Arg, DType, Fact, Members, Run, ValueKind};
use crate::ops::onnx::sequence::{common, with_dims};
use crate::ops::{Alias, Context, Operand, Outcome, Returned, Stop};
use crate::sym::{Expr, Symbol};

/// After this many analyses of a body, nothing more is assumed of the shapes that it carries.
const MOST_PASSES: usize = 6;

/// Counters are scalars, or at most a shape.
const MOST_ELEMENTS: usize = 8;

/// Sizes that have no closed form, such as one that doubles, are followed for this many trips in all.
const MOST_STEPS: usize = 2048;

/// One number in a fact.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    /// Of a tensor's shape.
    Dim(usize),
    /// Of a small tensor of integers.
    Element(usize),
    /// Of a sequence.
    Length,
}

impl Size {
    fn all(fact: &Fact) -> Vec<Self> {
        if fact.kind == ValueKind::Sequence {
            return vec![Self::Length];
        }
        let elements = fact.contents().map_or(0, |all| all.len());
        (0..fact.rank().unwrap_or(0)).map(Self::Dim).chain((0..elements).map(Self::Element)).collect()
    }

    fn of(self, fact: &Fact) -> Expr {
        match self {
            Self::Dim(axis) => fact.shape().and_then(|dims| dims.get(axis)).cloned().unwrap_or_default(),
            Self::Element(place) => fact.contents().and_then(|all| all.get(place).cloned()).unwrap_or_default(),
            Self::Length => fact.item(),
        }
    }

    fn set(self, fact: &mut Fact, size: Expr) {
        match self {
            Self::Dim(axis) => {
                fact.shape.iter_mut().flat_map(|dims| dims.get_mut(axis)).for_each(|dim| *dim = size.clone())
            }
            Self::Element(place) => {
                let Some(mut all) = fact.contents().map(|all| all.to_vec()).filter(|all| place < all.len()) else {
                    return;
                };
                all[place] = size;
                *fact = std::mem::take(fact).with_contents(all);
            }
            Self::Length => {
                let run = Run::covering(&Members::of(fact).runs, size);
                *fact = Members::new(Vec::from_iter(run)).into_fact(fact.dtype);
            }
        }
    }

    /// The least that it can be in any tensor.
    fn floor(self) -> Expr {
        if matches!(self, Self::Element(_)) { Expr::UNKNOWN } else { Expr::ZERO }
    }
}

/// A size of a carried value that changes from trip to trip.
struct Varying {
    value: usize,
    size: Size,
    first: Expr,
    /// What stands for it while nothing more is known.
    symbol: Symbol,
    /// What a trip adds to it, if that is always the same.
    step: Option<Expr>,
    /// What it is after the last trip, if that is known; else it lies between `ends`.
    last: Expr,
    ends: [Expr; 2],
}

pub(super) struct Body {
    pub trips: Trips,
    /// A Loop's body takes the counter and a condition before the carried values, and gives a condition before them.
    is_loop: bool,
    initial: Vec<Fact>,
    /// What holds at the start of every trip.
    carried: Vec<Fact>,
    /// The same with a symbol for each varying size. It holds after the last trip too.
    settled: Vec<Fact>,
    /// For each carried sequence that only grows: its appends, and whether the body is shown only those of its own trip.
    appended: Vec<Option<(Appends, bool)>>,
    /// A Scan's slices.
    slices: Vec<Operand>,
    always: bool,
    /// Whether any carried fact had to change.
    is_widened: bool,
    varying: Vec<Varying>,
    /// How many sizes the loops around this one had named before it.
    named_before: Vec<usize>,
    /// The outputs of the last analysis.
    pub returned: Vec<Returned>,
}

impl Body {
    /// `slices` is absent for a Loop. `most` bounds the trips, or is unknown.
    pub(super) fn new(
        cx: &mut Context,
        initial: Vec<Fact>,
        slices: Option<Vec<Operand>>,
        most: &Expr,
        always: bool,
    ) -> Outcome<Self> {
        let block = cx.subgraph("body")?;
        let mut carried = initial.clone();
        let mut appended = Vec::new();
        for (index, fact) in carried.iter_mut().enumerate() {
            let has_result = cx.node.outputs.get(index).is_some_and(Option::is_some);
            let may_grow = slices.is_none() && has_result && fact.kind == ValueKind::Sequence;
            let appends = may_grow.then(|| Appends::find(cx.graph, block, index)).flatten();
            let is_unread = appends.as_ref().is_some_and(|appends| appends.is_unread(cx.graph, block));
            if is_unread {
                *fact = Members::new(Vec::new()).into_fact(fact.dtype);
            }
            appended.push(appends.map(|appends| (appends, is_unread)));
        }
        Ok(Self {
            trips: Trips::new(cx, most),
            is_loop: slices.is_none(),
            initial,
            carried,
            settled: Vec::new(),
            appended,
            slices: slices.unwrap_or_default(),
            always,
            is_widened: false,
            varying: Vec::new(),
            named_before: cx.counters().iter().map(|counter| counter.named.len()).collect(),
            returned: Vec::new(),
        })
    }

    fn is_unread(&self, value: usize) -> bool {
        matches!(self.appended[value], Some((_, true)))
    }

    /// What the last analysis made of a carried value.
    fn next(&self, value: usize) -> &Arc<Fact> {
        &self.returned[usize::from(self.is_loop) + value].fact
    }

    /// What each trip gives beside the carried values, with the index of the node's result.
    pub(super) fn rows(&self) -> Vec<(usize, Arc<Fact>)> {
        let outputs = self.returned.iter().skip(usize::from(self.is_loop)).map(|output| output.fact.clone());
        outputs.enumerate().skip(self.carried.len()).collect()
    }

    fn run(&mut self, cx: &mut Context, always: bool) -> Outcome {
        let inputs = &cx.graph[cx.subgraph("body")?].inputs;
        let given = |input: usize, dtype: DType, value: Expr| {
            // ONNX Runtime hands these on in the rank that the body declares.
            let declared = inputs.get(input).and_then(|arg| cx.graph[arg.as_value()?].declared.as_ref()?.rank());
            Fact::tensor(dtype, (declared == Some(1)).then_some(1)).with_contents([value])
        };
        let own = |fact: &Fact| Operand { fact: Arc::new(fact.clone()), memory: None };
        let mut operands = Vec::new();
        if self.is_loop {
            operands.push(own(&given(0, DType::Int64, self.trips.trip.clone())));
            operands.push(own(&given(1, DType::Bool, Expr::ONE)));
        }
        for (value, (fact, appended)) in self.carried.iter().zip(&self.appended).enumerate() {
            operands
                .push(Operand { memory: appended.as_ref().and_then(|_| cx.arg(value + 2).as_value()), ..own(fact) });
        }
        operands.extend_from_slice(&self.slices);
        let outputs = usize::from(self.is_loop) + cx.results.len().max(self.carried.len());

        // Symbols are named after their nodes, so those of an earlier analysis may come to mean something else.
        self.trips.counter.named.clear();
        cx.counters().iter_mut().zip(&self.named_before).for_each(|(outer, &count)| outer.named.truncate(count));
        cx.counters().push(self.trips.counter.clone());
        let returned = run(cx, "body", &operands, always, outputs);
        self.trips.counter = cx.counters().pop().ok_or(Stop::Unknown)?;
        self.returned = returned?;
        Ok(())
    }

    /// What holds of the members of a carried sequence and of those that a trip leaves in it. With `hasty`, a bound that
    /// is still rising is given up.
    fn widen_members(&self, cx: &Context, old: &Fact, next: &Fact, hasty: bool) -> Fact {
        let known = Members::of(old).covering();
        let added = Members::of(next).covering().map(|run| {
            let most = with_dims(&run.most, &mut |dim| self.trips.ends(cx, dim)[1].clone());
            self.trips.in_any_trip(Run { most, ..run })
        });
        let length = if old.item() == next.item() { old.item() } else { Expr::UNKNOWN };
        let mut run = Run::covering(known.iter().chain(&added), length);
        if let Some((run, known)) = run.as_mut().zip(known).filter(|pair| hasty && pair.0.most != pair.1.most) {
            run.most = common(&run.most, &known.most);
        }
        Members::new(Vec::from_iter(run)).into_fact(old.dtype)
    }

    /// Makes a carried fact hold of the next one too, and says whether that changed it.
    fn widen(&mut self, cx: &mut Context, value: usize, hasty: bool) -> bool {
        let next = self.next(value).clone();
        let old = &self.carried[value];
        let mut new = match (old.kind, next.kind) {
            _ if *old == *next || self.is_unread(value) => return false,
            (ValueKind::Sequence, ValueKind::Sequence) => self.widen_members(cx, old, &next, hasty),
            (ValueKind::Tensor, ValueKind::Tensor) => with_common_elements(old, &next),
            _ => Fact::of_kind(ValueKind::Opaque),
        };
        let sizes = Size::all(&new);
        let is_followed =
            |size: Size| !matches!(size, Size::Element(_)) || size.of(old).is_known() && size.of(&next).is_known();
        self.varying.retain(|known| known.value != value || (sizes.contains(&known.size) && is_followed(known.size)));
        for size in sizes.into_iter().filter(|&size| is_followed(size)) {
            let first = size.of(old);
            if self.varying.iter().any(|known| (known.value, known.size) == (value, size)) {
                size.set(&mut new, first);
            } else if size.of(&new) != first {
                let open = cx.data_dependent(size.floor(), Expr::UNKNOWN);
                let Some(symbol) = open.as_symbol().cloned() else { continue };
                let ends = [size.floor(), Expr::UNKNOWN];
                self.varying.push(Varying { value, size, first, symbol, step: None, last: Expr::UNKNOWN, ends });
                size.set(&mut new, open);
            }
        }
        std::mem::replace(&mut self.carried[value], new) != self.carried[value]
    }

    /// Analyses the body until the carried facts hold in every trip, and finds the sizes that grow by a fixed step.
    pub(super) fn settle(&mut self, cx: &mut Context) -> Outcome {
        for pass in 0..MOST_PASSES {
            // What the body requires bounds its symbols, which is wrong while the facts do not yet hold in every trip.
            // The first pass has only the counter to spoil, and that is then replaced.
            self.run(cx, self.always && pass == 0)?;
            let mut changed = false;
            for value in 0..self.carried.len() {
                changed |= self.widen(cx, value, pass >= 2);
            }
            if changed && pass == 0 {
                let most = self.trips.counter.trips.clone();
                self.trips.recount(cx, &most, &most);
                self.is_widened = true;
            }
            if !changed {
                for (index, next) in self.nexts().into_iter().enumerate() {
                    let step = next - Expr::from(&self.varying[index].symbol);
                    self.varying[index].step = Some(step).filter(|step| self.trips.invariants.hold(step));
                }
                return Ok(());
            }
        }
        for value in 0..self.carried.len() {
            if !self.is_unread(value) {
                self.carried[value] =
                    Fact { kind: self.carried[value].kind, ..Fact::unranked(self.carried[value].dtype) };
            }
        }
        self.varying.clear();
        self.run(cx, false)
    }

    /// What a trip makes of each varying size.
    fn nexts(&self) -> Vec<Expr> {
        self.varying.iter().map(|varying| varying.size.of(self.next(varying.value))).collect()
    }

    fn state(&self) -> Vec<&Symbol> {
        self.varying.iter().map(|varying| &varying.symbol).collect()
    }

    /// A size of the body as a function of the counter alone, or unknown.
    pub(super) fn by_counter(&self, size: &Expr) -> Expr {
        let stepped = |symbol: &Symbol| {
            let varying = self.varying.iter().find(|varying| varying.symbol == *symbol)?;
            Some(varying.step.as_ref().map_or(Expr::UNKNOWN, |step| &varying.first + step * &self.trips.trip))
        };
        self.trips.exact(size, &self.state()).substitute(&stepped)
    }

    /// A size of the body in a trip that starts with these varying sizes.
    fn evaluate(&self, size: &Expr, trip: usize, sizes: &[Expr]) -> Expr {
        let value = |symbol: &Symbol| match self.varying.iter().position(|varying| varying.symbol == *symbol) {
            Some(index) => Some(sizes[index].clone()),
            None => (*symbol == self.trips.counter.symbol).then(|| Expr::count(trip)),
        };
        Some(size.substitute(&value)).filter(|size| size.size() <= 32).unwrap_or_default()
    }

    /// The varying sizes before each trip in turn, for as long as they are followed. They are unknown where data decides.
    fn steps(&self) -> impl Iterator<Item = (usize, Vec<Expr>)> {
        let nexts: Vec<Expr> = self.nexts().iter().map(|next| self.trips.exact(next, &self.state())).collect();
        let first = (0, self.varying.iter().map(|varying| varying.first.clone()).collect());
        let step = move |(trip, sizes): &(usize, Vec<Expr>)| {
            Some((trip + 1, nexts.iter().map(|next| self.evaluate(next, *trip, sizes)).collect()))
        };
        std::iter::successors(Some(first), step).take(MOST_STEPS / self.varying.len().max(1))
    }

    /// The trips of a loop that starts, found by following its sizes until `condition` fails or `limit` is reached.
    pub(super) fn count_trips(&self, cx: &mut Context, condition: &Expr, limit: &Expr) -> Option<Expr> {
        let condition = Some(self.trips.exact(condition, &self.state())).filter(Expr::is_known)?;
        for (trip, sizes) in self.steps() {
            let goes_on = self.evaluate(&condition, trip, &sizes);
            match goes_on.as_bool() {
                Some(true) if limit.le(Expr::count(trip + 1)) != 1 => {}
                Some(_) => return Some(Expr::count(trip + 1)),
                None => {
                    if goes_on.is_known() && !goes_on.is_data_dependent() {
                        cx.exact_if(Expr::ZERO);
                    }
                    break;
                }
            }
        }
        None
    }

    /// Gives each varying size its value or its bounds, for a loop of `trips` trips, which are at most `most`. The body is
    /// analysed again with whatever that tells.
    pub(super) fn narrow(&mut self, cx: &mut Context, trips: &Expr, most: &Expr) -> Outcome {
        self.settled.clone_from(&self.carried);
        let is_new = *trips != self.trips.counter.trips;
        if is_new {
            self.trips.recount(cx, trips, most);
        }
        let (stepped, open): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.varying).into_iter().partition(|varying| varying.step.is_some());
        self.varying = open;
        for Varying { value, size, first, step, .. } in &stepped {
            size.set(&mut self.carried[*value], first + step.clone().unwrap_or_default() * &self.trips.trip);
        }
        if is_new || !stepped.is_empty() || (self.is_widened && self.always) {
            self.run(cx, self.always)?;
        }
        if self.bound(cx, trips) {
            self.run(cx, self.always)?;
        }
        self.varying.extend(stepped.into_iter().map(|varying| Varying {
            last: &varying.first + varying.step.clone().unwrap_or_default() * trips,
            ..varying
        }));
        Ok(())
    }

    /// Bounds the sizes that have no fixed step, and says whether any got a bound.
    fn bound(&mut self, cx: &mut Context, trips: &Expr) -> bool {
        let count = trips.as_int().and_then(|count| usize::try_from(count).ok());
        let is_short = |&count: &usize| !self.varying.is_empty() && count < MOST_STEPS / self.varying.len();
        let steps: Vec<_> = count.filter(is_short).map_or(Vec::new(), |count| self.steps().take(count + 1).collect());
        let mut bounded = false;
        for (index, next) in self.nexts().into_iter().enumerate() {
            let followed: Vec<&Expr> = steps.iter().map(|step| &step.1[index]).collect();
            let (last, ends, during) = match followed.split_last() {
                Some((&last, before)) if followed.iter().all(|size| size.is_known()) => {
                    let hull = |[least, most]: [Expr; 2], size: &&Expr| [least.min(*size), most.max(*size)];
                    let during = before.iter().fold([followed[0].clone(), followed[0].clone()], hull);
                    (last.clone(), during.clone(), during)
                }
                _ => self.solve(cx, &self.varying[index], &next, trips),
            };
            let varying = &mut self.varying[index];
            if during[1].is_known() {
                let [least, most] = during;
                varying.size.set(&mut self.carried[varying.value], cx.data_dependent(least, most));
                bounded = true;
            }
            varying.last = last;
            varying.ends = ends;
        }
        bounded
    }

    /// For a size that a trip turns into `next`: its last value or unknown, its ends after the loop, and those during it.
    fn solve(&self, cx: &mut Context, varying: &Varying, next: &Expr, trips: &Expr) -> (Expr, [Expr; 2], [Expr; 2]) {
        let Varying { first, size, symbol, .. } = varying;
        let step = next - Expr::from(symbol);
        let counter = &self.trips.counter;
        let last = match self.trips.exact(next, &[]) {
            next if next.is_known() => trips.ge(1).select(counter.at(&next, &(trips - 1)), first),
            _ => first + self.trips.sum(cx, &step, trips),
        };
        if !last.is_known() && trips.as_int().is_none() && self.trips.exact(next, &self.state()).is_known() {
            cx.exact_if(Expr::ZERO);
        }
        let [least_next, most_next] = self.trips.ends(cx, next);
        let [least_step, most_step] =
            if next.le(symbol) == 1 { [Expr::UNKNOWN, Expr::ZERO] } else { self.trips.ends(cx, &step) };
        let rises = least_step.ge(0) == 1;
        let ends = |trips: &Expr| {
            let by_steps = if most_step.le(0) == 1 { first.clone() } else { first + most_step.max(0) * trips };
            let most = [by_steps, first.max(&most_next), if rises { last.clone() } else { Expr::UNKNOWN }];
            let least = if rises { first.clone() } else { first.min(&least_next) };
            let most = most.into_iter().filter(Expr::is_known).reduce(|a, b| a.min(b)).unwrap_or_default();
            [if least.is_known() && least.range().min >= 0 { least } else { size.floor() }, most]
        };
        (last.clone(), ends(trips), ends(&(trips - 1).max(0)))
    }

    /// Sets the carried results, as they are after `trips` trips.
    pub(super) fn finish(&mut self, cx: &mut Context, trips: &Expr) {
        for Varying { value, size, last, ends: [least, most], .. } in std::mem::take(&mut self.varying) {
            let last = match size {
                _ if last.is_known() => last,
                Size::Element(_) => Expr::UNKNOWN,
                _ => cx.data_dependent(least, most),
            };
            size.set(&mut self.settled[value], last);
        }
        for (value, fact) in self.settled.iter().enumerate() {
            let Some((appends, is_unread)) = &self.appended[value] else {
                set_result(cx, value, fact.clone());
                continue;
            };
            appends.links.iter().for_each(|&(link, base)| cx.set_inner_alias(link, Alias::View(base)));
            let fact = match is_unread {
                true => {
                    let added = self.trips.repeated(cx, &Members::of(self.next(value)), trips);
                    Members::of(&self.initial[value]).inserting(cx, &added, None).into_fact(fact.dtype)
                }
                false => fact.clone(),
            };
            cx.set(value, fact);
        }
    }

    /// Sets the carried results of a loop that makes no trip.
    pub(super) fn skip(&self, cx: &mut Context) {
        cx.effects.runs.clear();
        cx.effects.idle = true;
        for (value, fact) in self.initial.iter().enumerate() {
            if self.appended[value].is_some() {
                cx.set(value, fact.clone())
            } else {
                set_result(cx, value, fact.clone())
            }
        }
    }

    /// The conditions that must all hold for another trip. One that is unknown does not hide the others.
    pub(super) fn conditions(&self, cx: &Context) -> Vec<Expr> {
        let graph = cx.graph;
        let output = cx.subgraph("body").ok().and_then(|body| graph[body].outputs.first()?.as_value());
        let mut open = Vec::from_iter(output);
        let mut found = Vec::new();
        let mut visits = 0..64;
        while let Some(value) = open.pop() {
            let is_bool = |value| cx.fact_of(&Arg::Value(value)).is_some_and(|fact| fact.dtype == Some(DType::Bool));
            let joined = graph[value].producer.filter(|&node| {
                let op = graph.op(node);
                let keeps_truth = op.domain.is_empty() && matches!(&*op.name, "And" | "Identity" | "Cast");
                keeps_truth && graph[node].inputs.iter().all(|&input| is_bool(input)) && visits.next().is_some()
            });
            match joined {
                Some(node) => open.extend(&graph[node].inputs),
                None => found.push(cx.fact_of(&Arg::Value(value)).map_or(Expr::UNKNOWN, |fact| fact.item().truth())),
            }
        }
        found
    }
}

/// What two tensors share, with the elements of small ones of integers.
fn with_common_elements(a: &Fact, b: &Fact) -> Fact {
    let fact = common(a, b);
    let is_counter = fact.dtype.is_some_and(|dtype| dtype.is_integer() && dtype.bits() >= 32)
        && fact.numel().as_int().is_some_and(|count| count <= MOST_ELEMENTS as i64);
    match is_counter.then(|| a.contents().zip(b.contents())).flatten() {
        Some((a, b)) => {
            fact.with_contents(a.iter().zip(&*b).map(|(a, b)| if a == b { a.clone() } else { Expr::UNKNOWN }))
        }
        None => fact,
    }
}
