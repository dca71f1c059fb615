//! Who is calling: the holder of a token or of a client certificate, or someone whom the hub knows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use moorline_core::paths::locate;
use moorline_core::yaml;
use sha2::{Digest, Sha256};
use x509_parser::time::ASN1Time;

use crate::caller::{Caller, Peer};
use crate::delegation::Delegation;
use crate::error::ApiError;
use crate::settings::User;

const MIN_TOKEN_LENGTH: usize = 16;

pub struct Authenticator {
    /// By digest, so that the time a look-up takes says nothing about any token.
    tokens: HashMap<[u8; 32], Arc<Caller>>,
    pub delegation: Option<Delegation>,
}

impl Authenticator {
    pub fn new(
        administrator_token: &str,
        users: &[User],
        base: &Path,
        delegation: Option<Delegation>,
    ) -> Result<Self> {
        let administrator =
            Caller { is_administrator: true, ..Caller::user("moorline-admin", Vec::new()) };
        let mut tokens = HashMap::from([(digest(administrator_token), Arc::new(administrator))]);
        for user in users {
            let name = &user.name;
            let token = token(user, base)
                .with_context(|| format!("cannot use the token of `{name}` in access.users"))?;
            let caller = Arc::new(Caller::user(name, user.groups.clone()));
            if let Some(other) = tokens.insert(digest(&token), caller) {
                bail!("`{name}` in access.users has the token of `{}`; make another", other.name);
            }
        }
        Ok(Self { tokens, delegation })
    }

    /// A token wins over a certificate, and a wrong one is refused even beside a good certificate.
    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        peer: &Peer,
    ) -> Result<Arc<Caller>, ApiError> {
        if let Some(hub) = &self.delegation
            && let Some(caller) = hub.proxied(headers, &peer.chain)?
        {
            return Ok(caller);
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
        let caller = match (self.tokens.get(&digest(token)), &self.delegation) {
            (None, Some(hub)) if !token.is_empty() => hub.owner_of(token).await?,
            (known, _) => known.cloned(),
        };
        caller.ok_or_else(|| ApiError::unauthorized("this host does not know that token"))
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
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
