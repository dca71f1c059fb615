//! The plugins that ship inside the binary.

use std::sync::OnceLock;

use anyhow::{Result, bail};
use bytes::Bytes;
use moorline_sandbox::{Setup, World};
use moorline_sdk::MemberSelector;
use moorline_sdk::http::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Question;

/// Each built-in plugin's name, and its component as one zstd frame.
pub type Embedded = &'static [(&'static str, &'static [u8])];

/// Only the binary links the components, so that an edit to a plugin recompiles nothing else.
static EMBEDDED: OnceLock<Embedded> = OnceLock::new();

/// Call it before any built-in plugin is loaded.
pub fn install_embedded(embedded: Embedded) {
    EMBEDDED.get_or_init(|| embedded);
}

pub struct BuiltIn {
    pub name: &'static str,
    /// `cel` can also be a predicate or an audit; see [`BuiltIn::world_for`].
    pub world: World,
}

impl BuiltIn {
    pub fn wasm(&self) -> Bytes {
        let mut embedded = EMBEDDED.get().copied().into_iter().flatten();
        let (_, packed) =
            embedded.find(|(name, _)| *name == self.name).expect("the binary embeds it");
        zstd::decode_all(*packed).expect("the build script has packed it").into()
    }

    /// `cel` exports three worlds, and its settings say which is meant.
    pub fn world_for(&self, settings: &Map<String, Value>) -> Result<World> {
        // A misspelt key still says what was meant, so that a broken audit is not taken for a broken filter.
        let known = ["keep", "drop", "maySync", "mayPlace", "mayWrite", "findings"];
        let has = |keys: &[&str]| {
            settings
                .keys()
                .filter_map(|key| moorline_core::text::nearest(key, known))
                .any(|key| keys.contains(&key))
        };
        let is_gate = has(&["maySync", "mayPlace", "mayWrite"]);
        match (self.name, has(&["keep", "drop"]), is_gate, has(&["findings"])) {
            ("cel", true, false, false) => Ok(World::Transform),
            ("cel", false, true, false) => Ok(World::Predicate),
            ("cel", false, false, true) => Ok(World::Audit),
            ("cel", ..) => bail!(
                "set `keep` or `drop` for a filter, or else `maySync`, `mayPlace` or `mayWrite` for a predicate, or else \
                 `findings` for an audit; to have several, add more files with `builtIn: cel`"
            ),
            _ => Ok(self.world),
        }
    }
}

pub static BUILT_IN: &[BuiltIn] = &[
    BuiltIn { name: "canary-analysis", world: World::Predicate },
    BuiltIn { name: "cel", world: World::Transform },
    BuiltIn { name: "change-window", world: World::Predicate },
    BuiltIn { name: "lua", world: World::Interpreter },
    BuiltIn { name: "memory", world: World::Storage },
    BuiltIn { name: "postgres", world: World::Storage },
    BuiltIn { name: "prune", world: World::Transform },
    BuiltIn { name: "redact", world: World::Transform },
    BuiltIn { name: "scheduled", world: World::Predicate },
    BuiltIn { name: "sqlite", world: World::Storage },
    BuiltIn { name: "staged-rollout", world: World::Predicate },
    BuiltIn { name: "webhook", world: World::Sink },
];

/// What `canary-analysis` may look up in the mirror, unless it is granted other kinds.
pub const CANARY_LOOKUPS: [&str; 7] = [
    "Pod.core",
    "Event.core",
    "Deployment.apps",
    "StatefulSet.apps",
    "DaemonSet.apps",
    "Rollout.argoproj.io",
    "CloneSet.apps.kruise.io",
];

pub fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|plugin| plugin.name == name)
}

/// The member selectors in a built-in gate's settings, each with its place. The gate itself refuses those that are invalid.
pub fn member_selectors(
    name: &str,
    settings: &Map<String, Value>,
) -> Vec<(String, MemberSelector)> {
    let (list, key) = match name {
        "change-window" => ("windows", "members"),
        "canary-analysis" | "staged-rollout" => ("waves", "selector"),
        _ => return Vec::new(),
    };
    let by_values = |wave: &Value| {
        let values = Vec::deserialize(&wave["values"]).ok()?;
        Some(MemberSelector::label_in(settings.get("label")?.as_str()?, values))
    };
    let entries = settings.get(list).and_then(Value::as_array).into_iter().flatten();
    let selectors = entries.enumerate().filter_map(|(index, entry)| {
        let selector =
            MemberSelector::deserialize(&entry[key]).ok().or_else(|| by_values(entry))?;
        Some((format!("settings.{list}[{index}]"), selector))
    });
    selectors.collect()
}

/// Refuses a webhook that may not reach its own URL. The webhook itself refuses a URL that is missing or invalid.
pub fn check_grants(name: &str, setup: &Setup) -> Result<()> {
    let settings: Value = serde_json::from_str(&setup.settings)?;
    if name == "webhook"
        && let Ok(url) = Url::deserialize(&settings["url"])
        && !setup.http_clients.allow(settings["url"].as_str().unwrap_or_default().trim())
    {
        let origin = url.origin();
        bail!(
            "it may not reach {origin}; add `grants: {{http: [\"{origin}\"]}}` beside `settings`"
        );
    }
    Ok(())
}

/// These run unless the operator turns them off.
pub fn is_default(name: &str) -> bool {
    matches!(name, "prune" | "redact" | "scheduled")
}

/// These would damage what is sent to members.
pub fn is_inbound_only(name: &str) -> bool {
    matches!(name, "prune" | "redact")
}

/// None if it may answer any.
pub fn questions(name: &str) -> Option<Vec<Question>> {
    match name {
        "scheduled" => Some(vec![Question::Sync]),
        "canary-analysis" | "change-window" | "staged-rollout" => Some(vec![Question::Write]),
        _ => None,
    }
}
