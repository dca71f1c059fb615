//! What an agent keeps: its key, its certificate and its host. Several agents of one member share it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use moorline_client::connection::Connection;
use moorline_client::error::RequestError;
use moorline_client::request::{Call, Server};
use moorline_core::backoff::Backoff;
use moorline_core::data_dir;
use moorline_core::resource::path_segment;
use moorline_core::text::printable;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::certificates::KeyAndCertificate;
use crate::invitation::Invitation;

/// The file in the data folder, and the key in the Secret.
const NAME: &str = "agent.json";
const LOST_KEY: &str = "cannot read the agent's key, without which it needs a new invitation";
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ATTEMPTS: usize = 6;

pub enum Store {
    Folder(PathBuf),
    /// In the member. It must exist, so that the agent needs no right to create Secrets.
    Secret {
        connection: Connection,
        namespace: String,
        name: String,
    },
}

/// A new invitation displaces the old enrolment only once the host has accepted it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    joined: Option<Enrolment>,
    /// Stored before it is used, so that a join whose answer is lost can be repeated.
    joining: Option<Enrolment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Enrolment {
    /// Its digest.
    invitation: String,
    pub url: String,
    pub authority: String,
    pub member: String,
    #[serde(flatten)]
    pub credential: KeyAndCertificate,
    /// The UID of the member's `kube-system` when it joined.
    pub cluster: Option<String>,
}

impl Store {
    /// The one to use, and whether it has yet to join.
    pub(super) async fn enrolment(
        &self,
        invited: Option<&Invitation>,
    ) -> Result<(Enrolment, bool)> {
        let choose = |state: &mut State| {
            let Some(invited) = invited else {
                let joined = state.joined.clone().with_context(|| {
                    format!(
                        "{} has no key of an agent that has joined; run `moorline invite NAME` on the host, \
                         and pass what it prints in MOORLINE_INVITATION or --invitation-file",
                        self.describe()
                    )
                })?;
                return Ok((joined, false));
            };
            self.check_member(state, &invited.member)?;
            let is_it = |it: &Enrolment| it.invitation == invited.digest();
            if let Some(joined) = state.joined.clone().filter(is_it) {
                return Ok((joined, false));
            }
            let joining = match state.joining.take().filter(is_it) {
                Some(joining) => joining,
                None => Enrolment {
                    invitation: invited.digest(),
                    url: invited.url.clone(),
                    authority: invited.authority.clone(),
                    member: invited.member.clone(),
                    credential: KeyAndCertificate::self_signed()?,
                    cluster: None,
                },
            };
            Ok((state.joining.insert(joining).clone(), true))
        };
        self.update(choose).await
    }

    /// For one that has a new certificate.
    pub(super) async fn keep(&self, enrolment: &Enrolment) -> Result<()> {
        self.update(|state| {
            self.check_member(state, &enrolment.member)?;
            state.joining.take_if(|it| it.invitation == enrolment.invitation);
            state.joined = Some(enrolment.clone());
            Ok(())
        })
        .await
    }

    /// The other member's agent would find its key gone at its next start.
    fn check_member(&self, state: &State, member: &str) -> Result<()> {
        let Some(other) = state.joined.as_ref().filter(|it| it.member != member) else {
            return Ok(());
        };
        bail!(
            "{} holds the key of member {}, and the invitation is for {}; give each member a --data-dir or --secret of its own, \
             or if that key is no longer needed, remove {NAME} from there",
            self.describe(),
            printable(&other.member),
            printable(member)
        )
    }

    fn describe(&self) -> String {
        match self {
            Self::Folder(folder) => format!("the data folder {}", folder.display()),
            Self::Secret { namespace, name, .. } => {
                printable(&format!("the Secret {namespace}/{name}"))
            }
        }
    }

    /// No other agent writes between the reading and the writing.
    async fn update<T>(&self, change: impl Fn(&mut State) -> Result<T>) -> Result<T> {
        let (connection, namespace, name) = match self {
            Self::Folder(folder) => {
                return tokio::task::block_in_place(|| in_folder(folder, change));
            }
            Self::Secret { connection, namespace, name } => (connection, namespace, name),
        };
        let client = connection.client();
        let server = Server { client: &client, title: "the member", time_limit: TIMEOUT };
        let path = format!(
            "/api/v1/namespaces/{}/secrets/{}",
            path_segment(namespace),
            path_segment(name)
        );
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
        let mut attempts = 1;
        loop {
            let error = match self.in_secret(&server, &path, &change).await? {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            let place = self.describe();
            match error {
                RequestError::NotFound { .. } | RequestError::Forbidden(_) => {
                    bail!(
                        "cannot use {place}: {error}; create it, and let the agent get and update it"
                    )
                }
                _ if attempts == MAX_ATTEMPTS => bail!("cannot use {place}: {error}"),
                _ => backoff.wait().await,
            }
            attempts += 1;
        }
    }

    async fn in_secret<T>(
        &self,
        server: &Server<'_>,
        path: &str,
        change: impl Fn(&mut State) -> Result<T>,
    ) -> Result<Result<T, RequestError>> {
        let mut secret: Value = match server.text(Call::new(Method::GET, path, String::new())).await
        {
            Ok(text) => serde_json::from_str(&text)
                .ok()
                .filter(Value::is_object)
                .context("the member's answer is no Secret")?,
            Err(error) => return Ok(Err(error)),
        };
        let stored =
            secret["data"][NAME].as_str().map(|it| BASE64_STANDARD.decode(it)).transpose()?;
        let state = stored
            .map(|it| data_dir::decode(&it, self.describe()))
            .transpose()
            .context(LOST_KEY)?;
        let (outcome, changed) = changed(state, change)?;
        let Some(text) = changed else { return Ok(Ok(outcome)) };
        secret["data"][NAME] = BASE64_STANDARD.encode(text).into();
        Ok(server.send(Call::new(Method::PUT, path, secret.to_string())).await.map(|_| outcome))
    }
}

fn in_folder<T>(folder: &Path, change: impl Fn(&mut State) -> Result<T>) -> Result<T> {
    let unusable = || {
        format!(
            "cannot write to the data folder {}; make it writable, or pass another --data-dir",
            folder.display()
        )
    };
    let path = folder.join(NAME);
    if let (outcome, None) = changed(data_dir::load(&path).context(LOST_KEY)?, &change)? {
        return Ok(outcome);
    }
    data_dir::create_private(folder).with_context(unusable)?;
    let lock = File::options().create(true).append(true).open(folder.join("agent.lock"));
    let lock = lock.with_context(unusable)?;
    lock.lock().with_context(unusable)?;
    let (outcome, changed) = changed(data_dir::load(&path)?, change)?;
    changed
        .map(|text| data_dir::replace(&path, text.as_bytes()))
        .transpose()
        .with_context(unusable)?;
    Ok(outcome)
}

/// Also returns the text to store, if that is another now.
fn changed<T>(
    state: Option<State>,
    change: impl Fn(&mut State) -> Result<T>,
) -> Result<(T, Option<String>)> {
    let mut state = state.unwrap_or_default();
    let before = data_dir::encode(&state);
    let outcome = change(&mut state)?;
    Ok((outcome, Some(data_dir::encode(&state)).filter(|after| *after != before)))
}
