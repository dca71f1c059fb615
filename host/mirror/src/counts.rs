//! The counts that the config file names, as Prometheus gauges.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use moorline_core::metrics::{Labels, label};
use moorline_core::resource::ResourceInfo;
use moorline_hub::member_state::{Fleet, Missing};
use moorline_query::{Filter, Grouping, Options, Scope, limits};
use moorline_rules::quantity::ONE;
use moorline_store::plugins::names_kind;
use moorline_store::storage::{Counts, Group, Query, Storage};
use serde::Deserialize;

const DEFAULT_MAX_SERIES: usize = 200;
/// The labels of the series that stands for all groups past the limit.
const OTHERS: &str = "(other)";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    name: String,
    kind: String,
    #[serde(default)]
    by: Vec<String>,
    sum: Option<String>,
    label_selector: Option<String>,
    field_selector: Option<String>,
    image: Option<String>,
    max_series: Option<usize>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct NamedCount {
    pub name: String,
    kind: String,
    filter: Filter,
    grouping: Grouping,
    /// For each key of the grouping.
    labels: Vec<&'static str>,
    max_series: usize,
}

impl TryFrom<Written> for NamedCount {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let title = format!("the count `{}`", written.name);
        Self::new(written).map_err(|error| format!("cannot use {title}: {error}"))
    }
}

impl NamedCount {
    fn new(
        Written { name, kind, by, sum, label_selector, field_selector, image, max_series }: Written,
    ) -> Result<Self> {
        ensure!(
            !name.is_empty() && name == word_of(&name),
            "its name may have only lower-case letters, digits and _"
        );
        let max_series = max_series.unwrap_or(DEFAULT_MAX_SERIES);
        ensure!(
            (2..=limits::GROUPS).contains(&max_series),
            "`maxSeries` must be from 2 to {}",
            limits::GROUPS
        );
        let selectors = [
            ("labelSelector", label_selector),
            ("fieldSelector", field_selector),
            ("image", image),
        ];
        let selectors = Vec::from_iter(
            selectors.into_iter().filter_map(|(name, text)| Some((name.into(), text?))),
        );
        let grouping = Grouping::parse(&by.join(","), &sum.unwrap_or_default())?;
        ensure!(grouping.sums.len() < 2, "`sum` takes one path; make a count for each");
        // The config file is read once.
        let labels = Vec::from_iter(grouping.keys.iter().map(|(key, _)| &*word_of(key).leak()));
        ensure!(
            BTreeSet::from_iter(&labels).len() == labels.len(),
            "two entries of `by` give the same label; drop one"
        );
        Ok(Self {
            name,
            kind,
            filter: Options::parse(&selectors)?.filter,
            grouping,
            labels,
            max_series,
        })
    }

    pub fn check_names(all: &[Self]) -> Result<()> {
        let mut seen = BTreeSet::new();
        let twice = all.iter().find(|count| !seen.insert(&count.name));
        twice.map_or(Ok(()), |count| {
            Err(anyhow!("there are two counts named `{}`; rename one", count.name))
        })
    }

    pub async fn series(&self, storage: &Storage, fleet: &Fleet) -> Result<Vec<(Labels, f64)>> {
        let mut counts = Counts::default();
        for (info, members) in self.types(fleet)? {
            if let Err(Missing::NotReady(why)) =
                fleet.coverage(&info.id, |name| members.contains(name))
            {
                return Err(anyhow!(why));
            }
            let mut filter = self.filter.clone();
            filter.restrict(&[Scope { members: Some(members), namespaces: None }]);
            let query = Query::new(info.id.clone(), filter.for_kind(&info.id.group, &info.kind));
            storage.count_groups(query, &self.grouping, &mut counts).await?;
        }
        let amount =
            |group: &Group| group.sums.first().copied().unwrap_or(i128::from(group.count) * ONE);
        let mut groups = Vec::from_iter(
            counts.groups.iter().map(|(values, group)| (values.clone(), amount(group))),
        );
        groups.sort_by_key(|(_, amount)| Reverse(*amount));
        if groups.len() > self.max_series {
            let rest = groups.split_off(self.max_series - 1).into_iter().map(|(_, amount)| amount);
            groups.push((
                vec![Some(OTHERS.into()); self.labels.len()],
                rest.fold(0, i128::saturating_add),
            ));
        } else if groups.is_empty() && self.labels.is_empty() {
            groups.push((Vec::new(), 0));
        }
        // An empty value and a missing one, or two with odd characters, can give the same labels.
        let mut series = BTreeMap::<Labels, f64>::new();
        for (values, amount) in groups {
            let labels = self
                .labels
                .iter()
                .zip(values)
                .flat_map(|(name, it)| label(name, &it.unwrap_or_default()));
            *series.entry(labels.collect()).or_default() += amount as f64 / ONE as f64;
        }
        Ok(series.into_iter().collect())
    }

    /// Each with its members, so that a member which serves several versions is counted once.
    fn types(&self, fleet: &Fleet) -> Result<Vec<(ResourceInfo, BTreeSet<String>)>> {
        let mut types = BTreeMap::new();
        for (name, member) in fleet.members().iter() {
            let mut taken = BTreeSet::new();
            let named = member.streams.values().filter(|it| names_kind(&self.kind, &it.info));
            for stream in named.filter(|it| taken.insert(it.info.id.qualified_name())) {
                let new = || (ResourceInfo::clone(&stream.info), BTreeSet::new());
                types.entry(stream.info.id.clone()).or_insert_with(new).1.insert(name.clone());
            }
        }
        let types = Some(Vec::from_iter(types.into_values())).filter(|it| !it.is_empty());
        types.with_context(|| format!("`{}` names no type that is mirrored", self.kind))
    }
}

/// As Prometheus takes it for a name: `status.phase` gives `status_phase`.
fn word_of(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let word = Vec::from_iter(words).join("_").to_ascii_lowercase();
    if word.starts_with(|it: char| it.is_ascii_alphabetic()) { word } else { format!("_{word}") }
}
