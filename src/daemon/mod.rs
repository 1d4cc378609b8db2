//! The daemon: the socket, one task a team, and the timers. It carries out what `team` decides.

use crate::{home::Home, protocol::Error};

/// Serves until it is stopped, replaced or has long had nothing to do. Builds its own runtime.
///
/// `detached` is for a daemon that a command started, as `daemon run --detached`.
pub fn run(_home: Home, _detached: bool) -> Result<(), Error> {
    todo!()
}
