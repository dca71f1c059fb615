//! Makes invitations.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use moorline_core::text::{nearest, printable};
use moorline_hub::members::groups_to_sync;
use serde::{Deserialize, Serialize};

use super::Gateway;
use crate::invitation::{Invitation, check_url};
use crate::registry::Record;

const MAX_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// A script may invite a member that it has only just declared.
const DECLARATION_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct InviteRequest {
    pub member: String,
    pub seconds: u64,
    pub url: Option<String>,
    #[serde(default)]
    pub new_cluster: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invited {
    pub invitation: String,
    pub expires: Timestamp,
    pub has_revoked: bool,
    /// Whether an agent has ever joined for the same cluster.
    pub had_agent: bool,
    /// Those in which the agent must be able to list every resource. The core group is one only for the sake of Secrets.
    pub groups: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum InviteError {
    #[error("{0}")]
    Refused(String),
    #[error("the agents' records cannot be stored: {0:#}")]
    NotStored(anyhow::Error),
}

impl Gateway {
    /// Revokes the member's agent and its earlier invitation.
    pub async fn invite(&self, request: InviteRequest) -> Result<Invited, InviteError> {
        let InviteRequest { member, seconds, url, new_cluster } = request;
        self.first_use.notify_one();
        let url = url.or(self.settings.url.clone());
        let url = url.unwrap_or_else(|| format!("https://{}", self.services.address));
        check_url(&url).map_err(|error| InviteError::Refused(error.to_string()))?;
        if !(1..=MAX_LIFETIME.as_secs()).contains(&seconds) {
            return Err(InviteError::Refused("an invitation must last from 1s to 30d".into()));
        }
        self.wait_until_declared(&member).await.map_err(InviteError::Refused)?;
        let declaration =
            self.services.fleet.members().get(&member).and_then(|it| it.declaration.clone());
        let groups = groups_to_sync(&self.services.hub, &declaration.unwrap_or_default()).await;

        let secret = hex::encode(rand::random::<[u8; 24]>());
        let invitation = Invitation { url, authority: self.authority.digest(), member, secret };
        let expires = Timestamp::now() + Duration::from_secs(seconds);
        let mirrored =
            self.services.fleet.members().get(&invitation.member).and_then(|it| it.cluster.clone());
        let (mut has_revoked, mut had_agent) = (false, false);
        let replace = |earlier: Option<&Record>| {
            has_revoked = earlier.is_some_and(|it| it.key.is_some());
            had_agent = !new_cluster && (has_revoked || earlier.is_some_and(|it| it.had_agent));
            Ok::<_, InviteError>(Some(Record {
                had_agent,
                invitation: Some(invitation.digest()),
                expires,
                cluster: mirrored.or_else(|| earlier?.cluster.clone()).filter(|_| !new_cluster),
                ..Record::after(earlier)
            }))
        };
        let stored = self.registry.update(&invitation.member, replace).await;
        if stored.map_err(InviteError::NotStored)??.and_then(|it| it.invitation)
            != Some(invitation.digest())
        {
            let why = "the member was invited on another host at the same moment; try again";
            return Err(InviteError::Refused(why.into()));
        }
        self.applicants.forget(&invitation.member);
        self.close_revoked_of(&invitation.member);
        Ok(Invited { invitation: invitation.to_text(), expires, has_revoked, had_agent, groups })
    }

    async fn wait_until_declared(&self, member: &str) -> Result<(), String> {
        let fleet = &self.services.fleet;
        let mut changes = fleet.changes();
        let declared = changes.wait_for(|()| self.is_declared(member));
        if tokio::time::timeout(DECLARATION_TIMEOUT, declared).await.is_ok() {
            return Ok(());
        }
        let shown = moorline_core::text::shortened(printable(member));
        Err(match nearest(&shown, fleet.names()) {
            _ if fleet.contains(member) => {
                format!("member {shown} is not declared with `spec.agent: {{}}` in a PediaCluster")
            }
            Some(name) => format!("there is no member `{shown}`; did you mean `{name}`?"),
            None => format!(
                "there is no member `{shown}`; first put a PediaCluster with `spec.agent: {{}}` on the hub"
            ),
        })
    }
}
