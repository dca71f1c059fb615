//! Logs in to a registry, and downloads from it. `oci-client` knows no identity tokens, and reads answers without a limit.

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::DockerCredential::{self, IdentityToken, UsernamePassword};
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use std::collections::HashMap;

use moorline_core::text;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use oci_client::secrets::RegistryAuth;
use reqwest::{Client, RequestBuilder, Response, Url};
use serde_json::Value;

use super::{CONNECT_TIME, Reference, Route, SILENCE, credentials};

const MAX_TOKEN_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the registry does not have it; check the name and the tag or digest")]
pub struct NotFound;

pub struct Registry<'a> {
    reference: &'a Reference,
    client: Client,
    is_plain: bool,
    credential: Option<DockerCredential>,
    auth: RegistryAuth,
}

impl<'a> Registry<'a> {
    pub(super) async fn open(reference: &'a Reference, route: Route) -> Result<Self> {
        let client = Client::builder().connect_timeout(CONNECT_TIME).read_timeout(SILENCE);
        let client = client.user_agent(concat!("moorline/", env!("CARGO_PKG_VERSION")));
        let client = if route.is_direct { client.no_proxy() } else { client }.build()?;
        let name = reference.0.registry().to_owned();
        let credential = tokio::task::spawn_blocking(move || credentials::find(&name)).await??;
        let auth = RegistryAuth::Anonymous;
        Ok(Self { reference, client, is_plain: route.is_plain, credential, auth })
    }

    /// `actions` are such as `pull,push`.
    pub async fn log_in(&self, actions: &str) -> Result<RegistryAuth> {
        let answer = self.send(self.client.get(self.url(""))).await?;
        self.answer_challenge(&answer, actions).await
    }

    /// One of the repository's `manifests`, `blobs` or `referrers`. None if it is longer than `limit`.
    pub async fn fetch(&mut self, part: &str, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        // A blob's name comes from the registry's manifest, and must not lead to another path.
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_.:-".contains(letter);
        ensure!(name.chars().all(is_plain), "`{name}` is neither a tag nor a digest");
        let url = self.url(&format!("{}/{part}/{name}", self.reference.0.repository()));
        let mut answer = self.get(&url).await?;
        if answer.status() == StatusCode::UNAUTHORIZED {
            self.auth = self.answer_challenge(&answer, "pull").await?;
            answer = self.get(&url).await?;
        }
        match answer.status().as_u16() {
            200 => self.read(answer, limit).await,
            401 | 403 => Err(refused(self.reference)),
            404 => Err(NotFound.into()),
            code => bail!("the registry answered {code}; try again"),
        }
    }

    fn url(&self, path: &str) -> String {
        let scheme = if self.is_plain { "http" } else { "https" };
        format!("{scheme}://{}/v2/{path}", self.reference.0.resolve_registry())
    }

    async fn get(&self, url: &str) -> Result<Response> {
        let request = self
            .client
            .get(url)
            .header(ACCEPT, format!("{OCI_IMAGE_MEDIA_TYPE}, {OCI_IMAGE_INDEX_MEDIA_TYPE}"));
        self.send(match &self.auth {
            RegistryAuth::Anonymous => request,
            RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
            RegistryAuth::Bearer(token) => request.bearer_auth(token),
        })
        .await
    }

    async fn answer_challenge(&self, answer: &Response, actions: &str) -> Result<RegistryAuth> {
        let Some(mut bearer) = bearer_challenge(answer) else {
            return Ok(match self.credential.as_ref() {
                Some(UsernamePassword(user, password)) => {
                    RegistryAuth::Basic(user.clone(), password.clone())
                }
                _ => RegistryAuth::Anonymous,
            });
        };
        let realm = bearer.remove("realm").and_then(|realm| Url::parse(&realm).ok());
        let realm = realm.context("the registry names no server for its tokens")?;
        ensure!(
            self.is_plain || realm.scheme() == "https",
            "the registry's token server does not use HTTPS; have that corrected"
        );
        let mut terms =
            vec![("scope", format!("repository:{}:{actions}", self.reference.0.repository()))];
        terms.extend(bearer.remove("service").map(|service| ("service", service)));
        self.token(realm, terms).await.map(RegistryAuth::Bearer)
    }

    async fn token(&self, mut realm: Url, mut terms: Vec<(&str, String)>) -> Result<String> {
        let request = if let Some(IdentityToken(token)) = &self.credential {
            let grant = [
                ("grant_type", "refresh_token"),
                ("client_id", "moorline"),
                ("refresh_token", token),
            ];
            terms.extend(grant.map(|(key, value)| (key, value.to_owned())));
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(terms).finish();
            self.client
                .post(realm)
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form)
        } else {
            realm.query_pairs_mut().extend_pairs(terms);
            match &self.credential {
                Some(UsernamePassword(user, password)) => {
                    self.client.get(realm).basic_auth(user, Some(password))
                }
                _ => self.client.get(realm),
            }
        };
        let answer = self.send(request).await?;
        match answer.status().as_u16() {
            200 => {}
            400 | 401 | 403 => return Err(refused(self.reference)),
            code => bail!("the registry's token server answered {code}; try again"),
        }
        let issued = self.read(answer, MAX_TOKEN_BYTES).await?.unwrap_or_default();
        let issued: Value = serde_json::from_slice(&issued).unwrap_or_default();
        let token = ["token", "access_token"].iter().find_map(|key| issued[key].as_str());
        token.map(String::from).context("the registry's token server sent no token")
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|error| unreachable(self.reference, error))
    }

    async fn read(&self, mut answer: Response, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        while let Some(chunk) =
            answer.chunk().await.map_err(|error| unreachable(self.reference, error))?
        {
            if bytes.len() + chunk.len() > limit {
                return Ok(None);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Some(bytes))
    }
}

/// Its parameters.
fn bearer_challenge(answer: &Response) -> Option<HashMap<String, String>> {
    let headers = answer.headers().get_all(WWW_AUTHENTICATE).iter().flat_map(|it| it.to_str());
    let mut challenges = headers.flat_map(http_auth::parse_challenges).flatten();
    let bearer = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
    Some(bearer.params.iter().map(|(key, it)| (key.to_lowercase(), it.to_unescaped())).collect())
}

pub fn refused(reference: &Reference) -> anyhow::Error {
    let registry = reference.0.registry();
    anyhow!(
        "the registry refused access; run `docker login {registry}`, or point DOCKER_CONFIG at its credentials"
    )
}

/// A URL that a registry redirects to may hold a signature.
pub fn unreachable(reference: &Reference, error: reqwest::Error) -> anyhow::Error {
    anyhow!("{} cannot be reached: {}", reference.0.registry(), text::explain(&error.without_url()))
}
