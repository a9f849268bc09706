//! The planner with no model: a bare graph of sizes in, an order and offsets out.
