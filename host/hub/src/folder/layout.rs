//! Decides which parts of a tree are read, which are built, and which are left to a Bundle. It reads only kustomizations.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use moorline_core::text::some_of;

use super::tree::Reading;
use crate::render::{Kustomization, Runner, resolve};

pub struct Layout<'a> {
    reading: &'a Reading,
    /// By the real path of their folders.
    kustomizations: BTreeMap<PathBuf, Kustomization>,
}

/// Of the kustomizations that no Bundle names.
#[derive(Default)]
pub struct Choice<'a> {
    pub built: Vec<&'a Kustomization>,
    pub notes: Vec<String>,
}

impl<'a> Layout<'a> {
    pub fn of(reading: &'a Reading, runner: &Runner) -> Self {
        let root = &reading.real_root;
        let kustomizations = reading.kustomizations.keys().map(|folder| {
            let real = resolve(root, folder).unwrap_or_else(|_| folder.clone());
            (real.clone(), Kustomization::read(root, &real, runner))
        });
        Self { reading, kustomizations: kustomizations.collect() }
    }

    /// The chart or kustomization that a file or folder lies in.
    pub fn source_around<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().skip(1).find(|folder| {
            self.reading.charts.contains(*folder)
                || self.reading.kustomizations.contains_key(*folder)
        })
    }

    /// `named` are the paths of the Bundles.
    pub fn choose(&self, named: &BTreeSet<PathBuf>) -> Choice<'_> {
        let all = || self.kustomizations.values();
        let is_base = |one: &Kustomization| {
            all().any(|other| other.folders.contains(&one.folder) && other.folders != one.folders)
        };
        let tops: Vec<_> = all()
            .filter(|it| !it.is_component && !is_base(it) && !named.contains(&it.folder))
            .filter(|it| {
                self.source_around(&it.folder).is_none()
                    && !self.reading.charts.contains(&it.folder)
            })
            .collect();
        let mut choice = Choice::default();
        let mut ambiguous = Vec::new();
        for &top in &tops {
            let overlaps = |other: &Kustomization| !other.folders.is_disjoint(&top.folders);
            if all().any(|other| named.contains(&other.folder) && overlaps(other)) {
                // A Bundle has chosen among these overlays.
            } else if tops.iter().any(|other| other.folder != top.folder && overlaps(other)) {
                ambiguous.push(top.folder.display());
            } else {
                choice.built.push(top);
            }
        }
        if !ambiguous.is_empty() {
            choice.notes.push(format!(
                "these kustomizations share a base, so none is built: {}; add a Bundle for each that is to be deployed",
                some_of(ambiguous.iter(), 10)
            ));
        }
        let charts = self.reading.charts.iter().filter(|chart| self.source_around(chart).is_none());
        let idle: Vec<_> =
            charts.filter(|chart| !named.contains(*chart)).map(|it| it.display()).collect();
        if !idle.is_empty() {
            choice
                .notes
                .push(format!("no Bundle names these charts: {}", some_of(idle.iter(), 10)));
        }
        choice
    }
}
