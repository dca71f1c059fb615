//! What bindings and Works are called. Each has Karmada's name, and a second one for when something else has that.

use moorline_core::id::Id;
use sha2::{Digest, Sha256};

const SPACE_PREFIX: &str = "karmada-es-";
const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

pub fn of_binding(id: &Id) -> [String; 2] {
    candidates(id, &id.kind.to_lowercase())
}

pub fn of_work(id: &Id) -> [String; 2] {
    let within = if id.namespace.is_empty() { String::new() } else { format!("{}-", id.namespace) };
    let whole = format!("{within}{}-{}", id.name, id.kind).replace(':', ".").to_lowercase();
    let hash = whole
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let letters = hash
        .to_string()
        .into_bytes()
        .into_iter()
        .map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]));
    candidates(id, &letters.collect::<String>())
}

/// The namespace of a member's Works.
pub fn of_space(member: &str) -> String {
    let plain = format!("{SPACE_PREFIX}{member}");
    if is_dns_label(&plain) {
        return plain;
    }
    let hash = short_hash(member);
    format!("{}-{hash}", stem(&plain.replace('.', "-"), MAX_LABEL_LENGTH - hash.len() - 1))
}

pub fn is_space_of(namespace: &str, member: &str) -> bool {
    let is_plain = namespace.strip_prefix(SPACE_PREFIX) == Some(member) && is_dns_label(namespace);
    is_plain || namespace == of_space(member)
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=MAX_LABEL_LENGTH).contains(&text.len())
        && text.trim_matches('-') == text
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

fn candidates(id: &Id, suffix: &str) -> [String; 2] {
    let hash = short_hash(&format!("{}/{}/{}/{}", id.group, id.kind, id.namespace, id.name));
    let suffix = stem(suffix, MAX_LABEL_LENGTH);
    [suffix.clone(), format!("{suffix}-{hash}")]
        .map(|suffix| format!("{}-{suffix}", stem(&id.name, MAX_NAME_LENGTH - suffix.len() - 1)))
}

/// A DNS subdomain of at most `room` bytes that resembles `name`. An RBAC object's name may hold nearly anything.
fn stem(name: &str, room: usize) -> String {
    let letters = name.chars().take(room).map(|letter| match letter {
        ':' | '.' => '.',
        _ if letter.is_ascii_alphanumeric() => letter.to_ascii_lowercase(),
        _ => '-',
    });
    let text: String = letters.collect();
    let labels: Vec<_> = text
        .split('.')
        .map(|label| label.trim_matches('-'))
        .filter(|label| !label.is_empty())
        .collect();
    if labels.is_empty() { "x".into() } else { labels.join(".") }
}

/// Anyone can test a guess at `content` against it.
pub fn plain_digest(content: &serde_json::Value) -> String {
    hex::encode(&Sha256::digest(content.to_string())[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(group: &str, kind: &str, name: &str) -> Id {
        Id {
            group: group.into(),
            kind: kind.into(),
            namespace: "default".into(),
            name: name.into(),
        }
    }

    #[test]
    fn the_first_names_are_those_that_karmada_gives() {
        let nginx = id("apps", "Deployment", "nginx");
        assert_eq!(
            (&*of_binding(&nginx)[0], &*of_work(&nginx)[0]),
            ("nginx-deployment", "nginx-687f7fb96f")
        );
        assert_eq!(of_binding(&id("", "Role", "system:Reader"))[0], "system.reader-role");
        assert_eq!(of_space("eu-1"), "karmada-es-eu-1");
    }

    #[test]
    fn any_template_gets_valid_names_and_its_second_ones_are_its_own() {
        let long = "n".repeat(253);
        let ids = [
            ("a.io", "x"),
            ("b.io", "x"),
            ("a.io", "X"),
            ("a.io", "_:é"),
            ("a.io", &long),
            ("a.io", &long[1..]),
        ];
        let mut seconds = std::collections::BTreeSet::new();
        for (group, name) in ids {
            for [first, second] in
                [of_binding(&id(group, "Widget", name)), of_work(&id(group, "Widget", name))]
            {
                assert!(
                    [&first, &second].iter().all(|name| stem(name, MAX_NAME_LENGTH) == **name),
                    "{second}"
                );
                assert!(seconds.insert(second));
            }
        }
        let spaces = ["eu.1", "eu-1", &long].map(of_space);
        assert!(
            spaces.iter().all(|space| is_dns_label(space)) && spaces[0] != spaces[1],
            "{spaces:?}"
        );
    }
}
