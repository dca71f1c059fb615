//! One entry of a grant of `http`: a host, and the certificates to use with it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use moorline_core::paths::locate;
use moorline_core::tls::Pems;
use moorline_core::yaml;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host_pattern::HostPattern;

/// Written as the host alone, or as a map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct HttpGrant(Entry);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    host: HostPattern,
    /// Trusted in place of the system's authorities.
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl HttpGrant {
    pub fn host(&self) -> &HostPattern {
        &self.0.host
    }

    /// The files that it names, which are relative to `base`.
    pub fn files(&self, base: &Path) -> impl Iterator<Item = PathBuf> {
        let Entry { ca, certificate, key, .. } = &self.0;
        [ca, certificate, key].into_iter().flatten().map(move |path| locate(base, path))
    }

    /// None if it names no file.
    pub(super) fn pems(&self, base: &Path) -> Result<Option<Pems>> {
        let read = |path: &Option<PathBuf>| {
            let path = path.as_ref().map(|path| locate(base, path));
            let text = path
                .map(|it| yaml::read(&it).with_context(|| format!("cannot read {}", it.display())));
            text.transpose().map(|text| text.map(String::into_bytes))
        };
        let Entry { ca, certificate, key, .. } = &self.0;
        let pems = Pems { authority: read(ca)?, identity: read(certificate)?.zip(read(key)?) };
        Ok((pems != Pems::default()).then_some(pems))
    }
}

impl TryFrom<Value> for HttpGrant {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let written = if written.is_object() { written } else { json!({"host": written}) };
        let entry = Entry::deserialize(written).map_err(|error| error.to_string())?;
        if entry.certificate.is_some() != entry.key.is_some() {
            return Err("an HTTP grant has only one of `certificate` and `key`; give both".into());
        }
        if !entry.host.is_secure() && (entry.ca.is_some() || entry.key.is_some()) {
            return Err(
                "an HTTP grant has certificates for a host without TLS; write https://".into()
            );
        }
        Ok(Self(entry))
    }
}

impl From<HttpGrant> for Value {
    fn from(HttpGrant(entry): HttpGrant) -> Self {
        if entry.ca.is_none() && entry.key.is_none() { json!(entry.host) } else { json!(entry) }
    }
}
