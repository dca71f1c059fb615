//! The types that members have lost, and whose past is still in history.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, ResourceType};
use tokio::sync::OnceCell;

use crate::error::ApiError;
use crate::state::State;

type Types = BTreeMap<ResourceType, Arc<ResourceInfo>>;

/// By member. It stays empty for a request about the present.
#[derive(Default)]
pub struct FormerTypes(OnceCell<BTreeMap<String, Types>>);

impl FormerTypes {
    pub async fn load(&self, state: &State) -> Result<(), ApiError> {
        let load = async || {
            let lost = state.history.former().await?;
            let fleet = state.fleet.members();
            let mut former = BTreeMap::<_, Types>::new();
            for (name, info) in lost {
                // At another version, its objects would be met twice.
                let is_same =
                    |it: &ResourceType| it.group == info.id.group && it.plural == info.id.plural;
                if fleet.get(&name).is_some_and(|member| !member.streams.keys().any(is_same)) {
                    former
                        .entry(name)
                        .or_default()
                        .entry(info.id.clone())
                        .or_insert_with(|| info.into());
                }
            }
            Ok(former)
        };
        self.0.get_or_try_init(load).await.map(drop)
    }

    pub fn of(&self, member: &str) -> impl Iterator<Item = &Arc<ResourceInfo>> + use<'_> {
        self.0.get().and_then(|all| all.get(member)).into_iter().flat_map(BTreeMap::values)
    }
}
