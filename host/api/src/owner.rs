//! Owner search: one indexed query per generation and type, each within the caller's grants.

use std::collections::BTreeSet;

use jiff::Timestamp;
use moorline_query::{Condition, Filter, OptionError, OwnerRoot, OwnerSearch, Scope};

use crate::access::Verb;
use crate::call::Call;
use crate::catalog::{self, Served};
use crate::error::ApiError;
use crate::events::text_at;
use crate::past;
use crate::plan::Part;

const MAX_PER_GENERATION: usize = 10_000;

/// The condition that the objects searched for meet. `asked` is the caller's own filter.
pub async fn condition(
    call: &Call,
    owner: &OwnerSearch,
    asked: &Filter,
    (revision, at): (u64, Option<Timestamp>),
    warnings: &mut Vec<String>,
) -> Result<Condition, ApiError> {
    let has_one_member =
        |scope: &&Scope| scope.members.as_ref().is_some_and(|members| members.len() == 1);
    let mut scope = asked.scopes.first().filter(has_one_member).cloned().ok_or_else(|| {
        ApiError::bad_request(
            "If searching by owner uid or name, then the cluster must be specified: name exactly one",
        )
    })?;
    // An owner is in its dependents' namespace, or in none.
    if let Some(namespaces) = &mut scope.namespaces {
        namespaces.insert(String::new());
    }
    let types = catalog::once_per_member(catalog::mirrored(call, &[Verb::List], |name| {
        asked.admits_member(name)
    }));
    let part = |Served { info, .. }| {
        let mut filter = Filter { scopes: vec![scope.clone()], conditions: Vec::new() };
        filter.restrict(&call.grants.scopes(Verb::List, &info.id.group, &info.id.plural));
        Part { info, filter, past: None }
    };
    let mut types: Vec<_> = types.into_iter().map(part).collect();
    if let Some(at) = at {
        let more = past::go_back(call, &mut types, at).await?;
        warnings.extend(Vec::from_iter(more.into_iter().filter(|it| !warnings.contains(it))));
    }
    let generation = Generation { call, revision };

    let mut uids = match &owner.root {
        OwnerRoot::Uid(uid) => BTreeSet::from([uid.clone()]),
        OwnerRoot::Name { name, resource } => {
            let is_named = |Part { info, .. }: &&Part| match resource {
                Some((group, plural)) => (group, plural) == (&info.id.group, &info.id.plural),
                // Events own nothing.
                None => !matches!(&*info.id.qualified_name(), "events" | "events.events.k8s.io"),
            };
            let named: Vec<_> = types.iter().filter(is_named).collect();
            generation.uids(&named, Condition::NameIn([name.clone()].into())).await?
        }
    };
    let types: Vec<_> = types.iter().collect();
    for _ in 0..owner.seniority {
        if !uids.is_empty() {
            uids = generation.uids(&types, Condition::OwnedBy(uids)).await?;
        }
    }
    Ok(Condition::OwnedBy(uids))
}

struct Generation<'a> {
    call: &'a Call,
    revision: u64,
}

impl Generation<'_> {
    async fn uids(
        &self,
        types: &[&Part],
        condition: Condition,
    ) -> Result<BTreeSet<String>, ApiError> {
        let mut uids = BTreeSet::new();
        for part in types {
            let mut query = part.query(Some(self.revision));
            query.filter.conditions.push(condition.clone());
            let mut results = self.call.state.storage.search(query).await?;
            while let Some(found) = results.next().await? {
                uids.extend(text_at(&found.json, &["metadata", "uid"]));
                if uids.len() > MAX_PER_GENERATION {
                    let problem = format!(
                        "one generation has more than {MAX_PER_GENERATION} owners; narrow it by namespace or ownerGR"
                    );
                    return Err(OptionError::new("owner search", problem).into());
                }
            }
        }
        Ok(uids)
    }
}
