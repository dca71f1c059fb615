//! Lets the hub say who a caller is and whether it may ask, as every aggregated API server does.
//!
//! # Guarantees
//!
//! - User headers count only on a connection with the hub's front-proxy certificate.
//! - Every request of a hub's user is put to the hub's own authorizer, in the terms that the hub would use itself.
//! - If the hub cannot be asked, the answer is 503, never yes.

mod attributes;
mod front_proxy;
mod reviews;

use std::sync::Arc;

use anyhow::{Context, Result};
use http::HeaderMap;
use http::request::Parts;
use moorline_hub::Hub;
use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use serde_json::json;

use self::front_proxy::FrontProxy;
use self::reviews::Reviews;
use crate::caller::{Caller, HubUser};
use crate::error::ApiError;

pub struct Delegation {
    front_proxy: FrontProxy,
    reviews: Reviews,
}

impl Delegation {
    pub fn new(hub: Option<&Hub>) -> Result<Self> {
        let (hub, connection) = hub
            .and_then(|hub| Some((hub, hub.connection()?)))
            .context("--aggregated needs a hub that is a cluster; pass --hub")?;
        Ok(Self {
            front_proxy: FrontProxy::new(hub),
            reviews: Reviews::new(connection.separate_client()),
        })
    }

    /// The user in the headers, if the hub's front proxy is the one who sends them.
    pub fn proxied(
        &self,
        headers: &HeaderMap,
        chain: &[CertificateDer<'_>],
    ) -> Result<Option<Arc<Caller>>, ApiError> {
        Ok(self.front_proxy.user(headers, chain)?.map(caller))
    }

    pub async fn owner_of(&self, token: &str) -> Result<Option<Arc<Caller>>, ApiError> {
        let status =
            self.reviews.ask("authentication", "TokenReview", json!({"token": token})).await?;
        Ok(HubUser::deserialize(&status["user"])
            .ok()
            .filter(|user| status["authenticated"] == true && !user.username.is_empty())
            .map(caller))
    }

    pub async fn authorize(
        &self,
        user: &HubUser,
        request: &Parts,
        is_watch: bool,
    ) -> Result<(), ApiError> {
        let (key, attributes) = attributes::of(request.uri.path(), is_watch);
        let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, key: attributes});
        if self.reviews.ask("authorization", "SubjectAccessReview", spec).await?["allowed"] == true
        {
            return Ok(());
        }
        Err(ApiError::forbidden(format!(
            "user {:?} cannot {}; the hub's RBAC does not allow that",
            user.username,
            attributes::describe(&attributes)
        )))
    }
}

fn caller(user: HubUser) -> Arc<Caller> {
    Arc::new(Caller {
        name: user.username.clone(),
        groups: user.groups.clone(),
        is_administrator: false,
        on_hub: Some(user),
        expires: None,
    })
}
