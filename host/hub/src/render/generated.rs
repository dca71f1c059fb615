//! Keeps the values that a chart generates from changing with each render. It does no I/O.
//!
//! A value is generated if two renders of the same inputs differ in it. Each argument is a list of documents.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// A shorter word would turn up elsewhere by chance.
const MIN_PASSWORD_LEN: usize = 8;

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

/// For a new release, in which a generated value may also hold an edit. Only the single words in Secrets stay, wherever they are
/// used. Under Helm, a chart keeps those by looking them up in the cluster.
pub fn keep_passwords(documents: &mut Value, again: &Value, earlier: &Value) {
    let mut replacements = Vec::new();
    for (index, secret) in documents.as_array().into_iter().flatten().enumerate() {
        let Some(earlier) = namesake(secret, earlier).filter(|it| it["kind"] == "Secret") else {
            continue;
        };
        for (part, read) in
            [("data", decoded as fn(&str) -> Option<String>), ("stringData", |it| Some(it.into()))]
        {
            let word = |value: &Value| read(value.as_str()?).filter(|text| is_word(text));
            let entries = secret[part].as_object().into_iter().flatten();
            let generated = entries.filter(|(key, value)| again[index][part][key] != **value);
            replacements
                .extend(generated.filter_map(|(key, it)| word(it).zip(word(&earlier[part][key]))));
        }
    }
    for (new, old) in replacements {
        replace_within(documents, &new, &old);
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

fn replace_within(value: &mut Value, new: &str, old: &str) {
    match value {
        Value::Object(map) => map.values_mut().for_each(|it| replace_within(it, new, old)),
        Value::Array(list) => list.iter_mut().for_each(|it| replace_within(it, new, old)),
        Value::String(text) => match decoded(text).filter(|plain| plain.contains(new)) {
            Some(plain) => *text = BASE64_STANDARD.encode(plain.replace(new, old)),
            None => *text = text.replace(new, old),
        },
        _ => {}
    }
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

/// Not an address, a file or a certificate.
fn is_word(text: &str) -> bool {
    text.len() >= MIN_PASSWORD_LEN && !text.contains(char::is_whitespace) && !text.contains("://")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(host: &str, password: &str, certificate: &str) -> Value {
        let data = [password, &format!("db://{password}@{host}"), certificate]
            .map(|it| BASE64_STANDARD.encode(it));
        let data = json!({"password": data[0], "url": data[1], "tls.crt": data[2]});
        json!([{"kind": "Secret", "metadata": {"name": "db"}, "data": data}, {"kind": "Hook", "ca": certificate}])
    }

    #[test]
    fn an_unchanged_release_keeps_all_that_it_has_generated() {
        let earlier = render("a", "first-word", "one\n");
        let mut documents = render("a", "second-word", "two\n");
        keep_all(&mut documents, &render("a", "third-word", "three\n"), &earlier);
        assert_eq!(documents, earlier);
    }

    #[test]
    fn a_new_release_keeps_its_generated_passwords_and_takes_every_edit() {
        let earlier = render("a", "first-word", "one\n");
        let mut documents = render("b", "second-word", "two\n");
        keep_passwords(&mut documents, &render("b", "third-word", "three\n"), &earlier);
        assert_eq!(documents, render("b", "first-word", "two\n"));

        let chosen = render("a", "chosen-word", "one\n");
        let mut documents = chosen.clone();
        keep_passwords(&mut documents, &chosen, &earlier);
        assert_eq!(documents, chosen);
    }
}
