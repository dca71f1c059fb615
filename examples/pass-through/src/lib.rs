//! The smallest filter. The benchmark uses it to measure what the sandbox itself costs.

use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{NoSettings, Object, Result};

struct PassThrough;

impl Transform for PassThrough {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn apply(&self, _: &Object, _: &Context) -> Result<Verdict> {
        Ok(Verdict::Unchanged)
    }
}

moorline_sdk::export_transform!(PassThrough);
