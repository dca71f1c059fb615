//! What the two ends say to each other before a tunnel opens: one JSON message each, after its length.

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Any two releases with the same number work together. `Hello` and `Refusal` must stay readable across numbers.
pub const PROTOCOL: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const MAX_MESSAGE_BYTES: u32 = 16 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub purpose: Purpose,
    pub member: String,
    /// An invitation's, from an agent that is joining.
    pub secret: Option<String>,
    /// The UID of the member's `kube-system`, if it can be read now.
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Tunnel,
    /// Only to fetch a new certificate.
    Renewal,
    /// Another host, which wants the tunnels that end at this one.
    Peer,
    /// A command on this host's machine, which wants any tunnel.
    Command,
    #[default]
    #[serde(other)]
    Unknown,
}

pub type Answer = Result<Welcome, Refusal>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Welcome {
    /// A new one, as PEM.
    pub certificate: Option<String>,
    pub renew_in_millis: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// Whether trying again is of no use.
    pub is_final: bool,
}

impl Hello {
    pub fn new(purpose: Purpose) -> Self {
        Self { protocol: PROTOCOL, version: VERSION.into(), purpose, ..Self::default() }
    }
}

impl Refusal {
    pub fn for_good(message: String) -> Self {
        Self { message, is_final: true }
    }

    pub fn for_now(message: String) -> Self {
        Self { message, is_final: false }
    }
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(message)?;
    stream.write_all(&[&u32::try_from(json.len())?.to_be_bytes(), &json[..]].concat()).await?;
    Ok(stream.flush().await?)
}

pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T> {
    let length = stream.read_u32().await?;
    ensure!(length <= MAX_MESSAGE_BYTES, "the other end does not speak the agents' protocol");
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    // serde would quote a value, which may be the secret.
    serde_json::from_slice(&json)
        .map_err(|_| anyhow::anyhow!("the other end does not speak the agents' protocol"))
}
