//! `moorline agent`: joins a host, keeps a tunnel to it, and renews its certificate.

mod proxy;
mod state;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use moorline_client::connection::{Connection, Stream};
use moorline_core::backoff::Backoff;
use moorline_core::no_proxy;
use moorline_core::text::printable;
use tokio::time::{Instant, sleep};

use self::proxy::Proxy;
use self::state::Enrolment;
pub use self::state::Store;
use crate::dial::{DialError, Host};
use crate::invitation::Invitation;
use crate::multiplexer;
use crate::protocol::{Hello, Purpose, Welcome};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(10);

pub struct Options {
    /// To the member's API server.
    pub connection: Connection,
    pub store: Store,
    /// An error if it cannot be read.
    pub invitation: Result<Option<Invitation>>,
    /// In place of the invitation's.
    pub url: Option<String>,
}

struct Agent<'a> {
    proxy: Arc<Proxy>,
    store: &'a Store,
    url: String,
    enrolment: Enrolment,
    /// The invitation's, until the host has accepted it.
    secret: Option<String>,
    renew_at: Instant,
    /// The last that was logged.
    trouble: Option<String>,
    /// It is logged once the stored key has worked instead.
    unusable_invitation: Option<anyhow::Error>,
}

/// Returns only when trying again is of no use.
pub async fn run(Options { connection, store, invitation, url }: Options) -> Result<Infallible> {
    let agent = |(enrolment, is_joining): (Enrolment, bool), invitation: Option<&Invitation>| {
        let url = url.clone().unwrap_or_else(|| enrolment.url.clone());
        let is_local =
            url.parse::<http::Uri>().is_ok_and(|it| it.host().is_some_and(no_proxy::is_loopback));
        Agent {
            proxy: Proxy::new(connection.clone(), is_local),
            secret: invitation.filter(|_| is_joining).map(|it| it.secret.clone()),
            renew_at: Instant::now(),
            trouble: None,
            unusable_invitation: None,
            store: &store,
            url,
            enrolment,
        }
    };
    let (member, unusable) = match invitation {
        Ok(invitation) => {
            let mut invited =
                agent(store.enrolment(invitation.as_ref()).await?, invitation.as_ref());
            let Err(error) = invited.keep_connected().await;
            if invited.secret.is_none() {
                return Err(error);
            }
            (Some(invited.enrolment.member), error)
        }
        Err(error) => (None, error),
    };
    // An invitation that was left in place must not stop an agent whose key is good.
    let joined = store.enrolment(None).await.ok();
    let Some(joined) = joined.filter(|(it, _)| member.is_none_or(|member| member == it.member))
    else {
        return Err(unusable);
    };
    let mut earlier = Agent { unusable_invitation: Some(unusable), ..agent(joined, None) };
    let Err(error) = earlier.keep_connected().await;
    Err(earlier.unusable_invitation.unwrap_or(error))
}

impl Agent<'_> {
    async fn keep_connected(&mut self) -> Result<Infallible> {
        let mut backoff = Backoff::new(FIRST_DELAY, MAX_DELAY);
        loop {
            if let Some(stream) = self.dial(Purpose::Tunnel).await? {
                let opened = Instant::now();
                self.serve(stream).await?;
                if opened.elapsed() > MAX_DELAY / 10 {
                    backoff.reset();
                }
            }
            backoff.wait().await;
        }
    }

    /// None if it may work later.
    async fn dial(&mut self, purpose: Purpose) -> Result<Option<Box<dyn Stream>>> {
        let is_joining = self.secret.is_some();
        // A renewal must not wait for an API server that hangs.
        let cluster =
            if purpose == Purpose::Renewal { Ok(None) } else { self.proxy.cluster().await };
        let cluster = match cluster {
            // The host is to learn which cluster joins. Later it is to hear that the API server is down.
            Err(error) if is_joining => {
                return Ok(self.complain(format!("cannot use the member's API server: {error}")));
            }
            cluster => cluster.ok().flatten(),
        };
        let Enrolment { member, authority, credential, .. } = &self.enrolment;
        let hello = Hello {
            member: member.clone(),
            secret: self.secret.clone(),
            cluster,
            ..Hello::new(purpose)
        };
        let host =
            Host { url: &self.url, is_direct: false, tls: credential.client_config(authority)? };
        let (stream, welcome) = match host.dial(&hello).await {
            Ok(dialled) => dialled,
            Err(error) => {
                let message = format!("cannot connect to {}: {error}", printable(&self.url));
                return match error {
                    DialError::Refused(refusal) if refusal.is_final => Err(anyhow!(message)),
                    DialError::OtherAuthority if is_joining => Err(anyhow!(message)),
                    _ => Ok(self.complain(message)),
                };
            }
        };
        self.take(welcome, hello.cluster).await?;
        self.trouble = None;
        if let Some(error) = self.unusable_invitation.take() {
            let cause = printable(&format!("{error:#}"));
            tracing::warn!(
                "the stored key works, so the invitation is not needed and can be taken away; it cannot be used ({cause})"
            );
        }
        Ok(Some(stream))
    }

    async fn take(&mut self, welcome: Welcome, cluster: Option<String>) -> Result<()> {
        self.renew_at = Instant::now() + Duration::from_millis(welcome.renew_in_millis);
        let Some(certificate) = welcome.certificate else { return Ok(()) };
        self.enrolment.credential.certificate = certificate;
        let is_joining = self.secret.take().is_some();
        if is_joining {
            self.enrolment.cluster = cluster;
        }
        match self.store.keep(&self.enrolment).await {
            Ok(()) if is_joining => tracing::info!("joined as member {}", self.member()),
            Ok(()) => tracing::info!("the certificate is renewed"),
            // Its key is stored, so it can use the invitation again.
            Err(error) if is_joining => return Err(error).context("cannot keep the certificate"),
            Err(error) => tracing::warn!("cannot keep the renewed certificate: {error:#}"),
        }
        Ok(())
    }

    async fn serve(&mut self, stream: Box<dyn Stream>) -> Result<()> {
        tracing::info!("connected to {} as member {}", printable(&self.url), self.member());
        let session = self.proxy.session(self.enrolment.cluster.clone());
        let other_cluster = session.other_cluster();
        let served =
            multiplexer::serve(stream, move |target, it| session.clone().accept(target, it));
        let cause = tokio::select! {
            served = served => served.err().map_or("the host has closed it".into(), |it| format!("{it:#}")),
            () = other_cluster.cancelled() => "the API server is now another cluster's".into(),
            error = self.keep_renewing() => bail!(error),
        };
        tracing::warn!("the tunnel is lost, and will be dialled again: {}", printable(&cause));
        Ok(())
    }

    async fn keep_renewing(&mut self) -> anyhow::Error {
        let mut backoff = Backoff::new(FIRST_DELAY, MAX_DELAY);
        loop {
            tokio::time::sleep_until(self.renew_at).await;
            match self.dial(Purpose::Renewal).await {
                Ok(Some(_)) => backoff.reset(),
                Ok(None) => {}
                Err(error) => return error,
            }
            sleep(backoff.next_delay()).await;
        }
    }

    /// Logs a trouble once.
    fn complain<T>(&mut self, trouble: String) -> Option<T> {
        if self.trouble.as_ref() != Some(&trouble) {
            tracing::warn!("{}; trying again", printable(&trouble));
        }
        self.trouble = Some(trouble);
        None
    }

    fn member(&self) -> String {
        printable(&self.enrolment.member)
    }
}
