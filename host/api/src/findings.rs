//! `GET /findings`: what the audits have found in the objects that the caller may list.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use moorline_core::resource::ResourceInfo;
use moorline_core::text::printable;
use moorline_hub::member_state::Missing;
use moorline_query::Key;
use moorline_store::findings::{AuditFindings, FindingList, ListedFinding, MAX_FINDINGS, Severity};

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::reply::{self, Response};

const PARAMETERS: [&str; 7] =
    ["member", "namespace", "audit", "rule", "severity", "limit", "offset"];
const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;
const MAX_WARNINGS: usize = 20;

pub fn answer(call: &Call) -> Result<Response, ApiError> {
    call.query.refuse_others(&PARAMETERS)?;
    let least = least_severity(call)?;
    let limit = call.query.number("limit")?.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let offset = call.query.number("offset")?.unwrap_or_default();
    let is_asked = |name, value: &str| {
        call.query.values(name).next().is_none() || call.query.values(name).any(|it| it == value)
    };
    let may_list = |info: &ResourceInfo, key: &Key| {
        let place = Place { member: Some(&key.member), namespace: Some(&key.namespace) };
        call.grants.allows_some(Verb::List, &info.id.group, &info.id.plural, place)
    };
    let all = call.state.findings.read();
    let mut found = Vec::new();
    let mut warnings = BTreeSet::new();
    for (audit, findings) in all.iter().filter(|(name, _)| is_asked("audit", name)) {
        warnings.extend(warnings_of(call, audit, findings, |member| is_asked("member", member)));
        let wanted = findings.distinct().filter(|(info, key, finding)| {
            finding.severity >= least
                && is_asked("member", &key.member)
                && is_asked("namespace", &key.namespace)
                && is_asked("rule", &finding.rule)
                && may_list(info, key)
        });
        found.extend(wanted.map(|(info, key, finding)| (audit, info, key, finding)));
    }
    if !all.keys().any(|name| is_asked("audit", name)) {
        warnings.insert("no such audit is running; see `moorline plugin list`".into());
    }
    found.sort_by_key(|&(_, info, key, finding)| (Reverse(finding.severity), key, &info.kind));
    let total = found.len();
    let items = found.into_iter().skip(offset).take(limit).map(|(audit, info, key, finding)| {
        ListedFinding {
            member: key.member.clone(),
            api_version: info.id.api_version(),
            kind: info.kind.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            audit: audit.clone(),
            rule: finding.rule.clone(),
            severity: finding.severity,
            message: finding.message.clone(),
        }
    });
    let warnings = warnings.into_iter().take(MAX_WARNINGS).collect();
    let list = FindingList { items: items.collect(), total, warnings };
    drop(all);
    Ok(reply::whole("application/json", serde_json::json!(list).to_string()))
}

/// Why an audit's findings may be incomplete, as far as that concerns the caller.
fn warnings_of(
    call: &Call,
    audit: &str,
    findings: &AuditFindings,
    is_asked: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if !findings.can_run {
        warnings.push(format!("the audit `{audit}` cannot run; see `moorline plugin list`"));
    } else if findings.types.is_empty() {
        warnings.push(format!("the audit `{audit}` matches no type that is mirrored"));
    }
    for (id, table) in &findings.types {
        let may_list = |member| {
            call.grants.allows_some(
                Verb::List,
                &id.group,
                &id.plural,
                Place { member, namespace: None },
            )
        };
        if !may_list(None) {
            continue;
        }
        let what = id.qualified_name();
        if !table.is_scanned {
            warnings.push(format!("the audit `{audit}` has yet to see all {what}"));
        }
        if table.has_overflowed {
            warnings.push(format!(
                "the audit `{audit}` has more than {MAX_FINDINGS} findings in {what}, so some are left out"
            ));
        }
        let admits = |member: &str| {
            let place = Place { member: Some(member), namespace: None };
            is_asked(member) && call.grants.allows_some(Verb::List, &id.group, &id.plural, place)
        };
        match call.state.fleet.coverage(id, admits) {
            Ok(coverage) => warnings.extend(coverage.warnings),
            Err(Missing::NotReady(why)) => warnings.push(why),
            Err(Missing::Unknown) => {}
        }
    }
    let is_known =
        |member: &&str| call.grants.knows_member(member) && call.state.fleet.contains(member);
    let unknown = call.query.values("member").filter(|member| !is_known(member));
    warnings.extend(unknown.map(|member| format!("there is no member `{}`", printable(member))));
    warnings
}

fn least_severity(call: &Call) -> Result<Severity, ApiError> {
    let Some(name) = call.query.values("severity").next() else { return Ok(Severity::Info) };
    Severity::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| {
        let all = Severity::ALL.map(Severity::name).join(", ");
        ApiError::bad_request(format!("`severity` must be one of {all}"))
    })
}
