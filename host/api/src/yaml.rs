//! Turns JSON answers into YAML.

use serde_json::Value;

/// What is nested too deeply to parse stays JSON, which YAML readers also take.
pub fn to_yaml(json: &[u8]) -> Vec<u8> {
    let value = serde_json::from_slice::<Value>(json).ok();
    let yaml = value.and_then(|value| serde_saphyr::to_string(&value).ok());
    let mut yaml = yaml.map_or_else(|| json.to_vec(), String::into_bytes);
    if !yaml.ends_with(b"\n") {
        yaml.push(b'\n');
    }
    yaml
}

/// Appends an element to a sequence that starts in the first column.
pub fn push_element(out: &mut Vec<u8>, json: &[u8]) {
    for (number, line) in to_yaml(json).split_inclusive(|&byte| byte == b'\n').enumerate() {
        out.extend_from_slice(if number == 0 { b"- " } else { b"  " });
        out.extend_from_slice(line);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_that_looks_like_something_else_reads_back_as_text() {
        let texts =
            ["yes", "on", "~", "", "012", "1e3", "a: b", " x\n\n y\n\n", "- a", "#", "\u{1b}"];
        let object = json!({"texts": texts, "y": u64::MAX, "last": "a\n\n"});
        let mut yaml = Vec::new();
        for _ in 0..2 {
            push_element(&mut yaml, object.to_string().as_bytes());
        }
        assert_eq!(serde_saphyr::from_slice::<Value>(&yaml).unwrap(), json!([object, object]));
    }
}
