//! Reads YAML and JSON files as people really save them: with a BOM, CRLF, UTF-16, comments or empty documents.

mod manifest;

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::options::DuplicateKeyPolicy;

use self::manifest::Manifest;

pub const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_DOCUMENTS: usize = 20_000;
const MAX_VALUES: usize = 2_000_000;
const MAX_DEPTH: usize = 100;
/// After this, a diff is still right but may be longer than it need be.
const DIFF_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("line {line} {problem}")]
struct BadLine {
    line: u64,
    problem: String,
}

/// The text of a file, whatever its encoding.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "it is larger than the limit of {} MiB",
        MAX_FILE_BYTES >> 20
    );
    decode(&bytes)
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.filter(|text| !text.contains('\0'))
        .context("it is not text in UTF-8 or UTF-16; save it as UTF-8")
}

/// Every document that is not empty. An error names the line, but does not quote it: it may hold a secret.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    parse(text, serde_saphyr::options! { strict_booleans: true })
}

/// As [`documents`], but as kubectl reads them: `yes` is a boolean, `0644` is octal, and `12e4567` is text.
pub fn manifests(text: &str) -> Result<Vec<Value>> {
    as_kubectl(text, DuplicateKeyPolicy::Error)
}

/// As [`manifests`], for what a program has printed. Charts often repeat a key, and the last one counts.
pub fn rendered_manifests(text: &str) -> Result<Vec<Value>> {
    as_kubectl(text, DuplicateKeyPolicy::LastWins)
}

fn as_kubectl(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>> {
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let text = if is_json { from_json(text) } else { text.into() };
    let options =
        serde_saphyr::options! { legacy_octal_numbers: true, duplicate_keys: duplicate_keys };
    let documents: Vec<Manifest> = parse(&quote_texts(&text), options)?;
    Ok(documents.into_iter().map(|Manifest(value)| value).collect())
}

/// Quotes the words that are text to kubectl, but not to our parser.
fn quote_texts(text: &str) -> Cow<'_, str> {
    // Far cheaper than parsing once more, which few files need.
    if !text.split(|it: char| it.is_whitespace() || ",:[]{}".contains(it)).any(is_text_to_kubectl) {
        return text.into();
    }
    let mut quoted = String::new();
    let mut copied = 0;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let (Event::Scalar(word, ScalarStyle::Plain, ..), Some(range)) =
            (event, span.byte_range())
            && is_text_to_kubectl(&word)
        {
            quoted.extend([&text[copied..range.start], "'", &word, "'"]);
            copied = range.end;
        }
    }
    (quoted + &text[copied..]).into()
}

/// A commit such as `12e4567` is too large for a number. A keyword must be in one case, or start with a capital.
fn is_text_to_kubectl(word: &str) -> bool {
    const KEYWORDS: [&str; 7] = ["yes", "no", "on", "off", "true", "false", "null"];
    let is_miscased = || word != word.to_uppercase() && word[1..] != word[1..].to_lowercase();
    word.parse().is_ok_and(|number: f64| !number.is_finite())
        || [".inf", "+.inf", "-.inf", ".nan"].iter().any(|it| it.eq_ignore_ascii_case(word))
        || (KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(word)) && is_miscased())
}

fn parse<T: DeserializeOwned>(text: &str, mut options: serde_saphyr::Options) -> Result<Vec<T>> {
    // One anchor may well be used hundreds of times. What aliases add up to has a limit of its own.
    let budget = serde_saphyr::budget! {
        max_documents: MAX_DOCUMENTS, max_depth: MAX_DEPTH, max_nodes: MAX_VALUES, max_events: 2 * MAX_VALUES,
        enforce_alias_anchor_ratio: false,
    };
    options.with_snippet = false;
    options.budget = budget;
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let breach = match error.without_snippet() {
            serde_saphyr::Error::Budget { breach, .. } => breach,
            serde_saphyr::Error::DuplicateMappingKey { key, location } => {
                let key = crate::text::printable(key.as_deref().unwrap_or("?"));
                let problem =
                    format!("repeats the key `{key}`; remove one, or put `---` between documents");
                return BadLine { line: location.line(), problem }.into();
            }
            serde_saphyr::Error::NullIntoString { location } => {
                let problem = "has no value where a text is needed; write one".into();
                return BadLine { line: location.line(), problem }.into();
            }
            _ => return error.into(),
        };
        match breach {
            BudgetBreach::Depth { .. } => {
                anyhow!("it nests deeper than the limit of {MAX_DEPTH} levels")
            }
            BudgetBreach::Documents { .. } => {
                anyhow!("it holds more than the limit of {MAX_DOCUMENTS} documents; split it")
            }
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } => {
                anyhow!("it holds more than the limit of {MAX_VALUES} keys and values; split it")
            }
            _ => anyhow!("its anchors and aliases stand for too much; split it"),
        }
    })
}

/// Where reading failed, for a message that may quote nothing of the text, not even a key.
pub fn line_of(error: &anyhow::Error) -> Option<u64> {
    match error.downcast_ref::<BadLine>() {
        Some(bad) => Some(bad.line),
        None => Some(error.downcast_ref::<serde_saphyr::Error>()?.location()?.line()),
    }
}

/// JSON that means the same as YAML, which refuses or folds some characters that JSON takes as they are.
pub fn from_json(json: &str) -> Cow<'_, str> {
    let is_delicate = |letter| {
        matches!(
            letter,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(is_delicate) {
        return json.into();
    }
    let escape = |letter| {
        if is_delicate(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    json.chars().map(escape).collect::<String>().into()
}

/// A unified diff of two objects as YAML with sorted keys, so that only a change of meaning shows.
pub fn diff(before: Option<Value>, after: Option<Value>) -> String {
    let [before, after] = [before, after].map(|object| {
        let Some(mut object) = object else { return String::new() };
        object.sort_all_objects();
        serde_saphyr::to_string(&object).unwrap_or_else(|_| format!("{object:#}\n"))
    });
    let mut differ = similar::TextDiff::configure();
    differ.timeout(DIFF_TIMEOUT).diff_lines(&before, &after).unified_diff().to_string()
}

/// The one document of a settings file. A file with none means the defaults.
pub fn settings<T: DeserializeOwned + Default>(text: &str) -> Result<T> {
    Ok(document(text)?.unwrap_or_default())
}

/// The one document of a file; none if it has only comments.
pub fn document<T: DeserializeOwned>(text: &str) -> Result<Option<T>> {
    let mut documents = documents(text)?;
    if documents.len() > 1 {
        bail!("it holds {} documents; merge them into one", documents.len());
    }
    Ok(documents.pop())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_key_without_its_text_is_named_by_its_line() {
        let error = settings::<BTreeMap<String, String>>("a: b\nc:\n").unwrap_err();
        assert_eq!(error.to_string(), "line 2 has no value where a text is needed; write one");
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text = "# a comment\r\n---\r\n---\r\nkey: välue\r\n---\r\n# nothing\r\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            text.into(),
            format!("\u{feff}{text}").into_bytes(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            let read: BTreeMap<String, String> = settings(&decode(&bytes).unwrap()).unwrap();
            assert_eq!(read, [("key".into(), "välue".into())].into());
        }
    }

    #[test]
    fn an_anchor_may_be_used_often_but_not_to_multiply_itself() {
        let often = format!("a: &a {{x: z}}\nb: [{}]", ["*a"; 500].join(","));
        assert_eq!(manifests(&often).unwrap()[0]["b"][499]["x"], "z");
        let level =
            |n: usize| format!("k{n}: &k{n} [{}]\n", vec![format!("*k{}", n - 1); 10].join(","));
        assert!(
            manifests(&format!("k0: &k0 x\n{}", (1..12).map(level).collect::<String>())).is_err()
        );
    }

    #[test]
    fn a_manifest_is_read_as_kubectl_reads_it() {
        let text = r#"[yes, No, on, OFF, y, "yes", 12e4567, 1e3, 1.0, 1_000, 017, 0x1F, 1:30, 2001-01-01, inf, ~, yEs, nULL]"#;
        let want = r#"[true,false,true,false,true,"yes","12e4567",1000,1,1000,15,31,"1:30","2001-01-01","inf",null,"yEs","nULL"]"#;
        assert_eq!(manifests(text).unwrap()[0].to_string(), want);
    }

    #[test]
    fn a_key_is_read_as_kubectl_reads_it() {
        let text = r#"{on: a, "no": b, N: c, 0x1F: d, 017: e, 1.50: f, 80: g, 12e4567: h, .inf: j, <<: {x: i}}"#;
        let want = r#"{".inf":"j","1.5":"f","12e4567":"h","15":"e","31":"d","80":"g","false":"c","no":"b","true":"a","x":"i"}"#;
        assert_eq!(manifests(text).unwrap()[0].to_string(), want);
    }

    #[test]
    fn a_file_cut_inside_a_character_is_refused() {
        assert!(decode(&[0xFF, 0xFE, b'a', 0, b'b']).is_err());
    }

    #[test]
    fn an_error_names_the_line_without_quoting_it() {
        let error = settings::<BTreeMap<String, String>>("a: b\ntoken: \"hunter2\n")
            .unwrap_err()
            .to_string();
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
    }
}
