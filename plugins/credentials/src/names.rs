//! Decides whether the name of a variable or key plainly says that its value is a credential.

use serde::Deserialize;

/// A name that ends in one of these is a credential, also with no separator before it, as in `PGPASSWORD`.
const ENDINGS: [&str; 17] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "requirepass",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "accountkey",
    "authkey",
    "encryptionkey",
    "masterkey",
    "privatekey",
    "secretkey",
    "secretkeybase",
    "signingkey",
];

/// These end too many other words, so they count only as words of their own, after another.
const SHORT_ENDINGS: [&str; 3] = ["pass", "pwd", "pw"];

/// What ends like a credential, but is a URL or the name of a Secret.
const HARMLESS_ENDINGS: [&str; 4] = ["proxypass", "pullsecret", "tlssecret", "existingsecret"];

/// Last words that say how a value is written, and not what it is.
const ENCODINGS: [&str; 5] = ["b", "base", "hex", "txt", "value"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Names {
    /// More names whose values are hidden.
    hide: Vec<String>,
    /// Names whose values are not hidden for their name.
    keep: Vec<String>,
}

impl Names {
    pub fn is_credential(&self, name: &str) -> bool {
        let is_in = |patterns: &[String]| {
            patterns.iter().any(|pattern| moorline_sdk::fits_pattern(pattern, name))
        };
        !is_in(&self.keep) && (is_in(&self.hide) || is_plainly_credential(name))
    }
}

fn is_plainly_credential(name: &str) -> bool {
    let mut words = words(name);
    words.pop_if(|last| ENCODINGS.contains(&last.as_str()));
    let joined = words.concat();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| joined.ends_with(ending));
    let has_short_ending =
        matches!(&words[..], [_, .., last] if SHORT_ENDINGS.contains(&last.as_str()));
    (ends_in(&ENDINGS) || has_short_ending) && !ends_in(&HARMLESS_ENDINGS)
}

/// In lower case, split at all that is no letter and where a capital follows a small letter.
fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for letter in name.chars() {
        let continues = previous.is_ascii_alphabetic()
            && !(previous.is_ascii_lowercase() && letter.is_ascii_uppercase());
        match words.last_mut() {
            _ if !letter.is_ascii_alphabetic() => {}
            Some(word) if continues => word.push(letter.to_ascii_lowercase()),
            _ => words.push(letter.to_ascii_lowercase().into()),
        }
        previous = letter;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_is_plainly_a_credential_counts() {
        let hidden = "DB_PASSWORD api-key AUTH_TOKEN PGPASSWORD clientSecret AWS_SECRET_ACCESS_KEY \
                      db.pass PASSWORD_2 TOKEN_BASE64 SECRET_KEY_BASE password.txt MYSQL_PWD";
        let shown = "TOKEN_TTL PASSWORD_FILE PWD BYPASS PROXY_PASS IMAGE_PULL_SECRET SECRET_NAME \
                     AWS_ACCESS_KEY_ID MAX_TOKENS CACHE_KEY tokenizer 7";
        for (names, is_hidden) in [(hidden, true), (shown, false)] {
            for name in names.split(' ') {
                assert_eq!(Names::default().is_credential(name), is_hidden, "{name}");
            }
        }
    }

    #[test]
    fn settings_widen_and_narrow_that() {
        let names = Names { hide: vec!["*_DSN".into()], keep: vec!["csrf_*".into()] };
        let verdicts = ["SENTRY_DSN", "CSRF_TOKEN", "AUTH_TOKEN"].map(|it| names.is_credential(it));
        assert_eq!(verdicts, [true, false, true]);
    }
}
