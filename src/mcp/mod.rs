//! An MCP server on stdio, so that an agent can be the creator of teams.
//!
//! Its caller is a model, and so is not trusted as a spec's author is: `arguments` has no place for a command, an
//! endpoint or a path, and `bounds` holds the rest to what the user who started the server allowed.

mod arguments;
mod bounds;
mod server;

use std::io;

use rmcp::{ServiceExt, service::ServerInitializeError};

pub use self::bounds::Bounds;
use crate::client::Client;

/// Returns when the caller closes stdin. Its teams go on.
pub async fn serve(client: Client, bounds: Bounds) -> io::Result<()> {
    match server::Server::new(client, bounds).serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}
