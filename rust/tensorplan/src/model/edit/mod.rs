//! Building and editing graphs.
