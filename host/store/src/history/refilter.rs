//! Puts history through the filters that are new to it, so that what they hide is erased.

use anyhow::{Result, anyhow};
use moorline_core::object::{self, Object, body, delta};
use moorline_core::resource::ResourceType;
use moorline_sandbox::wit::history::{self, Budget, Series};

use super::History;
use crate::plugins::Pipeline;
use crate::storage::StorageError;

const STEP: Budget = Budget { items: 64, bytes: 1 << 20 };
const MAX_FORMER_MARKS: usize = 64;

/// The history of one type of one member that has been through the same filters.
pub struct Part {
    pub resource: ResourceType,
    pub member: String,
    filters: String,
}

impl History {
    pub async fn parts(&self) -> Result<Vec<Part>, StorageError> {
        let mut all = Vec::new();
        let mut cursor = None;
        loop {
            let page =
                self.storage.backend().parts(cursor).await.map_err(|error| self.explain(error))?;
            all.extend(page.parts.into_iter().map(|it| Part {
                resource: it.resource_type.into(),
                member: it.member,
                filters: it.filters,
            }));
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(all);
            }
        }
    }

    /// `pipeline` has all the present filters of the part. Returns whether any was new to it.
    pub async fn refilter(&self, part: &Part, pipeline: &Pipeline) -> Result<bool> {
        let new = pipeline.filtered(|_, mark| !part.filters.contains(mark));
        if new.is_empty() {
            return Ok(false);
        }
        // A filter that has been removed may come back, and must not run twice.
        let mut marks = pipeline.marks();
        let former = part.filters.split(',').filter(|it| !it.is_empty()).map(String::from);
        let former = Vec::from_iter(former.filter(|it| !marks.contains(it)).take(MAX_FORMER_MARKS));
        marks.extend(former);
        let filters = marks.join(",");
        let stored = history::Part {
            resource_type: (&part.resource).into(),
            member: part.member.clone(),
            filters: part.filters.clone(),
        };
        let mut start = None;
        loop {
            let backend = self.storage.backend();
            let read = backend.read_series(stored.clone(), start.take(), STEP).await;
            let mut all = read.map_err(|error| self.explain(error))?;
            for series in &mut all {
                filter_series(series, &new).await?;
            }
            start = all.last().map(|last| last.key.clone());
            backend
                .rewrite(stored.clone(), filters.clone(), all)
                .await
                .map_err(|error| self.explain(error))?;
            if start.is_none() {
                self.storage.erase(&part.resource, 0).await?;
                return Ok(true);
            }
        }
    }
}

async fn filter_series(series: &mut Series, pipeline: &Pipeline) -> Result<()> {
    if series.base.is_empty() {
        return Ok(());
    }
    let old_base = body::unpack(&series.base)?;
    let mut base = filter(old_base.clone(), pipeline).await?;
    for (_, stored) in &mut series.deltas {
        let Some(old) = stored.take() else { continue };
        if let Some(json) = filter(delta::apply(old_base.clone(), &old)?, pipeline).await? {
            *stored = Some(delta::between(base.get_or_insert_with(|| json.clone()), &json));
        }
    }
    series.base = base.as_deref().map(body::pack).unwrap_or_default();
    Ok(())
}

/// None if a filter drops it.
async fn filter(stored: Vec<u8>, pipeline: &Pipeline) -> Result<Option<Vec<u8>>> {
    let mut object = Object::from_served(object::with_revision(stored, 1)?.into())?;
    let flow = pipeline.apply(&mut object).await.map_err(|cause| anyhow!(cause))?;
    Ok(flow
        .is_continue()
        .then(|| object.to_stored(pipeline.member()))
        .transpose()?
        .map(|it| it.json))
}
