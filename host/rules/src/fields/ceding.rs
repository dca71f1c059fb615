//! Leaves some fields of an existing object to the member's own writers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{FieldSet, counterpart};
use crate::json::{group_and_kind, text};
use crate::typos::Typo;

pub const IGNORE_FIELDS: &str = "moorline.io/ignore-fields";

/// Says whether a value that stands at the end of a path is ceded, given the member's.
type Condition = fn(&Value, Option<&Value>) -> bool;

/// Cedes the fields of the manifest's annotation, those that `pointers` name, and a `caBundle` that holds no certificate.
pub fn cede(manifest: &mut Value, live: &Value, pointers: impl IntoIterator<Item = String>) {
    let others = FieldSet::others(live);
    for path in listed(manifest).into_iter().chain(pointers) {
        follow(manifest, live, &others, &steps(&path), |_, _| true);
    }
    let authority = match group_and_kind(live) {
        ("admissionregistration.k8s.io", _) => "webhooks[*].clientConfig.caBundle",
        ("apiregistration.k8s.io", _) => "spec.caBundle",
        ("apiextensions.k8s.io", _) => "spec.conversion.webhook.clientConfig.caBundle",
        _ => return,
    };
    let is_injected: Condition =
        |wanted, present| !is_certificate(wanted) && present.is_some_and(is_certificate);
    follow(manifest, live, &others, &steps(authority), is_injected);
}

/// A path may name what the manifest lacks, as when a chart annotates all its objects alike, but not nearly what it has.
pub fn typo_in_ceded(manifest: &Value) -> Option<Typo> {
    listed(manifest).iter().find_map(|path| typo_below(manifest, &steps(path)))
}

fn typo_below(value: &Value, path: &[String]) -> Option<Typo> {
    let (step, rest) = path.split_first()?;
    let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it));
    let items = value.as_array().into_iter().flatten().map(|it| (text(it, "/name"), it));
    let parts: Vec<_> = fields.chain(items).collect();
    let mut named = parts.iter().filter(|(name, _)| step == "*" || name == step).peekable();
    match named.peek() {
        Some(_) => named.find_map(|(_, inner)| typo_below(inner, rest)),
        None => parts.iter().find_map(|(name, _)| Typo::between(step, name)),
    }
}

fn listed(manifest: &Value) -> Vec<String> {
    let listed = manifest["metadata"]["annotations"][IGNORE_FIELDS].as_str().unwrap_or_default();
    listed.split([',', '\n']).map(String::from).collect()
}

/// Of a JSON pointer, or of a path such as `spec.containers[app].env[*]` or `metadata.labels[example.com/tier]`.
fn steps(path: &str) -> Vec<String> {
    if let Some(pointer) = path.trim().strip_prefix('/') {
        return pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    }
    let parts = path.trim().split(['[', ']']).enumerate().flat_map(|(index, part)| {
        let is_bracketed = index % 2 == 1;
        part.trim_matches(['"', '\'']).split(move |letter| letter == '.' && !is_bracketed)
    });
    parts.filter(|step| !step.is_empty()).map(String::from).collect()
}

fn follow(wanted: &mut Value, live: &Value, others: &FieldSet, path: &[String], is: Condition) {
    let Some((step, rest)) = path.split_first() else { return };
    match wanted {
        Value::Object(map) => map.retain(|key, value| match live.get(key) {
            _ if step != "*" && step != key => true,
            present if rest.is_empty() => {
                !is(value, present) || give_way(value, present, &others.key(key))
            }
            present => {
                follow(value, present.unwrap_or(&Value::Null), &others.key(key), rest, is);
                true
            }
        }),
        Value::Array(list) => {
            let live = live.as_array().map_or(&[][..], Vec::as_slice);
            for index in 0..list.len() {
                let is_named =
                    step == "*" || *step == index.to_string() || list[index]["name"] == *step;
                let Some(found) = counterpart(list, index, live).filter(|_| is_named) else {
                    continue;
                };
                if rest.is_empty() {
                    list[index].clone_from(&live[found]);
                }
                follow(&mut list[index], &live[found], &others.item(&live[found]), rest, is);
            }
        }
        _ => {}
    }
}

/// Returns whether the field is still sent. While it is only ours, leaving it out would remove it. Once another writer has
/// it, sending it would take it back.
fn give_way(wanted: &mut Value, present: Option<&Value>, others: &FieldSet) -> bool {
    match (wanted, present) {
        (_, None) => false,
        _ if others.is_leaf() => false,
        (Value::Object(map), Some(present @ Value::Object(_))) if !others.is_whole() => {
            map.retain(|key, value| give_way(value, present.get(key), &others.key(key)));
            true
        }
        (wanted, Some(present)) => {
            wanted.clone_from(present);
            true
        }
    }
}

fn is_certificate(value: &Value) -> bool {
    let encoded: String = value.as_str().unwrap_or_default().split_whitespace().collect();
    let decoded = STANDARD.decode(encoded).unwrap_or_default();
    String::from_utf8_lossy(&decoded).contains("-----BEGIN CERTIFICATE-----")
}
