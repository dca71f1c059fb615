//! Splits a query into what a backend is asked and what is the host's from the start.

use std::collections::BTreeSet;

use moorline_query::{Condition, Key, Path, Sort, SortKey, TermTest};
use moorline_sandbox::wit::store::{self, Undone};

use super::Query;

pub struct Request {
    pub search: store::Search,
    /// The first stage that the backend is not asked for.
    pub withheld: Undone,
    /// Whether the query's order is other than key order.
    pub sorted: bool,
}

impl Request {
    pub fn of(query: &Query, indexed: &[Path]) -> Self {
        let mut conditions: Vec<_> =
            query.filter.conditions.iter().filter_map(|own| condition(own, indexed)).collect();
        let sorted = !is_key_order(&query.order);
        let order = if sorted { query.order.iter().map(sort).collect() } else { Some(Vec::new()) };
        let withheld = match &order {
            _ if conditions.len() < query.filter.conditions.len() => Undone::Filter,
            // Past objects are merged in by key.
            Some(_) if query.past.is_none() => Undone::Nothing,
            _ => Undone::Order,
        };
        let inexact = query.filter.conditions.iter().filter(|own| own.term_test(indexed).is_none());
        conditions.extend(inexact.filter_map(Condition::wider_term_test).map(term));
        let whole = withheld == Undone::Nothing;
        let scopes = query.filter.scopes.iter().map(|scope| store::Scope {
            members: listed(&scope.members),
            namespaces: listed(&scope.namespaces),
        });
        let after = query.after.as_ref().filter(|_| whole || !sorted);
        let search = store::Search {
            resource_type: (&query.resource).into(),
            revision: query.revision,
            scopes: scopes.collect(),
            conditions,
            order: order.filter(|_| whole).unwrap_or_default(),
            after: after.map(|rank| store::Position {
                key: to_key(rank.key()),
                created: rank.created(),
                revision: rank.revision(),
            }),
            offset: if whole { query.offset } else { 0 },
        };
        Self { search, withheld, sorted }
    }
}

fn condition(condition: &Condition, indexed: &[Path]) -> Option<store::Condition> {
    Some(match condition {
        Condition::NameIn(names) => store::Condition::NameIn(names.iter().cloned().collect()),
        Condition::NameContains(part) => store::Condition::NameContains(part.clone()),
        Condition::CreatedSince(time) => store::Condition::CreatedSince(*time),
        Condition::CreatedBefore(time) => store::Condition::CreatedBefore(*time),
        other => term(other.term_test(indexed)?),
    })
}

fn term(TermTest { name, values, negated }: TermTest) -> store::Condition {
    store::Condition::Term(store::TermTest { name, values, negated })
}

fn sort(sort: &Sort) -> Option<store::Sort> {
    let key = match sort.key {
        SortKey::Member => store::SortKey::Member,
        SortKey::Namespace => store::SortKey::Namespace,
        SortKey::Name => store::SortKey::Name,
        SortKey::Created => store::SortKey::Created,
        SortKey::Revision => store::SortKey::Revision,
        SortKey::Field(_) => return None,
    };
    Some(store::Sort { key, descending: sort.descending })
}

fn is_key_order(order: &[Sort]) -> bool {
    let key_order = [SortKey::Member, SortKey::Namespace, SortKey::Name];
    order.iter().zip(key_order).all(|(sort, key)| sort.key == key && !sort.descending)
}

pub fn listed(names: &Option<BTreeSet<String>>) -> Option<Vec<String>> {
    names.as_ref().map(|names| names.iter().cloned().collect())
}

pub fn to_key(key: &Key) -> store::Key {
    let Key { member, namespace, name } = key.clone();
    store::Key { member, namespace, name }
}

pub fn from_key(store::Key { member, namespace, name }: store::Key) -> Key {
    Key { member, namespace, name }
}

#[cfg(test)]
mod tests {
    use moorline_query::{Filter, Rank, parse_field_selector, parse_order};

    use super::*;
    use moorline_core::resource::ResourceType;

    #[test]
    fn a_backend_is_asked_for_a_stage_only_if_it_can_do_all_earlier_ones() {
        for (selector, order, withheld, levels, after) in [
            ("spec.nodeName=a", "name desc", Undone::Nothing, 1, true),
            ("spec.nodeName=a", "cluster,namespace", Undone::Nothing, 0, true),
            ("spec.nodeName=a", "name,spec.priority", Undone::Order, 0, false),
            ("spec.other=a", "name", Undone::Filter, 0, false),
            ("spec.other=a", "cluster", Undone::Filter, 0, true),
        ] {
            let key = Key { member: "m".into(), namespace: "n".into(), name: "a".into() };
            let query = Query {
                order: parse_order(order).unwrap(),
                after: Some(Rank::of(&[], &key, 1, b"")),
                offset: 5,
                ..Query::new(
                    ResourceType::new("", "v1", "pods"),
                    Filter {
                        conditions: parse_field_selector(selector).unwrap(),
                        ..Filter::everything()
                    },
                )
            };
            let request = Request::of(&query, &["spec.nodeName".parse().unwrap()]);
            let asked = (
                request.withheld,
                request.search.order.len(),
                request.search.after.is_some(),
                request.search.offset > 0,
            );
            assert_eq!(
                asked,
                (withheld, levels, after, withheld == Undone::Nothing),
                "{selector} by {order}"
            );
        }
    }
}
