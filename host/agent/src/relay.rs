//! Reaches tunnels that end at another host, over one connection to each such host.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use moorline_client::connection::{Stream, Target, Tunnels};
use moorline_core::identity::Identity;
use parking_lot::Mutex;
use rustls::ClientConfig;

use crate::certificates::Authority;
use crate::dial::Host;
use crate::multiplexer::Opener;
use crate::protocol::{Hello, Purpose};

type Link = Shared<BoxFuture<'static, Result<Opener, String>>>;

pub struct Relay {
    tls: Arc<ClientConfig>,
    purpose: Purpose,
    /// By the host's address.
    links: Mutex<HashMap<String, Link>>,
}

impl Relay {
    pub fn new(authority: &Authority, purpose: Purpose) -> Result<Self> {
        Ok(Self { tls: authority.host_client_config()?, purpose, links: Mutex::default() })
    }

    /// Also says whether the host could be reached at all.
    pub async fn open(&self, address: &str, target: &Target) -> Result<Option<Box<dyn Stream>>> {
        let link = self.link(address).await.map_err(anyhow::Error::msg);
        let link = link.with_context(|| format!("cannot reach the host at {address}"))?;
        Ok(link.open(target).await.ok())
    }

    /// Closes the connections to all other hosts.
    pub fn keep_only(&self, addresses: &BTreeSet<String>) {
        for (_, link) in self.links.lock().extract_if(|address, _| !addresses.contains(address)) {
            link.peek().into_iter().flatten().for_each(|opener| opener.end.cancel());
        }
    }

    fn link(&self, address: &str) -> Link {
        let mut links = self.links.lock();
        let is_alive = |link: &&Link| {
            link.peek().is_none_or(|it| it.as_ref().is_ok_and(|it| !it.end.is_cancelled()))
        };
        if let Some(link) = links.get(address).filter(is_alive) {
            return link.clone();
        }
        let (url, tls, purpose) = (format!("https://{address}"), self.tls.clone(), self.purpose);
        let dialled = tokio::spawn(async move {
            let host = Host { url: &url, is_direct: true, tls };
            let (stream, _) = host.dial(&Hello::new(purpose)).await?;
            Opener::start(stream).await
        });
        let link = async { dialled.await? }.map(|it: Result<_>| it.map_err(|it| format!("{it:#}")));
        let link = link.boxed().shared();
        links.insert(address.into(), link.clone());
        link
    }
}

/// For a command, which reaches agents through the running host whose identity it can read.
pub struct ThroughHost {
    relay: Relay,
    address: String,
}

impl ThroughHost {
    pub fn new(identity: Identity, address: String) -> Result<Self> {
        let relay = Relay::new(&Authority::new(identity.into())?, Purpose::Command)?;
        Ok(Self { relay, address })
    }
}

impl Tunnels for ThroughHost {
    fn open<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Box<dyn Stream>>> {
        Box::pin(async {
            let stream = self.relay.open(&self.address, target).await;
            let stream = stream.context("only a running host can reach its agent")?;
            stream.context("its agent is not connected")
        })
    }

    fn revoke<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { anyhow::bail!("only a host can revoke an agent") })
    }
}
