//! Finds the passwords that a chart has generated within a text, and puts the earlier ones back. It does no I/O.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::iter::{once, zip};
use std::sync::LazyLock;

use regex::Regex;

/// They end a password in a URL, a command line or a settings file.
const DELIMITERS: [char; 15] =
    [' ', '\t', '\r', '\n', '"', '\'', ':', '@', ';', ',', '&', '=', '<', '>', '\\'];
/// Two random texts may have fewer characters in common by chance.
const MIN_CONTEXT: usize = 3;
/// A shorter password may turn up elsewhere by chance.
const MIN_UNIQUE: usize = 8;

/// A certificate or a key, as it is or in base64.
static PEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN.*?(-----END[^-]*-----|$)|LS0tLS1CRUdJTi[A-Za-z0-9+/=]*")
        .expect("it is valid")
});
/// What ends one entry of a list, the most telling first: an object, an item, a section or a line.
static ENTRY_ENDS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [r"\}", r"\n *-", r"\n *\[", r"\n"].map(|it| Regex::new(it).expect("it is valid"))
});

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u:\b(?:name|user|username|login))["']? *[:=] *["']?([\w.@-]+)"#)
        .expect("it is valid")
});

/// One value in two renders of one release, which differ only in what is generated.
#[derive(Clone, Copy)]
pub struct Twins<'a> {
    pub text: &'a str,
    pub twin: &'a str,
}

/// A generated password of a new release, and the one that is to stand in its place.
pub struct Password {
    new: String,
    twin: String,
    old: String,
}

/// A password, and the words of the entry that it is in, such as its user's name.
struct Entry<'a> {
    password: Twins<'a>,
    words: BTreeSet<&'a str>,
    /// What it gives as its name or user.
    name: Option<&'a str>,
}

impl<'a> Entry<'a> {
    fn take_in(&mut self, text: &'a str) {
        self.words.extend(split(text).into_iter().filter(|word| !word.starts_with(DELIMITERS)));
        self.name = self.name.or_else(|| Some(NAME.captures(text)?.get(1)?.as_str()));
    }

    /// A user who takes another's place in a list must not get that one's password. A word that all the old entries
    /// have, or all the new ones, tells none from another.
    fn may_continue(&self, old: &Self, news: &[Self], olds: &[Self]) -> bool {
        let is_telling =
            |word: &&&str, all: &[Self]| all.iter().any(|it| !it.words.contains(**word));
        let telling = |entry: &Self| -> BTreeSet<String> {
            let words =
                entry.words.iter().filter(|it| is_telling(it, news) || is_telling(it, olds));
            words.filter(|it| it.contains(char::is_alphanumeric)).map(|it| (*it).into()).collect()
        };
        let [own, its] = [self, old].map(telling);
        match self.name.zip(old.name) {
            Some((name, its_name)) => name == its_name,
            None => own.is_empty() || its.is_empty() || !own.is_disjoint(&its),
        }
    }
}

/// A certificate must follow the names in it and be renewed, so it is no password. Nor is a key that it may be for.
pub fn within(value: Twins<'_>, has_certificate: bool) -> Vec<&str> {
    entries(value, has_certificate).into_iter().map(|entry| entry.password.text).collect()
}

/// Pairs each new password with the old one whose entry is most like its own.
pub fn find(new: Twins, old: Twins, has_certificate: bool) -> Vec<Password> {
    let news = entries(new, has_certificate);
    let mut olds = entries(old, has_certificate);
    if olds.is_empty() {
        // It was chosen in the values, unless anything else has changed.
        let chosen = entries(Twins { text: old.text, twin: new.text }, has_certificate);
        let is_alike =
            chosen.iter().map(|it| it.password.twin).eq(news.iter().map(|it| it.password.text));
        olds = if is_alike { chosen } else { olds };
    }
    let mut counts = HashMap::<_, usize>::new();
    news.iter()
        .chain(&olds)
        .flat_map(|it| &it.words)
        .for_each(|word| *counts.entry(word).or_default() += 1);
    let mut pairs: Vec<_> =
        (0..news.len()).flat_map(|new| (0..olds.len()).map(move |old| (new, old))).collect();
    let is_list = news.len().max(olds.len()) > 1;
    pairs.retain(|&(new, old)| !is_list || news[new].may_continue(&olds[old], &news, &olds));
    pairs.sort_by_cached_key(|&(new, old)| {
        let (new, old) = (&news[new], &olds[old]);
        // A word that few entries have tells more.
        let likeness: usize =
            new.words.intersection(&old.words).map(|word| 1000 / counts[word]).sum();
        Reverse((likeness, new.password.text.len() == old.password.text.len()))
    });
    let [mut paired, mut used] = [BTreeSet::new(), BTreeSet::new()];
    let mut found = Vec::new();
    for (new, old) in pairs {
        if !paired.contains(&new) && used.insert(old) {
            paired.insert(new);
            let Twins { text, twin } = news[new].password;
            found.push(Password {
                new: text.into(),
                twin: twin.into(),
                old: olds[old].password.text.into(),
            });
        }
    }
    found
}

/// A salted hash differs in each render, even if its password was chosen in the values.
pub fn is_hash_of_chosen(word: &str, generated: &[&str]) -> bool {
    let is_hash = |word: &str| word.parse::<bcrypt::HashParts>().is_ok();
    let is_its_password = |it: &&str| !is_hash(it) && bcrypt::verify(it, word).unwrap_or(false);
    is_hash(word) && !generated.iter().any(is_its_password)
}

/// A chosen password may have just been changed.
pub fn without_stale_hashes(passwords: Vec<Password>) -> Vec<Password> {
    let words: Vec<_> = passwords.iter().map(|it| it.new.as_str()).collect();
    let is_stale: Vec<_> = words.iter().map(|word| is_hash_of_chosen(word, &words)).collect();
    zip(passwords, is_stale).filter_map(|(it, is_stale)| (!is_stale).then_some(it)).collect()
}

/// None if it holds none of the passwords.
pub fn restored(value: Twins, passwords: &[Password]) -> Option<String> {
    let mut restored = String::new();
    for Twins { text, twin } in blocks(value) {
        let mut rest = text;
        while let Some(letter) = rest.chars().next() {
            let beside = twin.get(text.len() - rest.len()..).unwrap_or_default();
            let is_here = |it: &&Password| {
                rest.starts_with(&it.new)
                    && (it.new.len() >= MIN_UNIQUE || beside.starts_with(&it.twin))
            };
            let (length, replacement) = match passwords.iter().find(is_here) {
                Some(password) => (password.new.len(), &*password.old),
                None => (letter.len_utf8(), &rest[..letter.len_utf8()]),
            };
            restored.push_str(replacement);
            rest = &rest[length..];
        }
    }
    (restored != value.text).then_some(restored)
}

fn entries(value: Twins<'_>, has_certificate: bool) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    // Where the text since the last generated word lies.
    let mut between = 0..0;
    for word in words(value) {
        if word.text == word.twin {
            between.end += word.text.len();
            continue;
        }
        let text = &value.text[between.clone()];
        let start = match entries.last_mut() {
            Some(last) => {
                let end = entry_end(text).unwrap_or(0);
                last.take_in(&text[..end]);
                end
            }
            None => 0,
        };
        let mut entry = Entry { password: word, words: BTreeSet::new(), name: None };
        entry.take_in(&text[start..]);
        entries.push(entry);
        between = between.end + word.text.len()..between.end + word.text.len();
    }
    entries.last_mut().into_iter().for_each(|last| last.take_in(&value.text[between.clone()]));
    let is_renewed = |text| has_certificate && PEM.is_match(text);
    entries.retain(|it| !it.password.text.is_empty() && !is_renewed(it.password.text));
    entries
}

fn entry_end(between: &str) -> Option<usize> {
    ENTRY_ENDS.iter().find_map(|end| Some(end.find(between)?.start()))
}

/// Together they are the whole text. A certificate or a key is one word, and so is a value that is random throughout.
fn words(value: Twins<'_>) -> Vec<Twins<'_>> {
    let mut words = Vec::new();
    for block in blocks(value) {
        let [lines, twins] =
            [block.text, block.twin].map(|it| Vec::from_iter(it.split_inclusive('\n')));
        if PEM.is_match(block.text) || lines.len() != twins.len() {
            words.push(block);
        } else {
            let pairs = zip(lines, twins).flat_map(|(line, twin)| aligned(line, twin));
            words.extend(pairs.map(|(text, twin)| Twins { text, twin }));
        }
    }
    let context: usize = words.iter().filter(|it| it.text == it.twin).map(|it| it.text.len()).sum();
    if context < MIN_CONTEXT { vec![value] } else { words }
}

/// The certificates and keys, whose lengths may differ between the two, and the texts between them.
fn blocks(value: Twins<'_>) -> Vec<Twins<'_>> {
    let [texts, twins] = [value.text, value.twin].map(|text| {
        let inner = PEM.find_iter(text).flat_map(|it| [it.start(), it.end()]);
        let bounds: Vec<_> = once(0).chain(inner).chain([text.len()]).collect();
        Vec::from_iter(bounds.windows(2).map(|it| &text[it[0]..it[1]]))
    });
    if texts.len() != twins.len() {
        return vec![value];
    }
    zip(texts, twins).map(|(text, twin)| Twins { text, twin }).collect()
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

    fn upgraded([new, twin]: [&str; 2], [old, old_twin]: [&str; 2]) -> String {
        let value = Twins { text: new, twin };
        let passwords = find(value, Twins { text: old, twin: old_twin }, true);
        restored(value, &without_stale_hashes(passwords)).unwrap_or_else(|| new.into())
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
                let [earlier, its_twin] = [old, twin].map(|it| before.replace('%', it));
                let [new, twin, want] = [new, twin, old].map(|it| after.replace('%', it));
                assert_eq!(upgraded([&new, &twin], [&earlier, &its_twin]), want);
            }
        }
    }

    #[test]
    fn each_entry_of_a_list_keeps_its_own_password() {
        let forms = [
            (r#"{"name":"NAME","password":"%"}"#, ","),
            (r#"{"password":"%","user":"NAME"}"#, ","),
            ("- name: NAME\n  password: %\n  role: admin", "\n"),
            ("- password: %\n  user: NAME", "\n"),
            ("[NAME]\npassword = %", "\n"),
            ("NAME:%", "\n"),
            ("NAME:%", ","),
        ];
        for (form, separator) in forms {
            let list = |users: &[(&str, &str)]| {
                let entry = |(name, render): &(&str, &str)| {
                    form.replace("NAME", name).replace('%', &format!("{render}-of-{name}"))
                };
                Vec::from_iter(users.iter().map(entry)).join(separator)
            };
            let [old, old_twin] =
                ["old", "other"].map(|it| list(&[("ann", it), ("bob", it), ("cy", it)]));
            let [new, twin] =
                ["new", "twin"].map(|it| list(&["dee", "cy", "bob", "ann"].map(|name| (name, it))));
            let want = list(&[("dee", "new"), ("cy", "old"), ("bob", "old"), ("ann", "old")]);
            assert_eq!(upgraded([&new, &twin], [&old, &old_twin]), want);

            let [new, twin] =
                ["new", "twin"].map(|it| list(&["ann", "dee", "cy"].map(|name| (name, it))));
            let want = list(&[("ann", "old"), ("dee", "new"), ("cy", "old")]);
            assert_eq!(upgraded([&new, &twin], [&old, &old_twin]), want, "in place of another");
        }
    }

    #[test]
    fn a_password_beside_a_certificate_stays_while_that_is_renewed() {
        let file = |pin: &str, serial: &str| {
            format!(
                "ca: |\n  -----BEGIN CERTIFICATE-----\n  {serial}\n  -----END CERTIFICATE-----\npin: {pin}\n"
            )
        };
        let got = upgraded(
            [&file("3333", "c"), &file("4444", "dd\n  d")],
            [&file("1111", "a"), &file("2222", "b")],
        );
        assert_eq!(got, file("1111", "c"));
    }

    #[test]
    fn a_password_that_was_chosen_stays_once_it_is_generated() {
        let [new, twin, old] =
            ["new-word", "twin-word", "chosen"].map(|it| format!("password: {it}\n"));
        assert_eq!(upgraded([&new, &twin], [&old, &old]), old);
        assert_eq!(upgraded([&new, &twin], ["host: db\n"; 2]), new);
    }

    #[test]
    fn a_hash_stays_only_with_its_generated_password() {
        let file = |password: &str, salt: u8| {
            let hash = bcrypt::hash_with_salt(password, 4, [salt; 16]).unwrap();
            format!("password: {password}\nadmin:{hash}\n")
        };
        let old = [&*file("first-word", 1), &file("second-word", 2)];
        assert_eq!(upgraded([&file("other-word", 3), &file("third-word", 4)], old), old[0]);
        let chosen = file("chosen-word", 3);
        assert_eq!(upgraded([&chosen, &file("chosen-word", 4)], old), chosen);
    }
}
