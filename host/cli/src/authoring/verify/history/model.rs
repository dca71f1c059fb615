//! What a backend's history must hold.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use moorline_sandbox::wit::history::{
    self, Change, Entry, Key, OpenSeries, PastObject, Place, Placement, Prior, Version,
};

type Name = (String, String, String);

pub struct Model {
    objects: BTreeMap<Name, ObjectHistory>,
    pub horizon: Option<u64>,
}

#[derive(Default)]
struct ObjectHistory {
    /// Also its digest.
    present: Option<Vec<u8>>,
    series: Vec<Series>,
}

struct Series {
    /// None until the backend has told it.
    id: Option<u64>,
    base: Vec<u8>,
    filters: String,
    /// Each with its revision.
    entries: Vec<(u64, Entry)>,
}

fn name_of(key: &Key) -> Name {
    (key.member.clone(), key.namespace.clone(), key.name.clone())
}

fn key_of((member, namespace, name): &Name) -> Key {
    Key { member: member.clone(), namespace: namespace.clone(), name: name.clone() }
}

impl Default for Model {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), horizon: Some(0) }
    }
}

impl ObjectHistory {
    /// Each entry with its revision, and the version that it ended.
    fn entries(&self) -> impl Iterator<Item = (u64, &Entry, Option<Version>)> {
        self.series.iter().flat_map(|series| {
            let version = |delta| Version {
                base: series.base.clone(),
                delta,
                filters: Some(series.filters.clone()),
            };
            series
                .entries
                .iter()
                .map(move |(revision, entry)| (*revision, entry, entry.delta.clone().map(version)))
        })
    }
}

impl Model {
    fn latest(&mut self, key: &Key) -> Option<&mut Series> {
        self.objects.get_mut(&name_of(key))?.series.last_mut()
    }

    pub fn prior(&mut self, key: &Key, filters: &str) -> Prior {
        let series = self.latest(key).filter(|it| it.filters == filters).and_then(|it| {
            let (first, last) = (it.entries.first()?.1.time, it.entries.last()?.1.time);
            Some(OpenSeries {
                id: it.id?,
                base: it.base.clone(),
                entries: it.entries.len() as u32,
                first,
                last,
            })
        });
        let present = self.objects.get(&name_of(key)).and_then(|it| it.present.clone());
        Prior { index: 0, present: present.map(|body| (body.clone(), body)), series }
    }

    pub fn add(
        &mut self,
        key: &Key,
        revision: u64,
        entry: Entry,
        body: Option<Vec<u8>>,
        filters: &str,
    ) {
        let object = self.objects.entry(name_of(key)).or_default();
        object.present = body;
        if let Placement::Begin(base) = &entry.placement {
            object.series.push(Series {
                id: None,
                base: base.clone(),
                filters: filters.into(),
                entries: Vec::new(),
            });
        }
        if let Some(series) = object.series.last_mut() {
            series.entries.push((revision, entry));
        }
    }

    pub fn lacks_id(&mut self, key: &Key) -> bool {
        self.latest(key).is_some_and(|it| it.id.is_none())
    }

    pub fn name_series(&mut self, key: &Key, id: u64) {
        self.latest(key).into_iter().for_each(|it| it.id = Some(id));
    }

    pub fn some_series(&self) -> Option<(Key, u64)> {
        self.objects.iter().find_map(|(name, it)| Some((key_of(name), it.series.last()?.id?)))
    }

    pub fn trim(&mut self, through: u64) {
        for object in self.objects.values_mut() {
            for series in &mut object.series {
                let last = series.entries.extract_if(.., |(_, it)| it.time <= through).last();
                self.horizon =
                    self.horizon.map(|horizon| horizon.max(last.map_or(0, |(_, it)| it.time)));
            }
            object.series.retain(|series| !series.entries.is_empty());
        }
    }

    pub fn forget(&mut self, member: &str) {
        self.objects
            .iter_mut()
            .filter(|(name, _)| name.0 == member)
            .for_each(|(_, it)| it.series.clear());
    }

    /// `old` is what the backend has read.
    pub fn rewrite(
        &mut self,
        old: &history::Series,
        new: &history::Series,
        filters: &str,
    ) -> Result<()> {
        let is_it = |it: &&mut Series| {
            let deltas =
                it.entries.iter().map(|(revision, entry)| (*revision, entry.delta.clone()));
            it.base == old.base && it.filters != filters && deltas.eq(old.deltas.iter().cloned())
        };
        let series = self
            .objects
            .get_mut(&name_of(&old.key))
            .and_then(|it| it.series.iter_mut().find(is_it));
        let series = series
            .with_context(|| format!("`read-series` gave {old:?}, which is not in that part"))?;
        (series.base, series.filters) = (new.base.clone(), filters.into());
        series
            .entries
            .iter_mut()
            .zip(&new.deltas)
            .for_each(|((_, entry), (_, delta))| entry.delta.clone_from(delta));
        Ok(())
    }

    pub fn check_filters(&self, filters: &str) -> Result<()> {
        let missed = self
            .objects
            .iter()
            .find(|(_, it)| it.series.iter().any(|series| series.filters != filters));
        ensure!(
            missed.is_none(),
            "`read-series` has missed a series of {:?}",
            missed.map(|(name, _)| name)
        );
        Ok(())
    }

    pub fn earliest(&self) -> Option<u64> {
        self.objects.values().flat_map(ObjectHistory::entries).map(|(_, entry, _)| entry.time).min()
    }

    pub fn past(&self, time: u64) -> Vec<PastObject> {
        let first = |(name, object): (&Name, &ObjectHistory)| {
            let (revision, _, version) =
                object.entries().find(|(_, entry, _)| entry.time > time)?;
            Some(PastObject { key: key_of(name), revision, version })
        };
        self.objects.iter().filter_map(first).collect()
    }

    /// The latest first.
    pub fn changes(&self, is_status: bool) -> Vec<Change> {
        let mut all = Vec::new();
        for (name, object) in &self.objects {
            let present = object.present.clone().map(|base| Version {
                base,
                delta: Vec::new(),
                filters: None,
            });
            let afters = object.entries().skip(1).map(|(.., version)| version).chain([present]);
            for ((revision, entry, before), after) in object.entries().zip(afters) {
                let place = Place { time: entry.time, revision };
                let change =
                    Change { key: key_of(name), place, note: entry.note.clone(), before, after };
                all.extend((entry.is_status == is_status).then_some(change));
            }
        }
        all.sort_by_key(|it| std::cmp::Reverse((it.place.time, it.place.revision)));
        all
    }
}
