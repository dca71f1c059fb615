//! Begins and ends sessions: with a link that works once, with a token, or through the OIDC provider.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::SET_COOKIE;
use http::{HeaderMap, Request};
use hyper::body::Incoming;
use moorline_core::text::printable;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ROOT, authority, redirect};
use crate::access::Grants;
use crate::authentication::{Authenticator, Policy};
use crate::caller::Peer;
use crate::error::ApiError;
use crate::oidc::{Attempt, Provider};
use crate::parameters::{Parameters, read_json};
use crate::reply::{self, Response};
use crate::sessions::{CookieKind, PROOF_HEADER, Session, Subject, fingerprint, new_secret};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// Browsers drop a longer one.
const MAX_COOKIE_BYTES: usize = 4000;

pub struct Exchange<'a> {
    pub authenticator: &'a Authenticator,
    pub peer: &'a Peer,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Credential {
    Link(String),
    Token(String),
}

#[derive(Serialize, Deserialize)]
struct Pending {
    attempt: Attempt,
    began: SystemTime,
}

impl Exchange<'_> {
    pub fn describe(&self, headers: &HeaderMap) -> Response {
        let policy = self.authenticator.policy();
        let session = self.authenticator.sessions.of(headers, self.peer.is_plain);
        let user = session.and_then(|it| policy.owner_of(&it));
        let user = user.map(|it| {
            let has_rights = !Grants::of(&it, &policy.rules).is_empty();
            json!({"name": it.name, "groups": it.groups, "isAdministrator": it.is_administrator, "hasRights": has_rights})
        });
        let body = json!({"user": user, "hasProvider": policy.provider.is_some()});
        reply::whole("application/json", body.to_string())
    }

    pub async fn begin(&self, request: Request<Incoming>) -> Result<Response, ApiError> {
        // Another site cannot send it, and so cannot sign a visitor in under a name of its choice.
        if !request.headers().contains_key(PROOF_HEADER) {
            return Err(ApiError::forbidden(format!(
                "send the header {PROOF_HEADER}, with any value"
            )));
        }
        let subject = match read_json(request.into_body()).await {
            Some(Credential::Link(secret)) if self.authenticator.sessions.redeem_link(&secret) => {
                Subject::Administrator
            }
            Some(Credential::Link(_)) => {
                return Err(self.refused(
                    "this link has been used or has expired; run `moorline console` for another",
                ));
            }
            Some(Credential::Token(token)) => {
                Subject::Token(BASE64_STANDARD.encode(fingerprint(token.trim())))
            }
            None => return Err(ApiError::bad_request("send a `link` or a `token` as JSON")),
        };
        let session = Session::new(subject);
        self.admit(
            &session,
            reply::whole("application/json", json!({"proof": session.proof()}).to_string()),
        )
    }

    pub fn end(&self, headers: &HeaderMap) -> Response {
        let response = reply::whole("application/json", "{}");
        let Some(session) = self.authenticator.sessions.of(headers, self.peer.is_plain) else {
            return response;
        };
        self.authenticator.sessions.end(&session);
        self.authenticator.policy.send_modify(|_| {});
        with_cookie(response, self.cookie(CookieKind::Session, &(), Duration::ZERO))
    }

    pub async fn leave_for_provider(
        &self,
        request: &Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let policy = self.authenticator.policy();
        let provider = provider_of(&policy)?;
        let scheme = if self.peer.is_plain { "http" } else { "https" };
        let own = || Some(format!("{scheme}://{}{ROOT}callback", authority(request)?));
        let redirect_url = provider.settings.redirect_url.clone().or_else(own).unwrap_or_default();
        let attempt = Attempt {
            state: new_secret(),
            nonce: new_secret(),
            verifier: new_secret(),
            redirect_url,
        };
        let response = redirect(&provider.authorization_url(&attempt).await?)?;
        let pending = Pending { attempt, began: SystemTime::now() };
        Ok(with_cookie(response, self.cookie(CookieKind::SignIn, &pending, SIGN_IN_TIMEOUT)))
    }

    pub async fn return_from_provider(
        &self,
        request: &Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let policy = self.authenticator.policy();
        let provider = provider_of(&policy)?;
        let query = Parameters::parse(request.uri().query());
        let value = |name| query.values(name).next();
        let sessions = &self.authenticator.sessions;
        let pending =
            sessions.read_cookie(CookieKind::SignIn, request.headers(), self.peer.is_plain);
        let is_ours = |it: &Pending| {
            value("state") == Some(&it.attempt.state)
                && SystemTime::now() < it.began + SIGN_IN_TIMEOUT
        };
        let Some(Pending { attempt, .. }) = pending.filter(is_ours) else {
            return Err(self.refused(
                "this sign-in did not begin in this browser, or took too long; try again",
            ));
        };
        let Some(code) = value("code") else {
            let why = value("error_description").or(value("error")).unwrap_or("it gave no reason");
            return Err(self.refused(&format!("the provider refused: {why}")));
        };
        let caller = provider
            .finish(&attempt, code)
            .await
            .map_err(|error| self.refused(&error.to_string()))?;
        let session = |groups| {
            let issuer = provider.settings.issuer.clone();
            Session::new(Subject::Oidc { issuer, name: caller.name.clone(), groups })
        };
        let mut chosen = session(caller.groups.clone());
        if self.cookie(CookieKind::Session, &chosen, Duration::ZERO).len() > MAX_COOKIE_BYTES {
            let matters = |group: &&String| policy.rules.iter().any(|rule| rule.names_group(group));
            chosen = session(caller.groups.iter().filter(matters).cloned().collect());
        }
        let response =
            self.admit(&chosen, redirect(&format!("{ROOT}#proof={}", chosen.proof()))?)?;
        Ok(with_cookie(response, self.cookie(CookieKind::SignIn, &(), Duration::ZERO)))
    }

    fn admit(&self, session: &Session, response: Response) -> Result<Response, ApiError> {
        let policy = self.authenticator.policy();
        let caller = policy
            .owner_of(session)
            .ok_or_else(|| self.refused("this host does not know that token"))?;
        let cookie = self.cookie(CookieKind::Session, session, policy.session_lifetime);
        if cookie.len() > MAX_COOKIE_BYTES {
            return Err(
                self.refused("you are in too many of the rules' groups for a browser's cookie")
            );
        }
        let groups = printable(&caller.groups.join(","));
        tracing::info!(caller = %printable(&caller.name), groups, from = %self.peer.address, "signed in to the console");
        Ok(with_cookie(response, cookie))
    }

    fn refused(&self, why: &str) -> ApiError {
        let error = ApiError::unauthorized(why);
        tracing::info!(from = %self.peer.address, "a sign-in to the console failed: {error}");
        error
    }

    fn cookie(&self, kind: CookieKind, content: &impl Serialize, lifetime: Duration) -> String {
        self.authenticator.sessions.cookie(kind, content, lifetime, self.peer.is_plain)
    }
}

/// Sends the browser to the page, which shows the error.
pub fn show_failure(error: ApiError) -> Result<Response, ApiError> {
    let text = String::from_iter(form_urlencoded::byte_serialize(error.to_string().as_bytes()));
    redirect(&format!("{ROOT}#failure={text}"))
}

fn provider_of(policy: &Policy) -> Result<&Provider, ApiError> {
    policy.provider.as_ref().ok_or_else(|| ApiError::not_found("this host has no access.oidc"))
}

fn with_cookie(mut response: Response, cookie: String) -> Response {
    cookie
        .parse()
        .into_iter()
        .for_each(|value| _ = response.headers_mut().append(SET_COOKIE, value));
    response
}
