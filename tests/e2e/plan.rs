//! `moorline plan`, against real members and both kinds of hub.

mod errors;
mod predictions;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Cluster, Member, eventually, kubeconfig, paths, shared_pair};
use serde_json::{Value, json};

/// One test's part of the shared members: a namespace, and an account of that name for its plans.
struct Site {
    name: &'static str,
    members: [&'static Cluster; 2],
    accounts: Vec<Member>,
    dir: PathBuf,
}

struct Printed {
    code: i32,
    /// Standard output, and then standard error.
    text: String,
}

impl Site {
    fn new(name: &'static str) -> Result<Self> {
        let members = shared_pair()?;
        let dir = paths::scratch("plan")?;
        let accounts = members.iter().map(|member| account(member, name, "*"));
        let accounts = accounts.collect::<Result<Vec<_>>>()?;
        fs::write(dir.join("members.yaml"), kubeconfig(&accounts))?;
        fs::create_dir(dir.join("manifests"))?;
        fs::create_dir(dir.join("plugins"))?;
        Ok(Self { name, members, accounts, dir })
    }

    /// Writes a file of objects, and returns its path.
    fn write(&self, file: &str, objects: &[Value]) -> Result<PathBuf> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        fs::write(self.dir.join(file), list.to_string().replace('\u{9b}', "\\u009b"))?;
        Ok(self.dir.join(file))
    }

    /// Runs in the site's folder.
    fn plan(&self, args: &str) -> Result<Printed> {
        let mut command = Command::new(paths::moorline()?);
        command.env_clear().env("HOME", &self.dir).current_dir(&self.dir);
        let output = command.arg("plan").args(args.split_whitespace()).output()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        Ok(Printed { code: output.status.code().context("it was killed")?, text })
    }

    /// Checks that all its plans so far have sent nothing but reads and dry runs.
    fn check_only_read(&self, hub: Option<&Cluster>) -> Result<()> {
        let user = format!("system:serviceaccount:kube-system:{}", self.name);
        for (cluster, takes_dry_runs) in
            self.members.map(|member| (member, true)).into_iter().chain(hub.map(|hub| (hub, false)))
        {
            let log = cluster.audit_log()?;
            let mut sent = log.iter().filter(|request| request.user == user);
            let write = sent.clone().find(|request| request.is_write());
            ensure!(write.is_none(), "a plan has sent {write:?}");
            ensure!(sent.any(|request| request.verb == "patch") == takes_dry_runs);
        }
        Ok(())
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
        (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
        (rest["metadata"]["name"], rest["metadata"]["namespace"]) = (name.into(), self.name.into());
        rest
    }

    fn map(&self, name: &str, value: &str) -> Value {
        self.object("v1", "ConfigMap", name, json!({"data": {"value": value}}))
    }

    /// For every object of a kind in the core group, with `spec` for the rest.
    fn policy(&self, name: &str, kind: &str, mut spec: Value) -> Value {
        spec["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": kind}]);
        spec["placement"] = spec.get("placement").cloned().unwrap_or(json!({}));
        self.object("policy.karmada.io/v1alpha1", "PropagationPolicy", name, json!({"spec": spec}))
    }

    fn path(&self, resource: &str, name: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}/{name}", self.name)
    }

    fn wait_in_both(&self, path: &str) -> Result<()> {
        let has_it = |member: &&Cluster| member.api().get(path).map(drop);
        eventually(&format!("both have {path}"), || self.members.iter().try_for_each(has_it))
    }
}

fn account(cluster: &Cluster, name: &str, verbs: &str) -> Result<Member> {
    let verbs: Vec<_> = verbs.split(',').collect();
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]);
    let token = cluster.token_with_rules(name, rules)?;
    eventually("its role counts", || cluster.api().with_token(&token).get("/api/v1/nodes"))?;
    Ok(cluster.member().with_token(&token))
}

impl Printed {
    /// Checks the exit code, and that the changes are just these. One that names no member is in both.
    #[track_caller]
    fn is(&self, code: i32, changes: &[&str]) -> &Self {
        let is_heading = |line: &&str| line.starts_with("east: ") || line.starts_with("west: ");
        let spell_out = |change: &&str| match is_heading(change) {
            true => vec![change.to_string()],
            false => vec![format!("east: {change}"), format!("west: {change}")],
        };
        let mut found: Vec<_> = self.text.lines().filter(is_heading).map(String::from).collect();
        let mut want: Vec<_> = changes.iter().flat_map(spell_out).collect();
        found.sort_unstable();
        want.sort_unstable();
        assert_eq!((self.code, found), (code, want), "{}", self.text);
        self
    }

    /// Checks that one paragraph, which is one change or one section, has all these words.
    #[track_caller]
    fn says(&self, words: &[&str]) -> &Self {
        let has_all = |part: &str| words.iter().all(|word| part.contains(word));
        assert!(self.text.split("\n\n").any(has_all), "nothing has {words:?} in\n{}", self.text);
        self
    }

    #[track_caller]
    fn lacks(&self, words: &[&str]) -> &Self {
        let found = words.iter().find(|word| self.text.contains(**word));
        assert_eq!(found, None, "{}", self.text);
        self
    }
}
