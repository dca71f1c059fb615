//! A member's audit log: the record of what the host really asked for.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// One request, logged as it arrived.
#[derive(Clone, Debug)]
pub struct AuditEvent {
    pub user: String,
    /// `list`, `watch`, `get` and so on.
    pub verb: String,
    /// The plural, or empty for paths such as `/readyz`.
    pub resource: String,
    /// Path and query.
    pub uri: String,
    pub received: jiff::Timestamp,
}

impl AuditEvent {
    /// Whether it asks for all objects anew, as a list or as a watch that starts with them.
    pub fn is_relist(&self) -> bool {
        let from_scratch = matches!(self.parameter("resourceVersion"), None | Some("" | "0"));
        match self.verb.as_str() {
            "watch" => from_scratch || self.parameter("sendInitialEvents") == Some("true"),
            // A list of one is how a client learns the current version.
            "list" if self.parameter("limit") == Some("1") => false,
            verb => verb == "list" && !self.is_audit(),
        }
    }

    /// Whether it lists the state at one exact version, as the host does to check its keys.
    pub fn is_audit(&self) -> bool {
        self.parameter("resourceVersionMatch") == Some("Exact")
    }

    /// Whether it could change anything.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
            && self.parameter("dryRun").is_none()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.uri
            .split_once('?')?
            .1
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

/// Writes a policy into `dir`, and returns the kube-apiserver flags that use it.
pub(crate) fn enable(dir: &Path) -> Result<[String; 3]> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"],
        "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
    });
    fs::write(dir.join("audit-policy.json"), policy.to_string())?;
    let dir = dir.display();
    Ok([
        format!("--audit-policy-file={dir}/audit-policy.json"),
        format!("--audit-log-path={dir}/audit.log"),
        // In megabytes. A log that was rotated would lose its readers' places.
        "--audit-log-maxsize=100000".into(),
    ])
}

/// Every request after `place`, less those of the lab's own client, and the place where they end.
pub(crate) fn read(dir: &Path, place: u64) -> Result<(Vec<AuditEvent>, u64)> {
    let mut file = fs::File::open(dir.join("audit.log")).context("opening the audit log")?;
    let mut log = String::new();
    file.seek(SeekFrom::Start(place))?;
    file.read_to_string(&mut log).context("reading the audit log")?;
    // The last line may still be being written.
    log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    // A line that does not parse was cut off by a kill.
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let events =
        events.filter(|event| event["userAgent"] != "moorline-lab").map(|event| AuditEvent {
            user: text(&event["user"]["username"]),
            verb: text(&event["verb"]),
            resource: text(&event["objectRef"]["resource"]),
            uri: text(&event["requestURI"]),
            received: text(&event["requestReceivedTimestamp"]).parse().unwrap_or_default(),
        });
    Ok((events.collect(), place + log.len() as u64))
}
