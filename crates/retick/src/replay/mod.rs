//! Recordings of a match: writing them, reading them, and playing them into a view.

mod format;
mod playback;
mod recorder;
mod recording;

pub use format::Sample;
pub use playback::Playback;
pub use recorder::Recorder;
pub use recording::Recording;

/// Why a recording cannot be read or played.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The bytes do not begin as a recording does.
    #[error("this is not a retick recording")]
    NotARecording,
    /// A later version of retick has written it, in this version of the format.
    #[error("the recording has format {0}, and this build reads up to {max}: upgrade retick", max = format::VERSION)]
    Newer(u16),
    /// The record that starts at this byte is damaged.
    #[error("the recording is corrupt at byte {0}: cut it there to read what comes before")]
    Corrupt(u64),
    /// It ends before its first tick.
    #[error("the recording holds no whole tick")]
    Empty,
    /// A field has the same name in the game as in the recording, but another type or step.
    #[error("the recording is from another build of the game: {0}")]
    Mismatch(String),
}
