//! Plays a match whose rules, settings and faults all come from one seed, and checks it all along.

pub mod game;
mod lives;
mod mail;
mod play;
mod secrets;

pub use play::{Soak, Tally};
