//! Caps on what a file can make us do. Each is far above any real model, and a refusal names the one that was passed.

use crate::error::{Result, ensure};

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident = $default:expr, $check:ident $(, at most $most:expr)?;)*) => {
        /// Caps on the work and memory that one file can cause.
        ///
        /// ```
        /// let mut limits = tensorplan::Limits::default();
        /// limits.nodes = 10_000;
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Limits {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Limits {
            $(pub(crate) fn $check(&self, amount: impl TryInto<u64>) -> Result<()> {
                let (amount, name, limit) = (amount.try_into().unwrap_or(u64::MAX), stringify!($name), self.$name);
                $(ensure!(
                    amount <= $most || limit < $most,
                    Limit,
                    "{amount} is past the limit {name}={}, which is the highest that the stack allows", $most
                );)?
                ensure!(amount <= limit, Limit, "{amount} is past the limit {name}={limit}; raise it if you trust the file");
                Ok(())
            })*
        }
    };
}

limits! {
    /// Bytes that compressed entries, encoded tensors or the calls of functions may expand to.
    inflated_bytes = 1 << 30, check_inflated_bytes;
    /// Depth of subgraphs, functions, types, expressions and pickled containers. More than 100 counts as 100.
    nesting_depth = 64, check_nesting_depth, at most 100;
    /// Nodes in a model, counting subgraphs and every call of a function.
    nodes = 4_000_000, check_nodes;
    /// Dimensions of one tensor.
    rank = 64, check_rank;
    /// Symbols, numbers and operations in one expression.
    expression_size = 10_000, check_expression_size;
    /// Objects that one pickle builds, a shared one counting each time that it is visited.
    pickle_size = 10_000_000, check_pickle_size;
    /// Elements of a tensor whose contents are followed. Larger ones are known by their shape alone.
    folded_elements = 4096, check_folded_elements;
}
