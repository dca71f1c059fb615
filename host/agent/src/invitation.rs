//! The one string with which an agent joins.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Uri;
use moorline_core::crypto::digest;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "moorline1_";
const CHECKSUM_DIGITS: usize = 8;
const MAX_BYTES: usize = 8192;

/// It has no `Debug`, since it holds a secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub url: String,
    /// The digest of the host's CA certificate.
    pub authority: String,
    pub member: String,
    pub secret: String,
}

impl Invitation {
    pub fn to_text(&self) -> String {
        let content = BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string());
        format!("{PREFIX}{content}.{}", checksum(&content))
    }

    /// Takes it as it comes out of a mail or a chat: wrapped, indented or in quotes. No message quotes it.
    pub fn parse(text: &str) -> Result<Self> {
        const FIX: &str = "copy the whole line that `moorline invite` has printed";
        ensure!(text.len() <= MAX_BYTES, "the invitation is far too long; {FIX}");
        let text = String::from_iter(text.split_whitespace());
        let text = text.trim_matches(['"', '\'', '`']);
        let rest = text.strip_prefix(PREFIX);
        let rest = rest.with_context(|| format!("an invitation starts with `{PREFIX}`; {FIX}"))?;
        let read = || {
            let (content, _) = rest.split_once('.').filter(|(it, sum)| checksum(it) == *sum)?;
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(content).ok()?).ok()
        };
        read().with_context(|| format!("the invitation is cut short or altered; {FIX}"))
    }

    /// Whether the text may hold one, whole or not.
    pub fn is_in(text: &str) -> bool {
        text.contains(PREFIX)
    }

    /// Tells it from any other, and gives nothing away.
    pub fn digest(&self) -> String {
        digest(self.secret.as_bytes())
    }
}

fn checksum(content: &str) -> String {
    let digest = digest(content.as_bytes());
    digest[digest.len() - CHECKSUM_DIGITS..].into()
}

/// For the address at which agents find the host.
pub fn check_url(url: &str) -> Result<()> {
    let is_sound = |url: Uri| {
        let authority = url.authority().filter(|it| !it.as_str().contains('@'));
        matches!(url.scheme_str(), Some("http" | "https"))
            && authority.is_some_and(|it| it.port().is_some() || it.as_str() == it.host())
            && url.host().is_some_and(|it| !it.is_empty())
            && url.query().is_none()
    };
    ensure!(
        url.len() <= 1024 && url.parse().is_ok_and(is_sound),
        "the host's address must be a URL such as https://moorline.example.com, with no user name or query"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text() -> String {
        let [url, authority, member, secret] =
            ["https://a.example", "sha256:0", "edge", "hunter2"].map(String::from);
        Invitation { url, authority, member, secret }.to_text()
    }

    #[test]
    fn it_survives_being_pasted() {
        let text = text();
        let (start, end) = text.split_at(40);
        for pasted in [format!("{text}\r\n"), format!("\"{text}\""), format!("  {start}\n  {end}")]
        {
            assert_eq!(Invitation::parse(&pasted).unwrap().secret, "hunter2");
        }
    }

    #[test]
    fn every_cut_and_every_changed_letter_is_noticed() {
        let text = text();
        for at in 0..text.len() {
            let other = if &text[at..=at] == "A" { "B" } else { "A" };
            assert!(Invitation::parse(&text[..at]).is_err(), "cut at {at}");
            let changed = [&text[..at], other, &text[at + 1..]].concat();
            assert!(Invitation::parse(&changed).is_err(), "changed at {at}");
        }
    }

    #[test]
    fn an_address_needs_its_scheme() {
        for (url, is_sound) in [
            ("https://a.example/moorline", true),
            ("http://[::1]:80", true),
            ("a.example:443", false),
            ("wss://a.example", false),
            ("https://a.example:99999", false),
            ("https://me:pw@a.example", false),
        ] {
            assert_eq!(check_url(url).is_ok(), is_sound, "{url}");
        }
    }
}
