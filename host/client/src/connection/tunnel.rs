//! The way to a member that the host cannot dial: a stream in its agent's tunnel stands for each connection.

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

/// The agent probes its API server, for as many milliseconds as the query says. It answers with a `ProbeError`, or null.
pub const AGENT_PROBE: &str = "/moorline-agent/probe";

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Whoever holds the agents' tunnels.
pub trait Tunnels: Send + Sync {
    /// The agent takes HTTP/1.1 or HTTP/2 on it, with no TLS.
    fn open<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Box<dyn Stream>>>;

    /// Whether the member's agent may be dialling in vain, so that its absence says nothing of the member.
    fn keeps_out(&self, _member: &str) -> bool {
        false
    }

    /// For a member that is removed. It needs a new invitation if it comes back.
    fn revoke<'a>(&'a self, member: &'a str) -> BoxFuture<'a, Result<()>>;
}

#[derive(Clone, PartialEq)]
pub struct Target {
    pub member: String,
    /// The agent is not to add its own credential.
    pub is_anonymous: bool,
}

#[derive(Clone)]
pub struct Tunnel {
    pub tunnels: Arc<dyn Tunnels>,
    pub target: Target,
}

impl PartialEq for Tunnel {
    fn eq(&self, other: &Self) -> bool {
        self.target == other.target
    }
}
