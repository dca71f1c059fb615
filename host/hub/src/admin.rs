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
    #[error("{0}")]
    Refused(String),
}

/// Answers `moorline explain`.
pub trait Explain: Send + Sync {
    fn explain(&self, query: &ExplainQuery) -> Result<Vec<String>, ExplainError>;
}

/// The commands that move templates, or keep them off a member. Each names the member.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MoveCommand {
    Cordon(String),
    Uncordon(String),
    Drain(String),
    DeclareLost(String),
    /// Only asks how far a drain is.
    Progress(String),
    /// None for all.
    Rebalance(Option<ExplainQuery>),
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct MoveReport {
    /// The templates that have been asked to move, or are on their way, each with what it waits for.
    pub moving: Vec<String>,
    /// Those that cannot move, each with why.
    pub stuck: Vec<String>,
    /// Those that stay, but that other members have too.
    pub duplicated: Vec<String>,
}

pub type MoveAnswer<'a> =
    std::pin::Pin<Box<dyn Future<Output = Result<MoveReport, ExplainError>> + Send + 'a>>;

pub trait Move: Send + Sync {
    fn carry_out(&self, command: MoveCommand) -> MoveAnswer<'_>;
}
