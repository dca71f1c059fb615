//! Decides whether the name of a variable or key plainly says that its value is a credential.

use serde::Deserialize;

/// A name that ends in one of these is a credential, also with no separator before it, as in `PGPASSWORD`.
const ENDINGS: [&str; 21] = [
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
    "licensekey",
    "integrationkey",
    // Whoever has the address can post to the channel.
    "slackapiurl",
    "slackwebhookurl",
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

/// It is asked about every variable of every pod, so it allocates nothing.
fn is_plainly_credential(name: &str) -> bool {
    let is_among = |words: &[&str], word: &[u8]| {
        words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(word))
    };
    let (before, last) = split_last_word(name.as_bytes());
    let name = if is_among(&ENCODINGS, last) { before } else { name.as_bytes() };
    let (before, last) = split_last_word(name);
    let backwards =
        name.iter().rev().filter(|it| it.is_ascii_alphabetic()).map(u8::to_ascii_lowercase);
    let ends_in = |ending: &&str| ending.bytes().rev().eq(backwards.clone().take(ending.len()));
    let has_short_ending =
        is_among(&SHORT_ENDINGS, last) && before.iter().any(u8::is_ascii_alphabetic);
    (has_short_ending || ENDINGS.iter().any(ends_in)) && !HARMLESS_ENDINGS.iter().any(ends_in)
}

/// A word ends at all that is no letter, and where a capital follows a small letter.
fn split_last_word(name: &[u8]) -> (&[u8], &[u8]) {
    let name = &name[..name.iter().rposition(u8::is_ascii_alphabetic).map_or(0, |last| last + 1)];
    let is_break = |pair: &[u8]| {
        !pair[0].is_ascii_alphabetic()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    name.split_at(name.windows(2).rposition(is_break).map_or(0, |before| before + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_is_plainly_a_credential_counts() {
        let hidden = "DB_PASSWORD api-key AUTH_TOKEN PGPASSWORD clientSecret AWS_SECRET_ACCESS_KEY \
                      db.pass PASSWORD_2 TOKEN_BASE64 SECRET_KEY_BASE password.txt MYSQL_PWD slack_api_url";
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
