//! The console's sessions. Each is sealed into its cookie, so it costs no memory, and works on every host.
//!
//! A cookie counts only together with its session's proof, which the page keeps and sends as a header. Another site
//! cannot send that header. Nor can another server on this machine, which the browser would show the cookie.

use std::time::{Duration, Instant, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::{Cookie, SameSite};
use hashlink::LinkedHashMap;
use http::HeaderMap;
use http::header::COOKIE;
use moorline_core::identity::Identity;
use moorline_core::sealing::Sealer;
use parking_lot::Mutex;
use ring::hmac;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const PROOF_HEADER: &str = "x-moorline-session";
pub const LINK_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Past either of these, the oldest is forgotten.
const MAX_LINKS: usize = 100;
const MAX_ENDED: usize = 10_000;

pub type Fingerprint = [u8; 32];

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub subject: Subject,
    pub began: SystemTime,
    proof: String,
}

#[derive(Serialize, Deserialize)]
pub enum Subject {
    Administrator,
    /// Whoever has this token now, in base64 of its fingerprint.
    Token(String),
    Oidc {
        issuer: String,
        name: String,
        groups: Vec<String>,
    },
}

#[derive(Clone, Copy)]
pub enum CookieKind {
    Session,
    /// It must come along when the provider sends the browser back.
    SignIn,
}

pub struct Sessions {
    sealer: Sealer,
    /// Browsers do not keep two ports' cookies apart.
    suffix: String,
    links: Mutex<LinkedHashMap<Fingerprint, Instant>>,
    ended: Mutex<LinkedHashMap<Fingerprint, ()>>,
}

/// Secrets are looked up by this, so that the time a look-up takes says nothing about any.
pub fn fingerprint(secret: impl AsRef<[u8]>) -> Fingerprint {
    Sha256::digest(secret).into()
}

pub fn new_secret() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

impl Session {
    pub fn new(subject: Subject) -> Self {
        Self { subject, began: SystemTime::now(), proof: new_secret() }
    }

    pub fn proof(&self) -> &str {
        &self.proof
    }
}

impl Sessions {
    pub fn new(identity: &Identity) -> Self {
        let key = hmac::sign(&identity.signing_key(), b"sessions");
        let sealer = Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()));
        let suffix = sealer.digest("the name of a cookie")[..8].into();
        Self { sealer, suffix, links: Mutex::default(), ended: Mutex::default() }
    }

    /// The secret of a link that signs the administrator in once.
    pub fn issue_link(&self) -> String {
        let secret = new_secret();
        insert_bounded(&mut self.links.lock(), (fingerprint(&secret), Instant::now()), MAX_LINKS);
        secret
    }

    pub fn redeem_link(&self, secret: &str) -> bool {
        self.links
            .lock()
            .remove(&fingerprint(secret))
            .is_some_and(|issued| issued.elapsed() < LINK_LIFETIME)
    }

    /// The request's session, whatever its age.
    pub fn of(&self, headers: &HeaderMap, is_plain: bool) -> Option<Session> {
        let proof = fingerprint(headers.get(PROOF_HEADER)?);
        let session: Session = self.read_cookie(CookieKind::Session, headers, is_plain)?;
        (fingerprint(&session.proof) == proof && !self.ended.lock().contains_key(&proof))
            .then_some(session)
    }

    pub fn end(&self, session: &Session) {
        insert_bounded(&mut self.ended.lock(), (fingerprint(&session.proof), ()), MAX_ENDED);
    }

    pub fn read_cookie<T: DeserializeOwned>(
        &self,
        kind: CookieKind,
        headers: &HeaderMap,
        is_plain: bool,
    ) -> Option<T> {
        let name = self.name(kind, is_plain);
        let lines =
            headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let cookies = lines.flat_map(Cookie::split_parse).flatten();
        cookies.filter(|it| it.name() == name).find_map(|it| self.sealer.open(it.value()))
    }

    /// A value for `Set-Cookie`. With no lifetime, it removes the cookie.
    pub fn cookie(
        &self,
        kind: CookieKind,
        content: &impl Serialize,
        lifetime: Duration,
        is_plain: bool,
    ) -> String {
        let sealed = self.sealer.seal(&serde_json::json!(content).to_string());
        let same_site = match kind {
            CookieKind::Session => SameSite::Strict,
            CookieKind::SignIn => SameSite::Lax,
        };
        let cookie = Cookie::build((self.name(kind, is_plain), sealed)).path("/").http_only(true);
        let lifetime = lifetime.try_into().unwrap_or_default();
        cookie.secure(!is_plain).same_site(same_site).max_age(lifetime).to_string()
    }

    fn name(&self, kind: CookieKind, is_plain: bool) -> String {
        let kind = match kind {
            CookieKind::Session => "session",
            CookieKind::SignIn => "sign-in",
        };
        format!("{}moorline-{kind}-{}", if is_plain { "" } else { "__Host-" }, self.suffix)
    }
}

fn insert_bounded<T>(
    map: &mut LinkedHashMap<Fingerprint, T>,
    (key, value): (Fingerprint, T),
    most: usize,
) {
    map.insert(key, value);
    if map.len() > most {
        map.pop_front();
    }
}
