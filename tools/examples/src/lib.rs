//! The game of the launch gate's example. It also compiles the programs that the manual prints.

pub mod town;

#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/tutorial.md")]
#[doc = include_str!("../../../docs/launch-gate.md")]
#[cfg(doctest)]
struct Manual;
