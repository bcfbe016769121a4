//! A top-down shooter that shows how to use retick.

pub mod bot;
pub mod crew;
pub mod game;
#[cfg(not(target_family = "wasm"))]
pub mod hosting;
pub mod level;
mod movement;
pub mod social;
pub mod state;
pub mod tape;
pub mod turret;
pub mod weapons;
#[cfg(feature = "window")]
pub mod window;

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/debugging.md")]
    struct Debugging;
    #[doc = include_str!("../../../docs/game.md")]
    struct Game;
    #[doc = include_str!("../../../docs/hosting.md")]
    struct Hosting;
    #[doc = include_str!("../../../docs/messages.md")]
    struct Messages;
    #[doc = include_str!("../../../docs/networking.md")]
    struct Networking;
    #[doc = include_str!("../../../docs/prediction.md")]
    struct Prediction;
    #[doc = include_str!("../../../docs/scaling.md")]
    struct Scaling;
    #[doc = include_str!("../../../docs/testing.md")]
    struct Testing;
}
