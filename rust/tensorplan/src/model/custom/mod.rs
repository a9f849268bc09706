//! Operators that users describe.
