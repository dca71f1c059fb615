//! Puts into each object's `found` the names that a lookup finds in its member, or else the text of a file.

use moorline_sdk::lookup::Lookup;
use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{Object, Result};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Curious {
    api_version: Option<String>,
    kind: Option<String>,
    member: Option<String>,
}

impl Transform for Curious {
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        Ok(settings)
    }

    fn apply(&self, object: &Object, context: &Context) -> Result<Verdict> {
        let member = self.member.as_ref().unwrap_or(&context.member.name);
        let mut json: Value = object.parse()?;
        json["found"] = match self.api_version.as_ref().zip(self.kind.as_ref()) {
            Some((api_version, kind)) => {
                let found = Lookup::member(member, api_version, kind).list()?;
                found.into_iter().map(|it| it.header.name).collect()
            }
            None => std::fs::read_to_string("/data/text")?.into(),
        };
        Verdict::replace(&json)
    }
}

moorline_sdk::export_transform!(Curious);
