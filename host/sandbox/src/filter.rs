//! A running transform plugin.

use std::ops::ControlFlow;

use moorline_core::object::{Identity, Object, ObjectError};
use moorline_core::resource::group_and_version;

use crate::bindings::wit::filter::{self, Direction, Verdict};
use crate::bindings::wit::{Header, Member};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::manifest::Manifest;
use crate::pool::{Pool, exports};
use crate::setup::Setup;
use crate::stats::Counted;
use crate::world::World;

exports!(filter);

pub struct Filter(Pool<filter::Guest>);

/// What becomes of all that a plugin says during a call: its error, its log lines and its output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GuestOutput {
    Shown,
    /// They may quote a secret, in part or in any encoding, so no search for its values would do.
    Withheld,
}

const WITHHELD: &str =
    "its message is [hidden], since it may quote a secret; `moorline plugin run` shows it";

impl Filter {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        Pool::start(compiled, setup, World::Transform).await.map(Self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// Filters `object` in place, and breaks if the plugin drops it. After an error the object is as it was.
    pub async fn apply(
        &self,
        object: &mut Object,
        direction: Direction,
        member: &Member,
        words: GuestOutput,
    ) -> Result<ControlFlow<()>, CallError> {
        let header = Header::from(object.identity());
        let call = async {
            let mut call = self.0.begin().await?;
            let instance = &mut call.instance;
            instance.store.data().mute(words == GuestOutput::Withheld);
            let scope = &mut instance.store.data_mut().scope;
            scope.filtering = scope.lookups.as_ref().map(|_| (header.clone(), direction));
            let store = &mut instance.store;
            let answer =
                instance.exports.call_apply(store, &header, object.json(), direction, member);
            let outcome = tokio::time::timeout_at(call.deadline, answer).await;
            call.finish(outcome)
        };
        let withhold =
            |reason| if words == GuestOutput::Shown { reason } else { WITHHELD.to_owned() };
        let answer = self.0.shielded(call).await.map(|answer| answer.map_err(withhold));
        let (verdict, flow) = match self.0.flatten(answer)? {
            Verdict::Drop => (Counted::Dropped, ControlFlow::Break(())),
            Verdict::Replace(json) if json != object.json() => {
                let invalid =
                    |error: ObjectError| self.0.failed(CallError::Invalid(error.to_string()));
                object.replace(json).map_err(invalid)?;
                (Counted::Changed, ControlFlow::Continue(()))
            }
            Verdict::Unchanged | Verdict::Replace(_) => {
                (Counted::Unchanged, ControlFlow::Continue(()))
            }
        };
        self.0.context.setup.stats.count(verdict);
        Ok(flow)
    }
}

impl From<&Identity> for Header {
    fn from(identity: &Identity) -> Self {
        let (group, version) = group_and_version(&identity.api_version);
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: identity.kind.clone(),
            namespace: identity.namespace.clone(),
            name: identity.name.clone(),
            uid: identity.uid.clone(),
        }
    }
}
