//! Bad requests and bad settings.

use anyhow::Result;
use moorline_tests::{Host, shared_pair};
use serde_json::json;

use super::fixture::{fixture, host};
use super::{COLLECTIONS, assert_refused, url};

#[test]
fn a_bad_request_gets_a_status_that_names_the_mistake() -> Result<()> {
    let host = host()?;
    let many = format!("/api/v1/pods?labelSelector={}", ["a"; 101].join(","));
    for (path, code, named) in [
        ("/api/v1/pods?orderby=colour", 400, "colour"),
        ("/api/v1/pods?orderby=name; DROP TABLE objects", 400, "orderby"),
        ("/api/v1/pods?limit=many", 400, "limit"),
        ("/api/v1/pods?continue=forged.token", 400, "continue"),
        ("/api/v1/pods?clusters=m1&ownerName=web&ownerSeniority=-1", 400, "ownerSeniority"),
        ("/api/v1/pods?clusters=m1&ownerName=web&watch=true", 400, "ownerName"),
        ("/api/v1/pods?whereSQL=1=1", 400, "whereSQL"),
        ("/api/v1/pods?namespace=shop", 400, "namespace"),
        ("/api/v1/pods?groups=apps", 400, "groups"),
        (&many, 400, "labelSelector"),
        ("/api/v1/secrets", 404, "secrets"),
        ("/api/v1/namespaces/shop/nodes", 404, "in no namespace"),
        ("/api/v1/pods/%2e%2e", 400, "path segment"),
        ("/clusters/m3/api/v1/pods", 400, r#"cluster "m3""#),
        ("/clusters/m1/api/v1/namespaces/shop/pods/absent", 404, r#"pods "absent" not found"#),
        ("/clusters/m1/api/v1/namespaces/shop/pods/web-1/status", 404, "status"),
        ("/clusters/m1/api/v1/namespaces/shop/pods/web-1/log", 403, "forwarding.enabled"),
        ("/clusters/m1/api/v1/namespaces/shop/pods/web-1/exec", 403, "forwarding.enabled"),
        ("/clusters/m1/api/v1/namespaces/shop/pods/web-1/proxy/a", 405, "`proxy`"),
        ("/clusters/m1/proxy/version", 405, "`proxy`"),
    ] {
        assert_refused(host.fleet().raw(&url(path)), code, named);
    }
    assert_refused(
        host.api().raw(&format!("{COLLECTIONS}/workloads?watch=true")),
        405,
        "collection",
    );
    assert_refused(host.api().raw(&format!("{COLLECTIONS}/workloads?ownerName=web")), 400, "owner");
    assert_refused(host.fleet().send("DELETE", "/api/v1/pods", &[]), 405, "read-only");
    assert_refused(
        host.fleet().accepting("text/html").raw("/api/v1/pods"),
        406,
        "application/json",
    );
    assert_refused(
        host.fleet().with_header("impersonate-user", "ann").raw("/api"),
        403,
        "impersonation",
    );
    let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    assert_refused(host.fleet().send("POST", reviews, b"{"), 400, "review");
    Ok(())
}

#[test]
fn without_credentials_only_the_probes_answer() -> Result<()> {
    let host = host()?;
    for api in [host.api().anonymous(), host.api().with_token("not-the-generated-token")] {
        for probe in ["/livez", "/readyz"] {
            assert_eq!(api.raw(probe)?.text(), "ok");
        }
        for path in ["/version", "/apis", "/healthz", "/nothing", COLLECTIONS] {
            assert_refused(api.raw(path), 401, "token");
        }
    }
    host.process().wait_for_line(&["/nothing", "401"])?;
    assert!(!host.log().contains("not-the-generated-token"));
    Ok(())
}

#[test]
fn a_request_that_outlasts_the_query_time_is_given_up() -> Result<()> {
    let [m1, _] = fixture()?.members();
    // A member that hangs is the one way to make a request slow on every machine.
    let proxy = moorline_tests::Proxy::to(m1.port())?;
    let builder =
        Host::builder().member(m1.member().via(&proxy)).sync("pods").tuning("probeTimeout", "10m");
    let host = builder.config("limits", json!({"queryTime": "2s"})).start()?;
    host.wait_synced("m1", "pods")?;
    proxy.stall_after(0);
    assert_refused(host.fleet().raw("/openapi/v3/api/v1"), 504, "limits.queryTime");
    Ok(())
}

#[test]
fn a_mistake_in_the_apis_settings_stops_the_host_and_is_named() -> Result<()> {
    let [east, _] = shared_pair()?;
    let twins = ["ann", "bob"].map(|name| json!({"name": name, "token": "one-token-for-the-two"}));
    for (key, value, named) in [
        ("access", json!({"users": [{"name": "ann", "token": "tiny-secret"}]}), "at least 16"),
        (
            "access",
            json!({"users": [{"name": "ann", "tokenFile": "absent.token"}]}),
            "absent.token",
        ),
        ("access", json!({"users": twins}), "`bob` in access.users has the token of `ann`"),
        ("access", json!({"rules": [{"users": ["ann"], "resources": ["Pod"]}]}), "rule 1"),
        ("access", json!({"clientCaFile": "config.yaml"}), "holds no certificate"),
        ("collections", json!([{"name": "any", "resources": ["pods"]}]), "two collections"),
        ("limits", json!({"requests": 0}), "limits.requests"),
    ] {
        let log = Host::builder().member(east).config(key, value).refusal()?;
        assert!(
            log.contains(named) && !log.contains("tiny-secret") && !log.contains("one-token"),
            "{log}"
        );
    }
    Ok(())
}
