//! Each way that a kubeconfig can lead to a member. The member's audit log shows who came.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Proxy, kubeconfig, paths, shared_pair};

use super::*;

fn token(cluster: &Cluster, account: &str) -> Result<String> {
    Ok(as_reader(cluster, account)?.user["token"].as_str().unwrap_or_default().to_owned())
}

fn with_setting(mut member: Member, key: &str, value: Value) -> Member {
    member.cluster[key] = value;
    member
}

/// A plugin that prints a file.
fn exec_user(file: &Path) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "provideClusterInfo": true,
        "command": "sh", "args": ["-c", r#"printf %s "$KUBERNETES_EXEC_INFO" > "$FILE.info"; cat "$FILE""#],
        "env": [{"name": "FILE", "value": file}],
    }})
}

/// Has the plugin print a credential that lasts a few seconds.
fn issue(file: &Path, mut status: Value) -> Result<()> {
    status["expirationTimestamp"] =
        (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3)).to_string().into();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    replace(file, &credential.to_string())
}

fn replace(file: &Path, text: &str) -> Result<()> {
    fs::write(file.with_extension("new"), text)?;
    Ok(fs::rename(file.with_extension("new"), file)?)
}

fn certificate_status(cluster: &Cluster, user: &str) -> Result<Value> {
    let (certificate, key) = cluster.client_certificate(user, "system:masters")?;
    Ok(json!({"clientCertificateData": certificate, "clientKeyData": key}))
}

#[test]
fn each_kind_of_context_syncs_as_its_own_user() -> Result<()> {
    let [east, _] = shared_pair()?;
    let dir = paths::scratch("credentials")?;
    let (certificate, key) = east.client_certificate("by-certificate-files", "system:masters")?;
    fs::write(dir.join("client.crt"), certificate)?;
    fs::write(dir.join("client.key"), key)?;
    fs::write(dir.join("token"), token(east, "by-token-file")? + "\n")?;
    let (certificate, key) = east.client_certificate("by-certificate", "system:masters")?;
    let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
    let proxy = Proxy::http_connect(east.port())?;
    let socks = Proxy::socks5(east.port())?;

    let reader = |name| as_reader(east, name).map(|member| member.named(name));
    let user = |name, user| east.member().named(name).with_user(user);
    let mut members = vec![
        reader("by-token")?,
        user("by-token-file", json!({"tokenFile": "token"})),
        user(
            "by-certificate",
            json!({"client-certificate-data": certificate, "client-key-data": key}),
        ),
        user(
            "by-certificate-files",
            json!({"client-certificate": "client.crt", "client-key": "client.key"}),
        ),
        with_setting(
            reader("by-proxy")?,
            "proxy-url",
            format!("http://127.0.0.1:{}", proxy.port()).into(),
        ),
        with_setting(
            reader("by-socks")?,
            "proxy-url",
            format!("socks5://127.0.0.1:{}", socks.port()).into(),
        ),
        with_setting(reader("by-server-name")?, "tls-server-name", "localhost".into()),
        Member {
            cluster: json!({"server": east.api().url(), "insecure-skip-tls-verify": true}),
            ..reader("by-trust")?
        },
    ];
    let accounts: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
    members.push(east.member().named("arn:aws:eks:eu-west-1:1234:cluster/prod"));
    members.push(user(
        "as-nobody",
        json!({"token": east.token(), "as": "nobody", "as-groups": ["no-rights"]}),
    ));
    fs::write(dir.join("config"), kubeconfig(&members))?;

    let host = Host::builder().env("KUBECONFIG", dir.join("config")).sync("namespaces").start()?;
    for account in &accounts {
        host.wait_synced(account, "namespaces")?;
        assert_eq!(relists(east, account, "namespaces")?, 1, "{account}");
    }
    assert!(proxy.delivered() > 0 && socks.delivered() > 0);
    host.wait_synced("arn-aws-eks-eu-west-1-1234-cluster-prod", "namespaces")?;
    host.kubectl("cluster/arn-aws-eks-eu-west-1-1234-cluster-prod")?.run(&[
        "get",
        "namespace",
        "default",
    ])?;
    eventually("the impersonated user is refused", || {
        mentions(
            &host.sync_conditions("as-nobody", "namespaces")?[0].to_string(),
            &["nobody", "forbidden"],
        )
    })
}

#[test]
fn token_files_and_the_tokens_and_certificates_of_plugins_are_renewed() -> Result<()> {
    let [east, _] = shared_pair()?;
    let dir = paths::scratch("renewal")?;
    let [file, plugin_token, plugin_certificate] =
        ["file", "token", "certificate"].map(|name| dir.join(name));
    let provide = |round: &str| {
        replace(&file, &token(east, &format!("{round}-file"))?)?;
        issue(&plugin_token, json!({"token": token(east, &format!("{round}-token"))?}))?;
        issue(&plugin_certificate, certificate_status(east, &format!("{round}-certificate"))?)
    };
    let users = [
        ("file", json!({"tokenFile": file})),
        ("token", exec_user(&plugin_token)),
        ("certificate", exec_user(&plugin_certificate)),
    ];
    let wait_for = |host: &Host, round: &str| {
        users.iter().try_for_each(|(name, _)| {
            eventually(&format!("{round}-{name} is used"), || {
                ensure!(!requests_of(east, &format!("{round}-{name}"))?.is_empty());
                host.check_synced(name, "namespaces")
            })
        })
    };
    provide("old")?;
    let members = users.clone().map(|(name, user)| east.member().named(name).with_user(user));
    let host = Host::builder().members(members).sync("namespaces").start()?;
    wait_for(&host, "old")?;

    provide("new")?;
    east.api().delete("/api/v1/namespaces/kube-system/serviceaccounts/old-file")?;
    wait_for(&host, "new")?;
    eventually("the plugin is told about the cluster", || {
        let info: Value = serde_json::from_slice(&fs::read(dir.join("token.info"))?)?;
        ensure!(
            info["spec"]["cluster"]["server"] == east.api().url()
                && info["spec"]["interactive"] == false,
            "{info}"
        );
        Ok(())
    })
}

#[test]
fn a_context_that_cannot_get_in_says_why_and_shows_no_secret() -> Result<()> {
    let [east, west] = shared_pair()?;
    let failing = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo hunter2; echo hunter2 >&2; exit 3"],
    }});
    let authority = west.member().cluster["certificate-authority-data"].take();
    let closed = Proxy::http_connect(east.port())?;
    closed.refuse();
    let cases = [
        (east.member().named("wrong-token").with_token("hunter2"), "401"),
        (east.member().named("failing-plugin").with_user(failing), "exit status: 3"),
        (
            with_setting(
                east.member().named("wrong-authority"),
                "certificate-authority-data",
                authority,
            ),
            "certificate-authority",
        ),
        (
            with_setting(east.member().named("wrong-name"), "tls-server-name", "other.test".into()),
            "other.test",
        ),
        (
            with_setting(
                east.member().named("closed-proxy"),
                "proxy-url",
                format!("http://me:hunter2@127.0.0.1:{}", closed.port()).into(),
            ),
            "proxy",
        ),
    ];
    let members = cases.iter().map(|(member, _)| member.clone());
    let host = Host::builder()
        .members(members)
        .member(west)
        .sync("namespaces")
        .env("MOORLINE_LOG", "debug")
        .start()?;
    for (member, cause) in &cases {
        mentions(
            &host.wait_condition(&member.name, "ClusterHealthy", "False")?["message"].to_string(),
            &[cause],
        )?;
    }
    host.wait_synced("west", "namespaces")?;
    let shown = host.log()
        + &host.api().raw("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters")?.text();
    for secret in ["hunter2", east.token(), west.token()] {
        assert!(!shown.contains(secret), "{shown}");
    }
    Ok(())
}

#[test]
fn a_list_is_compressed_unless_it_stays_on_loopback() -> Result<()> {
    let [east, _] = shared_pair()?;
    east.create_namespace("compressed")?;
    let maps = "/api/v1/namespaces/compressed/configmaps";
    let padding = "x".repeat(900_000);
    east.api().create(maps, &objects::config_map("large", json!({"padding": padding})))?;
    let remote = Proxy::http_connect(east.port())?;
    let local = Proxy::to(east.port())?;
    let url = format!("http://127.0.0.1:{}", remote.port());
    let members = [
        with_setting(east.member().named("remote"), "proxy-url", url.into()),
        east.member().named("local").via(&local),
    ];
    let part = json!({"namespaces": ["compressed"]});
    let host = Host::builder().members(members).sync("configmaps");
    let host = host.config("members", json!({"remote": part, "local": part})).start()?;
    for member in ["remote", "local"] {
        host.wait_synced(member, "configmaps")?;
        assert!(host.cluster(member).get(&format!("{maps}/large"))?["data"]["padding"] == padding);
    }
    assert!(remote.delivered() + 800_000 < local.delivered());
    Ok(())
}
