//! Takes a new connection from an agent, from another host or from a command.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::upgrade::OnUpgrade;
use jiff::Timestamp;
use moorline_client::connection::{Stream, splice};
use moorline_core::crypto::digest;
use moorline_core::text::{printable, shortened};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;

use super::{Gateway, Tunnel};
use crate::admission::{self, Applicant};
use crate::certificates::Presented;
use crate::multiplexer::{self, Opener};
use crate::protocol::{self, Answer, Hello, Purpose, Refusal, Welcome};
use crate::registry::Record;
use crate::websocket;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_HANDSHAKES: usize = 1024;
const MAX_TUNNELS_PER_MEMBER: usize = 8;
/// A refusal is logged once in this time, and so are at most this many different ones.
const LOG_PERIOD: Duration = Duration::from_secs(600);
const MAX_LOGGED: usize = 1000;

/// Those who have not been admitted.
#[derive(Default)]
pub(super) struct Applicants {
    tls: OnceLock<Arc<ServerConfig>>,
    handshakes: Mutex<VecDeque<CancellationToken>>,
    logged: Mutex<HashMap<String, Instant>>,
    /// By member, and only of an agent that holds its key or its invitation.
    last_refusals: Mutex<HashMap<String, String>>,
    refusals: AtomicU64,
}

struct Greeted {
    stream: Box<dyn Stream>,
    hello: Hello,
    presented: Presented,
}

impl Applicants {
    pub fn refusals(&self) -> u64 {
        self.refusals.load(Ordering::Relaxed)
    }

    pub fn last_refusal(&self, member: &str) -> Option<String> {
        self.last_refusals.lock().get(member).cloned()
    }

    pub fn forget(&self, member: &str) {
        self.last_refusals.lock().remove(member);
    }

    /// Cancelled when its place is needed, so that those who stay silent cannot keep others out.
    fn take_place(&self) -> CancellationToken {
        let mut handshakes = self.handshakes.lock();
        handshakes.retain(|it| !it.is_cancelled());
        if handshakes.len() == MAX_HANDSHAKES {
            handshakes.pop_front().inspect(|oldest| oldest.cancel());
        }
        handshakes.push_back_mut(CancellationToken::new()).clone()
    }

    fn log(&self, from: IpAddr, cause: &str) {
        self.refusals.fetch_add(1, Ordering::Relaxed);
        let mut logged = self.logged.lock();
        logged.retain(|_, time| time.elapsed() < LOG_PERIOD);
        if logged.len() < MAX_LOGGED && !logged.contains_key(cause) {
            logged.insert(cause.into(), Instant::now());
            tracing::warn!(%from, "an agent is refused: {cause}");
        }
    }
}

impl Gateway {
    /// Serves a WebSocket until it ends.
    pub async fn accept(self: Arc<Self>, upgrade: OnUpgrade, from: IpAddr) {
        self.first_use.notify_one();
        // Boxed, or every open tunnel would keep the room that a handshake needs.
        let served = match Box::pin(self.admit_in_time(upgrade, from)).await {
            Ok(Some(Greeted { stream, hello, presented })) => match hello.purpose {
                Purpose::Tunnel => self.hold(stream, hello, presented.key_digest(), from).await,
                Purpose::Peer | Purpose::Command => Box::pin(self.serve_host(stream, hello)).await,
                Purpose::Renewal | Purpose::Unknown => Ok(()),
            },
            other => other.map(drop),
        };
        served.unwrap_or_else(|error| tracing::debug!(%from, "a tunnel ended: {error:#}"));
    }

    /// None if it has been refused.
    async fn admit_in_time(&self, upgrade: OnUpgrade, from: IpAddr) -> Result<Option<Greeted>> {
        let place = self.applicants.take_place();
        let greeted = timeout(HANDSHAKE_TIMEOUT, self.greet(upgrade, from));
        let greeted = place.run_until_cancelled(greeted).await;
        place.cancel();
        let mut greeted = greeted.context("too many others are connecting")???;
        let answer = self.answer(&greeted.hello, &greeted.presented).await;
        if let Err(refusal) = &answer {
            self.applicants.log(from, &refusal.message);
        }
        let is_last = answer.is_err() || greeted.hello.purpose == Purpose::Renewal;
        let sent = async {
            protocol::send(&mut greeted.stream, &answer).await?;
            if is_last {
                greeted.stream.shutdown().await?;
            }
            anyhow::Ok(())
        };
        timeout(HANDSHAKE_TIMEOUT, sent).await??;
        Ok(answer.is_ok().then_some(greeted))
    }

    async fn greet(&self, upgrade: OnUpgrade, from: IpAddr) -> Result<Greeted> {
        let tls = match self.applicants.tls.get() {
            Some(tls) => tls.clone(),
            None => self.authority.server_config()?,
        };
        let acceptor = TlsAcceptor::from(self.applicants.tls.get_or_init(|| tls).clone());
        let stream = websocket::bytes(upgrade.await?, Role::Server).await;
        let mut stream = acceptor.accept(stream).await.inspect_err(|error| {
            use rustls::{AlertDescription::UnknownCA, Error::AlertReceived};
            if let Some(AlertReceived(UnknownCA)) = error.get_ref().and_then(|it| it.downcast_ref()) {
                let cause = format!(
                    "the one at {from} expects another CA than this host has, so its invitation is for another host, \
                     or this host has lost its identity.json; correct its address, or invite it again"
                );
                self.applicants.log(from, &cause);
            }
        })?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let presented = certificate.and_then(|it| self.authority.read(it));
        let presented = presented.context("it has no certificate")?;
        let hello = protocol::receive(&mut stream).await?;
        Ok(Greeted { stream: Box::new(stream), hello, presented })
    }

    async fn answer(&self, hello: &Hello, presented: &Presented) -> Answer {
        let key = presented.key_digest();
        let answer = match admission::check_protocol(hello) {
            Err(refusal) => Err(refusal),
            Ok(()) => match hello.purpose {
                Purpose::Tunnel | Purpose::Renewal => {
                    self.admit_agent(hello, presented, &key).await
                }
                _ if presented.is_host => return Ok(Welcome::default()),
                _ => Err(Refusal::for_good("only a host may ask for tunnels".into())),
            },
        };
        let is_known = self.registry.get(&hello.member).is_some_and(|record| match &record.key {
            Some(own) => *own == key,
            None => hello
                .secret
                .as_ref()
                .is_some_and(|it| Some(digest(it.as_bytes())) == record.invitation),
        });
        match &answer {
            Ok(_) => self.applicants.forget(&hello.member),
            Err(Refusal { message, .. }) if is_known => {
                self.applicants.last_refusals.lock().insert(hello.member.clone(), message.clone());
            }
            Err(_) => {}
        }
        answer
    }

    async fn admit_agent(&self, hello: &Hello, presented: &Presented, key: &str) -> Answer {
        let member = &hello.member;
        let now = Timestamp::now();
        let applicant = Applicant { hello, key, valid_until: presented.valid_until };
        let is_declared = self.is_declared(member);
        let judge =
            |record: Option<&Record>| admission::judge(&applicant, record, is_declared, now);
        let failed = |error: anyhow::Error| {
            tracing::debug!("cannot admit an agent: {error:#}");
            Refusal::for_now("the host cannot use its storage or its hub now".into())
        };
        let record = self.registry.update(member, judge).await.map_err(failed)??;
        // Another host may have taken the same invitation at the same moment.
        judge(record.as_ref())?;
        let owner = self.services.fleet.members().get(member).map(|it| it.host.clone());
        if !self.services.is_advertised && owner.is_some_and(|host| !host.is_empty()) {
            return Err(Refusal::for_now(
                "this is one of several hosts, and the others could not reach an agent here; pass it --advertise-address".into(),
            ));
        }
        let open = self.tunnels.lock().get(member).map_or(0, Vec::len);
        if hello.purpose == Purpose::Tunnel && open >= MAX_TUNNELS_PER_MEMBER {
            return Err(Refusal::for_now(format!(
                "{member} has {open} agents at this host, which is the limit; stop some"
            )));
        }

        // A certificate is renewed once a third of its life has passed.
        let lifetime = self.settings.certificate_lifetime;
        let left = presented.valid_until.map(|end| end.duration_since(now).unsigned_abs());
        let left = left.filter(|it| hello.secret.is_none() && *it <= lifetime);
        let renew_in = left.and_then(|it| it.checked_sub(lifetime * 2 / 3));
        let issued = renew_in.is_none().then(|| self.authority.issue(member, presented, lifetime));
        Ok(Welcome {
            certificate: issued.transpose().map_err(failed)?,
            renew_in_millis: renew_in.unwrap_or(lifetime / 3).as_millis() as u64 + 1,
        })
    }

    async fn hold(
        &self,
        stream: Box<dyn Stream>,
        Hello { member, version, .. }: Hello,
        key: String,
        from: IpAddr,
    ) -> Result<()> {
        let opener = Box::pin(Opener::start(stream)).await?;
        let end = opener.end.clone();
        self.tunnels.lock().entry(member.clone()).or_default().push(Tunnel { opener, key });
        // It may have been revoked since it was admitted.
        self.close_revoked_of(&member);
        let version = shortened(printable(&version));
        tracing::info!(%from, %version, "an agent of member {member} has connected");
        end.cancelled().await;
        tracing::info!(%from, "an agent of member {member} has disconnected");
        let mut tunnels = self.tunnels.lock();
        let mut own = tunnels.remove(&member).unwrap_or_default();
        own.retain(|it| !it.opener.end.is_cancelled());
        tunnels.extend((!own.is_empty()).then_some((member, own)));
        Ok(())
    }

    async fn serve_host(self: Arc<Self>, stream: Box<dyn Stream>, hello: Hello) -> Result<()> {
        let accept = move |target, pending: multiplexer::Pending| {
            let gateway = self.clone();
            async move {
                // A host asks all others itself.
                let peers = match hello.purpose {
                    Purpose::Command => gateway.services.peers.borrow().clone(),
                    _ => BTreeSet::new(),
                };
                let Ok(agent) = gateway.open_among(&target, peers).await else { return false };
                tokio::spawn(async {
                    if let Some(host) = pending.accepted().await {
                        splice(host, agent).await;
                    }
                });
                true
            }
        };
        multiplexer::serve(stream, accept).await
    }
}
