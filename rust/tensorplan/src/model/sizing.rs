//! Questions about ranges of sizes: the shape program, dynamic plans and `fit`.
