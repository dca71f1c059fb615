//! Signing in through a real OpenID Connect provider, and its tokens on the API.

use std::fs;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use moorline_tests::{
    Api, Browser, Host, Port, Process, escape, eventually, keys, objects, paths, shared_pair,
};
use serde_json::json;

use super::node_server;

const PODS: &str = "/api/v1/pods";

struct Setup {
    host: Host,
    provider: Api,
    callback: String,
    _servers: (Process, [Port; 2]),
}

impl Setup {
    /// The group `shop-team` may read the one pod in `namespace`.
    fn start(namespace: &str) -> Result<Self> {
        let [east, _] = shared_pair()?;
        east.create_namespace(namespace)?;
        east.api().create(
            &format!("/api/v1/namespaces/{namespace}/pods"),
            &objects::pod("the-teams-pod"),
        )?;
        let [own, theirs] = [Port::reserve()?, Port::reserve()?];
        let callback = format!("https://127.0.0.1:{}/console/callback", own.number);
        let server = node_server("provider.js", &theirs, &[&callback])?;
        let provider = Api::plain(theirs.number)?;
        let secret = paths::scratch("oidc")?.join("secret");
        fs::write(&secret, "the+console's secret\n")?;
        let access = json!({
            "oidc": {"issuer": provider.url(), "clientId": "console", "clientSecretFile": secret, "audiences": ["kubectl"]},
            "rules": [{"groups": ["shop-team"], "namespaces": [namespace], "resources": ["pods"]}],
        });
        let builder = Host::builder().member(east).sync("pods").config("access", access);
        let host = builder.flag("--listen", format!("127.0.0.1:{}", own.number)).start()?;
        host.wait_synced("east", "pods")?;
        Ok(Self { host, provider, callback, _servers: (server, [own, theirs]) })
    }

    /// Gets an ID token as a command-line client does.
    fn token(&self, browser: &Browser, client: &str, login: &str) -> Result<String> {
        let verifier = "v".repeat(43);
        let challenge = BASE64_URL_SAFE_NO_PAD
            .encode(ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes()));
        let common = format!(
            "client_id={client}&redirect_uri={}",
            escape(&format!("{}/done", self.provider.url()))
        );
        let asked = format!(
            "response_type=code&scope=openid+email+groups&code_challenge={challenge}&code_challenge_method=S256"
        );
        browser.devtools("Network.clearBrowserCookies", json!({}))?;
        browser.open(&format!("{}/auth?{common}&{asked}", self.provider.url()))?;
        log_in(browser, login)?;
        let code = eventually("the provider has given a code", || {
            let url = browser.run("return location.href")?;
            let url = url.as_str().unwrap_or_default();
            Ok(url
                .split_once("?code=")
                .and_then(|(_, rest)| rest.split('&').next())
                .context(url.to_owned())?
                .to_owned())
        })?;
        let form =
            format!("{common}&grant_type=authorization_code&code={code}&code_verifier={verifier}");
        let provider =
            self.provider.with_header("content-type", "application/x-www-form-urlencoded");
        let answer = provider.send("POST", "/token", form.as_bytes())?;
        Ok(answer.json()?["id_token"].as_str().with_context(|| answer.text())?.into())
    }
}

fn log_in(browser: &Browser, login: &str) -> Result<()> {
    browser.fill("[name=login]", &format!("{login}{}any{}", keys::TAB, keys::ENTER))?;
    browser.click("Continue")
}

#[test]
fn a_team_member_signs_in_at_the_provider_and_sees_what_their_group_may() -> Result<()> {
    let setup = Setup::start("oidc-console")?;
    let browser = Browser::start()?;
    let start = || {
        browser.devtools("Network.clearBrowserCookies", json!({}))?;
        browser.open(&format!("{}/console/search?q=pods", setup.host.api().url()))?;
        browser.click("Sign in with your organization")
    };
    start()?;
    browser.click("[ Cancel ]")?;
    browser.wait_for(&["The provider refused"])?;
    start()?;
    log_in(&browser, "unverified+shop-team")?;
    browser.wait_for(&["has not verified"])?;

    // More groups than a cookie has room for.
    start()?;
    let groups = String::from_iter((0..150).map(|number| format!("+{number:036}")));
    eventually("the form is there", || {
        browser
            .run(&format!("document.querySelector('[name=login]').value = 'ann{groups}+shop-team'"))
    })?;
    browser.fill("[name=password]", &format!("any{}", keys::ENTER))?;
    browser.click("Continue")?;
    browser.wait_for(&["ann@example.com", "1 object", "the-teams-pod"])?;
    let cookies = browser.cookies()?;
    assert!(cookies.iter().any(
        |it| it["name"].to_string().contains("__Host-moorline-session") && it["secure"] == true
    ));
    setup.host.process().wait_for_line(&["signed in", "ann@example.com"])?;

    browser.click("Sign out")?;
    browser.wait_for(&["Your session has ended"])?;
    browser.open(&format!("{}?code=stolen&state=guessed", setup.callback))?;
    setup.host.process().wait_for_line(&["did not begin in this browser"])?;
    assert!(!browser.wait_for(&["Or with a token"])?.contains("ann@"));
    Ok(())
}

#[test]
fn the_api_takes_the_providers_tokens_and_no_others() -> Result<()> {
    let setup = Setup::start("oidc-api")?;
    let browser = Browser::start()?;
    let token = setup.token(&browser, "kubectl", "ann+shop-team")?;
    let kubectl = setup.host.kubectl("fleet")?;
    let pods = kubectl.run(&["--token", &token, "get", "pods", "-A", "-o", "name"])?;
    assert_eq!(pods.trim(), "pod/the-teams-pod");
    ensure!(kubectl.run(&["--token", &token, "auth", "whoami"])?.contains("ann@example.com"));

    let outsider = setup.token(&browser, "kubectl", "bob")?;
    let [header, claims, _] = Vec::from_iter(token.split('.'))[..] else {
        anyhow::bail!("{token}")
    };
    let others_signature = outsider.rsplit('.').next().unwrap_or_default();
    let with_algorithm = |name| {
        format!("{}.{claims}.", BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": name}).to_string()))
    };
    for (case, token, status) in [
        ("no group", outsider.clone(), 403),
        ("another client", setup.token(&browser, "other", "ann+shop-team")?, 401),
        ("another's signature", format!("{header}.{claims}.{others_signature}"), 401),
        ("no signature", with_algorithm("none"), 401),
        ("a shared secret", with_algorithm("HS256"), 401),
    ] {
        let answer = setup.host.fleet().with_token(&token).raw(PODS)?;
        assert_eq!(answer.status, status, "{case}: {}", answer.text());
    }
    assert!(!setup.host.log().contains(claims));
    Ok(())
}
