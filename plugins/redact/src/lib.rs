//! The built-in `redact` filter: keeps credentials out of storage.
//!
//! A redacted object keeps its keys and its shape, so typed clients still read it.

mod annotations;
mod credentials;

use moorline_credentials::{Literals, Names};
use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{Object, Result};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    names: Names,
    keep_url_passwords: bool,
}

struct Redact(Literals);

impl Transform for Redact {
    type Settings = Settings;

    fn new(Settings { names, keep_url_passwords }: Settings) -> Result<Self> {
        Ok(Self(Literals::new(names, !keep_url_passwords)))
    }

    fn apply(&self, object: &Object, _: &Context) -> Result<Verdict> {
        let redacted = credentials::redact(&object.header, object.json(), &self.0)?;
        Ok(redacted.map_or(Verdict::Unchanged, Verdict::Replace))
    }
}

moorline_sdk::export_transform!(Redact);

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HIDDEN: &str = "UkVEQUNURUQ=";

    fn redact(object: &Value) -> Result<Value> {
        let filter = Redact::new(Settings::default())?;
        Ok(match filter.apply(&Object::from_json(object.to_string()), &Context::inbound("a"))? {
            Verdict::Replace(json) => serde_json::from_slice(&json)?,
            _ => object.clone(),
        })
    }

    fn secret(data: Value, annotations: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "data": data, "metadata": {"name": "s", "annotations": annotations}})
    }

    fn work(manifest: Value, note: &str) -> Value {
        json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"annotations": {"note": note}},
            "spec": {"workload": {"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"}}, manifest]}}})
    }

    #[test]
    fn a_secret_keeps_its_keys_and_loses_its_values() {
        let mut object =
            secret(json!({"password": "aHVudGVyMg==", "empty": ""}), json!({"team": "blue"}));
        object["stringData"] = json!({"token": "plain"});
        let mut want =
            secret(json!({"password": HIDDEN, "empty": HIDDEN}), json!({"team": "blue"}));
        want["stringData"] = json!({"token": "REDACTED"});
        assert_eq!(redact(&object).unwrap(), want);
        assert_eq!(redact(&want).unwrap(), want);
    }

    #[test]
    fn annotations_that_repeat_a_value_lose_theirs() {
        // hunter2 and a newline; a"b, a newline and c; 7
        let data = json!({"a": "aHVudGVyMgo=", "b": "YSJiCmM=", "c": "Nw=="});
        for (key, value, hidden) in [
            ("kubectl.kubernetes.io/last-applied-configuration", "anything", true),
            ("objectset.rio.cattle.io/applied", "H4sIAAAA", true),
            ("older-copy", r#"{"stringData": {"a": "an earlier password"}}"#, true),
            ("encoded", "it is aHVudGVyMgo=", true),
            ("decoded", "postgres://app:hunter2@db", true),
            ("escaped", r#"{"b":"a\"b\nc"}"#, true),
            ("short", "7", true),
            ("harmless", "release 1.7", false),
        ] {
            let got = redact(&secret(data.clone(), json!({key: value}))).unwrap();
            assert_eq!(
                got["metadata"]["annotations"][key],
                if hidden { "REDACTED" } else { value },
                "{key}"
            );
        }
    }

    #[test]
    fn secrets_inside_works_and_lists_are_redacted_and_their_neighbours_are_not() {
        let nest = |value: &str, note: &str| {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": [secret(json!({"a": value}), json!({}))]});
            work(work(list, note), note)
        };
        assert_eq!(redact(&nest("aHVudGVyMg==", "hunter2")).unwrap(), nest(HIDDEN, "REDACTED"));
    }

    #[test]
    fn a_pedia_cluster_loses_its_credentials_only() {
        let cluster = |value: &str| {
            json!({"apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "spec": {"apiserver": "https://a",
                "caData": "Y2E=", "kubeconfig": value, "tokenData": value, "certData": value, "keyData": value}})
        };
        assert_eq!(redact(&cluster("aHVudGVyMg==")).unwrap(), cluster(HIDDEN));
    }

    #[test]
    fn data_of_the_wrong_shape_is_hidden_too() {
        for data in [json!("hunter2"), json!(["hunter2"]), json!({"a": {"b": "hunter2"}})] {
            assert!(
                !redact(&work(secret(data, json!({})), ""))
                    .unwrap()
                    .to_string()
                    .contains("hunter2")
            );
        }
    }

    #[test]
    fn a_kind_of_the_same_name_in_another_group_is_left_alone() {
        let object = json!({"apiVersion": "example.com/v1", "kind": "Secret", "data": {"a": "b"}});
        assert_eq!(redact(&object).unwrap(), object);
    }

    #[test]
    fn credentials_in_env_are_hidden_in_a_pod_template_of_any_kind() {
        let rollout = |password: &str| {
            let env = json!([
                {"value": password, "name": "DB_PASSWORD"},
                {"name": "AUTH_TOKEN", "value": "$(FROM_SECRET)"},
                {"name": "API_KEY", "valueFrom": {"secretKeyRef": {"name": "a", "key": "password"}}},
                {"name": "PASSWORD_FILE", "value": "/run/password"},
            ]);
            let pod = json!({"containers": [{"env": env}], "driver": {"env": {"TOKEN": password}}});
            let annotations = json!({"copy": password, "team": "blue"});
            json!({"apiVersion": "a.io/v1", "kind": "Rollout", "spec": {"template": {"spec": pod}},
                "metadata": {"labels": {"env": "prod"}, "annotations": annotations}})
        };
        assert_eq!(redact(&rollout("hun\"ter://a:b@c")).unwrap(), rollout("REDACTED"));
        assert_eq!(redact(&rollout("REDACTED")).unwrap(), rollout("REDACTED"));
    }

    #[test]
    fn a_config_map_loses_only_its_credentials_also_inside_a_work() {
        let map = |text: &str, bytes: &str| {
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {},
                "data": {"api-key": text, "token-ttl": "60"}, "binaryData": {"private.key": bytes}})
        };
        let plain = map("hunter2", "aHVudGVyMg==");
        let hidden = map("REDACTED", HIDDEN);
        assert_eq!(redact(&plain).unwrap(), hidden);
        assert_eq!(redact(&work(plain, "")).unwrap(), work(hidden, ""));
    }

    #[test]
    fn only_the_password_of_a_url_is_hidden() {
        for (text, want) in [
            ("--db=postgres://app:hunter2@db:5432/a", "--db=postgres://app:REDACTED@db:5432/a"),
            ("redis://:p@s#s?@cache\nnext: a@b", "redis://:REDACTED@cache\nnext: a@b"),
            ("amqp://app:$(PASSWORD)@queue", "amqp://app:$(PASSWORD)@queue"),
            ("https://example.com:8443/a@b", "https://example.com:8443/a@b"),
            ("ssh://git@example.com:22", "ssh://git@example.com:22"),
            ("postgres://u:ab/X@db/x", "postgres://u:REDACTED@db/x"),
            (
                "jdbc:pg://db/x?user=u&password=X&ssl=1",
                "jdbc:pg://db/x?user=u&password=REDACTED&ssl=1",
            ),
            ("jdbc:ms://db;password=X;a=b", "jdbc:ms://db;password=REDACTED;a=b"),
            ("http://web:$(PORT)/a@b?token_ttl=5", "http://web:$(PORT)/a@b?token_ttl=5"),
            ("://", "://"),
        ] {
            let pod = |arg| json!({"apiVersion": "v1", "kind": "Pod", "spec": {"args": [arg]}});
            assert_eq!(redact(&pod(text)).unwrap(), pod(want));
        }
    }

    #[test]
    fn credentials_in_command_lines_and_configuration_files_are_hidden() {
        let shapes: [fn(&str) -> Value; 3] = [
            |text| json!({"apiVersion": "v1", "kind": "Pod", "spec": {"command": ["sh", text]}}),
            |text| json!({"apiVersion": "v1", "kind": "Pod", "env": [{"name": "OPTS", "value": text}]}),
            |text| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"app.conf": text}}),
        ];
        // Each `§` stands for a credential.
        for text in [
            "--password=§",
            "run --db-password § --user a",
            "java -Dapi.key=§ -jar a; export TOKEN='§ §'",
            "[db]\npassword = § §\r\nport = 1",
            "db:\n  user: a\n  password: §\n  secret:\n    name: b",
            "{\"user\":\"a\",\"token\":\"§\"}",
            "Server=db;Password=§;Pooling=true",
            "app:§@tcp(db:3306)/shop",
            "--password=$(PASSWORD) --token=$TOKEN --token-ttl=5 --password-file /run/a token:80",
            "PASSWORD= run --token --verbose\nsecret: false",
        ] {
            let hidden = text.replace("§ §", "§").replace('§', "REDACTED");
            for shape in shapes {
                let plain = shape(&text.replace('§', "hun\\té2"));
                assert_eq!(redact(&plain).unwrap(), shape(&hidden), "{text}");
            }
        }
        let pod = |word| json!({"kind": "Pod", "args": ["--api-key", word, "--token", "--quiet"]});
        assert_eq!(redact(&pod("hunter2")).unwrap(), pod("REDACTED"));
        let env =
            |value: Value| json!({"kind": "Pod", "env": [{"name": "DB_PASSWORD", "value": value}]});
        assert_eq!(redact(&env(918_273.into())).unwrap(), env("REDACTED".into()));
    }

    #[test]
    fn an_annotation_that_has_recorded_a_credential_stays_hidden_once_that_is_changed_or_gone() {
        let entry = json!({"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]});
        let by_index = json!([{"op": "replace", "path": "/spec/containers/0/env/0/value", "value": "hunter2"}]);
        let reference = json!({"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "a", "key": "password"}}});
        let harmless = json!({"automountServiceAccountToken": false, "env": [reference, {"name": "A", "value": "b"}], "secret": {}});
        for (text, is_hidden) in [
            ("kubectl set env deploy/web DB_PASSWORD=hunter2".to_owned(), true),
            (format!("kubectl patch deploy web --patch={entry} --record=true"), true),
            (format!("kubectl patch deploy web --type=json --patch={by_index}"), true),
            ("env:\n- value: hunter2\n  name: DB_PASSWORD".to_owned(), true),
            (r#"[{"host": "db", "password": "hunter2"}]"#.to_owned(), true),
            ("H4sIAAAAAAAA/6pWKg".to_owned(), true),
            ("kubectl set image deploy/web web=shop/token:1.5".to_owned(), false),
            (r#"[{"op": "replace", "path": "/spec/replicas", "value": 3}]"#.to_owned(), false),
            (harmless.to_string(), false),
        ] {
            for env in [json!([]), json!([{"name": "DB_PASSWORD", "value": "REDACTED"}])] {
                let metadata = json!({"annotations": {"cause": text, "auth-secret": "basic-auth"}});
                let template = json!({"metadata": metadata, "spec": {"env": env}});
                let object = json!({"kind": "Deployment", "metadata": metadata, "spec": {"template": template}});
                let got = redact(&object).unwrap();
                assert!(!got.to_string().contains("hunter2"), "{got}");
                let want = json!({"cause": if is_hidden { "REDACTED" } else { &text }, "auth-secret": "basic-auth"});
                assert_eq!(got["metadata"]["annotations"], want);
                assert_eq!(redact(&got).unwrap(), got);
            }
        }
    }

    #[test]
    fn endless_nesting_fails_closed() {
        let deep = (0..20).fold(json!({}), |inner, _| work(inner, ""));
        assert!(redact(&deep).unwrap_err().to_string().contains("nested"));
    }
}
