//! One authenticated request.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::OptionFuture;
use http::request::Parts;
use moorline_query::{OptionError, Options};
use tokio::time::{Instant, timeout_at};

use crate::access::Grants;
use crate::caller::{Caller, Peer};
use crate::error::ApiError;
use crate::former_types::FormerTypes;
use crate::media::Media;
use crate::parameters::Parameters;
use crate::quota::Permit;
use crate::state::State;

/// It counts against its caller's quota for as long as it lives.
pub struct Call {
    pub state: Arc<State>,
    pub peer: Arc<Peer>,
    pub caller: Arc<Caller>,
    pub grants: Grants,
    pub head: Parts,
    pub query: Parameters,
    /// It came through the context `merged`.
    pub is_merged: bool,
    pub former: FormerTypes,
    pub started: Instant,
    pub _permit: Permit,
}

impl Call {
    pub fn media(&self, offered: impl Fn(Media) -> bool) -> Result<Media, ApiError> {
        Media::choose(&self.head.headers, offered)
    }

    /// If the request is about the past, lets it see the types that members have since lost.
    pub async fn include_former_types(&self, is_past: bool) -> Result<(), ApiError> {
        if is_past { self.former.load(&self.state).await } else { Ok(()) }
    }

    /// How long the caller's credential has left, if it ends.
    pub fn time_left(&self) -> Option<Duration> {
        self.caller.expires.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default())
    }

    /// Completes once the caller is no longer known, or is granted something else than when the request began.
    pub async fn access_changed(&self) {
        let authenticator = &self.state.authenticator;
        let mut changes = authenticator.policy.subscribe();
        loop {
            let caller = authenticator.authenticate(&self.head.headers, &self.peer).await;
            let grants = caller.map(|caller| Grants::of(&caller, &authenticator.policy().rules));
            if !grants.is_ok_and(|now| now.is_same(&self.grants)) {
                return;
            }
            changes.changed().await.ok();
        }
    }

    /// Completes when what the caller has open with a member must end.
    pub async fn must_end(&self) {
        tokio::select! {
            () = self.state.shutdown.cancelled() => {}
            () = self.access_changed() => {}
            Some(()) = OptionFuture::from(self.time_left().map(tokio::time::sleep)) => {}
        }
    }

    pub fn is_through_hub(&self) -> bool {
        let hub = self.state.authenticator.delegation.as_ref();
        hub.is_some_and(|hub| {
            matches!(hub.proxied(&self.head.headers, &self.peer.chain), Ok(Some(_)))
        })
    }

    /// The search options of any request but one for the collection `any`.
    pub fn options(&self) -> Result<Options, ApiError> {
        let is_given = |name: &&str| self.query.values(name).next().is_some();
        if let Some(name) = ["groups", "resources"].into_iter().find(is_given) {
            return Err(OptionError::new(name, "only the collection `any` takes it").into());
        }
        Ok(Options::parse(&self.query.0)?)
    }

    /// Gives up on `work` when the request's time is over.
    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        in_time(&self.state, self.started, work).await
    }
}

pub async fn in_time<T>(
    state: &State,
    started: Instant,
    work: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let limit = state.limits.query_time;
    timeout_at(started + limit, work).await.unwrap_or_else(|_| {
        Err(ApiError::timeout(format!(
            "the request took more than {limit:?}; narrow it, page it, or raise limits.queryTime"
        )))
    })
}
