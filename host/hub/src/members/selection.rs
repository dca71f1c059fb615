//! Which of a member's resources are mirrored, and which part of each: the meaning of `--sync` and `syncResources`.

mod entry;
mod names;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use moorline_client::listwatch::Part;
use moorline_core::resource::{ResourceInfo, ResourceType, is_built_in_group};
use moorline_core::text;

pub use self::entry::{LabelSelector, Narrowing, SyncResources};

/// Sensitive, or changing all the time with little to search for.
const LEFT_OUT_BY_DEFAULT: [&str; 4] =
    ["secrets", "events", "events.events.k8s.io", "leases.coordination.k8s.io"];

/// Each kind costs a watch in each namespace. Past this, all Events are mirrored instead.
const MAX_EVENT_WATCHES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// The first rule that takes a type decides which part of it.
    rules: Vec<Rule>,
    narrowing: Narrowing,
    /// Why this may be less than the operator means, so that no stored type is to be removed for it.
    pub keep_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Default,
    Name(String),
    Entry(SyncResources),
    CustomResources,
}

#[derive(Debug, Default)]
pub struct Choice<'a> {
    pub resources: BTreeMap<&'a ResourceType, (&'a ResourceInfo, Vec<Part>)>,
    /// Each name that leads to nothing, with a message.
    pub unmet: Vec<(String, String)>,
    /// What those names may be typos for.
    pub meant: Vec<&'a ResourceInfo>,
}

impl Selection {
    /// Each of `lists` is names with commas between. With none, it is the default.
    pub fn parse(lists: &[String]) -> Result<Self> {
        let names = lists
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty());
        let mut rules =
            names.map(|name| names::check(name).map(Rule::Name)).collect::<Result<Vec<_>>>()?;
        ensure!(
            lists.is_empty() || !rules.is_empty(),
            "--sync names nothing; list resources, or leave it out for the default"
        );
        rules.extend(lists.is_empty().then_some(Rule::Default));
        Ok(Self { rules, narrowing: Narrowing::default(), keep_reason: None })
    }

    pub fn of_entries(entries: Vec<SyncResources>, all_custom_resources: bool) -> Result<Self> {
        for entry in &entries {
            entry.check().with_context(|| {
                format!("in the `syncResources` of group `{}`", text::printable(&entry.group))
            })?;
        }
        let rules = entries
            .into_iter()
            .map(Rule::Entry)
            .chain(all_custom_resources.then_some(Rule::CustomResources));
        Ok(Self { rules: rules.collect(), narrowing: Narrowing::default(), keep_reason: None })
    }

    /// For every rule that does not narrow itself.
    pub fn narrowed(self, narrowing: Narrowing) -> Result<Self> {
        narrowing.check().map(|()| Self { narrowing, ..self })
    }

    /// A namespace that the credential is likely to be good for, if it is not good for all.
    pub fn some_namespace(&self) -> Option<String> {
        let own = self.rules.iter().filter_map(|rule| {
            if let Rule::Entry(entry) = rule { entry.namespaces.as_ref() } else { None }
        });
        self.narrowing.namespaces.iter().chain(own).flatten().next().cloned()
    }

    pub fn choose<'a>(&self, served: &'a [ResourceInfo]) -> Choice<'a> {
        let mut choice = Choice::default();
        let mut with_events = BTreeSet::new();
        for rule in &self.rules {
            let all = |keep: fn(&&ResourceInfo) -> bool| {
                ("*".to_owned(), names::without_prereleases(served.iter().filter(keep).collect()))
            };
            let named: Vec<(String, Vec<&ResourceInfo>)> = match rule {
                Rule::Default => {
                    vec![all(|info| !LEFT_OUT_BY_DEFAULT.contains(&&*info.id.qualified_name()))]
                }
                Rule::CustomResources => vec![all(|info| !is_built_in_group(&info.id.group))],
                Rule::Name(name) => {
                    vec![(name.clone(), names::without_prereleases(names::find(name, served)))]
                }
                Rule::Entry(entry) => entry.find(served),
            };
            let entry = if let Rule::Entry(entry) = rule { Some(entry) } else { None };
            let narrowing = entry
                .map_or_else(|| self.narrowing.clone(), |entry| entry.narrowing(&self.narrowing));
            for (name, found) in named {
                choice.note_if_unmet(&name, &found, served);
                // A credential that is limited to namespaces cannot read cluster-scoped types, so those must be named.
                let is_wanted = |info: &&ResourceInfo| {
                    info.namespaced || narrowing.namespaces.is_none() || !name.starts_with('*')
                };
                for info in found.into_iter().filter(can_sync).filter(is_wanted) {
                    choice
                        .resources
                        .entry(&info.id)
                        .or_insert_with(|| (info, narrowing.parts(info.namespaced)));
                    with_events.extend(
                        entry.filter(|entry| entry.records_events_of(info)).map(|_| &info.kind),
                    );
                }
            }
        }
        let events = served
            .iter()
            .find(|info| info.id.qualified_name() == "events")
            .filter(|_| !with_events.is_empty());
        if let Some(events) = events {
            choice
                .resources
                .entry(&events.id)
                .or_insert_with(|| (events, self.event_parts(&with_events)));
        }
        choice
    }

    fn event_parts(&self, kinds: &BTreeSet<&String>) -> Vec<Part> {
        let places = Narrowing { label_selector: None, ..self.narrowing.clone() }.parts(true);
        if places.len() * kinds.len() > MAX_EVENT_WATCHES {
            return places;
        }
        let of_kinds = |place: Part| {
            kinds.iter().map(move |kind| Part {
                fields: format!("involvedObject.kind={kind}"),
                ..place.clone()
            })
        };
        places.into_iter().flat_map(of_kinds).collect()
    }
}

impl<'a> Choice<'a> {
    fn note_if_unmet(&mut self, name: &str, found: &[&ResourceInfo], served: &'a [ResourceInfo]) {
        let name = text::printable(name);
        if name == "*" || found.iter().any(can_sync) {
            return;
        }
        if !found.is_empty() {
            let message =
                format!("`{name}` cannot be listed and watched; remove it from what to sync");
            return self.unmet.push((name, message));
        }
        let nearest = names::nearest(&name, served).filter(|nearest| *nearest != name);
        self.meant.extend(nearest.iter().flat_map(|nearest| names::find(nearest, served)));
        let hint = nearest
            .map(|nearest| format!(" (did you mean `{}`?)", text::printable(&nearest)))
            .unwrap_or_default();
        let message =
            format!("it does not serve `{name}`{hint}; that will be synced if it appears");
        self.unmet.push((name, message));
    }
}

fn can_sync(info: &&ResourceInfo) -> bool {
    info.supports("list") && info.supports("watch")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(selection: &Selection) -> (String, Vec<String>) {
        let info = |group, version, plural, kind| {
            ResourceInfo::plain(ResourceType::new(group, version, plural), kind, kind != "Node")
        };
        let served = [
            ResourceInfo { short_names: vec!["po".into()], ..info("", "v1", "pods", "Pod") },
            info("", "v1", "events", "Event"),
            info("", "v1", "nodes", "Node"),
            info("apps", "v1", "deployments", "Deployment"),
            info("a.io", "v2", "pods", "Pod"),
            info("a.io", "v1", "pods", "Pod"),
            ResourceInfo {
                verbs: vec!["list".into()],
                ..info("metrics.k8s.io", "v1", "pods", "PodMetrics")
            },
        ];
        let choice = selection.choose(&served);
        let part = |part: &Part| {
            [part.namespace.as_deref().unwrap_or_default(), &part.labels, &part.fields].concat()
        };
        let chosen = choice.resources.iter().map(|(id, (_, parts))| {
            format!("{id}({})", parts.iter().map(part).collect::<Vec<_>>().join("|"))
                .replace("()", "")
        });
        (
            chosen.collect::<Vec<_>>().join(" "),
            choice.unmet.into_iter().map(|(_, message)| message).collect(),
        )
    }

    fn names(list: &str) -> Selection {
        Selection::parse(&list.split_whitespace().map(String::from).collect::<Vec<_>>()).unwrap()
    }

    fn entries(text: &str) -> Result<Selection> {
        Selection::of_entries(moorline_core::yaml::settings(text)?, false)
    }

    #[test]
    fn names_mean_what_they_do_to_kubectl() {
        for (list, chosen) in [
            ("", "nodes/v1 pods/v1 pods.a.io/v1 pods.a.io/v2 deployments.apps/v1"),
            ("*", "events/v1 nodes/v1 pods/v1 pods.a.io/v1 pods.a.io/v2 deployments.apps/v1"),
            ("pods,po,Pod,", "pods/v1"),
            ("events deployment", "events/v1 deployments.apps/v1"),
            ("*.a.io", "pods.a.io/v1 pods.a.io/v2"),
            ("pods.v2.a.io", "pods.a.io/v2"),
        ] {
            assert_eq!(choose(&names(list)), (chosen.to_owned(), Vec::new()), "{list}");
        }
    }

    #[test]
    fn a_name_that_leads_to_nothing_says_why_and_spoils_no_other() {
        let (chosen, unmet) = choose(&names("pods,deploymnets.apps,pods.metrics.k8s.io"));
        assert_eq!(chosen, "pods/v1");
        assert!(
            unmet[0].contains("did you mean `deployments.apps`")
                && unmet[1].contains("cannot be listed and watched"),
            "{unmet:?}"
        );
        for wrong in [",", "apps/v1/deployments", "po*", "pods..v1"] {
            assert!(Selection::parse(&[wrong.into()]).is_err(), "{wrong}");
        }
    }

    #[test]
    fn entries_mean_what_they_do_to_clusterpedia() {
        for (text, chosen) in [
            ("[]", ""),
            ("[{group: '', resources: [Pod, nodes, po]}]", "nodes/v1 pods/v1"),
            ("[{group: apps, resources: ['*'], versions: [v1beta1]}]", "deployments.apps/v1"),
            ("[{group: a.io, resources: [pods], versions: [v1, v3]}]", "pods.a.io/v1"),
            ("[{group: a.io, resources: [pods], versions: ['*']}]", "pods.a.io/v1 pods.a.io/v2"),
            (
                "[{group: '*', resources: ['*']}]",
                "events/v1 nodes/v1 pods/v1 pods.a.io/v1 pods.a.io/v2 deployments.apps/v1",
            ),
            (
                "[{group: apps, resources: ['*'], eventsInvolvedResources: ['*']}]",
                "events/v1(involvedObject.kind=Deployment) deployments.apps/v1",
            ),
            (
                "[{group: '', resources: [pods], namespaces: [b, a, b]}, {group: '', resources: ['*']}]",
                "events/v1 nodes/v1 pods/v1(a|b)",
            ),
            ("[{group: '', resources: ['*'], namespaces: [a]}]", "events/v1(a) pods/v1(a)"),
            (
                "[{group: '', resources: [nodes], namespaces: [a], labelSelector: {matchLabels: {x: z}}}]",
                "nodes/v1(x=z)",
            ),
        ] {
            assert_eq!(choose(&entries(text).unwrap()).0, chosen, "{text}");
        }
        assert_eq!(
            choose(&Selection::of_entries(Vec::new(), true).unwrap()).0,
            "pods.a.io/v1 pods.a.io/v2"
        );
    }

    #[test]
    fn a_built_in_kind_with_a_stable_version_is_mirrored_at_a_beta_one_only_if_that_is_named() {
        let served =
            [("v1", "Job"), ("v1beta1", "Job"), ("v1beta1", "Task")].map(|(version, kind)| {
                let plural = kind.to_lowercase() + "s";
                ResourceInfo::plain(ResourceType::new("batch", version, &plural), kind, true)
            });
        let entry =
            |more| entries(&format!("[{{group: batch, resources: [jobs], {more}}}]")).unwrap();
        for (selection, want) in [
            (names(""), "jobs.batch/v1 tasks.batch/v1beta1"),
            (names("*.batch"), "jobs.batch/v1 tasks.batch/v1beta1"),
            (names("jobs"), "jobs.batch/v1"),
            (names("jobs.v1beta1.batch"), "jobs.batch/v1beta1"),
            (entry(""), "jobs.batch/v1"),
            (entry("versions: [v1beta1]"), "jobs.batch/v1beta1"),
            (entry("versions: ['*']"), "jobs.batch/v1 jobs.batch/v1beta1"),
            (entry("versions: [v2alpha1]"), "jobs.batch/v1"),
        ] {
            let chosen = selection.choose(&served).resources;
            let mut chosen: Vec<_> = chosen.keys().map(ToString::to_string).collect();
            chosen.sort();
            assert_eq!(chosen.join(" "), want);
        }
    }

    #[test]
    fn a_faulty_entry_is_refused_by_name() {
        for (entry, named) in [
            ("resources: []", "`resources`"),
            ("resources: [pods], namespaces: []", "`namespaces`"),
            ("resources: [pods], namespaces: [a/b]", "a/b"),
            ("resources: [pods], labelSelector: {matchLabels: {a: 'b,c'}}", "labelSelector"),
            (
                "resources: [pods], labelSelector: {matchExpressions: [{key: a, operator: In}]}",
                "`values`",
            ),
        ] {
            let error = format!("{:#}", entries(&format!("[{{group: '', {entry}}}]")).unwrap_err());
            assert!(error.contains(named), "{entry}: {error}");
        }
    }
}
