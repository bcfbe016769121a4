//! Rigid bodies that [`retick`] can predict and roll back, on [Rapier](https://rapier.rs).
//!
//! A solver that remembers the last tick cannot be rolled back by a client, which is sent poses and
//! velocities but no caches. So this one remembers nothing. Each tick rebuilds a small Rapier world
//! for each group of bodies that touch, from components alone. A group's motion is then the same bit
//! for bit on every peer, whatever else each peer knows.
//!
//! The modules `dim2` and `dim3`, behind the features of those names, have the same items.

// One source serves both dimensions.
#![allow(clippy::duplicate_mod)]

#[cfg(feature = "dim2")]
pub mod dim2;
#[cfg(feature = "dim3")]
pub mod dim3;

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/physics.md")]
struct Manual;
