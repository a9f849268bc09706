//! Execution orders.
