//! The filters in their order, and the part of them that one type of one member goes through.

use std::ops::ControlFlow;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Direction, Match};
use crate::object::Object;
use crate::resource::ResourceInfo;
use crate::sandbox::Filter;
use crate::sandbox::wit::{Member, filter};

#[derive(Default)]
pub struct Chain(Vec<Arc<Link>>);

pub struct Link {
    pub name: String,
    pub place: i64,
    pub matching: Match,
    /// Of all that decides its verdicts: its code, settings and grants.
    pub digest: String,
    /// An error for a filter that is configured but cannot run.
    pub filter: Result<Filter, String>,
}

/// The inbound filters of one type of one member.
#[derive(Clone)]
pub struct Pipeline {
    member: Arc<Member>,
    links: Vec<Arc<Link>>,
}

impl Chain {
    pub fn new(mut links: Vec<Arc<Link>>) -> Self {
        links.sort_by(|left, right| (left.place, &left.name).cmp(&(right.place, &right.name)));
        Self(links)
    }

    pub fn inbound(&self, member: &Arc<Member>, info: &ResourceInfo) -> Pipeline {
        let applies = |link: &&Arc<Link>| {
            let wanted = link.filter.as_ref().map_or(&[][..], |filter| &filter.manifest().matches);
            link.matching.goes(Direction::Inbound)
                && (info.namespaced || link.matching.covers_namespace(""))
                && link.matching.covers_type(
                    &member.name,
                    &info.id.group,
                    &[&info.kind, &info.id.plural],
                    wanted,
                )
        };
        Pipeline { member: member.clone(), links: self.0.iter().filter(applies).cloned().collect() }
    }
}

impl Pipeline {
    pub fn member(&self) -> &str {
        &self.member.name
    }

    /// Why no object at all can get through, if that is so.
    pub fn blockage(&self) -> Option<String> {
        let mut everywhere = self.links.iter().filter(|link| link.matching.namespaces.is_none());
        everywhere.find_map(|link| link.filter.as_ref().err().map(|cause| link.cannot_run(cause)))
    }

    /// Changes whenever an object might be filtered differently. `more` is whatever else shapes stored objects.
    pub fn digest(&self, more: &serde_json::Value) -> String {
        let links: Vec<_> =
            self.links.iter().map(|link| (&link.digest, &link.matching.namespaces)).collect();
        let inputs = serde_json::json!([links, self.member.labels, more]);
        hex::encode(&Sha256::digest(inputs.to_string())[..16])
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.links.iter().map(Arc::as_ptr).eq(other.links.iter().map(Arc::as_ptr))
    }

    /// Filters `object` in place, and breaks if a filter drops it.
    pub async fn apply(&self, object: &mut Object) -> Result<ControlFlow<()>, String> {
        for link in &self.links {
            if !link.matching.covers_namespace(&object.identity().namespace) {
                continue;
            }
            let plugin = link.filter.as_ref().map_err(|cause| link.cannot_run(cause))?;
            let flow = plugin.apply(object, filter::Direction::Inbound, &self.member).await;
            if flow.map_err(|error| format!("filter `{}` failed: {error}", link.name))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Link {
    fn cannot_run(&self, cause: &str) -> String {
        format!("filter `{}` cannot run: {cause}", self.name)
    }
}
