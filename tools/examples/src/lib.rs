//! Compiles the programs that the manual prints.

#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/tutorial.md")]
#[cfg(doctest)]
struct Manual;
