//! A scripted token server for a real registry, which has none of its own. It lets anyone pull.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{CertifiedKey, KeyPair};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

/// The one that may also push.
pub const IDENTITY_TOKEN: &str = "an-identity-token";
pub const REPOSITORY: &str = "team/greeter";
/// As the issuer, and as the service.
pub const NAME: &str = "lab";

/// Returns its URL, and the certificate of its tokens as PEM.
pub fn start() -> Result<(String, String)> {
    let signing_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384)?;
    let cert = rcgen::CertificateParams::new([NAME.to_owned()])?.self_signed(&signing_key)?;
    let signer = CertifiedKey { cert, signing_key };
    let certificate = signer.cert.pem();
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/token", listener.local_addr()?);
    thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = answer(&it, &signer)));
    Ok((url, certificate))
}

fn answer(mut client: &TcpStream, signer: &CertifiedKey<KeyPair>) -> Result<()> {
    let mut reader = BufReader::new(client);
    let head: Vec<_> =
        (&mut reader).lines().map_while(|line| line.ok().filter(|it| !it.is_empty())).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut form = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut form)?;
    let has = |term: &str| form.split('&').any(|it| it == term);
    let may_push =
        has("grant_type=refresh_token") && has(&format!("refresh_token={IDENTITY_TOKEN}"));
    let (code, body) = match form.is_empty() {
        true => (200, json!({"token": token(signer, &["pull"])?})),
        false if may_push => (200, json!({"access_token": token(signer, &["pull", "push"])?})),
        false => (401, json!({})),
    };
    Ok(write!(client, "HTTP/1.1 {code} \r\nconnection: close\r\n\r\n{body}")?)
}

fn token(signer: &CertifiedKey<KeyPair>, actions: &[&str]) -> Result<String> {
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let header =
        json!({"typ": "JWT", "alg": "ES384", "x5c": [BASE64_STANDARD.encode(signer.cert.der())]});
    let access = json!([{"type": "repository", "name": REPOSITORY, "actions": actions}]);
    let now = jiff::Timestamp::now().as_second();
    let claims =
        json!({"iss": NAME, "aud": NAME, "nbf": now - 60, "exp": now + 600, "access": access});
    let signed = format!("{}.{}", encode(header), encode(claims));
    let random = SystemRandom::new();
    let key = signer.signing_key.serialized_der();
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P384_SHA384_FIXED_SIGNING, key, &random);
    let signature = key.map_err(|error| anyhow!("{error}"))?.sign(&random, signed.as_bytes());
    let signature = signature.map_err(|error| anyhow!("{error}"))?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
