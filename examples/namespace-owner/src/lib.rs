//! Annotates each namespace with its owner, which `GET URL/NAMESPACE` gives as plain text. It needs an `http` grant.

use moorline_sdk::http::{Request, Url};
use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{GroupKind, Object, Result};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Settings {
    url: Url,
}

struct NamespaceOwner {
    url: Url,
}

impl Transform for NamespaceOwner {
    type Settings = Settings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("", "Namespace")]
    }

    fn new(settings: Settings) -> Result<Self> {
        Ok(Self { url: settings.url })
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
        let response = Request::new("GET", &self.url.join(namespace)).send()?;
        if response.status == 404 {
            return Ok(None);
        }
        Ok(Some(String::from_utf8(response.error_for_status()?.body)?))
    }
}

moorline_sdk::export_transform!(NamespaceOwner);
