//! Feeds a fuzz check the same pseudo-random inputs on every run.

/// Calls `check` on `cases` inputs of `length` bytes.
pub(crate) fn run(cases: u32, length: usize, check: impl Fn(&[u8])) {
    let mut state = 0x9E37_79B9_7F4A_7C15_u64;
    let mut byte = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state.to_be_bytes()[0]
    };
    for _ in 0..cases {
        check(&(0..length).map(|_| byte()).collect::<Vec<_>>());
    }
}
