//! Streams one page of a search, and says how to get the next.

use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, api_version};
use moorline_query::{Options, Paging};
use serde_json::{Map, Value, json};

use crate::call::Call;
use crate::error::ApiError;
use crate::events::Injector;
use crate::media::Media;
use crate::merged;
use crate::render::Renderer;
use crate::reply::{self, Response, Sink};
use crate::route::{SEARCH_GROUP, SEARCH_VERSION};
use crate::rows::{Row, Rows, Search};
use crate::token::Cursor;

pub enum Envelope {
    /// A Kubernetes list or table.
    List,
    /// The `CollectionResource` of this name.
    Collection(String),
}

pub struct List {
    pub call: Arc<Call>,
    pub search: Search,
    pub options: Options,
    /// What its continue token is good for.
    pub subject: String,
    pub renderer: Renderer,
    pub injector: Option<Injector>,
    pub envelope: Envelope,
}

impl List {
    pub async fn answer(self, media: Media) -> Result<Response, ApiError> {
        reply::stream(media, |mut sink| async move {
            self.call.in_time(self.write(&mut sink)).await?;
            Ok(sink)
        })
        .await
    }

    async fn write(&self, sink: &mut Sink) -> Result<(), ApiError> {
        let mut rows = self.search.open(&self.call.state).await?;
        let mut writer = match &self.envelope {
            Envelope::List => self.renderer.list(&mut sink.buffer),
            Envelope::Collection(name) => {
                self.renderer.list_with_head(&mut sink.buffer, &head(name))
            }
        };
        let limit = self.options.limit.unwrap_or(u64::MAX);
        let mut returned = 0;
        let mut last = None;
        let mut parts_met = Vec::new();
        loop {
            let mut batch = rows.batch(limit - returned).await?;
            // Before the injection, which could change the object's rank.
            let Some(end) = batch.last().cloned() else { break };
            (returned, last) = (returned + batch.len() as u64, Some(end));
            if let Some(injector) = &self.injector {
                injector.inject(batch.iter_mut().map(|(_, found)| found)).await?;
            }
            for (part, mut found) in batch {
                if self.call.is_merged {
                    merged::rename(&mut found, &self.search.parts[part].info.id);
                }
                if !parts_met.contains(&part) {
                    parts_met.push(part);
                }
                writer.push(&mut sink.buffer, &found.json);
            }
            if sink.is_full() {
                sink.flush().await;
            }
        }

        let mut paging = self.paging(&mut rows, returned, last).await?;
        if let Envelope::Collection(_) = self.envelope {
            let types = parts_met.iter().map(|&part| resource_type(&self.search.parts[part].info));
            let types: Vec<_> = types.collect();
            paging.insert("resourceTypes".into(), (!types.is_empty()).then_some(types).into());
            writer.end_omitting_empty(&mut sink.buffer, &paging.into());
        } else {
            paging.insert("resourceVersion".into(), rows.revision.to_string().into());
            writer.end(&mut sink.buffer, json!({"metadata": paging}));
        }
        Ok(())
    }

    /// `continue` and `remainingItemCount`, each if it is due.
    async fn paging(
        &self,
        rows: &mut Rows,
        returned: u64,
        last: Option<Row>,
    ) -> Result<Map<String, Value>, ApiError> {
        let search = &self.search;
        let state = &self.call.state;
        let earlier = search.after.as_ref().map_or(search.offset, |after| after.seen);
        let seen = earlier.saturating_add(returned);
        let is_full = Some(returned) == self.options.limit;
        let (token, may_have_more) = match (&self.options.paging, last) {
            (Paging::Offset { with_continue, .. }, _) => {
                ((is_full && *with_continue).then(|| seen.to_string()), is_full)
            }
            (Paging::Cursor(_), Some((part, found))) if is_full && rows.next().await?.is_some() => {
                let resource = search.parts[part].info.id.clone();
                let rank = search.rank(&found);
                let cursor = Cursor { revision: rows.revision, seen, resource, rank };
                (Some(cursor.seal(&state.signing_key, &self.subject)), true)
            }
            (Paging::Cursor(_), _) => (None, false),
        };
        let mut paging = Map::from_iter(token.map(|token| ("continue".to_owned(), token.into())));
        if self.options.remaining_count {
            let total = if may_have_more { search.count(state, rows.revision).await? } else { 0 };
            paging.insert("remainingItemCount".into(), total.saturating_sub(seen).into());
        }
        Ok(paging)
    }
}

pub const KIND: &str = "CollectionResource";

pub fn head(name: &str) -> Value {
    json!({"kind": KIND, "apiVersion": api_version(SEARCH_GROUP, SEARCH_VERSION), "metadata": {"name": name}})
}

pub fn resource_type(info: &ResourceInfo) -> Value {
    json!({"group": info.id.group, "version": info.id.version, "kind": info.kind, "resource": info.id.plural})
}
