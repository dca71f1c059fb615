//! Links, cookies and what a request must have besides.

use anyhow::{Context, Result};
use moorline_tests::{Api, Browser, Host, shared_pair};
use serde_json::{Value, json};

use super::{ConfigFile, TOKEN, access_to, address, port_of, sign_in_with_token};

const PROOF: &str = "x-moorline-session";

/// Returns a client with only the cookie, and the proof.
fn sign_in(api: &Api, credential: Value) -> Result<(Api, String)> {
    let answer = api.with_header(PROOF, "none").send(
        "POST",
        "/console/session",
        credential.to_string().as_bytes(),
    )?;
    let cookie = answer
        .header("set-cookie")
        .and_then(|it| it.split(';').next())
        .with_context(|| answer.text())?;
    Ok((
        api.with_header("cookie", cookie),
        answer.json()?["proof"].as_str().unwrap_or_default().into(),
    ))
}

#[test]
fn a_link_works_once_and_its_session_ends_with_signing_out() -> Result<()> {
    let host = Host::builder().member(shared_pair()?[0]).sync("pods").start()?;
    let link = host.console_link()?;
    assert!(link.starts_with(&address(&host)), "{link}");
    let browser = Browser::start()?;
    browser.open(&link)?;
    browser.wait_for(&["moorline-admin", "Overview"])?;
    assert_eq!(browser.run("return location.hash + document.cookie")?, "");
    let cookie = browser.cookies()?.remove(0);
    assert_eq!((&cookie["httpOnly"], &cookie["sameSite"]), (&json!(true), &json!("Strict")));

    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let copy = Api::plain(port_of(&host)?)?
        .with_header("cookie", &format!("{}={}", text(&cookie["name"]), text(&cookie["value"])))
        .with_header(PROOF, &text(&browser.run("return localStorage['moorline-session']")?));
    assert_eq!(copy.raw("/members")?.status, 200);
    browser.click("Sign out")?;
    browser.wait_for(&["Your session has ended"])?;
    assert_eq!(copy.raw("/members")?.status, 401);
    browser.open(&link)?;
    browser.wait_for(&["This link has been used"])?;
    assert!(!host.log().contains(link.rsplit('=').next().unwrap_or_default()));
    Ok(())
}

#[test]
fn the_content_policy_stops_markup_and_other_origins() -> Result<()> {
    let host = Host::builder().member(shared_pair()?[0]).sync("pods").start()?;
    let browser = Browser::start()?;
    browser.open(&format!("{}/", host.api().url()))?;
    browser.wait_for(&["Sign in"])?;
    assert!(browser.run("document.body.innerHTML = '<b>'").is_err());
    assert_eq!(
        browser.run(&format!(
            "return fetch('{}', {{mode: 'no-cors'}}).then(() => 'sent', () => 'stopped')",
            address(&host)
        ))?,
        "stopped"
    );
    assert!(browser.errors()?.iter().any(|it| it["message"].to_string().contains("connect-src")));

    browser.reload()?;
    browser.wait_for(&["Sign in"])?;
    browser.run("document.querySelector('label').remove()")?;
    assert!(browser.inspect("planted").is_err_and(|error| error.to_string().contains("label")));
    Ok(())
}

#[test]
fn a_cookie_alone_does_nothing_and_no_token_counts_without_tls() -> Result<()> {
    let host = Host::builder()
        .member(shared_pair()?[0])
        .sync("pods")
        .config("access", access_to("shop"))
        .start()?;
    let link = host.console_link()?;
    let (cookie, proof) =
        sign_in(&host.api().anonymous(), json!({"link": link.rsplit('=').next()}))?;
    let (_, others_proof) = sign_in(&host.api().anonymous(), json!({"token": TOKEN}))?;
    let plain = Api::plain(port_of(&host)?)?;
    let session = cookie.with_header(PROOF, &proof);
    for (case, api, request, status) in [
        ("a whole session", &session, "GET /members", 200),
        ("a forged read", &cookie, "GET /members", 401),
        ("a forged command", &cookie, "POST /admin/confirm/1", 401),
        ("another session's proof", &cookie.with_header(PROOF, &others_proof), "GET /members", 401),
        ("a proof alone", &host.api().anonymous().with_header(PROOF, &proof), "GET /members", 401),
        ("a session that renews itself", &session, "POST /admin/console-link", 403),
        ("a link for another user", &host.api().with_token(TOKEN), "POST /admin/console-link", 403),
        ("a forged sign-in", &plain, "POST /console/session", 403),
        ("a token without TLS", &plain.with_token(TOKEN), "GET /members", 401),
        (
            "a name that points here",
            &plain.with_header("host", "evil.example"),
            "GET /console/",
            403,
        ),
        ("a file that does not exist", &plain, "GET /console/../Cargo.js", 404),
    ] {
        let (method, path) = request.split_once(' ').unwrap_or_default();
        assert_eq!(api.send(method, path, &[])?.status, status, "{case}");
    }
    Ok(())
}

#[test]
fn a_session_outlives_a_restart_but_not_its_token_or_its_lifetime() -> Result<()> {
    let config = ConfigFile::new(access_to("shop"))?;
    let port = moorline_tests::Port::reserve()?;
    let builder = config.builder().member(shared_pair()?[0]).sync("pods");
    let mut host = builder.flag("--listen", format!("127.0.0.1:{}", port.number)).start()?;
    let browser = Browser::start()?;
    browser.open(&address(&host))?;
    sign_in_with_token(&browser, "a-token-that-nobody-has")?;
    browser.wait_for(&["does not know that token"])?;
    sign_in_with_token(&browser, TOKEN)?;
    browser.wait_for(&["shop-team"])?;
    host.kill();
    browser.wait_for(&["Disconnected", "Not current"])?;
    host.restart()?;
    browser.wait_until_gone("Not current")?;
    browser.wait_for(&["Live", "shop-team"])?;

    config.set(json!({"users": access_to("shop")["users"]}))?;
    browser.wait_for(&["No rule grants you anything", "shop-team, in the groups system:"])?;
    config.set(json!({}))?;
    browser.wait_for(&["Your session has ended"])?;
    browser.open(&host.console_link()?)?;
    browser.wait_for(&["moorline-admin"])?;
    config.set(json!({"sessionLifetime": "1s"}))?;
    browser.wait_for(&["Your session has ended"]).map(drop)
}
