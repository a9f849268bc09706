//! The one error type. An error has a kind that callers match, a cause, the places where it happened, and perhaps a hint
//! of what to do. The core words no flag or function of a front end: each of those words the hint itself.

use std::fmt::{self, Display};
use std::path::PathBuf;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that react to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// The bytes are damaged, or are not of the kind that they should be.
    Format,
    /// The input is valid, but needs something that this library does not do.
    Unsupported,
    /// A graph or its signature breaks a rule of the IR.
    Graph,
    /// A graph has a cycle.
    Cycle,
    /// Shapes cannot agree, or one that is needed is unknown.
    Shape,
    /// Sizes are missing, contradict each other, or lie outside the model's ranges and guards.
    Binding,
    /// A size does not fit in 64 bits.
    Overflow,
    /// One of the [`Limits`](crate::Limits) was passed.
    Limit,
    /// A class, slot or value breaks a rule of the type system.
    Type,
    /// Nothing has that name.
    NotFound,
    /// A weight has no bytes that can be read.
    NoData,
    /// A plan is unsafe, or was made for another model.
    Plan,
    /// No valid size fits the budget.
    NoFit,
    /// The call itself is wrong, whatever the model.
    Usage,
    /// A [`Watch`](crate::Watch) asked for the work to stop.
    Interrupted,
}

/// Where something went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A file.
    File(PathBuf),
    /// A node of a graph.
    Node {
        /// Its place in its block, in the file's order.
        position: usize,
        /// The name of its subgraph, unless it is at the top level.
        subgraph: Option<String>,
        /// Its name, or nothing.
        name: String,
        /// Its operator.
        operator: String,
    },
    /// A value of a graph, by its name.
    Value(String),
    /// Any other part, such as an entry of an archive or a line of a table.
    Part(String),
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Node { position, subgraph, name, operator } => {
                write!(f, "node {position}")?;
                subgraph.iter().try_for_each(|subgraph| write!(f, " of {subgraph}"))?;
                if name.is_empty() { write!(f, " ({operator})") } else { write!(f, " ({name}, {operator})") }
            }
            Self::Value(name) | Self::Part(name) => f.write_str(name),
        }
    }
}

/// What the caller can do about an error. Its `Display` names no flag and no function.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hint {
    /// Give the shape of a tensor input.
    GiveShape {
        /// The input's name.
        input: String,
        /// Its dims, with `N` for each that is open. Empty if its rank is unknown.
        dims: Vec<String>,
    },
    /// Give the value of an integer input.
    GiveValue {
        /// The input's name.
        input: String,
    },
    /// Give a number for each of these symbols or variables.
    GiveDims {
        /// Their names.
        names: Vec<String>,
    },
    /// Give an upper bound for each of these data-dependent sizes.
    GiveBounds {
        /// Their names.
        names: Vec<String>,
    },
    /// Write a variable in the place of the size to search for.
    LeaveSizeOpen,
    /// Describe an operator that the table lacks, or assume the facts of its results.
    DescribeOperator,
    /// Assume the fact of a value.
    AssumeFact {
        /// The value's name.
        value: String,
    },
    /// Look the name up among the model's facts.
    ListFacts,
    /// Raise the budget to what the smallest valid size needs.
    SmallestSize {
        /// The open variable.
        variable: String,
        /// Its least valid value.
        size: i64,
        /// The bytes that count there.
        bytes: u64,
    },
}

impl Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GiveShape { input, dims } if dims.is_empty() => write!(f, "give the shape of {input}"),
            Self::GiveShape { input, dims } => write!(f, "give the shape of {input}, as [{}]", dims.join(", ")),
            Self::GiveValue { input } => write!(f, "give the value of {input}"),
            Self::GiveDims { names } => write!(f, "give {} among the dims", listing(names)),
            Self::GiveBounds { names } => write!(f, "give a bound for {}", listing(names)),
            Self::LeaveSizeOpen => f.write_str("write a variable for the size to find"),
            Self::DescribeOperator => f.write_str("describe the operator, or assume the shapes of its results"),
            Self::AssumeFact { value } => write!(f, "assume a shape for {value}"),
            Self::SmallestSize { bytes, .. } => write!(f, "raise the budget to {bytes} bytes"),
            Self::ListFacts => f.write_str("the model's facts list them"),
        }
    }
}

/// A failure. Its `Display` gives the places, the cause and the hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    detail: Box<Detail>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Detail {
    /// Outermost first.
    locations: Vec<Location>,
    cause: Box<str>,
    hint: Option<Hint>,
}

impl Error {
    /// Makes an error. The message starts in lower case and has no full stop.
    pub fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, detail: Box::new(Detail { locations: Vec::new(), cause: message.into(), hint: None }) }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Where it happened, outermost first.
    pub fn locations(&self) -> &[Location] {
        &self.detail.locations
    }

    /// What went wrong in words, without the places and the hint.
    pub fn reason(&self) -> &str {
        &self.detail.cause
    }

    /// What the caller can do about it.
    pub fn hint(&self) -> Option<&Hint> {
        self.detail.hint.as_ref()
    }

    /// The places and the cause, for a front end that words the hint itself.
    pub fn message(&self) -> String {
        self.locations().iter().map(|location| format!("{location}: ")).chain([self.reason().into()]).collect()
    }

    /// Puts the place where it happened in front of the message.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        self.within(Location::Part(place.to_string()))
    }

    pub(crate) fn within(mut self, location: Location) -> Self {
        self.detail.locations.insert(0, location);
        self
    }

    /// An error about the one node of a graph of its own, for where that node will stand. `mark` is in no user's name.
    pub(crate) fn of_trial(mut self, place: usize, mark: char) -> Self {
        if let Some(Location::Node { position, subgraph: None, .. }) = self.detail.locations.first_mut() {
            *position = place;
        }
        self.detail.cause = self.detail.cause.replace(mark, "").into();
        self
    }

    pub(crate) fn in_file(self, path: &std::path::Path) -> Self {
        self.within(Location::File(path.into()))
    }

    pub(crate) fn at_value(self, name: &str) -> Self {
        self.within(Location::Value(name.into()))
    }

    pub(crate) fn with_hint(mut self, hint: Hint) -> Self {
        self.detail.hint = Some(hint);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())?;
        self.hint().map_or(Ok(()), |hint| write!(f, ": {hint}"))
    }
}

impl std::error::Error for Error {}

/// `err!(Format, "bad {thing}")` makes an [`Error`] of that kind, and `err!(Binding => hint, "...")` one with a hint.
macro_rules! err {
    ($kind:ident => $hint:expr, $($message:tt)+) => { $crate::error::err!($kind, $($message)+).with_hint($hint) };
    ($kind:ident, $($message:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)) };
}

/// Returns early with an [`err!`].
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error::err!($($error)+)) };
}

/// Returns early with an [`err!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)+);
        }
    }};
}

pub(crate) use {bail, ensure, err};

/// Items for a message: `a, b, c`, cut short when there are many.
pub(crate) fn listing<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 40;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A byte count in binary units: `1.50 MiB`.
pub(crate) fn show_bytes(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|unit| bytes >> unit.1 > 0) {
        Some((unit, bits)) => format!("{:.2} {unit}", bytes as f64 / (1_u64 << bits) as f64),
        None => format!("{bytes} bytes"),
    }
}
