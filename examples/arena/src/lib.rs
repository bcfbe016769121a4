//! A top-down game that shows how to use retick.

pub mod bot;
pub mod game;
pub mod level;
