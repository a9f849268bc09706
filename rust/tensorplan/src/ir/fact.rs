//! What is known of one value. Every part is exact or absent, never a guess.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{DType, Tensor, Traced, layout};
use crate::sym::{Expr, Symbol};

pub(crate) type Dims = SmallVec<[Expr; 4]>;

const MOST_CASES: usize = 16;

/// What sort of thing a value is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ValueKind {
    /// A tensor, or in ONNX an optional one.
    #[default]
    Tensor,
    /// A plain integer, float or bool, which takes no memory. Its dtype is int64, float64 or bool.
    Scalar,
    /// An ONNX sequence of tensors.
    Sequence,
    /// A custom object, token, map, or anything else that we do not look into.
    Opaque,
}

/// The elements of a small tensor in row-major order, or the one number of a scalar.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Contents {
    /// Any of them may be symbolic or unknown.
    Listed(Arc<[Expr]>),
    /// A constant of the file, which is read only when a rule asks.
    Stored(Arc<Tensor>),
}

/// Members of a sequence that follow each other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    pub count: Expr,
    /// What is exactly known of each. A dim may be a function of the member's index in the run.
    pub member: Fact,
    /// No member is larger. A data-dependent size in it may be another in each member, so only its bounds mean anything.
    pub most: Fact,
}

/// What is known of the members of a sequence.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Members {
    pub runs: Vec<Run>,
    /// For each axis, the sum of the members' dims. Absent unless there are members, all of one rank.
    pub totals: Option<Dims>,
    /// The most that they take, one behind the other.
    pub bytes: Expr,
}

impl Members {
    fn map(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        let run =
            |run: &Run| Run { count: change(&run.count), member: run.member.map(change), most: run.most.map(change) };
        Self {
            runs: self.runs.iter().map(run).collect(),
            totals: self.totals.as_ref().map(|totals| totals.iter().map(&mut *change).collect()),
            bytes: change(&self.bytes),
        }
    }
}

/// What is known of a value: its dtype, symbolic shape, layout and contents.
///
/// ```
/// use tensorplan::{DType, Expr, Fact};
///
/// let fact = Fact::tensor(DType::Float32, [Expr::symbol("batch"), 8.into()]);
/// assert_eq!(fact.to_string(), "float32[batch, 8]");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fact {
    pub(crate) kind: ValueKind,
    pub(crate) dtype: Option<DType>,
    /// Absent if the rank is unknown.
    pub(crate) shape: Option<Dims>,
    /// In elements. ONNX tensors leave them out: see [`Dialect`](super::Dialect).
    pub(crate) strides: Option<Dims>,
    /// In elements from the start of the storage.
    pub(crate) offset: Expr,
    pub(crate) contents: Option<Contents>,
    /// The members of a sequence that the graph makes. Its own dtype and shape hold what all members share.
    pub(crate) items: Option<Arc<Members>>,
    /// What a tensor may be whose rank depends on data: two or more facts, of which one holds.
    pub(crate) cases: Option<Arc<[Fact]>>,
    /// Its layout is sparse or otherwise not strided, so its shape does not give its bytes.
    pub(crate) sparse: bool,
    /// Only in what a `.pt2` declares.
    pub(crate) traced: Option<Arc<Traced>>,
}

impl Fact {
    /// A tensor whose strides are not stated. The dtype may be `None`, and any dim [`Expr::UNKNOWN`].
    pub fn tensor<D: Into<Expr>>(dtype: impl Into<Option<DType>>, shape: impl IntoIterator<Item = D>) -> Self {
        Self { dtype: dtype.into(), shape: Some(shape.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// A tensor of unknown rank.
    pub fn unranked(dtype: impl Into<Option<DType>>) -> Self {
        Self { dtype: dtype.into(), ..Self::default() }
    }

    /// A plain number: `dtype` is int64, float64 or bool.
    pub fn scalar(dtype: DType, value: Expr) -> Self {
        Self { kind: ValueKind::Scalar, dtype: Some(dtype), ..Self::default() }.with_contents([value])
    }

    pub(crate) fn of_kind(kind: ValueKind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// A value of which one of these facts holds. Without a rank for each, or with too many, its rank is simply unknown.
    pub(crate) fn one_of(mut facts: Vec<Self>) -> Self {
        if facts.iter().all(|fact| *fact == facts[0]) {
            return facts.pop().unwrap_or_default();
        }
        let mut cases: Vec<Self> = Vec::new();
        for case in facts.iter().flat_map(Self::cases) {
            if cases.len() <= MOST_CASES && !cases.contains(case) {
                cases.push(case.clone());
            }
        }
        let first = &facts[0];
        let is_listed = cases.len() <= MOST_CASES && cases.iter().all(|case| case.is_tensor() && case.shape.is_some());
        Self {
            kind: if facts.iter().all(|fact| fact.kind == first.kind) { first.kind } else { ValueKind::Opaque },
            dtype: first.dtype.filter(|_| facts.iter().all(|fact| fact.dtype == first.dtype)),
            offset: if facts.iter().all(|fact| fact.offset == first.offset) {
                first.offset.clone()
            } else {
                Expr::UNKNOWN
            },
            cases: is_listed.then(|| cases.into()),
            ..Self::default()
        }
    }

    /// Its cases, or itself.
    pub(crate) fn cases(&self) -> &[Self] {
        self.cases.as_deref().unwrap_or(std::slice::from_ref(self))
    }

    /// The bytes of a tensor's elements without gaps, in its largest case.
    pub(crate) fn dense_bytes(&self) -> Expr {
        let bytes = |case: &Self| case.dtype.map_or(Expr::UNKNOWN, |dtype| layout::bytes_of(&case.numel(), dtype));
        self.cases().iter().map(bytes).reduce(|a, b| a.max(b)).unwrap_or_default()
    }

    /// A tensor of the file, with its layout and without its contents.
    pub(crate) fn of_tensor(tensor: &Tensor) -> Self {
        let strides = tensor.strides().iter().copied().map(Expr::int).collect();
        Self::tensor(tensor.dtype(), tensor.shape().iter().copied()).with_layout(strides, tensor.offset().into())
    }

    /// The same tensor, row-major from the start of its storage.
    #[must_use]
    pub fn contiguous(mut self) -> Self {
        self.strides = self.shape.as_deref().map(layout::contiguous_strides);
        self.offset = Expr::ZERO;
        self
    }

    /// The same tensor with these strides and this storage offset, both in elements.
    #[must_use]
    pub fn with_strides(self, strides: impl IntoIterator<Item = Expr>, offset: Expr) -> Self {
        self.with_layout(strides.into_iter().collect(), offset)
    }

    pub(crate) fn with_layout(self, strides: Dims, offset: Expr) -> Self {
        Self { strides: Some(strides), offset, ..self }
    }

    /// The same tensor with these elements, in row-major order.
    #[must_use]
    pub fn with_contents(self, elements: impl IntoIterator<Item = Expr>) -> Self {
        Self { contents: Some(Contents::Listed(elements.into_iter().collect())), ..self }
    }

    /// Whether it is a tensor, a plain number or something else.
    pub fn kind(&self) -> ValueKind {
        self.kind
    }

    pub(crate) fn is_tensor(&self) -> bool {
        self.kind == ValueKind::Tensor
    }

    /// The element type.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The dims, if the rank is known. A dim that is not [`Expr::is_known`] is unknown.
    pub fn shape(&self) -> Option<&[Expr]> {
        self.shape.as_deref()
    }

    /// The number of dims.
    pub fn rank(&self) -> Option<usize> {
        self.shape().map(<[Expr]>::len)
    }

    /// The strides, in elements. ONNX tensors are row-major and state none.
    pub fn strides(&self) -> Option<&[Expr]> {
        self.strides.as_deref()
    }

    /// Where it starts in its storage, in elements.
    pub fn storage_offset(&self) -> Option<&Expr> {
        Some(&self.offset).filter(|offset| offset.is_known())
    }

    /// The shape, if every dim is an integer.
    pub fn static_shape(&self) -> Option<Vec<i64>> {
        self.shape()?.iter().map(Expr::as_int).collect()
    }

    /// The shape as a reshape would take it: integers, of which at most one is -1 for a dim that is not.
    pub fn static_shape_with_one_unknown(&self) -> Option<Vec<i64>> {
        let dims: Vec<i64> = self.shape()?.iter().map(|dim| dim.as_int().unwrap_or(-1)).collect();
        (dims.iter().filter(|&&dim| dim == -1).count() <= 1).then_some(dims)
    }

    pub(crate) fn numel(&self) -> Expr {
        self.shape().map_or(Expr::UNKNOWN, |dims| dims.iter().product())
    }

    /// The elements of a small tensor in row-major order, or the one number of a scalar.
    pub fn contents(&self) -> Option<Arc<[Expr]>> {
        match self.contents.as_ref()? {
            Contents::Listed(elements) => Some(elements.clone()),
            Contents::Stored(tensor) => tensor.elements(),
        }
    }

    /// The one number that it holds, or unknown.
    pub(crate) fn item(&self) -> Expr {
        match (&self.contents, self.listed()) {
            (_, [only]) => only.clone(),
            (Some(Contents::Stored(tensor)), _) if tensor.numel() == 1 => {
                tensor.elements().and_then(|all| all.first().cloned()).unwrap_or_default()
            }
            _ => Expr::UNKNOWN,
        }
    }

    /// The elements that rules worked out. Those of a constant of the file are not among them.
    pub(crate) fn listed(&self) -> &[Expr] {
        if let Some(Contents::Listed(elements)) = &self.contents { elements } else { &[] }
    }

    /// The symbols of every expression in it, with repeats.
    pub(crate) fn symbols(&self) -> Vec<Symbol> {
        let mut found = Vec::new();
        self.map(&mut |expr| {
            found.extend(expr.symbols().into_iter().cloned());
            Expr::ZERO
        });
        found
    }

    /// Whether dtype and every dim are known; for a scalar, its value.
    pub(crate) fn is_complete(&self) -> bool {
        match self.kind {
            ValueKind::Tensor => {
                self.dtype.is_some() && self.shape().is_some_and(|dims| dims.iter().all(Expr::is_known))
            }
            ValueKind::Scalar => self.item().is_known(),
            _ => true,
        }
    }

    /// Whether it is a tensor, or a sequence of them, without all that decides its size.
    pub(crate) fn lacks_size(&self) -> bool {
        match self.kind {
            ValueKind::Tensor => !self.cases().iter().all(Self::is_complete),
            ValueKind::Sequence => self.items.as_ref().is_none_or(|members| !members.bytes.is_known()),
            _ => false,
        }
    }

    /// The same fact with `change` applied to every expression in it.
    pub(crate) fn map(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        Self {
            kind: self.kind,
            dtype: self.dtype,
            shape: self.shape().map(|dims| dims.iter().map(&mut *change).collect()),
            strides: self.strides().map(|dims| dims.iter().map(&mut *change).collect()),
            offset: change(&self.offset),
            contents: match &self.contents {
                Some(Contents::Listed(elements)) => Some(Contents::Listed(elements.iter().map(&mut *change).collect())),
                other => other.clone(),
            },
            items: self.items.as_ref().map(|members| Arc::new(members.map(change))),
            cases: self.cases.as_ref().map(|cases| cases.iter().map(|case| case.map(change)).collect()),
            sparse: self.sparse,
            traced: self.traced.clone(),
        }
    }

    /// Its text, with each known dim shown as `text` says.
    pub(crate) fn show(&self, text: &dyn Fn(&Expr) -> String) -> String {
        let dtype = self.dtype.map_or("?", DType::name);
        let dim = |dim: &Expr| if dim.is_known() { text(dim) } else { "?".into() };
        let dims = self.shape().map_or("...".into(), |dims| dims.iter().map(dim).collect::<Vec<_>>().join(", "));
        match self.kind {
            ValueKind::Tensor => format!("{dtype}[{dims}]"),
            ValueKind::Scalar => format!("{dtype} = {}", dim(&self.item())),
            ValueKind::Sequence => format!("sequence of {dtype}[{dims}]"),
            ValueKind::Opaque => "object".into(),
        }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(&Expr::to_string))
    }
}

/// A shape for a message: `(4, seq)`.
pub(crate) fn show_dims<T: fmt::Display>(dims: &[T]) -> String {
    format!("({})", dims.iter().map(T::to_string).collect::<Vec<_>>().join(", "))
}
