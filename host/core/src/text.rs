//! Makes other people's text safe to show, and helps with their typos.

use std::error::Error;
use std::fmt::Display;

const MAX_MESSAGE_LENGTH: usize = 1024;

/// `text` as one bounded line with no control characters, fit for a log, a status or a terminal.
///
/// A long one loses its middle, since Kubernetes puts the cause last.
pub fn printable(text: &str) -> String {
    let text = text.trim();
    let head = MAX_MESSAGE_LENGTH / 2;
    let excess = text.chars().count().saturating_sub(MAX_MESSAGE_LENGTH);
    let mut line = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if (head..head + excess).contains(&count) => {
                line.extend((count == head).then_some('…'))
            }
            '\n' | '\r' | '\t' => line.push(' '),
            _ if character.is_control() => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
    }
    line
}

/// The first few, and how many more there are.
pub fn some_of(mut items: impl ExactSizeIterator<Item = impl Display>, most: usize) -> String {
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.len() {
        0 => shown.join("; "),
        more => format!("{}; and {more} more", shown.join("; ")),
    }
}

/// Cuts a text that goes into a condition, where several may stand together, to 300 bytes.
pub fn shortened(mut text: String) -> String {
    const MAX_BYTES: usize = 300;
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// `text` without any of `secrets` or of their lines, plain or quoted. Very short ones would match by chance, and are left.
pub fn conceal(text: &str, secrets: &[String]) -> String {
    let parts = secrets.iter().flat_map(|secret| secret.lines().map(str::trim).chain([&**secret]));
    let spellings = parts.flat_map(|part| {
        let json = serde_json::Value::from(part).to_string();
        [part.to_owned(), part.escape_debug().to_string(), json[1..json.len() - 1].to_owned()]
    });
    let mut spellings: Vec<_> = spellings.filter(|secret| secret.len() >= 4).collect();
    // One may be a part of another.
    spellings.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    spellings.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
}

/// An error with its causes, less those that an outer message already repeats.
pub fn explain(error: &dyn Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    printable(&message)
}

/// How many letters were added, lost, changed or swapped between two spellings of a name. Case does not count.
pub fn edit_distance(typed: &str, meant: &str) -> usize {
    strsim::damerau_levenshtein(&typed.to_lowercase(), &meant.to_lowercase())
}

/// The candidate that `typed` was most likely meant to be, if any is close.
pub fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let distances = candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(typed, name.as_ref()), name));
    distances
        .filter(|(distance, _)| *distance <= 2.max(typed.len() / 3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_cut_between_characters() {
        assert_eq!(shortened("é".repeat(150)), "é".repeat(150));
        assert_eq!(shortened("é".repeat(151)), "é".repeat(148) + "…");
    }

    #[test]
    fn a_message_cannot_forge_a_line_or_drive_a_terminal() {
        assert_eq!(printable("a\nb\x1b[2J"), "a b\\u{1b}[2J");
        assert_eq!(printable(&"é".repeat(5000)).chars().count(), MAX_MESSAGE_LENGTH + 1);
        let long = printable(&format!("the thing: {}: the cause", "é".repeat(5000)));
        assert!(long.starts_with("the thing") && long.ends_with("the cause"), "{long}");
    }

    #[test]
    fn a_secret_of_several_lines_is_concealed_line_by_line() {
        let secrets = ["it's first\r\n  \"second\"\n".to_owned()];
        for text in ["it's first", "\"second\"", &format!("{:?}", secrets[0])] {
            let concealed = conceal(text, &secrets);
            assert!(!concealed.contains("first") && !concealed.contains("second"), "{concealed}");
        }
    }

    #[test]
    fn a_swap_is_one_slip_and_case_is_none() {
        assert_eq!(
            [edit_distance("Deploymnet", "deployment"), edit_distance("SECRET", "Secret")],
            [1, 0]
        );
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("pdos", ["nodes", "pods"]), Some("pods"));
        assert_eq!(nearest("certificates", ["nodes", "pods"]), None);
    }
}
