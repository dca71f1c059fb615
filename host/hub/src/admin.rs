//! What the administrator can ask of a running host. The API takes these requests, and other parts answer them.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Command {
    /// With the id of a group.
    Confirm(String),
    Purge(String),
}

/// What was set going, a line each, or why nothing was.
pub type Answer = Result<Vec<String>, String>;

/// Takes the operator's commands.
#[derive(Clone)]
pub struct Commands(mpsc::Sender<Request>);

pub type Request = (Command, oneshot::Sender<Answer>);

impl Commands {
    pub fn channel() -> (Self, mpsc::Receiver<Request>) {
        let (sender, requests) = mpsc::channel(8);
        (Self(sender), requests)
    }

    pub async fn send(&self, command: Command) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.0.send((command, reply)).await.ok();
        answer.await.unwrap_or_else(|_| Err("the host is stopping".into()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ExplainQuery {
    /// Any name that kubectl takes for it.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub member: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error(
        "this host does not propagate; start it with --propagate, or, if several hosts run, ask the leader"
    )]
    NotRunning,
    #[error("the hub has no {0} that propagation knows of{1}")]
    NoObject(String, String),
    #[error("there is no member `{0}`; see `moorline status`")]
    NoMember(String),
}

/// Answers `moorline explain`.
pub trait Explain: Send + Sync {
    fn explain(&self, query: &ExplainQuery) -> Result<Vec<String>, ExplainError>;
}
