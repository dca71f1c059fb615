//! The steps of each harm. Each begins with settled members, and ends with a whole folder and an open gate.

use std::fs::{self, File};
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::folder::{self, BETWEEN_DOCUMENTS, GIT_LOCK, OVERRIDES};
use super::intent::{MAX_SPARES, MEMBERS, SOLO, TOTAL_WEIGHT, other, spare};
use super::{GATE_FILE, NOTHING_WAITS, Operator, OperatorHarm};
use crate::{eventually, paths};

/// How long a file stays unfinished or a member held. It is twice the time after which the host takes an edit in.
const PAUSE: Duration = Duration::from_secs(1);
/// Long enough for the host to take files for gone, and to withdraw their objects.
const LONG_PAUSE: Duration = Duration::from_secs(4);

const WAITS_FOR_CONFIRMATION: &str = "waiting for `moorline confirm`";

impl Operator {
    pub(super) fn inflict(&mut self, harm: OperatorHarm) -> Result<()> {
        match harm {
            OperatorHarm::SlowCopy => self.copy_slowly(),
            OperatorHarm::OpenFile => self.leave_open(),
            OperatorHarm::Rsync => self.rsync(),
            OperatorHarm::Checkout => self.check_out(),
            OperatorHarm::BrokenFile => self.spoil_overrides("spec: {overrideRules: ["),
            OperatorHarm::EmptiedFile => self.spoil_overrides(""),
            OperatorHarm::Relabel => self.relabel(),
            OperatorHarm::Scale => self.scale(),
            OperatorHarm::GatedMove => self.move_under_gate(),
            OperatorHarm::SuspendedMove => self.move_under_suspension(),
            OperatorHarm::LostPlugins => self.lose_plugins(),
            OperatorHarm::Restore => self.restore(),
            OperatorHarm::LostData => self.lose_data(),
            OperatorHarm::MassRemoval => self.remove_many(),
        }
    }

    fn copy_slowly(&mut self) -> Result<()> {
        self.intent.release += 1;
        let mut files = self.folder.files(&self.intent);
        files.shuffle(&mut self.random);
        files.iter().try_for_each(|(name, _)| self.folder.remove(name))?;
        self.until("the empty folder waits for a confirmation", |operator| {
            let groups = operator.run(&["confirm", "--dry-run"])?;
            ensure!(groups.contains("Waiting for confirmation:"), "{groups}");
            Ok(())
        })?;
        self.monitor.invariants().ask(&self.intent);
        let (early, late) = files.split_at(self.random.random_range(1..files.len()));
        early.iter().try_for_each(|(name, text)| self.folder.write(name, text))?;
        sleep(LONG_PAUSE);
        late.iter().try_for_each(|(name, text)| self.folder.write(name, text))?;
        self.publish()
    }

    fn leave_open(&mut self) -> Result<()> {
        self.intent.release += 1;
        let text = folder::overrides(&self.intent);
        // The first half parses, so only the open file tells that more is to come.
        let middle = text.find(BETWEEN_DOCUMENTS).context("the overrides are one document")?;
        let (first, second) = text.as_bytes().split_at(middle);
        let mut file = File::create(self.folder.root().join(OVERRIDES))?;
        file.write_all(first)?;
        self.write_all_but_overrides(OVERRIDES)?;
        Ok(file.write_all(second)?)
    }

    fn rsync(&mut self) -> Result<()> {
        self.intent.release += 1;
        let temporary = format!(".{OVERRIDES}.Ab12Cd");
        self.folder.write(&temporary, &folder::overrides(&self.intent))?;
        self.write_all_but_overrides(OVERRIDES)?;
        let root = self.folder.root();
        Ok(fs::rename(root.join(temporary), root.join(OVERRIDES))?)
    }

    fn check_out(&mut self) -> Result<()> {
        self.intent.release += 1;
        self.folder.write(GIT_LOCK, "")?;
        self.write_all_but_overrides("index.lock")?;
        self.folder.write(OVERRIDES, &folder::overrides(&self.intent))?;
        self.folder.remove(GIT_LOCK)
    }

    fn spoil_overrides(&mut self, text: &str) -> Result<()> {
        self.intent.release += 1;
        self.folder.write(OVERRIDES, text)?;
        self.write_all_but_overrides(OVERRIDES)?;
        self.folder.write(OVERRIDES, &folder::overrides(&self.intent))
    }

    /// Pauses while the file `obstacle` keeps the folder from being whole. The caller then finishes the release.
    fn write_all_but_overrides(&mut self, obstacle: &str) -> Result<()> {
        let files = self.folder.files(&self.intent);
        for (name, text) in files.iter().filter(|(name, _)| *name != OVERRIDES) {
            self.folder.write(name, text)?;
        }
        sleep(PAUSE);
        self.until("the status says what the next snapshot waits for", |operator| {
            operator.check_status(&["the next snapshot waits:", obstacle])
        })?;
        self.monitor.invariants().ask(&self.intent);
        Ok(())
    }

    fn relabel(&mut self) -> Result<()> {
        self.intent.relabelled = Some(self.any_member());
        self.publish()?;
        self.settle()?;
        self.intent.web_replicas += TOTAL_WEIGHT;
        self.publish()?;
        self.settle()?;
        self.intent.relabelled = None;
        self.intent.web_replicas -= TOTAL_WEIGHT;
        self.publish()
    }

    fn scale(&mut self) -> Result<()> {
        let mut totals = [1, 2, 3].map(|factor| factor * TOTAL_WEIGHT).to_vec();
        totals.retain(|total| *total != self.intent.web_replicas);
        self.intent.web_replicas = totals[self.random.random_range(0..totals.len())];
        self.publish()
    }

    fn move_under_gate(&mut self) -> Result<()> {
        let taker = other(self.intent.favoured);
        self.close_gate(taker)?;
        self.intent.favoured = taker;
        self.publish_past(taker)?;
        self.intent.lacks_policy = true;
        self.publish_past(taker)?;
        self.until("the status says that the policy has gone", |operator| {
            operator.check_status(&[SOLO, "no policy selects it"])
        })?;
        self.intent.lacks_policy = false;
        self.publish()?;
        self.open_gate()?;
        self.finish_move()
    }

    fn move_under_suspension(&mut self) -> Result<()> {
        let taker = other(self.intent.favoured);
        self.monitor.invariants().held = vec![taker];
        self.intent.suspended = Some(taker);
        self.intent.favoured = taker;
        self.publish_past(taker)?;
        self.monitor.invariants().held.clear();
        self.intent.suspended = None;
        self.publish()?;
        self.finish_move()
    }

    /// The withdrawal may need a confirmation: its copy was adopted, or many others went before it. That would also
    /// force the move, so it is given only once the replicas run in their new place.
    fn finish_move(&mut self) -> Result<()> {
        self.until("the replicas run in their new place", |operator| {
            operator.monitor.invariants().check_taken_over()
        })?;
        self.until("the move is finished", |operator| {
            if operator.check_status(&["moorline confirm"]).is_ok() {
                operator.run(&["confirm", "--all"])?;
            }
            operator.monitor.invariants().check_settled()
        })
    }

    fn lose_plugins(&mut self) -> Result<()> {
        let held = self.any_member();
        self.close_gate(held)?;
        self.publish_past(held)?;
        self.restart(|operator| Ok(fs::remove_file(operator.plugins.join(GATE_FILE))?))?;
        self.publish_past(held)?;
        self.open_gate()
    }

    fn restore(&mut self) -> Result<()> {
        let scratch = paths::scratch("operator-backup")?;
        let archive = scratch.join("backup.tar.gz").display().to_string();
        self.run(&["backup", &archive])?;
        self.scale()?;
        self.settle()?;
        let held = self.any_member();
        self.close_gate(held)?;
        self.restart(|operator| {
            operator.run(&["restore", "--force", &archive])?;
            Ok(fs::remove_dir_all(operator.host.data_dir().join("before-restore"))?)
        })?;
        fs::remove_dir_all(scratch)?;
        self.publish_past(held)?;
        self.open_gate()
    }

    fn lose_data(&mut self) -> Result<()> {
        let summary = eventually("all is applied", || {
            let line = self.status_line(&[NOTHING_WAITS])?;
            let counts: Vec<_> =
                line.split(' ').filter_map(|it| it.parse::<usize>().ok()).collect();
            ensure!(counts[0] == counts[1], "{line}");
            Ok(format!(" {0} of {0} templates are fully applied", counts[0]))
        })?;
        // The folder is as it was, so the host has no reason to change anything.
        self.monitor.invariants().held = MEMBERS.into();
        self.restart(|operator| {
            for entry in fs::read_dir(operator.host.data_dir())? {
                let path = entry?.path();
                // Compiled plugins only save time.
                if path.ends_with("cache") {
                    continue;
                }
                if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
            }
            Ok(())
        })?;
        self.until("the host has found its objects", |operator| {
            operator.check_status(&[&summary])
        })?;
        self.monitor.invariants().held.clear();
        self.publish()
    }

    /// The second half is too few to wait by itself, so the host must remember the first through the restart.
    fn remove_many(&mut self) -> Result<()> {
        let check_waits = |operator: &Self| operator.check_status(&[WAITS_FOR_CONFIRMATION]);
        let check_gone = |operator: &Self| {
            let invariants = operator.monitor.invariants();
            MEMBERS.into_iter().try_for_each(|member| invariants.check_names(member))
        };
        self.intent.spares = MAX_SPARES / 2;
        self.publish()?;
        // Earlier rounds may have used the allowance up.
        self.until("the first half has gone, or waits", |operator| {
            check_gone(operator).or_else(|_| check_waits(operator))
        })?;

        self.monitor.invariants().waiting = (0..self.intent.spares).map(spare).collect();
        self.intent.spares = 0;
        self.publish()?;
        self.until("the second half waits", |operator| {
            operator.monitor.invariants().check_reached(MEMBERS[0])?;
            check_waits(operator)
        })?;
        self.restart(|_| Ok(()))?;
        self.until("the second half still waits", check_waits)?;
        sleep(PAUSE);

        self.monitor.invariants().waiting.clear();
        self.until("what was confirmed has gone", |operator| {
            check_gone(operator).or_else(|left| {
                operator.run(&["confirm", "--all"])?;
                Err(left)
            })
        })?;
        self.intent.spares = MAX_SPARES;
        self.publish()
    }

    /// Publishes a release, and keeps `held` waiting for a while after the other member has got it.
    fn publish_past(&mut self, held: &str) -> Result<()> {
        self.publish()?;
        self.until("the member that is not held has the release", |operator| {
            operator.monitor.invariants().check_reached(other(held))
        })?;
        sleep(PAUSE);
        Ok(())
    }

    fn any_member(&mut self) -> &'static str {
        MEMBERS[self.random.random_range(0..MEMBERS.len())]
    }
}
