//! Installs, upgrades, rolls back and withdraws Bundles in two members. After each step, both must equal a third cluster
//! that has got the same from `kubectl apply --server-side`.

mod objects;
mod reference;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::objects::Objects;
use self::reference::Reference;
use crate::{Cluster, Host, controllers, eventually, eventually_within, paths, stdout_of, tools};

const STEP_TIMEOUT: Duration = Duration::from_secs(300);

/// `folder` has the hub folders `before` and `after`, each with its Bundles in `bundles.yaml`.
pub fn run(program: &Path, folder: &Path) -> Result<()> {
    let [before, after] = ["before", "after"].map(|name| path::absolute(folder.join(name)));
    let before = before?;
    let after = after?;
    let empty = paths::scratch("empty")?;
    let members = [Cluster::start("east")?, Cluster::start("west")?];
    let mut reference = Reference::start()?;
    let built_in = Objects::of(reference.cluster())?;
    let link = paths::scratch("hub")?.join("current");
    symlink(&empty, &link)?;
    let host = Host::builder().program(program).members(&members).sync("namespaces");
    let host = host.flag("--manifests", &link).arg("--propagate");
    let host = host.env("PATH", tools::rendering_path()?).start()?;

    for (step, tree) in
        [("install", &before), ("upgrade", &after), ("roll back", &before), ("withdraw", &empty)]
    {
        reference.apply(tree).with_context(|| format!("with kubectl, to {step}"))?;
        // Discovery may still name a CRD that has just gone.
        let wanted =
            eventually("kubectl's cluster is listed", || Objects::of(reference.cluster()))?
                .without(&built_in);
        let started = Instant::now();
        // As git-sync does.
        symlink(tree, link.with_extension("next"))?;
        fs::rename(link.with_extension("next"), &link)?;
        let status = || stdout_of(&mut host.command(&["status"]));
        let reached = eventually_within(STEP_TIMEOUT, step, || {
            members.iter().try_for_each(|member| controllers::finish_all_jobs(member.api()))?;
            if *tree == empty {
                stdout_of(&mut host.command(&["confirm", "--all"]))?;
            }
            ensure!(is_settled(&status()?), "not all is applied");
            members
                .iter()
                .try_for_each(|it| Objects::of(it)?.without(&built_in).check_equal(&wanted))
        });
        reached.with_context(|| status().unwrap_or_default())?;
        let seconds = started.elapsed().as_secs_f32();
        println!(
            "{step}: both members have the same {} objects as kubectl's, after {seconds:.0} s",
            wanted.count()
        );
    }
    host.quiet().ensure_no_panic()
}

fn is_settled(status: &str) -> bool {
    status.lines().any(|line| {
        let words: Vec<_> = line.split(' ').collect();
        line.contains("fully applied, and 0 wait") && words.get(1) == words.get(3)
    })
}
