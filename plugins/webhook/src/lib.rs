//! The built-in `webhook` sink: posts each batch to a URL, as a JSON array of CloudEvents.

mod cloud_event;

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use moorline_expression::{self as expression, Expression, Variables};
use moorline_sdk::http::{Request, Url};
use moorline_sdk::sink::{Action, Event, ObjectEvent, Sink};
use moorline_sdk::{Object, Result, log};
use serde::Deserialize;
use sha2::Sha256;

const CONTENT_TYPE: &str = "application/cloudevents-batch+json";
const SIGNATURE: &str = "x-moorline-signature";
/// They describe the body or the connection, so they are not the operator's to set.
const OWN_HEADERS: [&str; 6] =
    ["connection", "content-length", "content-type", "host", "transfer-encoding", SIGNATURE];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    url: Url,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Signs each request.
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    secret: Option<String>,
    /// Events of objects for which this is false are not sent.
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    filter: Option<String>,
}

struct Webhook {
    url: Url,
    headers: BTreeMap<String, String>,
    signer: Option<Hmac<Sha256>>,
    filter: Option<Expression>,
}

impl Sink for Webhook {
    type Settings = Settings;

    fn new(Settings { url, headers, secret, filter }: Settings) -> Result<Self> {
        for (name, value) in &headers {
            let is_name = !name.is_empty()
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
            if !is_name || OWN_HEADERS.contains(&&*name.to_ascii_lowercase()) {
                return Err(format!("setting `headers`: `{name}` cannot be set; remove it").into());
            }
            if value.chars().any(char::is_control) {
                return Err(format!(
                    "setting `headers.{name}`: the value must be one line of text"
                )
                .into());
            }
        }
        if secret.as_ref().is_some_and(String::is_empty) {
            return Err("setting `secret`: it is empty; fill it, or leave it out".into());
        }
        let signer = secret
            .map(|secret| Hmac::new_from_slice(secret.as_bytes()).expect("any length will do"));
        let pod = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","namespace":"a"}}"#;
        let sample = variables(&ObjectEvent::new(Action::Added, "a", pod))?;
        let filter =
            filter.map(|source| Expression::compile("filter", &source, &sample)).transpose()?;
        Ok(Self { url, headers, signer, filter })
    }

    fn deliver(&self, events: &[Event]) -> Result<()> {
        let Some(body) = self.body(events) else { return Ok(()) };
        let signature = self.signature(&body);
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        let headers = headers.chain(signature.iter().map(|signature| (SIGNATURE, signature)));
        let request = Request::new("POST", &self.url).body(CONTENT_TYPE, body);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        request.send()?.error_for_status().map(drop)
    }
}

impl Webhook {
    /// None if the filter leaves nothing to send.
    fn body(&self, events: &[Event]) -> Option<Vec<u8>> {
        let mut body = Vec::new();
        for event in events.iter().filter(|event| self.is_wanted(event)) {
            body.push(if body.is_empty() { b'[' } else { b',' });
            cloud_event::write(&mut body, event);
        }
        body.push(b']');
        (body.len() > 1).then_some(body)
    }

    fn is_wanted(&self, event: &Event) -> bool {
        let (Some(filter), Event::Object(event)) = (&self.filter, event) else { return true };
        // To fail would hold up all later events for good, and to drop the event would lose it.
        variables(event).and_then(|variables| filter.holds(&variables)).unwrap_or_else(|error| {
            log::warn(format_args!(
                "an event of a {} is sent unfiltered: {error}",
                event.object.header.kind
            ));
            true
        })
    }

    fn signature(&self, body: &[u8]) -> Option<String> {
        let tag = self.signer.clone()?.chain_update(body).finalize().into_bytes();
        Some(format!("sha256={}", hex::encode(tag)))
    }
}

fn variables(event: &ObjectEvent) -> Result<Variables> {
    let previous = event.previous.as_ref().map(Object::parse).transpose()?;
    Ok(vec![
        ("action", cloud_event::name_of(event.action).into()),
        ("object", expression::convert(event.object.parse()?)),
        ("previous", expression::convert(previous.unwrap_or_default())),
        ("member", expression::member(&event.member)),
    ])
}

moorline_sdk::export_sink!(Webhook);

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn webhook(mut settings: Value) -> Result<Webhook> {
        settings.as_object_mut().unwrap().entry("url").or_insert("https://a.test/hook".into());
        Webhook::new(moorline_sdk::parse_settings(&settings.to_string())?)
    }

    fn scaled(name: &str, from: u8, to: u8) -> Event {
        let json = |n| {
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"replicas": n}}).to_string()
        };
        let previous = Some(Object::from_json(json(from)));
        Event::Object(ObjectEvent {
            previous,
            ..ObjectEvent::new(Action::Modified, "east", json(to))
        })
    }

    #[test]
    fn the_filter_sees_both_versions_and_the_member() {
        let filter = "action == 'modified' && member.name == 'east' && object.spec.replicas > previous.spec.replicas";
        let webhook = webhook(json!({"filter": filter})).unwrap();
        let body = webhook.body(&[scaled("up", 1, 2), scaled("down", 2, 1), scaled("more", 2, 3)]);
        let sent: Vec<Value> = serde_json::from_slice(&body.unwrap()).unwrap();
        assert_eq!(
            Vec::from_iter(sent.iter().map(|event| &event["subject"])),
            ["deployment.apps/up", "deployment.apps/more"]
        );
        assert_eq!(webhook.body(&[scaled("down", 2, 1)]), None);
    }

    #[test]
    fn the_signature_is_that_of_rfc_4231() {
        let signature =
            webhook(json!({"secret": "Jefe"})).unwrap().signature(b"what do ya want for nothing?");
        assert_eq!(
            signature.unwrap(),
            "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
        );
    }

    #[test]
    fn a_mistake_is_named_and_no_value_is_quoted() {
        for (settings, want) in [
            (json!({"url": "a.test/hunter2"}), "setting `url`: a URL must start with"),
            (json!({"headers": {"Host": "hunter2"}}), "`Host` cannot be set"),
            (json!({"headers": {"Authorization": "hunter2\nX: y"}}), "one line"),
            (json!({"secret": null}), "`secret`: it is empty"),
            (json!({"filter": null}), "setting `filter`"),
            (json!({"filter": "objct.kind == 'Pod'"}), "`objct` is unknown"),
        ] {
            let error = webhook(settings).err().unwrap().to_string();
            assert!(error.contains(want) && !error.contains("hunter2"), "{error}");
        }
    }
}
