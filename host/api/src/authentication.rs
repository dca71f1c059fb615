//! Who is calling: the holder of a token, a session or a client certificate, or someone whom the hub knows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use moorline_core::identity::Identity;
use moorline_core::paths::locate;
use moorline_core::yaml;
use tokio::sync::watch;
use x509_parser::time::ASN1Time;

use crate::access::Rule;
use crate::caller::{Caller, Peer};
use crate::delegation::Delegation;
use crate::error::ApiError;
use crate::oidc::Provider;
use crate::sessions::{Fingerprint, PROOF_HEADER, Session, Sessions, Subject, fingerprint};
use crate::settings::{Access, User};

const MIN_TOKEN_LENGTH: usize = 16;
const MAX_SESSION_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Authenticator {
    /// It also signals when a session is ended.
    pub policy: watch::Sender<Arc<Policy>>,
    pub sessions: Sessions,
    pub delegation: Option<Delegation>,
}

/// The config file's `access`, checked and with its files read.
pub struct Policy {
    tokens: HashMap<Fingerprint, Arc<Caller>>,
    pub rules: Vec<Arc<Rule>>,
    pub provider: Option<Provider>,
    pub session_lifetime: Duration,
}

impl Policy {
    pub fn new(access: &Access, identity: &Identity, base: &Path) -> Result<Self> {
        for (number, rule) in (1..).zip(&access.rules) {
            rule.check().with_context(|| format!("cannot use rule {number} of access.rules"))?;
        }
        ensure!(
            (Duration::from_secs(1)..=MAX_SESSION_LIFETIME).contains(&access.session_lifetime),
            "access.sessionLifetime must be from 1s to 720h"
        );
        let mut tokens =
            HashMap::from([(fingerprint(identity.token()), Arc::new(administrator()))]);
        for user in &access.users {
            let name = &user.name;
            let token = token(user, base)
                .with_context(|| format!("cannot use the token of `{name}` in access.users"))?;
            let caller = Arc::new(Caller::user(name, user.groups.clone()));
            if let Some(other) = tokens.insert(fingerprint(&token), caller) {
                bail!("`{name}` in access.users has the token of `{}`; make another", other.name);
            }
        }
        let provider = access.oidc.as_ref().map(|oidc| Provider::new(oidc, base));
        Ok(Self {
            tokens,
            rules: access.rules.iter().cloned().map(Arc::new).collect(),
            provider: provider.transpose().context("cannot use access.oidc")?,
            session_lifetime: access.session_lifetime,
        })
    }

    /// None once it has expired, or its token or its provider is no longer configured.
    pub fn owner_of(&self, session: &Session) -> Option<Caller> {
        let caller = match &session.subject {
            Subject::Administrator => administrator(),
            Subject::Token(text) => {
                let fingerprint = Fingerprint::try_from(BASE64_STANDARD.decode(text).ok()?).ok()?;
                Caller::clone(self.tokens.get(&fingerprint)?)
            }
            Subject::Oidc { issuer, name, groups } => {
                self.provider.as_ref().filter(|it| it.settings.issuer == *issuer)?;
                Caller { groups: groups.clone(), ..Caller::user(name, Vec::new()) }
            }
        };
        let expires = session.began + self.session_lifetime;
        (SystemTime::now() < expires).then_some(Caller { expires: Some(expires), ..caller })
    }
}

fn administrator() -> Caller {
    Caller { is_administrator: true, ..Caller::user("moorline-admin", Vec::new()) }
}

impl Authenticator {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    /// A token or a session wins over a certificate, and a wrong one is refused even beside a good certificate.
    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        peer: &Peer,
    ) -> Result<Arc<Caller>, ApiError> {
        let policy = self.policy();
        if let Some(hub) = &self.delegation
            && let Some(caller) = hub.proxied(headers, &peer.chain)?
        {
            return Ok(caller);
        }
        if headers.contains_key(PROOF_HEADER) {
            let owner =
                self.sessions.of(headers, peer.is_plain).and_then(|it| policy.owner_of(&it));
            return owner
                .map(Arc::new)
                .ok_or_else(|| ApiError::unauthorized("the session has ended; sign in again"));
        }
        if peer.is_plain {
            return Err(ApiError::unauthorized("only the console answers without TLS; use https"));
        }
        let Some(header) = headers.get(AUTHORIZATION) else {
            let valid =
                peer.certified.as_ref().filter(|certified| certified.expires >= ASN1Time::now());
            return valid.map(|certified| certified.caller.clone()).ok_or_else(|| {
                ApiError::unauthorized("send a bearer token or a valid client certificate")
            });
        };
        let parts = header.to_str().ok().and_then(|header| header.split_once(' '));
        let bearer = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = bearer.map_or("", |(_, token)| token.trim());
        if let Some(known) = policy.tokens.get(&fingerprint(token)) {
            return Ok(known.clone());
        }
        let mut refusal = ApiError::unauthorized("this host does not know that token");
        if let Some(provider) = policy.provider.as_ref().filter(|it| it.is_issuer_of(token)) {
            match provider.owner_of(token).await {
                Ok(caller) => return Ok(caller.into()),
                // The hub may take the same provider's tokens for a client of its own.
                Err(error) => refusal = error,
            }
        }
        match &self.delegation {
            Some(hub) if !token.is_empty() => hub.owner_of(token).await?.ok_or(refusal),
            _ => Err(refusal),
        }
    }
}

fn token(user: &User, base: &Path) -> Result<String> {
    let text = match (&user.token, &user.token_file) {
        (Some(token), None) => token.clone(),
        (None, Some(file)) => {
            let file = locate(base, file);
            yaml::read(&file).with_context(|| format!("cannot read {}", file.display()))?
        }
        _ => bail!("give either token or tokenFile"),
    };
    let token = text.trim();
    ensure!(
        token.len() >= MIN_TOKEN_LENGTH && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "it must be at least {MIN_TOKEN_LENGTH} ASCII characters with no space; make one with `openssl rand -hex 32`"
    );
    Ok(token.to_owned())
}
