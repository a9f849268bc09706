//! The one error type. An error has a kind that callers match, and a message that names the place and the cause.

use std::fmt::Display;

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

/// A failure, with its [`ErrorKind`] and a message for people.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

impl Error {
    /// Makes an error. The message starts in lower case and has no full stop.
    pub fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts the place where it happened in front of the message.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}

/// `err!(Format, "bad {thing}")` makes an [`Error`] of that kind.
macro_rules! err {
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
