//! An OpenID Connect provider: its tokens, and the code flow with PKCE.

mod signature;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Validation};
use moorline_core::paths::locate;
use moorline_core::tls::{self, Pems, Verify};
use moorline_core::{text, yaml};
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use crate::caller::Caller;
use crate::error::ApiError;
use crate::settings::Oidc;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A key that the provider has withdrawn is good for at most this long, if the provider answers.
const KEYS_LAST: Duration = Duration::from_secs(600);
/// Anyone can send a token with an unknown key, and must not set off a request each time.
const BETWEEN_READS: Duration = Duration::from_secs(5);
const MAX_EXCHANGES: usize = 16;
const DEFAULT_SCOPES: [&str; 4] = ["openid", "email", "profile", "groups"];

pub struct Provider {
    pub settings: Oidc,
    secret: Option<String>,
    client: reqwest::Client,
    cache: Mutex<Cache>,
    exchanges: Semaphore,
}

#[derive(Default)]
struct Cache {
    tried: Option<(Instant, Option<String>)>,
    last_good: Option<(Instant, Arc<Metadata>)>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    #[serde(default)]
    scopes_supported: Vec<String>,
    #[serde(skip)]
    keys: Vec<Jwk>,
}

/// What one sign-in must remember between sending the browser away and its return.
#[derive(serde::Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    pub nonce: String,
    pub verifier: String,
    pub redirect_url: String,
}

impl Provider {
    /// It makes no request, so a provider that is down does not keep the host from starting.
    pub fn new(settings: &Oidc, base: &Path) -> Result<Self> {
        let is_plain = secure_url(&settings.issuer).context("its issuer")?.scheme() == "http";
        ensure!(
            !settings.client_id.is_empty(),
            "its clientId is empty; give the one that the provider knows"
        );
        let read = |file| {
            let file = locate(base, file);
            yaml::read(&file).with_context(|| format!("cannot read {}", file.display()))
        };
        let secret = settings.client_secret_file.as_deref().map(read).transpose()?;
        let authority = settings.ca_file.as_deref().map(read).transpose()?.map(String::into_bytes);
        let client =
            reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let client = if is_plain && authority.is_none() {
            client.no_proxy().tls_certs_only([])
        } else {
            let mut tls = Arc::unwrap_or_clone(tls::config(
                &Pems { authority, identity: None },
                Verify::Full,
            )?);
            tls.alpn_protocols.clear();
            client.tls_backend_preconfigured(tls)
        };
        signature::install();
        Ok(Self {
            settings: settings.clone(),
            secret: secret.map(|text| text.trim().into()),
            client: client.build()?,
            cache: Mutex::default(),
            exchanges: Semaphore::new(MAX_EXCHANGES),
        })
    }

    /// Whether a token says that it is this provider's.
    pub fn is_issuer_of(&self, token: &str) -> bool {
        let claims = jsonwebtoken::dangerous::insecure_decode_claims::<Value>(token);
        claims.is_ok_and(|claims| claims["iss"] == *self.settings.issuer)
    }

    pub async fn owner_of(&self, token: &str) -> Result<Caller, ApiError> {
        let audiences =
            [std::slice::from_ref(&self.settings.client_id), &self.settings.audiences].concat();
        caller_of(&self.claims(token, &audiences).await?, &self.settings).map_err(refusal)
    }

    pub async fn authorization_url(&self, attempt: &Attempt) -> Result<String, ApiError> {
        let metadata = self.metadata(|_| true).await?;
        let is_offered =
            |scope: &String| *scope != "groups" || metadata.scopes_supported.contains(scope);
        let default = || DEFAULT_SCOPES.map(String::from).into_iter().filter(is_offered).collect();
        let scopes = self.settings.scopes.clone().unwrap_or_else(default);
        let parameters = [
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &attempt.redirect_url),
            ("scope", &scopes.join(" ")),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&attempt.verifier))),
            ("code_challenge_method", "S256"),
        ];
        let url = Url::parse_with_params(&metadata.authorization_endpoint, parameters);
        url.map(String::from).map_err(|error| ApiError::unavailable(error.to_string()))
    }

    /// Trades the code that the browser has brought back for who signed in.
    pub async fn finish(&self, attempt: &Attempt, code: &str) -> Result<Caller, ApiError> {
        let _turn = self
            .exchanges
            .try_acquire()
            .map_err(|_| ApiError::too_many("too many sign-ins at once; try again"))?;
        let id = &self.settings.client_id;
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "authorization_code"),
                ("client_id", id),
                ("code", code),
                ("redirect_uri", &attempt.redirect_url),
                ("code_verifier", &attempt.verifier),
            ])
            .finish();
        let request = self.client.post(&self.metadata(|_| true).await?.token_endpoint);
        let mut request =
            request.header("content-type", "application/x-www-form-urlencoded").body(form);
        if let Some(secret) = &self.secret {
            let encoded =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(id), Some(encoded(secret)));
        }
        let answer: Value = json(request).await.map_err(|error| {
            refusal(
                error.context("the provider gave no token; check clientId and clientSecretFile"),
            )
        })?;
        let token = answer["id_token"]
            .as_str()
            .context("the provider gave no ID token; ask for the scope openid");
        let claims = self.claims(token.map_err(refusal)?, std::slice::from_ref(id)).await?;
        if claims["nonce"] != *attempt.nonce {
            return Err(refusal(anyhow!("the token is from another sign-in")));
        }
        caller_of(&claims, &self.settings).map_err(refusal)
    }

    async fn claims(&self, token: &str, audiences: &[String]) -> Result<Value, ApiError> {
        let invalid = |error| refusal(anyhow!("the token is not valid: {}", describe(&error)));
        let header = jsonwebtoken::decode_header(token).map_err(invalid)?;
        let is_named = |key: &&Jwk| header.kid.is_none() || key.common.key_id == header.kid;
        let metadata = self.metadata(|it| it.keys.iter().any(|key| is_named(&key))).await?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(audiences);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        let mut outcome = Err(refusal(anyhow!("the provider does not have the token's key")));
        for key in metadata.keys.iter().filter(is_named).flat_map(DecodingKey::from_jwk) {
            outcome = outcome.or_else(|_| {
                Ok(jsonwebtoken::decode(token, &key, &validation).map_err(invalid)?.claims)
            });
        }
        outcome
    }

    /// Reads it again if it is old, or not `is_enough`. While the provider is down, the last good one serves.
    async fn metadata(
        &self,
        is_enough: impl Fn(&Metadata) -> bool,
    ) -> Result<Arc<Metadata>, ApiError> {
        let mut cache = self.cache.lock().await;
        let is_good = cache
            .last_good
            .as_ref()
            .is_some_and(|(at, it)| at.elapsed() < KEYS_LAST && is_enough(it));
        if !is_good && cache.tried.as_ref().is_none_or(|(at, _)| at.elapsed() > BETWEEN_READS) {
            let read =
                self.discover().await.map(|it| cache.last_good = Some((Instant::now(), it.into())));
            let problem = read.err().map(|error| {
                text::printable(&format!(
                    "cannot use the OIDC provider {}: {error:#}",
                    self.settings.issuer
                ))
            });
            problem.iter().for_each(|problem| tracing::warn!("{problem}"));
            cache.tried = Some((Instant::now(), problem));
        }
        let problem =
            || ApiError::unavailable(cache.tried.clone().and_then(|it| it.1).unwrap_or_default());
        cache.last_good.as_ref().map(|(_, metadata)| metadata.clone()).ok_or_else(problem)
    }

    async fn discover(&self) -> Result<Metadata> {
        let issuer = &self.settings.issuer;
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let mut metadata: Metadata = json(self.client.get(url)).await?;
        ensure!(
            metadata.issuer == *issuer,
            "it calls itself {}; give exactly that as the issuer",
            metadata.issuer
        );
        for url in [&metadata.authorization_endpoint, &metadata.token_endpoint, &metadata.jwks_uri]
        {
            secure_url(url)?;
        }
        let set: Value = json(self.client.get(&metadata.jwks_uri)).await?;
        metadata.keys =
            set["keys"].as_array().into_iter().flatten().flat_map(Jwk::deserialize).collect();
        Ok(metadata)
    }
}

fn describe(error: &jsonwebtoken::errors::Error) -> String {
    use jsonwebtoken::errors::ErrorKind;
    match error.kind() {
        ErrorKind::ExpiredSignature => "it has expired; sign in again".into(),
        ErrorKind::InvalidAudience => {
            "it is for another client; add that to access.oidc.audiences".into()
        }
        _ => error.to_string(),
    }
}

fn refusal(error: anyhow::Error) -> ApiError {
    ApiError::unauthorized(&format!("{error:#}"))
}

fn secure_url(text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .with_context(|| format!("{text:?} is no URL; write it as https://HOST/PATH"))?;
    let is_local = url.host_str().is_some_and(crate::caller::is_loopback_name);
    ensure!(
        url.scheme() == "https" || url.scheme() == "http" && is_local,
        "{text} must start with https://"
    );
    Ok(url)
}

async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let answer = http::Response::from(request.header("accept", "application/json").send().await?);
    let (head, body) = answer.into_parts();
    let body =
        Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
    let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    if !head.status.is_success() {
        bail!("it answers {} {}", head.status, body["error"].as_str().unwrap_or_default());
    }
    T::deserialize(body).context("its answer is not what OpenID Connect prescribes")
}

fn caller_of(claims: &Value, settings: &Oidc) -> Result<Caller> {
    let claim = settings.username_claim.as_deref().unwrap_or("email");
    let name = claims[claim].as_str().filter(|name| !name.is_empty()).with_context(|| {
        format!("the ID token has no claim `{claim}`; have the provider add it, or set access.oidc.usernameClaim")
    })?;
    // Otherwise anyone who can type an address at the provider could take another's name.
    let verified = &claims["email_verified"];
    ensure!(
        claim != "email" || verified.is_null() || *verified == true || *verified == "true",
        "the provider has not verified this e-mail address"
    );
    let groups = &claims[settings.groups_claim.as_deref().unwrap_or("groups")];
    let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
    let prefixed = |name: &str| format!("{}{name}", settings.prefix);
    let groups = groups.iter().filter_map(Value::as_str).map(prefixed).collect();
    let expires = claims["exp"]
        .as_f64()
        .and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(it).ok()?));
    Ok(Caller { expires, ..Caller::user(&prefixed(name), groups) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_name_a_user_and_groups_or_say_what_is_missing() {
        for (claims, want) in [
            (
                json!({"email": "a@b", "groups": ["x", 1, "y"]}),
                "id:a@b id:x id:y system:authenticated",
            ),
            (json!({"email": "a@b", "groups": "x", "email_verified": true}), "id:a@b id:x system:"),
            (json!({"email": "a@b", "email_verified": false}), "not verified"),
            (json!({"email": "a@b", "email_verified": "false"}), "not verified"),
            (json!({"sub": "1"}), "no claim `email`"),
        ] {
            let settings =
                Oidc::deserialize(json!({"issuer": "", "clientId": "", "prefix": "id:"})).unwrap();
            let said = caller_of(&claims, &settings).map_or_else(
                |error| error.to_string(),
                |it| format!("{} {}", it.name, it.groups.join(" ")),
            );
            assert!(said.contains(want), "{said}");
        }
    }

    #[test]
    fn only_this_machine_may_be_reached_without_tls() {
        for (url, is_taken) in [
            ("https://id.example.com", true),
            ("http://127.0.0.1:5556/dex", true),
            ("http://id.example.com", false),
            ("http://localhost.example.com", false),
            ("id.example.com", false),
        ] {
            assert_eq!(secure_url(url).is_ok(), is_taken, "{url}");
        }
    }
}
