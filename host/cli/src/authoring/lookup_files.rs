//! Answers lookups from files, where there is no mirror and no hub.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use moorline_core::object::Object;
use moorline_core::resource::{ResourceInfo, group_and_version};
use moorline_query::{Filter, Key, Matcher, parse_label_selector};
use moorline_sandbox::wit::Member;
use moorline_sandbox::wit::lookup::{Error, Query, Source};
use moorline_sandbox::{LookupAnswer, LookupCaller, LookupSource};
use moorline_store::plugins::check_lookup_grant;

use super::input;

/// The hub and every member have the same objects.
pub struct LookupFiles {
    objects: Vec<Object>,
    members: Vec<Member>,
}

impl LookupFiles {
    pub fn read(files: &[PathBuf], members: &[Member]) -> Result<Arc<Self>> {
        let objects = if files.is_empty() { Vec::new() } else { input::read(files)? };
        Ok(Arc::new(Self { objects, members: members.into() }))
    }

    fn answer(&self, query: &Query, caller: LookupCaller) -> Result<Vec<Vec<u8>>, Error> {
        let (group, version) = group_and_version(&query.api_version);
        let info = ResourceInfo::usual(group, version, &query.kind);
        check_lookup_grant(caller.grant, query.source == Source::Hub, &info)?;
        if self.objects.is_empty() {
            return Err(Error::Unavailable(
                "give the objects to look up with --lookups FILE".into(),
            ));
        }
        let conditions = parse_label_selector(&query.label_selector)
            .map_err(|error| Error::Invalid(format!("a lookup's label selector: {error}")))?;
        let matcher = Matcher::new(&Filter { conditions, ..Filter::everything() });
        let any_key = Key { member: String::new(), namespace: String::new(), name: String::new() };
        let found = self.objects.iter().filter(|object| {
            let own = object.identity();
            (&own.api_version, &own.kind) == (&query.api_version, &query.kind)
                && query.namespace.iter().all(|it| *it == own.namespace)
                && query.name.iter().all(|it| *it == own.name)
                && matcher.matches(&any_key, object.json())
        });
        Ok(found.map(|object| object.json().into()).collect())
    }
}

impl LookupSource for LookupFiles {
    fn find<'a>(self: Arc<Self>, query: Query, caller: LookupCaller<'a>) -> LookupAnswer<'a> {
        Box::pin(std::future::ready(self.answer(&query, caller)))
    }

    fn members(&self) -> Vec<Member> {
        self.members.clone()
    }
}
