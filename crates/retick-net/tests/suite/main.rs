//! Real QUIC on loopback. Each wait has a deadline far beyond need, so nothing here is timed.

mod clicker;
mod hosting;
mod quic;
