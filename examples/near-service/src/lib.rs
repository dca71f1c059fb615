//! Prefers the members that have the Service which a template names in its annotation `example.com/near`.

use moorline_sdk::lookup::{self, Lookup};
use moorline_sdk::scorer::{Binding, Scorer};
use moorline_sdk::{Member, NoSettings, Result};

struct NearService;

impl Scorer for NearService {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn score(&self, binding: &Binding, members: &[Member]) -> Result<Vec<i32>> {
        let template = binding.manifest();
        let Some(name) = template.as_ref().and_then(|it| it.annotation("example.com/near")) else {
            return Ok(vec![0; members.len()]);
        };
        let score = |member: &Member| {
            let services = Lookup::member(&member.name, "v1", "Service").metadata_only();
            match services.namespace(&binding.template.namespace).get(&name) {
                Ok(found) => Ok(if found.is_some() { 100 } else { 0 }),
                // One member that is out of reach should not keep the template from the others.
                Err(lookup::Error::Unavailable(_)) => Ok(0),
                Err(error) => Err(error.into()),
            }
        };
        members.iter().map(score).collect()
    }
}

moorline_sdk::export_scorer!(NearService);
