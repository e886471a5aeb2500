//! Fuzz targets as tests, so that they can reach a private parser.
//!
//! In `cargo test` a target replays its corpus. `tools/fuzz/run` builds the same test with coverage, and has libFuzzer call it.

#[cfg(fuzzing)]
mod libfuzzer;
#[cfg(not(fuzzing))]
mod replay;

pub use arbitrary;
#[cfg(fuzzing)]
pub use libfuzzer::run;
#[cfg(not(fuzzing))]
pub use replay::run;

/// Defines a target. Its name begins with `fuzz_`, and its input is of any [`Arbitrary`](arbitrary::Arbitrary) type.
#[macro_export]
macro_rules! target {
    ($name:ident, |$input:ident: $kind:ty| $body:expr) => {
        #[test]
        fn $name() {
            $crate::run(&stringify!($name)["fuzz_".len()..], |bytes| {
                let check = |$input: $kind| $body;
                let bytes = $crate::arbitrary::Unstructured::new(bytes);
                _ = $crate::arbitrary::Arbitrary::arbitrary_take_rest(bytes).map(check);
            });
        }
    };
}
