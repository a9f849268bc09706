//! The `.pt2` writer.
