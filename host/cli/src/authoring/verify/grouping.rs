//! Checks `wit/grouping.wit` against the rows that the earlier cases have left.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use moorline_core::object::body;
use moorline_sandbox::Backend;
use moorline_sandbox::wit::grouping::{Request, ResourceType, Scope, TermTest};
use moorline_sandbox::wit::store::{self, Budget};

use super::generate;
use super::suite::everything;

const TERM: &str = "label:app";

/// False if it leaves all counts to the host.
pub async fn check(backend: &Backend) -> Result<bool> {
    let [of, ..] = generate::types();
    let (revision, rows) = rows_of(backend, &of).await?;
    let mut has_counted = false;
    for choice in 0..16 {
        let [by_member, by_namespace, by_term, lacks_term] =
            [1, 2, 4, 8].map(|bit| choice & bit != 0);
        let request = Request {
            resource_type: ResourceType {
                group: of.group.clone(),
                version: of.version.clone(),
                plural: of.plural.clone(),
            },
            revision,
            scopes: vec![Scope { members: None, namespaces: None }],
            tests: Vec::from_iter(lacks_term.then(|| TermTest {
                name: TERM.into(),
                values: None,
                negated: true,
            })),
            by_member,
            by_namespace,
            by_term: by_term.then(|| TERM.into()),
            most: 4096,
        };
        let mut want = BTreeMap::new();
        for (key, value) in
            rows.iter().filter(|(_, it)| !(lacks_term && it.is_some() || by_term && it.is_none()))
        {
            let parts = [
                (by_member, &*key.member),
                (by_namespace, &key.namespace),
                (by_term, value.as_deref().unwrap_or("")),
            ];
            *want
                .entry(
                    parts
                        .map(|(is_key, text)| if is_key { text.to_owned() } else { String::new() }),
                )
                .or_insert(0) += 1;
        }
        let Some(groups) = backend.count_groups(request.clone()).await? else { continue };
        let got = BTreeMap::from_iter(
            groups.into_iter().map(|it| ([it.member, it.namespace, it.value], it.count)),
        );
        ensure!(got == want, "{request:?} gave {got:?}, but should be {want:?}");
        has_counted = true;
    }
    Ok(has_counted)
}

/// The head, and each object's key and value of the term.
async fn rows_of(
    backend: &Backend,
    of: &store::ResourceType,
) -> Result<(u64, Vec<(store::Key, Option<String>)>)> {
    let mut rows = Vec::new();
    let mut cursor = None;
    loop {
        let page = backend
            .query(everything(of, None).into(), cursor, Budget { items: 1000, bytes: 1 << 20 })
            .await?;
        for row in page.rows {
            let terms = moorline_query::terms(&body::unpack(&row.body)?, &[]);
            rows.push((
                row.key,
                terms.into_iter().find(|(name, _)| name == TERM).map(|(_, value)| value),
            ));
        }
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok((page.revision, rows));
        }
    }
}
