//! Keeps a member's credentials fresh: files are read again, and exec plugins run again.
//!
//! A renewal is a task of its own. Requests go on with the old credential while that is valid, and one that gives up
//! waiting does not cancel a slow plugin.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::HeaderValue;
use jiff::Timestamp;
use moorline_core::tls::{self, Pems};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::time::Instant;

use super::Access;
use super::exec::Issued;

const FILE_LIFE: Duration = Duration::from_secs(60);
/// Bounds how often a plugin runs, whatever it or the member answers.
const MIN_LIFETIME: Duration = Duration::from_secs(1);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const RETRY: Duration = Duration::from_secs(4);

pub struct Credential {
    pub authorization: Option<HeaderValue>,
    /// The same allocation for as long as the certificates stay the same.
    pub tls: Arc<ClientConfig>,
    pems: Pems,
}

pub struct Credentials {
    access: Access,
    state: Mutex<State>,
}

struct State {
    current: Arc<Credential>,
    obtained: Instant,
    /// `None` if it lasts until the member rejects it.
    expires: Option<Instant>,
    /// `None` if nothing can renew it.
    renew_at: Option<Instant>,
    renewal: Option<Shared<BoxFuture<'static, ()>>>,
    failure: Option<String>,
}

impl Credentials {
    /// Reads the files, so that their faults show at once. It blocks, but runs no plugin.
    pub fn new(mut access: Access) -> Result<Arc<Self>> {
        // As for kubectl, a credential that is written down beats a plugin.
        if access.token.is_some() || access.basic.is_some() || access.identity.is_some() {
            access.exec = None;
        }
        let current = Arc::new(assemble(&access, Issued::default(), None)?);
        let now = Instant::now();
        let expires = access.exec.is_some().then_some(now);
        let renew_at = expires.or(access.uses_this_machine().then_some(now + FILE_LIFE));
        let state =
            State { current, obtained: now, expires, renew_at, renewal: None, failure: None };
        Ok(Arc::new(Self { access, state: Mutex::new(state) }))
    }

    pub async fn current(self: &Arc<Self>) -> Result<Arc<Credential>, String> {
        let renewal = {
            let mut state = self.state.lock();
            let now = Instant::now();
            if state.renewal.is_none() && state.renew_at.is_some_and(|due| due <= now) {
                state.renewal = Some(tokio::spawn(self.clone().renew()).map(drop).boxed().shared());
            }
            if state.expires.is_none_or(|expires| now < expires) {
                return Ok(state.current.clone());
            }
            state.renewal.clone()
        };
        if let Some(renewal) = renewal {
            renewal.await;
        }
        let state = self.state.lock();
        state.failure.clone().map_or_else(|| Ok(state.current.clone()), Err)
    }

    /// Notes that the member answered 401 to `credential`.
    pub fn reject(&self, credential: &Arc<Credential>) {
        let mut state = self.state.lock();
        if Arc::ptr_eq(&state.current, credential) && state.renew_at.is_some() {
            state.expires = Some(Instant::now());
            state.renew_at = Some(state.obtained + MIN_LIFETIME);
        }
    }

    async fn renew(self: Arc<Self>) {
        let outcome = self.clone().obtain().await;
        let mut state = self.state.lock();
        let now = Instant::now();
        state.renewal = None;
        state.obtained = now;
        match outcome {
            Ok((credential, life)) => {
                let unlimited = if self.access.exec.is_some() { MAX_LIFETIME } else { FILE_LIFE };
                state.current = Arc::new(credential);
                state.expires = life.map(|life| now + life);
                state.renew_at = Some(now + life.map_or(unlimited, renew_after));
                state.failure = None;
            }
            Err(error) => {
                state.renew_at = Some(now + RETRY);
                state.failure = Some(format!("{error:#}"));
            }
        }
    }

    async fn obtain(self: Arc<Self>) -> Result<(Credential, Option<Duration>)> {
        let issued = match &self.access.exec {
            Some(exec) => exec.run().await?,
            None => Issued::default(),
        };
        let left = |end: Timestamp| {
            Duration::try_from(end.duration_since(Timestamp::now())).unwrap_or_default()
        };
        let life = issued.expiration_timestamp.map(|end| left(end).min(MAX_LIFETIME));
        let previous = self.state.lock().current.clone();
        let credential =
            tokio::task::spawn_blocking(move || assemble(&self.access, issued, Some(&previous)));
        Ok((credential.await??, life))
    }
}

/// Early enough for a plugin to finish before the old credential ends.
fn renew_after(life: Duration) -> Duration {
    (life - (life / 4).min(Duration::from_secs(60))).max(MIN_LIFETIME)
}

fn assemble(access: &Access, issued: Issued, previous: Option<&Credential>) -> Result<Credential> {
    let identity = match &access.identity {
        Some((certificate, key)) => {
            Some((certificate.read("client certificate")?, key.read("client key")?))
        }
        None if issued.client_key_data.is_empty() => None,
        None => Some((issued.client_certificate_data.into(), issued.client_key_data.into())),
    };
    let authority =
        access.authority.as_ref().map(|pem| pem.read("certificate authority")).transpose()?;
    let pems = Pems { authority, identity };
    let tls = match previous {
        Some(previous) if previous.pems == pems => previous.tls.clone(),
        _ if access.skip_tls_verify => tls::config(&pems, tls::Verify::Nothing)?,
        _ => tls::config(&pems, tls::Verify::Full)?,
    };
    let authorization = match (&access.token, &access.basic) {
        (Some(token), _) => Some(header("Bearer", &token.read("token")?)?),
        (None, Some((user, password))) => {
            Some(header("Basic", BASE64_STANDARD.encode(format!("{user}:{password}")).as_bytes())?)
        }
        (None, None) if issued.token.is_empty() => None,
        (None, None) => Some(header("Bearer", issued.token.as_bytes())?),
    };
    Ok(Credential { authorization, tls, pems })
}

fn header(scheme: &str, secret: &[u8]) -> Result<HeaderValue> {
    let secret = secret.trim_ascii();
    ensure!(!secret.is_empty(), "its token is empty");
    let value = HeaderValue::from_bytes(&[scheme.as_bytes(), b" ", secret].concat());
    let mut value = value.context("its token holds a line break or a control character")?;
    value.set_sensitive(true);
    Ok(value)
}
