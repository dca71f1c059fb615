//! The little that is kept of each CRD: its served versions and their printer columns. Schemas are never parsed.

use std::collections::BTreeMap;

use moorline_core::resource::ResourceType;
use moorline_sdk::json::Json;
use moorline_tables::CrdColumn;

/// The established CRDs, by name.
#[derive(Default)]
pub struct Crds(BTreeMap<String, Vec<(ResourceType, Vec<CrdColumn>)>>);

impl Crds {
    pub fn put(&mut self, crd: &[u8]) {
        let crd = Json::new(crd);
        let mut conditions = crd.at(&["status", "conditions"]).into_iter().flat_map(Json::elements);
        let says =
            |value: Json<'_>, key, text| value.get(key).is_some_and(|found| found.is_str(text));
        let name = name(crd);
        if !conditions.any(|condition| {
            says(condition, "type", "Established") && says(condition, "status", "True")
        }) {
            self.0.remove(&name);
            return;
        }
        let (plural, group) = name.split_once('.').unwrap_or_default();
        let versions = crd.at(&["spec", "versions"]).into_iter().flat_map(Json::elements);
        let served = versions.filter(|version| {
            version.get("served").is_some_and(|served| served.bytes() == b"true")
        });
        let describe = |version: Json<'_>| {
            let columns = version.get("additionalPrinterColumns");
            let columns = columns.and_then(|columns| serde_json::from_slice(columns.bytes()).ok());
            (
                ResourceType::new(group, &version.str("name").unwrap_or_default(), plural),
                columns.unwrap_or_default(),
            )
        };
        let versions: Vec<_> = served.map(describe).collect();
        self.0.insert(name, versions);
    }

    pub fn remove(&mut self, crd: &[u8]) {
        self.0.remove(&name(Json::new(crd)));
    }

    pub fn served(&self) -> impl Iterator<Item = &ResourceType> {
        self.0.values().flatten().map(|(id, _)| id)
    }

    pub fn columns(&self, id: &ResourceType) -> Option<&[CrdColumn]> {
        let versions = self.0.get(&id.qualified_name())?;
        versions.iter().find(|(served, _)| served == id).map(|(_, columns)| columns.as_slice())
    }
}

fn name(crd: Json<'_>) -> String {
    crd.at(&["metadata", "name"]).and_then(Json::as_str).unwrap_or_default().into_owned()
}
