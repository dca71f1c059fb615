//! Commits a batch together with the versions that it ends.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use moorline_core::object::body::{self, BodyError};
use moorline_core::object::delta;
use moorline_core::resource::ResourceInfo;
use moorline_query::{Difference, differences};
use moorline_sandbox::wit::history::{
    Budget, Entry, Intent, OpenSeries, Part, Placement, Prior, PriorPage, Recording,
};

use super::redacted::{RedactedValues, may_hide_change};
use super::{History, managers, now};
use crate::storage::{Action, Commit, StorageError, Write};

const PRIORS: Budget = Budget { items: 4096, bytes: 4 << 20 };
/// A series is read and rewritten as a whole.
const MAX_SERIES_ENTRIES: u32 = 32;
/// A base stays for as long as any entry of its series, so a series spans at most this part of the age limit.
const SERIES_PER_AGE: u64 = 4;
/// How often a commit is prepared again because trimming or filtering has overtaken it.
const MAX_CONFLICTS: usize = 5;

/// Starts the note of a change to redacted values. No manager's name has a control character.
pub(super) const REDACTED_NOTE: &str = "\t";

/// A write, and what is known of it that the filters have taken out.
pub struct Observed {
    pub write: Write,
    /// The object as the member has it, with its `managedFields`. It may be empty.
    pub source: Bytes,
    pub redacted: RedactedValues,
}

/// Writes for one type of one member.
pub struct Batch<'a> {
    pub member: &'a str,
    pub info: &'a ResourceInfo,
    pub changes: Vec<Observed>,
    /// The marks of the filters that the stored objects have been through.
    pub filters: &'a [String],
    /// The objects that the writes bring may lack some of those filters.
    pub has_other_filters: bool,
    /// The writes are of a list that follows no earlier one, so their objects are new only to the mirror.
    pub is_first_list: bool,
    /// None removes it.
    pub checkpoint: Option<String>,
    /// A checkpoint that is true with only some of the writes, for a batch whose history needs several commits.
    pub interim: &'a (dyn Fn() -> String + Sync),
}

impl History {
    /// As [`crate::storage::Storage::commit`]. Do not cancel it.
    pub async fn commit(&self, batch: Batch<'_>) -> Result<u64, StorageError> {
        let Batch { member, info, .. } = batch;
        let (mut writes, mut sources): (Vec<_>, Vec<_>) =
            batch.changes.into_iter().map(|it| (it.write, (it.source, it.redacted))).unzip();
        let Ok(limits) = self.limits_of(info) else {
            return self.storage.commit(member, &info.id, writes, batch.checkpoint).await;
        };
        let part = Part {
            resource_type: (&info.id).into(),
            member: member.into(),
            filters: batch.filters.join(","),
        };
        let is_recorded =
            !writes.is_empty() && (!batch.is_first_list || self.has_span(&info.id, member).await?);
        let mut conflicts = 0;
        loop {
            let time = now();
            let (entries, covered) = match is_recorded {
                true => {
                    let recorder = Recorder::new(time, limits.age, batch.has_other_filters);
                    self.prepare(&part, &writes, &sources, recorder).await?
                }
                false => (Vec::new(), writes.len()),
            };
            let mut rest = writes.split_off(covered);
            let checkpoint =
                if rest.is_empty() { batch.checkpoint.clone() } else { Some((batch.interim)()) };
            let recording = Recording { filters: part.filters.clone(), time, entries };
            let commit =
                Arc::new((self.storage.batch(member, &info.id, writes, checkpoint), recording));
            match self.storage.send(Commit::Recorded(commit.clone())).await {
                Ok(head) if rest.is_empty() => return Ok(head),
                Ok(_) => {
                    sources.drain(..covered);
                    writes = rest;
                    continue;
                }
                Err(StorageError::Expired) if conflicts < MAX_CONFLICTS => conflicts += 1,
                Err(StorageError::Full(_)) if self.give_way().await => {}
                // With no history left to give up, what does not fit may be this commit's own.
                Err(StorageError::Full(_)) if !commit.1.entries.is_empty() => {
                    let writes = [Arc::unwrap_or_clone(commit).0.writes, rest].concat();
                    return self.storage.commit(member, &info.id, writes, batch.checkpoint).await;
                }
                Err(error) => return Err(error),
            }
            writes = Arc::unwrap_or_clone(commit).0.writes;
            writes.append(&mut rest);
        }
    }

    /// The entries for as many of the writes as it says.
    async fn prepare(
        &self,
        part: &Part,
        writes: &[Write],
        sources: &[(Bytes, RedactedValues)],
        mut recorder: Recorder,
    ) -> Result<(Vec<Entry>, usize), StorageError> {
        let intent = |Write { namespace, name, action, .. }: &Write| Intent {
            namespace: namespace.clone(),
            name: name.clone(),
            digest: if let Action::Put(object) = action {
                Some(object.digest.clone())
            } else {
                None
            },
        };
        let intents = writes.iter().map(intent).collect();
        let page = self.storage.backend().priors(part.clone(), intents, PRIORS).await;
        let PriorPage { priors, covered } = page.map_err(|error| self.explain(error))?;
        let covered = (covered as usize).clamp(1, writes.len());
        let mut priors = priors.into_iter().peekable();
        for (index, (write, source)) in (0..).zip(writes.iter().zip(sources).take(covered)) {
            let added =
                recorder.add(index, write, source, priors.next_if(|prior| prior.index == index));
            added.map_err(|error| StorageError::Unavailable(error.to_string()))?;
        }
        Ok((recorder.entries, covered))
    }
}

/// Makes the entries of one commit. It does no I/O.
struct Recorder {
    time: u64,
    max_series_age: u64,
    has_other_filters: bool,
    /// By namespace and name: the objects that the writes so far have changed.
    objects: HashMap<(String, String), ObjectState>,
    entries: Vec<Entry>,
}

struct ObjectState {
    /// The digest and body of its version.
    present: Option<(Vec<u8>, Vec<u8>)>,
    /// The id is 0 for a series that this commit begins.
    series: Option<OpenSeries>,
}

impl Recorder {
    fn new(time: u64, max_age: u64, has_other_filters: bool) -> Self {
        Self {
            time,
            max_series_age: max_age / SERIES_PER_AGE,
            has_other_filters,
            objects: HashMap::new(),
            entries: Vec::new(),
        }
    }

    fn add(
        &mut self,
        index: u32,
        write: &Write,
        source: &(Bytes, RedactedValues),
        prior: Option<Prior>,
    ) -> Result<(), BodyError> {
        let next = match &write.action {
            _ if prior.is_none() && self.objects.is_empty() => return Ok(()),
            Action::Keep => return Ok(()),
            Action::Put(object) => Some((object.digest.clone(), object.body.clone())),
            Action::Delete => None,
        };
        let key = (write.namespace.clone(), write.name.clone());
        let stored = || prior.map(|Prior { present, series, .. }| ObjectState { present, series });
        let Some(mut state) = self.objects.remove(&key).or_else(stored) else { return Ok(()) };
        if state.present.as_ref().map(|it| &it.0) != next.as_ref().map(|it| &it.0) {
            let ended = std::mem::replace(&mut state.present, next).map(|(_, body)| body);
            let entry = self.entry(index, ended, &mut state, source)?;
            self.entries.extend(entry);
        }
        self.objects.insert(key, state);
        Ok(())
    }

    /// None for a heartbeat.
    fn entry(
        &self,
        write: u32,
        ended: Option<Vec<u8>>,
        state: &mut ObjectState,
        (source, redacted): &(Bytes, RedactedValues),
    ) -> Result<Option<Entry>, BodyError> {
        let present = state.present.as_ref().map(|(_, body)| body);
        let before = ended.as_deref().map(body::unpack).transpose()?;
        let (is_status, note) = match (&before, present) {
            (Some(before), Some(present)) => {
                let after = body::unpack(present)?;
                let changed = differences(before, &after);
                let is_status = changed.iter().all(Difference::is_status);
                match redacted {
                    RedactedValues::Changed if may_hide_change(&changed, before, &after) => {
                        (false, format!("{REDACTED_NOTE}{}", managers::of_last_write(source)))
                    }
                    // A change of the status is enough to explain a new version.
                    RedactedValues::Unknown
                        if (changed.is_empty() || !is_status)
                            && may_hide_change(&changed, before, &after) =>
                    {
                        (false, managers::of_last_write(source))
                    }
                    _ if changed.is_empty() => return Ok(None),
                    _ => (is_status, managers::of_change(source, &changed)),
                }
            }
            (None, _) => (false, managers::of_creation(source)),
            (_, None) => (false, String::new()),
        };
        // The clock of the host that had the member before may be ahead.
        let time = state.series.as_ref().map_or(self.time, |series| series.last.max(self.time));
        let is_open = |it: &&mut OpenSeries| {
            it.entries < MAX_SERIES_ENTRIES
                && time.saturating_sub(it.first) < self.max_series_age
                && !it.base.is_empty()
        };
        if let Some((series, before)) = state.series.as_mut().filter(is_open).zip(before.as_ref()) {
            let delta = delta::between(&body::unpack(&series.base)?, before);
            if 2 * delta.len() < ended.as_ref().map_or(0, Vec::len) {
                series.entries += 1;
                let placement =
                    if series.id == 0 { Placement::Follow } else { Placement::Join(series.id) };
                return Ok(Some(Entry {
                    write,
                    time,
                    is_status,
                    note,
                    placement,
                    delta: Some(delta),
                }));
            }
        }
        // A new object's first version is the base, since its next change will end that.
        let base = ended
            .or_else(|| present.filter(|_| !self.has_other_filters).cloned())
            .unwrap_or_default();
        state.series =
            Some(OpenSeries { id: 0, base: base.clone(), entries: 1, first: time, last: time });
        let delta = before.map(|_| Vec::new());
        Ok(Some(Entry { write, time, is_status, note, placement: Placement::Begin(base), delta }))
    }
}
