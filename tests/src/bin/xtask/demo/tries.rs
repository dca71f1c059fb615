//! The commands that the demo suggests. `--check` runs the very same text.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use moorline_tests::{Host, Process, eventually, tools};

pub struct Try {
    pub shows: &'static str,
    pub command: &'static str,
    /// For each entry, some line of the output holds all its words.
    lines: &'static [&'static [&'static str]],
    never: &'static [&'static str],
}

pub const TRIES: &[Try] = &[
    Try {
        shows: "The pods of both members, in one list",
        command: "kubectl get pods -A",
        lines: &[&["CLUSTER"], &["east", "web-"], &["west", "web-"]],
        never: &[],
    },
    Try {
        shows: "Changes in either member, as they happen",
        command: "kubectl get pods -A --output-watch-events -w",
        lines: &[&["MODIFIED", "east"], &["DELETED", "east"], &["DELETED", "west"]],
        never: &[],
    },
    Try {
        shows: "One member alone",
        command: "kubectl --context cluster/west get deployments -n shop",
        lines: &[&["west", "checkout"]],
        never: &["east"],
    },
    Try {
        shows: "A label selector across the fleet",
        command: "kubectl get pods -A -l app=checkout",
        lines: &[&["east", "checkout-"], &["west", "checkout-"]],
        never: &["web-"],
    },
    Try {
        shows: "Custom resources, found by discovery",
        command: "kubectl get widgets -A",
        lines: &[&["east", "sprocket"], &["west", "sprocket"]],
        never: &[],
    },
    Try {
        shows: "What is stored has passed the wasm filters: no managedFields",
        command: "kubectl --context cluster/east get configmap settings -n shop -o yaml --show-managed-fields",
        lines: &[&["region: east"], &["moorline.io/source-resource-version"]],
        never: &["managedFields"],
    },
    Try {
        shows: "A propagated Deployment: its replicas are divided 2:1, and west has its own registry",
        command: "kubectl get deployments -n storefront -o wide",
        lines: &[&["east", "/4", "registry.example.com/"], &["west", "/2", "west.example.com/"]],
        never: &[],
    },
    Try {
        shows: "What has been released to each member: the Deployment, and what it needs",
        command: "kubectl --context moorline get works -A",
        lines: &[&["east", "Deployment"], &["west", "ConfigMap"], &["west", "Namespace"]],
        never: &[],
    },
    Try {
        shows: "A Bundle, built from a kustomization: this returns once it is healthy in every member",
        command: "moorline wait status-page --timeout 1m",
        lines: &[&["healthy in every member"]],
        never: &[],
    },
    Try {
        shows: "Why an object is where it is",
        command: "moorline explain deployment/storefront",
        lines: &[&["Chosen by", "PropagationPolicy"], &["east", "4 replicas"], &["west-registry"]],
        never: &[],
    },
    Try {
        shows: "What an edit would do, without doing it",
        command: "sed 's/replicas: 6/replicas: 9/' manifests/app.yaml | moorline plan --manifests manifests --kubeconfig members.yaml -f /dev/stdin",
        lines: &[&["+  replicas: 6"], &["+  replicas: 3"], &["Plan: 2 to update."]],
        never: &[],
    },
    Try {
        shows: "Each member's health and progress",
        command: "moorline status",
        lines: &[&["east"], &["west"]],
        never: &[],
    },
    Try {
        shows: "What the loss of east would do",
        command: "moorline plan --manifests manifests --kubeconfig members.yaml --without east",
        lines: &[&["payments", "from east (3) to west (3)"], &["Has no failover"]],
        never: &[],
    },
    Try { shows: "Stop east", command: "touch stop-east", lines: &[], never: &[] },
    Try {
        shows: "Within about 10 s, payments starts in west. The row of east is what was last seen there",
        command: "kubectl get deployments -n payments -w",
        lines: &[&["west", "payments", "3/3"]],
        never: &[],
    },
    Try {
        shows: "Why it has moved",
        command: "moorline explain deployment/payments",
        lines: &[&["Moved at", "to west", "east is unreachable"]],
        never: &[],
    },
    Try { shows: "Start east again", command: "rm stop-east", lines: &[], never: &[] },
    Try {
        shows: "Once east has been healthy for 15 s, payments returns, and then leaves west",
        command: "kubectl get deployments -n payments --output-watch-events -w",
        lines: &[&["DELETED", "west"]],
        never: &[],
    },
];

/// A shell that is set up as the demo tells its user to.
pub struct Shell {
    pub setup: String,
    dir: PathBuf,
}

impl Shell {
    /// It works in `dir`, which has the folder `manifests` and the kubeconfig `members.yaml`.
    pub fn new(host: &Host, dir: PathBuf) -> Result<Self> {
        symlink(tools::kubernetes()?.kubectl, dir.join("kubectl"))?;
        symlink(host.program(), dir.join("moorline"))?;
        let setup = format!(
            "cd '{}'\n  export MOORLINE_DATA_DIR='{}'\n  export KUBECONFIG=\"$MOORLINE_DATA_DIR/kubeconfig\" PATH=\"$PWD:$PATH\"",
            dir.display(),
            host.data_dir().display(),
        );
        Ok(Self { setup, dir })
    }

    pub fn check(&self, attempt: &Try) -> Result<()> {
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("{}\nexec {}", self.setup, attempt.command))
            .env("HOME", &self.dir);
        let mut process = Process::spawn(&mut shell, &self.dir.join("output"))?;
        if attempt.command.ends_with(" -w") {
            eventually("the watch shows changes", || attempt.judge(&process.log()))?;
        } else {
            // That is how a plan says that there are changes.
            let code = if attempt.command.contains("moorline plan") { 2 } else { 0 };
            ensure!(
                process.wait()?.code() == Some(code),
                "`{}` failed:\n{}",
                attempt.command,
                process.log()
            );
            attempt.judge(&process.log())?;
        }
        println!("# {}\n$ {}\n{}", attempt.shows, attempt.command, process.log());
        Ok(())
    }
}

impl Try {
    fn judge(&self, output: &str) -> Result<()> {
        for words in self.lines {
            let found = output.lines().any(|line| words.iter().all(|word| line.contains(word)));
            ensure!(found, "`{}` printed no line with {words:?}:\n{output}", self.command);
        }
        for word in self.never {
            ensure!(!output.contains(word), "`{}` printed {word:?}:\n{output}", self.command);
        }
        Ok(())
    }
}
