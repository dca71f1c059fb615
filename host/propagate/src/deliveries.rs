//! Answers the API's questions about deliveries, from the propagation that this host runs.

use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::BoxFuture;
use moorline_core::id::Id;
use moorline_hub::admin::ExplainError;
use moorline_hub::deliveries::{Deliveries, MatrixQuery, Preview};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::explain::Explainer;
use crate::{matrix, plan};

impl Deliveries for Explainer {
    fn matrix(&self, query: &MatrixQuery<'_>) -> Result<Value, ExplainError> {
        let shared = self.running()?;
        let index = shared.binder.store.index();
        let bindings =
            index.bindings.iter().map(|(id, binding)| (id.clone(), binding.clone())).collect();
        drop(index);
        let holders = |id: &Id| shared.binder.store.index().known(id).works.into_keys().collect();
        Ok(json!(matrix::of(bindings, holders, &shared.snapshot(), query)))
    }

    fn cordons(&self) -> BTreeMap<String, Value> {
        let availability = self.running().map(|shared| shared.snapshot().availability.clone());
        let members = availability.iter().flat_map(|it| &it.members);
        members.filter_map(|(name, member)| Some((name.clone(), json!(member.cordon?)))).collect()
    }

    /// A dry run of a large fleet takes seconds of CPU, so one runs at a time, on a thread of its own.
    fn preview(&self, question: Preview) -> BoxFuture<'_, Result<Value, ExplainError>> {
        async move {
            let shared = self.running()?;
            let turn = shared.previewing.clone().lock_owned().await;
            let hung_up = CancellationToken::new();
            let _guard = hung_up.clone().drop_guard();
            let answer = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                Handle::current()
                    .block_on(hung_up.run_until_cancelled(plan::preview(&shared, question)))
            });
            let failed =
                || ExplainError::Refused("the dry run has failed; see the host's log".into());
            answer.await.ok().flatten().ok_or_else(failed)?
        }
        .boxed()
    }
}
