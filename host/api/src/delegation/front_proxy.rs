//! Recognises the hub's aggregation layer by its certificate, as the hub's own ConfigMap describes it.

use std::sync::Arc;

use http::HeaderMap;
use moorline_core::resource::ResourceType;
use moorline_hub::{Following, Hub, Selector};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use serde_json::{Map, Value};

use crate::caller::{Certified, HubUser};
use crate::error::ApiError;
use crate::tls::Authorities;

const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";

pub struct FrontProxy {
    following: Following,
    /// Read again only when the ConfigMap is another one.
    parsed: Mutex<Option<Arc<Settings>>>,
}

struct Settings {
    source: Arc<Value>,
    authorities: Option<Authorities>,
    /// Empty for any that those authorities have signed.
    names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    pub fn new(hub: &Hub) -> Self {
        let selector = Selector::one(&ResourceType::new("", "v1", "configmaps"), NAMESPACE, NAME);
        Self { following: hub.follow(selector, &Arc::default()), parsed: Mutex::default() }
    }

    pub fn user(
        &self,
        headers: &HeaderMap,
        chain: &[CertificateDer<'_>],
    ) -> Result<Option<HubUser>, ApiError> {
        let Some(certificate) = chain.first() else { return Ok(None) };
        let Some(settings) = self.settings() else {
            let stale_reason = self
                .following
                .view
                .borrow()
                .stale_reason
                .clone()
                .filter(|_| headers.contains_key("x-remote-user"));
            return stale_reason.map_or(Ok(None), |stale_reason| {
                Err(ApiError::unavailable(format!(
                    "the hub's front proxy is not known yet: {stale_reason}"
                )))
            });
        };
        let Some(user) = settings.read(headers) else { return Ok(None) };
        let is_named = |subject: Certified| {
            settings.names.is_empty() || settings.names.contains(&subject.caller.name)
        };
        let is_signed =
            settings.authorities.as_ref().is_some_and(|authorities| authorities.have_signed(chain));
        Ok((is_signed && Certified::read(certificate).is_some_and(is_named)).then_some(user))
    }

    fn settings(&self) -> Option<Arc<Settings>> {
        let source = self.following.view.borrow().get(NAMESPACE, NAME)?.clone();
        let mut parsed = self.parsed.lock();
        parsed.take_if(|settings| !Arc::ptr_eq(&settings.source, &source));
        Some(parsed.get_or_insert_with(|| Arc::new(Settings::parse(source))).clone())
    }
}

impl Settings {
    fn parse(source: Arc<Value>) -> Self {
        let text =
            |key: &str| source["data"][format!("requestheader-{key}")].as_str().unwrap_or_default();
        let list = |key| {
            if text(key).is_empty() {
                Some(Vec::new())
            } else {
                serde_json::from_str::<Option<Vec<String>>>(text(key))
                    .ok()
                    .map(Option::unwrap_or_default)
            }
        };
        let names = list("allowed-names");
        Self {
            // A list of names that cannot be read must not pass for one that allows all.
            authorities: Authorities::parse(text("client-ca-file"))
                .ok()
                .filter(|_| names.is_some()),
            names: names.unwrap_or_default(),
            username_headers: list("username-headers").unwrap_or_default(),
            uid_headers: list("uid-headers").unwrap_or_default(),
            group_headers: list("group-headers").unwrap_or_default(),
            extra_prefixes: list("extra-headers-prefix").unwrap_or_default(),
            source,
        }
    }

    fn read(&self, headers: &HeaderMap) -> Option<HubUser> {
        let text =
            |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let all = |names: &[String]| -> Vec<String> {
            names
                .iter()
                .flat_map(|name| headers.get_all(name.as_str()))
                .map(text)
                .filter(|value| !value.is_empty())
                .collect()
        };
        let mut extra = Map::new();
        for name in headers.keys() {
            if let Some(key) = self
                .extra_prefixes
                .iter()
                .find_map(|prefix| name.as_str().strip_prefix(&prefix.to_lowercase()))
            {
                extra.insert(
                    percent_decode_str(key).decode_utf8_lossy().into(),
                    headers.get_all(name).iter().map(text).collect(),
                );
            }
        }
        let first = |names| all(names).into_iter().next();
        Some(HubUser {
            username: first(&self.username_headers)?,
            uid: first(&self.uid_headers).unwrap_or_default(),
            groups: all(&self.group_headers),
            extra,
        })
    }
}
