//! Counts objects in groups: in the backend's indexes where they have all that is asked, and otherwise by reading them.

use std::collections::BTreeMap;

use moorline_query::{GroupKey, Grouping, TermTest, limits};
use moorline_rules::quantity;
use moorline_sandbox::wit::grouping::{self, Request};
use moorline_sdk::json::Json;

use super::query::Query;
use super::request::listed;
use super::{Storage, StorageError, explain};

/// Of the values of all groups together.
const MAX_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CountError {
    #[error(
        "the count has more than {} groups, or very long values; group by fewer fields, or narrow it",
        limits::GROUPS
    )]
    TooManyGroups,
    #[error(transparent)]
    Storage(#[from] StorageError),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub count: u64,
    /// In billionths, one for each path.
    pub sums: Vec<i128>,
}

#[derive(Debug, Default)]
pub struct Counts {
    /// By the value of each key.
    pub groups: BTreeMap<Vec<Option<String>>, Group>,
    /// An object that is in several groups counts once.
    pub total: u64,
    /// How many values to be summed were no quantities.
    pub unsummed: u64,
    bytes: usize,
}

impl Counts {
    fn add(
        &mut self,
        values: Vec<Option<String>>,
        count: u64,
        sums: &[i128],
    ) -> Result<(), CountError> {
        let group = self.groups.entry(values).or_insert_with_key(|values| {
            self.bytes += values.iter().flatten().map(String::len).sum::<usize>();
            Group { count: 0, sums: vec![0; sums.len()] }
        });
        group.count += count;
        group.sums.iter_mut().zip(sums).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
        let is_within_limits = self.groups.len() <= limits::GROUPS && self.bytes <= MAX_BYTES;
        is_within_limits.then_some(()).ok_or(CountError::TooManyGroups)
    }
}

impl Storage {
    /// Adds the objects that pass the query's filter to `counts`.
    pub async fn count_groups(
        &self,
        mut query: Query,
        by: &Grouping,
        counts: &mut Counts,
    ) -> Result<(), CountError> {
        query.revision = Some(match query.revision {
            Some(revision) => revision,
            None => self.latest().await?,
        });
        if let Some(groups) = self.groups_from_index(&query, by).await? {
            counts.total += groups.iter().map(|(_, count)| count).sum::<u64>();
            return groups
                .into_iter()
                .try_for_each(|(values, count)| counts.add(values, count, &[]));
        }
        let mut results = self.search(query).await?;
        while let Some(found) = results.next().await? {
            let amounts = by.sums.iter().flat_map(|path| path.texts(Json::new(&found.json)));
            counts.unsummed += amounts.filter(|it| quantity::parse(it).is_none()).count() as u64;
            counts.total += 1;
            for (values, amounts) in
                by.groups_of(&found.key, &found.json).ok_or(CountError::TooManyGroups)?
            {
                let sums = amounts.iter().map(|amounts| {
                    amounts
                        .values()
                        .filter_map(|it| quantity::parse(it))
                        .fold(0, i128::saturating_add)
                });
                counts.add(values, 1, &Vec::from_iter(sums))?;
            }
        }
        Ok(())
    }

    /// None if the indexes cannot tell.
    async fn groups_from_index(
        &self,
        query: &Query,
        by: &Grouping,
    ) -> Result<Option<Vec<(Vec<Option<String>>, u64)>>, CountError> {
        let Some(request) = self.request_for(query, by) else { return Ok(None) };
        let backend = self.backend();
        let count = async |request| match backend.count_groups(request).await {
            Ok(Some(groups)) if groups.len() > limits::GROUPS => Err(CountError::TooManyGroups),
            groups => groups.map_err(|error| explain(&backend, error).into()),
        };
        let with_values = async {
            if request.by_term.is_some() {
                count(request.clone()).await
            } else {
                Ok(Some(Vec::new()))
            }
        };
        let without = count(Request { by_term: None, ..request.clone() });
        let (Some(with_values), Some(all)) = tokio::try_join!(with_values, without)? else {
            return Ok(None);
        };
        if !with_values.iter().all(|group| TermTest::is_exact_value(&group.value)) {
            return Ok(None);
        }
        let values = |member: &String, namespace: &String, value: Option<&String>| {
            let value_of = |(_, key): &(_, GroupKey)| match key {
                GroupKey::Member => Some(member.clone()),
                GroupKey::Namespace => Some(namespace.clone()),
                _ => value.cloned(),
            };
            Vec::from_iter(by.keys.iter().map(value_of))
        };
        let mut lacking: BTreeMap<_, _> =
            all.iter().map(|it| ((&it.member, &it.namespace), it.count)).collect();
        let mut groups = Vec::new();
        for grouping::Group { member, namespace, value, count } in &with_values {
            lacking
                .entry((member, namespace))
                .and_modify(|left| *left = left.saturating_sub(*count));
            groups.push((values(member, namespace, Some(value)), *count));
        }
        let lacking = lacking.into_iter().filter(|(_, count)| *count > 0);
        groups.extend(
            lacking.map(|((member, namespace), count)| (values(member, namespace, None), count)),
        );
        Ok(Some(groups))
    }

    fn request_for(&self, query: &Query, by: &Grouping) -> Option<Request> {
        let indexed = self.indexed_fields();
        let keys = Vec::from_iter(by.keys.iter().map(|(_, key)| key));
        let mut others =
            keys.iter().filter(|key| !matches!(key, GroupKey::Member | GroupKey::Namespace));
        let by_term = match others.next() {
            Some(key) => Some(key.term(indexed)?),
            None => None,
        };
        if others.next().is_some() || !by.sums.is_empty() || query.past.is_some() {
            return None;
        }
        let tests = query.filter.conditions.iter().map(|condition| {
            let TermTest { name, values, negated } = condition.term_test(indexed)?;
            Some(grouping::TermTest { name, values, negated })
        });
        let scopes = query.filter.scopes.iter();
        let scopes = scopes.map(|it| grouping::Scope {
            members: listed(&it.members),
            namespaces: listed(&it.namespaces),
        });
        Some(Request {
            resource_type: (&query.resource).into(),
            revision: query.revision?,
            scopes: scopes.collect(),
            tests: tests.collect::<Option<_>>()?,
            by_member: keys.contains(&&GroupKey::Member),
            by_namespace: keys.contains(&&GroupKey::Namespace),
            by_term,
            most: limits::GROUPS as u32 + 1,
        })
    }
}
