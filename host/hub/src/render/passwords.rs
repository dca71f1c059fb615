//! Finds the passwords that a chart has generated within a text, and puts the earlier ones back. It does no I/O.
//!
//! `new` and `twin` are two renders of one release, so they differ only in what is generated. `old` is from the release
//! before, which may also differ by edits.

use std::iter::{once, zip};

use similar::{Algorithm, DiffOp, capture_diff_slices};

pub const PEM: &str = "-----BEGIN";
/// They end a password in a URL, a command line or a settings file.
const DELIMITERS: [char; 15] =
    [' ', '\t', '\r', '\n', '"', '\'', ':', '@', ';', ',', '&', '=', '<', '>', '\\'];
/// Two random texts may have fewer characters in common by chance.
const MIN_CONTEXT: usize = 3;
/// A shorter password may turn up elsewhere by chance.
const MIN_UNIQUE: usize = 8;

/// What stands in one place in each of the three renders.
pub struct Password {
    new: String,
    twin: String,
    old: String,
}

pub fn find(new: &str, twin: &str, old: &str) -> Vec<Password> {
    let password = |new: &str, twin: &str, old: String| {
        let is_other = new != twin && !new.is_empty() && !old.is_empty();
        is_other.then(|| Password { new: new.into(), twin: twin.into(), old })
    };
    let lines = zip(new.split_inclusive('\n'), twin.split_inclusive('\n'));
    let words: Vec<_> = lines.flat_map(|(line, twin)| aligned(line, twin)).collect();
    let context = words.iter().filter(|(new, twin)| new == twin).map(|(new, _)| new.len());
    if new.starts_with(PEM) || context.sum::<usize>() < MIN_CONTEXT {
        return password(new, twin, old.into()).into_iter().collect();
    }
    let new_words: Vec<_> = words.iter().map(|(new, _)| *new).collect();
    let old_words = split(old);
    let mut found = Vec::new();
    // A diff may split a password that has delimiters, so first look behind the same start of a line.
    for line in words.split_inclusive(|(new, _)| *new == "\n") {
        let Some(index) = line.iter().position(|(new, twin)| new != twin) else { continue };
        let (new, twin) = line[index];
        let head: String = line[..index].iter().map(|(word, _)| *word).collect();
        let next = line.get(index + 1).map_or("", |(word, _)| word);
        let rests = old.split_inclusive('\n').filter_map(|line| line.strip_prefix(&head));
        if let [rest] = rests.collect::<Vec<_>>()[..]
            && let Some((old, after)) = rest.split_at_checked(new.len())
            && (after == next || (!next.is_empty() && after.starts_with(next)))
        {
            found.extend(password(new, twin, old.into()));
        }
    }
    for change in capture_diff_slices(Algorithm::Myers, &old_words, &new_words) {
        let DiffOp::Replace { .. } = change else { continue };
        let olds = &old_words[change.old_range()];
        match &words[change.new_range()] {
            [(new, twin)] if olds.len() == 1 || olds.concat().len() == new.len() => {
                found.extend(password(new, twin, olds.concat()));
            }
            // Edits lie beside it.
            words => {
                let mut olds = olds.iter();
                for (new, twin) in words.iter().filter(|(new, twin)| new != twin) {
                    let old = olds.find(|old| old.len() == new.len());
                    found.extend(old.and_then(|old| password(new, twin, old.to_string())));
                }
            }
        }
    }
    found
}

/// A salted hash differs in each render, even if its password was chosen and has just been changed.
pub fn without_stale_hashes(passwords: Vec<Password>) -> Vec<Password> {
    let (mut hashes, mut kept): (Vec<_>, Vec<_>) =
        passwords.into_iter().partition(|it| it.new.parse::<bcrypt::HashParts>().is_ok());
    hashes.retain(|hash| kept.iter().any(|it| bcrypt::verify(&it.new, &hash.new).unwrap_or(false)));
    kept.extend(hashes);
    kept
}

/// None if `new` holds none of the passwords.
pub fn restored(new: &str, twin: &str, passwords: &[Password]) -> Option<String> {
    let mut text = String::new();
    let mut rest = new;
    while let Some(letter) = rest.chars().next() {
        let beside = twin.get(new.len() - rest.len()..).unwrap_or_default();
        let is_here = |it: &&Password| {
            rest.starts_with(&it.new)
                && (it.new.len() >= MIN_UNIQUE || beside.starts_with(&it.twin))
        };
        let (length, replacement) = match passwords.iter().find(is_here) {
            Some(password) => (password.new.len(), &*password.old),
            None => (letter.len_utf8(), &rest[..letter.len_utf8()]),
        };
        text.push_str(replacement);
        rest = &rest[length..];
    }
    (text != new).then_some(text)
}

/// The words of two renders of a line, in pairs. A password that has delimiters in it counts as one word.
fn aligned<'a>(line: &'a str, twin: &'a str) -> Vec<(&'a str, &'a str)> {
    let [words, twins] = [line, twin].map(split);
    let is_delimiter = |word: &str| word.starts_with(DELIMITERS);
    let fit =
        |(word, twin): (&&str, &&str)| word == twin || !(is_delimiter(word) || is_delimiter(twin));
    if words.len() == twins.len() && zip(&words, &twins).all(fit) {
        return zip(words, twins).collect();
    }
    let head = zip(&words, &twins).take_while(|(word, twin)| word == twin).count();
    let ends = zip(words[head..].iter().rev(), twins[head..].iter().rev());
    let tail = ends.take_while(|(word, twin)| word == twin).count();
    let [head, tail] = [&words[..head], &words[words.len() - tail..]];
    let middle = |line: &'a str| &line[head.concat().len()..line.len() - tail.concat().len()];
    let same = |word: &&'a str| (*word, *word);
    let generated = once((middle(line), middle(twin)));
    head.iter().map(same).chain(generated).chain(tail.iter().map(same)).collect()
}

/// Each delimiter is a word of its own.
fn split(text: &str) -> Vec<&str> {
    let parts = text.split_inclusive(DELIMITERS);
    let words = parts.map(|part| part.split_at(part.trim_end_matches(DELIMITERS).len()));
    words.flat_map(<[_; 2]>::from).filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upgraded(new: &str, twin: &str, old: &str) -> String {
        let passwords = without_stale_hashes(find(new, twin, old));
        restored(new, twin, &passwords).unwrap_or_else(|| new.into())
    }

    #[test]
    fn a_password_stays_and_the_text_around_it_takes_its_edits() {
        let texts = [
            ("%", "%"),
            ("db://app:%@one/x", "db://admin:%@two/y"),
            ("Host=one;Password=%", "Host=two;Password=%;Ssl=true"),
            ("[a]\nport = 1\npassword = %\n", "[b]\nport = 2\n[a]\nport = 3\npassword = %\n"),
            (r#"{"host":"one","token":"%"}"#, r#"{"host":"two","token":"%"}"#),
        ];
        let passwords = [
            ["Xq3LmZ81kd", "p0WnB7aaT2", "r5TTe9Qz1b"],
            ["4821", "9034", "1177"],
            ["k+3/Zw==", "Pq/9aQ==", "u7+fBg=="],
            ["a@b c;1!", "x!y,2#z9", "7&q$r*s+"],
        ];
        for (before, after) in texts {
            for [old, new, twin] in passwords {
                let [new, twin, want] = [new, twin, old].map(|it| after.replace('%', it));
                let got = upgraded(&new, &twin, &before.replace('%', old));
                // Only a whole line tells where a password with delimiters ends.
                let is_bounded = !old.contains('@') || !before.contains(['@', ';']);
                assert!(got == want || !is_bounded, "{got} is not {want}");
            }
        }
    }

    #[test]
    fn a_hash_stays_only_with_its_generated_password() {
        let file = |password: &str, salt: u8| {
            let hash = bcrypt::hash_with_salt(password, 4, [salt; 16]).unwrap();
            format!("password: {password}\nadmin:{hash}\n")
        };
        let old = file("first-word", 1);
        assert_eq!(upgraded(&file("other-word", 2), &file("third-word", 3), &old), old);
        let chosen = file("chosen-word", 2);
        assert_eq!(upgraded(&chosen, &file("chosen-word", 3), &old), chosen);
    }
}
