//! Lets agents in again after a restore, on the operator's word that they have not been revoked.

use moorline_core::text::{printable, shortened};
use serde::{Deserialize, Serialize};

use super::{Gateway, InviteError};
use crate::registry::Record;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadmitRequest {
    pub members: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Readmitted {
    /// The members whose agents still wait.
    pub waiting: Vec<String>,
}

impl Gateway {
    /// Lets none in unless all of them wait.
    pub async fn readmit(&self, request: ReadmitRequest) -> Result<Readmitted, InviteError> {
        self.first_use.notify_one();
        self.registry.refresh().await.map_err(InviteError::NotStored)?;
        if let Some(member) = request.members.iter().find(|it| !self.is_restored(it)) {
            return Err(InviteError::Refused(format!(
                "no agent of `{}` waits after a restore; `moorline readmit` lists those that do",
                shortened(printable(member))
            )));
        }
        for member in &request.members {
            let readmit = |record: Option<&Record>| {
                Ok::<_, InviteError>(record.filter(|it| it.is_restored).map(Record::readmitted))
            };
            self.registry.update(member, readmit).await.map_err(InviteError::NotStored)??;
            self.applicants.forget(member);
            tracing::info!("readmitted the agent of member {member}");
        }
        Ok(Readmitted { waiting: self.registry.restored() })
    }

    pub(super) fn is_restored(&self, member: &str) -> bool {
        self.registry.get(member).is_some_and(|it| it.is_restored)
    }
}
