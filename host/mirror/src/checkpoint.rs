//! How far one type of one member has been mirrored, and whether that is a point to carry on from.

use std::sync::Arc;

use anyhow::{Result, ensure};
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_store::storage::Continuity;
use serde::{Deserialize, Serialize};

use crate::filtered::Filtered;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    format: u32,
    pub info: Arc<ResourceInfo>,
    /// The member's version that storage is equal to; none in the middle of a list.
    pub version: Option<String>,
    /// Whether a list has ever been completed.
    pub listed: bool,
    /// The UID of the member's `kube-system`.
    pub cluster: Option<String>,
    /// The digest of the filters that wrote the objects, and of what the member was asked for.
    pub filters: String,
    /// Some objects failed a filter, so storage lacks their latest version.
    pub incomplete: bool,
    /// Storage may hold versions that earlier filters let through.
    pub erase: bool,
    /// None in a checkpoint that is older than this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filtered: Option<Filtered>,
}

/// What is true of the member and the host now.
#[derive(Clone)]
pub struct Present {
    pub info: Arc<ResourceInfo>,
    pub cluster: Option<String>,
    pub filters: String,
    pub filtered: Filtered,
}

impl Checkpoint {
    /// None for a damaged one, which only costs a list.
    pub fn read(text: &str, resource: &ResourceType) -> Result<Option<Self>> {
        let value: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        let format = value["format"].as_u64().unwrap_or_default();
        ensure!(
            format <= FORMAT.into(),
            "the stored checkpoint of {resource} has format {format}, from a newer version of Moorline; \
             upgrade Moorline, or pass another --data-dir"
        );
        Ok(Self::deserialize(value).ok().filter(|checkpoint| checkpoint.info.id == *resource))
    }

    /// A store that has lost some of its history is not trusted with the rest.
    pub fn after(self, continuity: Continuity) -> Self {
        Self { version: self.version.filter(|_| continuity != Continuity::Lost), ..self }
    }

    /// One from which the type is listed again.
    pub fn without_version(&self) -> Self {
        Self { version: None, ..self.clone() }
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("it has only strings for keys")
    }

    /// The version to watch from, or why the type must be listed again.
    pub fn resume_point(&self, present: &Present) -> Result<&str, &'static str> {
        match &self.version {
            _ if self
                .cluster
                .as_ref()
                .zip(present.cluster.as_ref())
                .is_some_and(|(was, is)| was != is) =>
            {
                Err("the member has been replaced by another cluster")
            }
            _ if self.filters != present.filters => {
                Err("its filters or its selectors have changed")
            }
            _ if self.incomplete => Err("some of its objects failed a filter"),
            None => Err("its last list was not completed, or storage has lost changes"),
            Some(version) => Ok(version),
        }
    }

    /// What goes with each batch of a list.
    pub fn listing(earlier: Option<&Self>, present: Present) -> Self {
        let stored = earlier.map_or(Some(Filtered::default()), |it| it.filtered.clone());
        Self {
            format: FORMAT,
            version: None,
            listed: earlier.is_some_and(|earlier| earlier.listed),
            incomplete: false,
            erase: earlier
                .is_some_and(|earlier| earlier.erase || earlier.filters != present.filters),
            filtered: stored.map(|stored| stored.including(present.filtered.sets())),
            info: present.info,
            cluster: present.cluster,
            filters: present.filters,
        }
    }

    /// Whether an object that has failed a filter may still be stored as earlier filters left it.
    pub fn may_have_unfiltered(&self) -> bool {
        self.erase && self.incomplete
    }
}

/// Whether a member that is at `current` has gone back from `saved`. Versions that are not numbers cannot tell.
pub fn is_behind(current: &str, saved: &str) -> bool {
    current.parse::<u128>().is_ok_and(|current| saved.parse().is_ok_and(|saved| current < saved))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn present(cluster: Option<&str>, filters: &str) -> Present {
        let info = ResourceInfo::plain(ResourceType::new("", "v1", "pods"), "Pod", true);
        let filtered =
            Filtered::new(filters.chars().map(String::from).collect(), Default::default());
        Present {
            info: info.into(),
            cluster: cluster.map(String::from),
            filters: filters.into(),
            filtered,
        }
    }

    fn synced() -> Checkpoint {
        Checkpoint {
            version: Some("7".into()),
            listed: true,
            ..Checkpoint::listing(None, present(Some("a"), "f"))
        }
    }

    #[test]
    fn only_an_unchanged_situation_resumes() {
        for (case, checkpoint, now, resumes) in [
            ("the same", synced(), present(Some("a"), "f"), true),
            ("the UID may no longer be read", synced(), present(None, "f"), true),
            ("another cluster", synced(), present(Some("b"), "f"), false),
            ("other filters", synced(), present(Some("a"), "g"), false),
            (
                "failed objects",
                Checkpoint { incomplete: true, ..synced() },
                present(Some("a"), "f"),
                false,
            ),
            (
                "a list broke off",
                Checkpoint { version: None, ..synced() },
                present(Some("a"), "f"),
                false,
            ),
        ] {
            assert_eq!(checkpoint.resume_point(&now).is_ok(), resumes, "{case}");
        }
    }

    #[test]
    fn the_duty_to_erase_outlives_a_list_that_broke_off() {
        let broken_off = Checkpoint::listing(Some(&synced()), present(Some("a"), "g"));
        assert!(!synced().erase && broken_off.erase && broken_off.listed);
        assert!(Checkpoint::listing(Some(&broken_off), present(Some("a"), "g")).erase);
    }

    #[test]
    fn a_list_that_may_break_off_claims_only_the_filters_that_all_objects_have_been_through() {
        let all = Checkpoint { filtered: Some(present(None, "fg").filtered), ..synced() };
        let without_g = Checkpoint::listing(Some(&all), present(None, "fh"));
        let with_g_again = Checkpoint::listing(Some(&without_g), present(None, "fg"));
        for checkpoint in [without_g, with_g_again] {
            assert_eq!(checkpoint.filtered.unwrap().by, ["f"]);
        }
    }

    #[test]
    fn format_1_reads_and_a_newer_one_is_refused() {
        let text = r#"{"format":1,"info":{"type":{"group":"","version":"v1","plural":"pods"},"kind":"Pod","singular":"pod",
            "namespaced":true,"verbs":["get","list","watch"]},"version":"7","listed":true,"cluster":"a","filters":"f",
            "incomplete":false,"erase":false}"#;
        let pods = synced().info.id.clone();
        let want = Checkpoint { filtered: None, ..synced() };
        assert_eq!(Checkpoint::read(text, &pods).unwrap(), Some(want));
        assert_eq!(Checkpoint::read("{", &pods).unwrap(), None);
        assert!(Checkpoint::read(r#"{"format":2}"#, &pods).is_err());
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(is_behind("99", "100") && !is_behind("100", "99") && !is_behind("a", "b"));
    }
}
