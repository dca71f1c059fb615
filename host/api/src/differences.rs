//! `GET /differences`: how the objects of one name differ between members, or with `at` from what they were then.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;

use bytes::Bytes;
use moorline_core::object::is_redacted;
use moorline_core::text::some_of;
use moorline_query::{Condition, Difference, Key, Matcher, Scope, Sort, SortKey, differences};
use moorline_sdk::json::Json;
use moorline_store::storage::{Found, Query, Results};
use serde_json::{Value, json};

use crate::access::Verb;
use crate::call::Call;
use crate::error::ApiError;
use crate::plan::Part;
use crate::reply::Response;
use crate::selection::{MAX_PAGE_BYTES, Selection};
use crate::{collection, fields};

/// Past this many ways in which members have an object, the rest are only named.
const MAX_VARIANTS: usize = 20;
/// How many members a warning names.
const MAX_NAMED: usize = 5;
/// What members make by themselves, and never alike.
const GENERATED: [&str; 4] =
    ["events", "events.events.k8s.io", "endpoints", "leases.coordination.k8s.io"];
/// The ends of paths at which members' copies always differ.
const OWN_FIELDS: [&str; 18] = [
    "metadata.uid",
    "metadata.creationTimestamp",
    "metadata.generation",
    "['shadow.clusterpedia.io/cluster-name']",
    "['deployment.kubernetes.io/revision']",
    "['kubectl.kubernetes.io/last-applied-configuration']",
    "['moorline.io/revision']",
    "['moorline.io/digest']",
    "].uid",
    "spec.clusterIP",
    "spec.clusterIPs",
    "spec.clusterIPs[0]",
    "spec.clusterIPs[1]",
    "spec.healthCheckNodePort",
    ".controller-uid",
    "['batch.kubernetes.io/controller-uid']",
    "].nodePort",
    "spec.volumeName",
];

/// The items of one answer.
struct Page {
    items: Vec<Value>,
    to_skip: usize,
    limit: usize,
    bytes: usize,
    alike: u64,
    has_more: bool,
    with_status: bool,
    /// Leave out what has a controller, since that is compared.
    skips_dependents: bool,
    has_redacted: bool,
}

/// The members that have an object alike.
struct Variant {
    json: Bytes,
    members: Vec<String>,
}

pub async fn answer(call: &Call) -> Result<Response, ApiError> {
    let mut selection = Selection::of(call, &["status", "offset"]).await?;
    selection.leave_out(&GENERATED);
    let mut page = Page {
        items: Vec::new(),
        to_skip: selection.offset()?,
        limit: selection.limit,
        bytes: 0,
        alike: 0,
        has_more: false,
        with_status: selection.is_on("status"),
        skips_dependents: selection.is_of_all_types,
        has_redacted: false,
    };
    selection.warnings.extend(collection::warnings(
        call,
        &selection.parts,
        &selection.options.filter,
    )?);
    if let Some(at) = selection.options.at {
        selection.go_back(call, at).await?;
    }
    let storage = &call.state.storage;
    let revision = Some(storage.latest().await?);
    let mut warnings = Vec::new();
    for part in &selection.parts {
        // An object is compared if any of its copies matches, so the others must be read too.
        let mut query = part.query(revision);
        query
            .filter
            .conditions
            .retain(|it| matches!(it, Condition::NameIn(_) | Condition::NameContains(_)));
        if page.has_more {
            break;
        } else if part.past.is_some() {
            let now = storage.search(Query { past: None, ..query.clone() }).await?;
            page.compare_times(part, storage.search(query).await?, now).await?;
        } else {
            let order =
                [SortKey::Namespace, SortKey::Name].map(|key| Sort { key, descending: false });
            let known = members_known(call, &selection, part, &mut warnings);
            let results = storage.search(Query { order: order.into(), ..query }).await?;
            page.compare_members(part, &known, results).await?;
        }
    }
    selection.warnings.append(&mut warnings);
    let names = Vec::from_iter(selection.parts.iter().map(|part| part.info.id.qualified_name()));
    for name in names.iter().filter(|name| names.iter().filter(|other| other == name).count() > 1) {
        selection
            .warnings
            .push(format!("members that have {name} at different versions are not compared"));
    }
    if page.has_redacted {
        selection.warnings.push("values that are redacted are not compared".into());
    }
    Ok(selection.answer(json!({"items": page.items, "alike": page.alike, "more": page.has_more})))
}

/// The scopes that are asked about and granted, in which an object that storage lacks is known to be missing: the type has
/// been listed there, or is not served at all.
fn members_known(
    call: &Call,
    selection: &Selection,
    part: &Part,
    warnings: &mut Vec<String>,
) -> Vec<Scope> {
    let id = &part.info.id;
    let mut asked = selection.options.filter.clone();
    asked.restrict(&call.grants.scopes(Verb::List, &id.group, &id.plural));
    let (mut known, mut unmirrored) = (BTreeSet::new(), Vec::new());
    let fleet = call.state.fleet.members();
    for (name, member) in fleet.iter().filter(|(name, _)| asked.admits_member(name)) {
        let has_type =
            member.streams.keys().any(|it| it.group == id.group && it.plural == id.plural);
        let is_unserved = member.catalog.as_ref().is_some_and(|catalog| {
            catalog.by_resource(&id.group, &id.plural).is_none()
                && !catalog.failed.contains_key(&*id.group)
        });
        let is_listed =
            member.streams.get(id).is_some_and(|it| it.listed) && part.filter.admits_member(name);
        if is_listed || (!has_type && is_unserved) {
            known.insert(name.clone());
        } else if !has_type && member.discovered {
            unmirrored.push(name);
        }
    }
    if !unmirrored.is_empty() {
        let members = some_of(unmirrored.iter(), MAX_NAMED);
        warnings.push(format!(
            "{} are not mirrored from {members}, so those are not compared",
            id.qualified_name()
        ));
    }
    asked.restrict(&[Scope { members: Some(known), namespaces: None }]);
    asked.scopes
}

impl Page {
    fn push(&mut self, item: Value) {
        if self.to_skip > 0 {
            self.to_skip -= 1;
        } else if self.items.len() == self.limit || self.bytes > MAX_PAGE_BYTES {
            self.has_more = true;
        } else {
            self.bytes += item.to_string().len();
            self.items.push(item);
        }
    }

    fn note_redacted(&mut self, found: &Found) {
        self.has_redacted |= is_redacted(&found.json);
    }

    async fn next(&self, results: &mut Results) -> Result<Option<Found>, ApiError> {
        let is_dependent = |found: &Found| {
            let mut owners = Json::new(&found.json)
                .at(&["metadata", "ownerReferences"])
                .into_iter()
                .flat_map(Json::elements);
            owners.any(|owner| owner.get("controller").is_some_and(|it| it.bytes() == b"true"))
        };
        loop {
            let found = results.next().await?;
            if !self.skips_dependents || !found.as_ref().is_some_and(is_dependent) {
                return Ok(found);
            }
        }
    }

    fn between<'a>(
        &self,
        one: &'a [u8],
        other: &'a [u8],
        left_out: &[&str],
    ) -> Vec<Difference<'a>> {
        let mut all = differences(one, other);
        all.retain(|it| {
            let path = it.path.to_string();
            (self.with_status || !it.is_status()) && !left_out.iter().any(|end| path.ends_with(end))
        });
        all
    }

    async fn compare_times(
        &mut self,
        part: &Part,
        mut then: Results,
        mut now: Results,
    ) -> Result<(), ApiError> {
        let matcher = Matcher::new(&part.filter);
        let (mut old, mut new) = (self.next(&mut then).await?, self.next(&mut now).await?);
        while !self.has_more {
            let order = match (&old, &new) {
                (Some(old), Some(new)) => old.key.cmp(&new.key),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let before = if order.is_le() {
                std::mem::replace(&mut old, self.next(&mut then).await?)
            } else {
                None
            };
            let after = if order.is_ge() {
                std::mem::replace(&mut new, self.next(&mut now).await?)
            } else {
                None
            };
            let Some(key) = before.as_ref().or(after.as_ref()).map(|it| &it.key) else { break };
            if !before.iter().chain(&after).any(|it| matcher.matches(&it.key, &it.json)) {
                continue;
            }
            after.iter().for_each(|it| self.note_redacted(it));
            let both = before.as_ref().zip(after.as_ref());
            let changed = both.map(|(before, after)| {
                self.between(&before.json, &after.json, &["metadata.generation"])
            });
            if changed.as_ref().is_some_and(Vec::is_empty) {
                self.alike += 1;
                continue;
            }
            let mut item = fields::item_of(&part.info, key);
            item["member"] = key.member.clone().into();
            item["action"] = fields::action(before.is_some(), after.is_some()).into();
            fields::add_to(&mut item, &changed.unwrap_or_default(), true);
            self.push(item);
        }
        Ok(())
    }

    /// `results` are by namespace and name.
    async fn compare_members(
        &mut self,
        part: &Part,
        known: &[Scope],
        mut results: Results,
    ) -> Result<(), ApiError> {
        let matcher = Matcher::new(&part.filter);
        let members: BTreeSet<_> =
            known.iter().flat_map(|it| it.members.iter().flatten()).collect();
        let mut next = self.next(&mut results).await?;
        while let Some(key) = next.as_ref().map(|it| it.key.clone()).filter(|_| !self.has_more) {
            let may_have = |member: &&String| {
                let key = Key { member: (*member).clone(), ..key.clone() };
                known.iter().any(|scope| scope.contains(&key))
            };
            let mut missing: BTreeSet<_> = members.iter().copied().filter(may_have).collect();
            let mut variants = Vec::<Variant>::new();
            let mut others = Vec::new();
            let mut is_asked = false;
            while let Some(found) =
                next.take_if(|it| (&it.key.namespace, &it.key.name) == (&key.namespace, &key.name))
            {
                missing.remove(&found.key.member);
                if matcher.matches(&found.key, &found.json) {
                    is_asked = true;
                    self.note_redacted(&found);
                }
                match variants
                    .iter()
                    .position(|it| self.between(&it.json, &found.json, &OWN_FIELDS).is_empty())
                {
                    Some(place) => variants[place].members.push(found.key.member),
                    None if variants.len() == MAX_VARIANTS => others.push(found.key.member),
                    None => {
                        variants.push(Variant { json: found.json, members: vec![found.key.member] })
                    }
                }
                next = self.next(&mut results).await?;
            }
            if !is_asked {
                continue;
            }
            if variants.len() == 1 && missing.is_empty() {
                self.alike += 1;
                continue;
            }
            variants.sort_by_key(|it| Reverse(it.members.len()));
            let describe = |variant: &Variant| {
                let mut described = json!({"members": variant.members});
                fields::add_to(
                    &mut described,
                    &self.between(&variants[0].json, &variant.json, &OWN_FIELDS),
                    true,
                );
                described
            };
            let mut item = fields::item_of(&part.info, &key);
            item["variants"] = variants.iter().map(describe).collect();
            (item["missingIn"], item["otherwiseIn"]) = (json!(missing), json!(others));
            self.push(item);
        }
        Ok(())
    }
}
