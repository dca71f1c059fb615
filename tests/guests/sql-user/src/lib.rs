//! Runs each object's `statement` on its `database`, and puts what came of it in `outcome`.

use moorline_sdk::sql::{self, Access};
use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{NoSettings, Object, Result};
use serde_json::Value;

struct SqlUser;

impl Transform for SqlUser {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn apply(&self, object: &Object, _: &Context) -> Result<Verdict> {
        let mut value: Value = object.parse()?;
        let text = |field: &str| value[field].as_str().unwrap_or_default();
        let outcome = sql::begin(text("database"), Access::Write)
            .and_then(|transaction| transaction.query(text("statement"), &[]));
        value["outcome"] = format!("{:?}", outcome.map(|rows| rows.cells)).into();
        Verdict::replace(&value)
    }
}

moorline_sdk::export_transform!(SqlUser);
