//! What the audits have found. It lives in memory, and each host has its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::metrics::{Scrape, label};
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_query::{Key, Scope};
use moorline_sandbox::wit::inspection;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

/// Of one audit in one type.
pub const MAX_FINDINGS: usize = 100_000;
/// Of one audit. A plugin chooses their names, and must not make metrics grow without bound.
const MAX_RULES_IN_METRICS: usize = 200;

#[derive(Clone, Default)]
pub struct Findings(Arc<RwLock<BTreeMap<String, AuditFindings>>>);

#[derive(Default)]
pub struct AuditFindings {
    pub can_run: bool,
    pub types: BTreeMap<ResourceType, TypeFindings>,
}

pub struct TypeFindings {
    pub info: Arc<ResourceInfo>,
    pub objects: BTreeMap<Key, Vec<Finding>>,
    /// Whether every stored object has been inspected by the audit's present version.
    pub is_scanned: bool,
    /// Some findings were left out for lack of room.
    pub has_overflowed: bool,
    count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub rule: String,
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
    Critical,
}

/// The answer to `GET /findings`.
#[derive(Serialize, Deserialize)]
pub struct FindingList {
    pub items: Vec<ListedFinding>,
    /// How many match, whatever the limit.
    pub total: usize,
    /// Why there may be more.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedFinding {
    pub member: String,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub audit: String,
    pub rule: String,
    pub severity: Severity,
    pub message: String,
}

impl Findings {
    /// By the name of the audit. Do not hold it across an `await`.
    pub fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, AuditFindings>> {
        self.0.read()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut BTreeMap<String, AuditFindings>) -> T) -> T {
        change(&mut self.0.write())
    }

    pub fn add_to(&self, scrape: &mut Scrape) {
        let mut series = Vec::new();
        for (audit, findings) in self.read().iter() {
            let mut counts = BTreeMap::<_, u32>::new();
            for (_, _, finding) in findings.distinct() {
                let key = (finding.rule.as_str(), finding.severity);
                let has_room = counts.len() < MAX_RULES_IN_METRICS || counts.contains_key(&key);
                *counts.entry(if has_room { key } else { ("other", key.1) }).or_default() += 1;
            }
            series.extend(counts.into_iter().map(|((rule, severity), count)| {
                let labels = [
                    label("plugin", audit),
                    label("rule", rule),
                    label("severity", severity.name()),
                ];
                (labels.concat(), count.into())
            }));
        }
        scrape.gauge("findings", "What the audits have found", series);
    }
}

impl AuditFindings {
    /// An object that is mirrored at several versions has its findings once.
    pub fn distinct(&self) -> impl Iterator<Item = (&ResourceInfo, &Key, &Finding)> {
        self.types.iter().flat_map(move |(id, own)| {
            let earlier = self.types.range(..id.clone());
            let versions = earlier.filter(|(it, _)| it.group == id.group && it.plural == id.plural);
            let versions: Vec<_> = versions.map(|(_, other)| &other.objects).collect();
            let all = own.objects.iter().flat_map(|(key, all)| all.iter().map(move |it| (key, it)));
            all.filter(move |(key, finding)| {
                !versions.iter().filter_map(|it| it.get(key)).any(|it| it.contains(finding))
            })
            .map(|(key, finding)| (&*own.info, key, finding))
        })
    }
}

impl TypeFindings {
    pub fn new(info: Arc<ResourceInfo>) -> Self {
        Self { info, objects: BTreeMap::new(), is_scanned: false, has_overflowed: false, count: 0 }
    }

    pub fn set(&mut self, key: Key, findings: Vec<Finding>) {
        self.count -= self.objects.remove(&key).map_or(0, |earlier| earlier.len());
        if self.count + findings.len() > MAX_FINDINGS {
            self.has_overflowed = true;
        } else if !findings.is_empty() {
            self.count += findings.len();
            self.objects.insert(key, findings);
        }
    }

    /// Whether what was left out might fit now.
    pub fn has_room_again(&self) -> bool {
        self.has_overflowed && self.count < MAX_FINDINGS / 2
    }

    pub fn keys_in(&self, scope: &Scope) -> impl Iterator<Item = &Key> {
        self.objects.keys().filter(|key| scope.contains(key))
    }
}

impl Severity {
    pub const ALL: [Self; 5] = [Self::Info, Self::Low, Self::Medium, Self::High, Self::Critical];

    pub fn name(self) -> &'static str {
        ["info", "low", "medium", "high", "critical"][self as usize]
    }
}

impl From<inspection::Finding> for Finding {
    fn from(inspection::Finding { rule, severity, message }: inspection::Finding) -> Self {
        let message = moorline_core::text::shortened(message);
        Self { rule, severity: Severity::ALL[severity as usize], message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: usize) -> Key {
        Key { member: "a".into(), namespace: "b".into(), name: number.to_string() }
    }

    fn findings(count: usize) -> Vec<Finding> {
        vec![Finding { rule: "r".into(), severity: Severity::Low, message: String::new() }; count]
    }

    fn of_version(version: &str) -> TypeFindings {
        TypeFindings::new(ResourceInfo::usual("a.test", version, "Thing").into())
    }

    #[test]
    fn findings_past_the_limit_are_left_out_and_that_is_known() {
        let mut table = of_version("v1");
        (0..3).for_each(|number| table.set(key(number), findings(MAX_FINDINGS / 2)));
        assert_eq!((table.objects.len(), table.has_overflowed), (2, true));
        assert!(!table.has_room_again());
        (0..2).for_each(|number| table.set(key(number), Vec::new()));
        assert!(table.has_room_again() && table.objects.is_empty());
    }

    #[test]
    fn an_object_at_two_versions_has_its_finding_once() {
        let types = [("v1", 0..2), ("v2", 1..3)].map(|(version, numbers)| {
            let mut table = of_version(version);
            numbers.for_each(|number| table.set(key(number), findings(1)));
            (table.info.id.clone(), table)
        });
        let audit = AuditFindings { can_run: true, types: types.into() };
        let names: Vec<_> = audit.distinct().map(|(_, key, _)| key.name.as_str()).collect();
        assert_eq!(names, ["0", "1", "2"]);
    }
}
