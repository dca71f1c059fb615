//! Keeps the values that a chart generates from changing with each render. It does no I/O.
//!
//! A value is generated if two renders of the same inputs differ in it. Each argument is a list of documents.

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_rules::annotations::GENERATED;
use serde_json::Value;

use super::passwords::{self, Password, Twins};

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE";
/// As in a kubeconfig.
const ENCODED_CERTIFICATE: &str = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FU";

/// A key of a Secret that holds a generated password.
pub struct Key {
    document: usize,
    name: String,
}

/// For a release that is unchanged.
pub fn keep_all(documents: &mut Value, again: &Value, earlier: &Value) {
    for (index, document) in documents.as_array_mut().into_iter().flatten().enumerate() {
        let has_generated_name = document["metadata"]["name"] != again[index]["metadata"]["name"];
        let in_its_place =
            earlier.get(index).filter(|it| has_generated_name && it["kind"] == document["kind"]);
        if let Some(earlier) = namesake(document, earlier).or(in_its_place) {
            keep_within(document, &again[index], earlier);
        }
    }
}

/// For a new release, in which a generated value may also hold an edit. Only the passwords in Secrets stay, wherever they are
/// used. Under Helm, a chart keeps those by looking them up in the cluster.
pub fn keep_passwords(
    documents: &mut Value,
    again: &Value,
    earlier: &Value,
    earlier_again: &Value,
) {
    let has_certificate = generates_certificate(documents, again);
    let mut found = Vec::new();
    for Key { document, name } in generated_keys(documents, again) {
        let secret = &documents[document];
        let old = namesake(secret, earlier).unwrap_or(&Value::Null);
        let old_twin = namesake(secret, earlier_again).unwrap_or(old);
        if let Some([text, twin, old, old_twin]) =
            &texts_of([secret, &again[document], old, old_twin], &name)
        {
            let old = Twins { text: old, twin: old_twin };
            found.extend(passwords::find(Twins { text, twin }, old, has_certificate));
        }
    }
    replace_within(documents, again, &passwords::without_stale_hashes(found));
}

pub fn password_keys(documents: &Value, again: &Value) -> Vec<Key> {
    let has_certificate = generates_certificate(documents, again);
    let with_texts = |key: Key| {
        Some((texts_of([&documents[key.document], &again[key.document]], &key.name)?, key))
    };
    let (texts, keys): (Vec<_>, Vec<_>) =
        generated_keys(documents, again).into_iter().filter_map(with_texts).unzip();
    let words =
        texts.iter().map(|[text, twin]| passwords::within(Twins { text, twin }, has_certificate));
    let words: Vec<_> = words.collect();
    let all = words.concat();
    let has_password =
        |own: &[&str]| own.iter().any(|word| !passwords::is_hash_of_chosen(word, &all));
    keys.into_iter().zip(&words).filter_map(|(key, own)| has_password(own).then_some(key)).collect()
}

/// All that a later release needs of the second render.
pub fn secrets(again: &Value) -> Value {
    again.as_array().into_iter().flatten().filter(|it| it["kind"] == "Secret").cloned().collect()
}

fn generated_keys(documents: &Value, again: &Value) -> Vec<Key> {
    let mut keys = Vec::new();
    for (document, secret) in documents.as_array().into_iter().flatten().enumerate() {
        for part in ["data", "stringData"].into_iter().filter(|_| secret["kind"] == "Secret") {
            let values = secret[part].as_object().into_iter().flatten();
            let generated = values.filter(|(name, value)| **value != again[document][part][name]);
            keys.extend(generated.map(|(name, _)| Key { document, name: name.clone() }));
        }
    }
    keys
}

/// Lets an applier tell which of a member's values it must not replace.
pub fn mark(documents: &mut Value, keys: &[Key]) {
    let pointer = format!("/metadata/annotations/{}", GENERATED.replace('/', "~1"));
    for keys in keys.chunk_by(|one, other| one.document == other.document) {
        let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
        let secret = &mut documents[keys[0].document];
        moorline_rules::json::set(secret, &pointer, names.join(",").into());
    }
}

/// One key of several renders of a Secret. A binary value stays in base64.
fn texts_of<const N: usize>(secrets: [&Value; N], key: &str) -> Option<[String; N]> {
    let texts = secrets.map(|secret| {
        let plain = secret["stringData"][key].as_str().map(String::from);
        plain.or_else(|| decoded(secret["data"][key].as_str()?))
    });
    let encoded = secrets.map(|secret| secret["data"][key].as_str().map(String::from));
    let whole =
        |all: [Option<String>; N]| all.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok();
    whole(texts).or_else(|| whole(encoded))
}

fn generates_certificate(value: &Value, again: &Value) -> bool {
    match value {
        _ if value == again => false,
        Value::Object(map) => map.iter().any(|(key, it)| generates_certificate(it, &again[key])),
        Value::Array(list) => {
            list.iter().enumerate().any(|(index, it)| generates_certificate(it, &again[index]))
        }
        Value::String(text) => {
            let text = decoded(text).unwrap_or_else(|| text.clone());
            text.contains(CERTIFICATE) || text.contains(ENCODED_CERTIFICATE)
        }
        _ => false,
    }
}

fn namesake<'a>(document: &Value, others: &'a Value) -> Option<&'a Value> {
    let is_same = |other: &&Value| {
        let identity = ["/kind", "/metadata/name", "/metadata/namespace"];
        identity.iter().all(|pointer| other.pointer(pointer) == document.pointer(pointer))
    };
    others.as_array()?.iter().find(is_same)
}

fn keep_within(value: &mut Value, again: &Value, earlier: &Value) {
    match value {
        _ if value == again || earlier.is_null() => {}
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, it)| keep_within(it, &again[key], &earlier[key]));
        }
        Value::Array(list) => {
            let items = list.iter_mut().enumerate();
            items.for_each(|(index, it)| keep_within(it, &again[index], &earlier[index]));
        }
        _ => value.clone_from(earlier),
    }
}

fn replace_within(value: &mut Value, again: &Value, passwords: &[Password]) {
    match value {
        _ if value == again => {}
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, it)| replace_within(it, &again[key], passwords));
        }
        Value::Array(list) => {
            let items = list.iter_mut().enumerate();
            items.for_each(|(index, it)| replace_within(it, &again[index], passwords));
        }
        Value::String(text) => {
            let twin = again.as_str().unwrap_or_default();
            let encoded =
                decoded(text).zip(decoded(twin)).and_then(|(plain, twin)| {
                    Some(BASE64_STANDARD.encode(passwords::restored(
                        Twins { text: &plain, twin: &twin },
                        passwords,
                    )?))
                });
            if let Some(restored) =
                encoded.or_else(|| passwords::restored(Twins { text, twin }, passwords))
            {
                *text = restored;
            }
        }
        _ => {}
    }
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn certificate(number: u8) -> String {
        format!("{CERTIFICATE}-----\nserial{number}\n")
    }

    fn render(host: &str, password: &str, certificate: &str) -> Value {
        let data = [password, &format!("db://{password}@{host}"), certificate]
            .map(|it| BASE64_STANDARD.encode(it));
        let data = json!({"password": data[0], "url": data[1], "tls.crt": data[2]});
        json!([{"kind": "Secret", "metadata": {"name": "db"}, "data": data}, {"kind": "Hook", "ca": certificate}])
    }

    #[test]
    fn an_unchanged_release_keeps_all_that_it_has_generated() {
        let earlier = render("a", "first-word", &certificate(1));
        let mut documents = render("a", "second-word", &certificate(2));
        keep_all(&mut documents, &render("a", "third-word", &certificate(3)), &earlier);
        assert_eq!(documents, earlier);
    }

    #[test]
    fn a_new_release_keeps_its_generated_passwords_and_takes_every_edit() {
        let earlier = render("a", "first-word", &certificate(1));
        let mut documents = render("b", "second-word", &certificate(2));
        let twin = render("a", "other-word", &certificate(4));
        keep_passwords(
            &mut documents,
            &render("b", "third-word", &certificate(3)),
            &earlier,
            &twin,
        );
        assert_eq!(documents, render("b", "first-word", &certificate(2)));

        let chosen = render("a", "chosen-word", &certificate(1));
        let mut documents = chosen.clone();
        keep_passwords(&mut documents, &chosen, &earlier, &twin);
        assert_eq!(documents, chosen);
    }

    #[test]
    fn a_private_key_stays_unless_the_chart_generates_a_certificate() {
        let key = |number: u8| format!("-----BEGIN PRIVATE KEY-----\nbytes{number}\n");
        for (has_certificate, want) in [(false, 1), (true, 2)] {
            let render = |number| {
                render("a", &key(number), &certificate(if has_certificate { number } else { 0 }))
            };
            let mut documents = render(2);
            keep_passwords(&mut documents, &render(3), &render(1), &render(4));
            assert_eq!(texts_of([&documents[0]], "password"), Some([key(want)]));
        }
    }

    #[test]
    fn a_binary_key_stays_and_is_marked_but_the_hash_of_a_chosen_password_is_not() {
        let render = |byte: u8| {
            let hash = bcrypt::hash_with_salt("chosen", 4, [byte; 16]).unwrap().to_string();
            let key = BASE64_STANDARD.encode([0xF0 + byte; 32]);
            json!([{"kind": "Secret", "metadata": {"name": "a"}, "data": {"key": key}, "stringData": {"hash": hash}}])
        };
        let mut documents = render(3);
        let keys = password_keys(&documents, &render(4));
        assert_eq!(Vec::from_iter(keys.iter().map(|key| &key.name)), ["key"]);
        keep_passwords(&mut documents, &render(4), &render(1), &render(2));
        assert_eq!(documents[0]["data"], render(1)[0]["data"]);
    }
}
