//! The games of the examples that tests play too. It also compiles the programs that the manual prints.

pub mod border;
pub mod town;

#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/tutorial.md")]
#[doc = include_str!("../../../docs/launch-gate.md")]
#[doc = include_str!("../../../docs/redirects.md")]
#[doc = include_str!("../../../docs/hot-restart.md")]
#[doc = include_str!("../../../docs/replication.md")]
#[cfg(doctest)]
struct Manual;
