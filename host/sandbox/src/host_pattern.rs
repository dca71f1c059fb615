//! The hosts that a grant of `http` names.

use std::str::FromStr;

use http::Uri;

/// A host that a plugin may call: `[SCHEME://]HOST[:PORT]`, where `*.` may stand for subdomains.
///
/// Without a scheme it means HTTPS, and without a port the scheme's own.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    origin: Origin,
    subdomains: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Origin {
    secure: bool,
    host: String,
    port: u16,
}

impl Origin {
    pub(super) fn of(uri: &Uri) -> Option<Self> {
        let secure = match uri.scheme_str()? {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'))?;
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" if secure => 443,
            "" => 80,
            _ => authority.port_u16()?,
        };
        Some(Self { secure, host: authority.host().to_ascii_lowercase(), port })
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, host) = text.split_once("://").unwrap_or(("https", text));
        let parent = host.strip_prefix("*.");
        let uri = format!("{scheme}://{}", parent.unwrap_or(host)).parse::<Uri>().ok();
        let origin = uri
            .filter(|uri| uri.path() == "/" && uri.query().is_none())
            .as_ref()
            .and_then(Origin::of);
        match origin.filter(|origin| !origin.host.contains('*')) {
            Some(origin) => Ok(Self { origin, subdomains: parent.is_some() }),
            None => Err("an HTTP grant names a host, such as api.example.com, *.example.com or http://127.0.0.1:8080, with no path or user".into()),
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(HostPattern { origin, subdomains }: HostPattern) -> Self {
        let scheme = if origin.secure { "https" } else { "http" };
        let any = if subdomains { "*." } else { "" };
        format!("{scheme}://{any}{}:{}", origin.host, origin.port)
    }
}

impl HostPattern {
    pub(super) fn is_secure(&self) -> bool {
        self.origin.secure
    }

    pub(super) fn allows(&self, uri: &Uri) -> bool {
        Origin::of(uri).is_some_and(|Origin { secure, host, port }| {
            let named = match host.strip_suffix(&self.origin.host) {
                Some(prefix) if self.subdomains => prefix.ends_with('.'),
                prefix => prefix == Some(""),
            };
            named && (secure, port) == (self.origin.secure, self.origin.port)
        })
    }
}
