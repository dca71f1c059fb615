//! Annotates each namespace with its owner, which `GET URL/NAMESPACE` gives as plain text. It needs an `http` grant.

use std::io::Read;

use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{GroupKind, Object, Result};
use serde::Deserialize;
use serde_json::Value;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

const LONGEST_OWNER: u64 = 256;

#[derive(Deserialize)]
struct Settings {
    url: String,
}

struct NamespaceOwner {
    scheme: Scheme,
    authority: String,
    path: String,
}

impl Transform for NamespaceOwner {
    type Settings = Settings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("", "Namespace")]
    }

    fn new(settings: Settings) -> Result<Self> {
        let (scheme, rest) = match settings.url.trim_end_matches('/').split_once("://") {
            Some(("https", rest)) => (Scheme::Https, rest),
            Some(("http", rest)) => (Scheme::Http, rest),
            _ => return Err("`url` must start with https:// or http://".into()),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Ok(Self { scheme, authority: authority.into(), path: path.into() })
    }

    fn apply(&self, object: &Object, _: &Context) -> Result<Verdict> {
        // After an error the host keeps the last good copy and asks again later, so no retry is needed here.
        let Some(owner) = self.owner_of(&object.header.name)? else {
            return Ok(Verdict::Unchanged);
        };
        let mut namespace: Value = object.parse()?;
        namespace["metadata"]["annotations"]["example.com/owner"] = owner.trim().into();
        Verdict::replace(&namespace)
    }
}

impl NamespaceOwner {
    fn owner_of(&self, namespace: &str) -> Result<Option<String>> {
        let request = OutgoingRequest::new(Fields::new());
        request
            .set_scheme(Some(&self.scheme))
            .and(request.set_authority(Some(&self.authority)))
            .and(request.set_path_with_query(Some(&format!("{}/{namespace}", self.path))))
            .map_err(|()| "`url` is not valid")?;
        let pending = outgoing_handler::handle(request, None)?;
        pending.subscribe().block();
        let response = pending.get().and_then(Result::ok).ok_or("the response was lost")??;
        match response.status() {
            200 => {}
            404 => return Ok(None),
            status => return Err(format!("{} answered {status}", self.authority).into()),
        }
        let body = response.consume().map_err(|()| "the response has no body")?;
        let mut owner = String::new();
        body.stream()
            .map_err(|()| "the response has no body")?
            .take(LONGEST_OWNER)
            .read_to_string(&mut owner)?;
        Ok(Some(owner))
    }
}

moorline_sdk::export_transform!(NamespaceOwner);
