//! Medians, spreads and ratios of the trials. In each row the peer counts with the better of its two settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::clusterpedia::Listing;
use super::trial::Figures;
use crate::bench::chart::{Ratio, rounded};
use crate::bench::mebibytes;

#[derive(Default)]
pub struct Report {
    pub ours: Vec<Figures>,
    pub theirs: BTreeMap<Listing, Vec<Figures>>,
}

struct Row {
    name: String,
    unit: &'static str,
    /// The ratio that we aim at.
    goal: Option<f64>,
    read: Box<dyn Fn(&Figures) -> f64>,
}

impl Report {
    pub fn print(&self) {
        let theirs: String =
            self.theirs.keys().map(|listing| format!(" Clusterpedia, {listing:?} |")).collect();
        let ratio = if self.theirs.is_empty() { "" } else { " Ratio | Goal |" };
        let head = format!("| Median (range) of {} | Moorline |{theirs}{ratio}", self.ours.len());
        println!("{head}\n|{}", "---|".repeat(head.matches('|').count() - 1));
        for row in self.rows() {
            let columns = [&self.ours].into_iter().chain(self.theirs.values());
            let mut cells: Vec<_> = columns.map(|trials| row.cell(trials)).collect();
            if let Some(ratio) = self.ratio(&row) {
                cells.extend([
                    rounded(ratio),
                    row.goal.map(|goal| goal.to_string()).unwrap_or_default(),
                ]);
            }
            println!("| {} | {} |", row.name, cells.join(" | "));
        }
    }

    /// Of the rows that have a goal.
    pub fn ratios(&self) -> Vec<Ratio> {
        let ratio =
            |row: Row| Some(Ratio { value: self.ratio(&row)?, goal: row.goal?, name: row.name });
        self.rows().into_iter().filter_map(ratio).collect()
    }

    fn ratio(&self, row: &Row) -> Option<f64> {
        let best =
            self.theirs.values().map(|trials| row.spread(trials)[1]).min_by(f64::total_cmp)?;
        Some(best / row.spread(&self.ours)[1])
    }

    fn rows(&self) -> Vec<Row> {
        let mut rows = vec![
            Row::new("CPU for the first sync", "s", Some(15.0), |it| it.sync_cpu.as_secs_f64()),
            Row::new("The member's CPU meanwhile", "s", Some(1.0), |it| {
                it.member_cpu.as_secs_f64()
            }),
            Row::new("Time for it", "s", None, |it| it.sync_time.as_secs_f64()),
            Row::new("Peak memory in it", "MiB", Some(2.0), |it| mebibytes(it.peak_bytes)),
            Row::new("Idle memory", "MiB", Some(5.0), |it| mebibytes(it.idle_bytes)),
            Row::new("Disk", "MiB", Some(2.0), |it| mebibytes(it.disk_bytes)),
            Row::new("Change until visible, median", "ms", Some(1.0), |it| {
                millis(it.change_median)
            }),
            Row::new("Change until visible, p99", "ms", Some(1.0), |it| millis(it.change_p99)),
            Row::new("Of that, after the member's answer, median", "ms", None, |it| {
                millis(it.lag_median)
            }),
            Row::new("Of that, after the member's answer, p99", "ms", None, |it| {
                millis(it.lag_p99)
            }),
            Row::new("Restart until in step", "s", Some(10.0), |it| it.restart.as_secs_f64()),
            Row::new("Searches, geometric mean", "ms", Some(10.0), |it| {
                let logarithms = it.searches.iter().map(|search| millis(search.time).ln());
                (logarithms.sum::<f64>() / it.searches.len() as f64).exp()
            }),
        ];
        let searches = self.ours.iter().take(1).flat_map(|first| first.searches.iter().enumerate());
        rows.extend(searches.map(|(place, search)| {
            let name = format!("Search {}", search.name);
            Row::new(&name, "ms", None, move |it| millis(it.searches[place].time))
        }));
        rows
    }
}

impl Row {
    fn new(
        name: &str,
        unit: &'static str,
        goal: Option<f64>,
        read: impl Fn(&Figures) -> f64 + 'static,
    ) -> Self {
        Self { name: name.into(), unit, goal, read: Box::new(read) }
    }

    /// The least, the median and the greatest.
    fn spread(&self, trials: &[Figures]) -> [f64; 3] {
        let mut values: Vec<_> = trials.iter().map(&self.read).collect();
        values.sort_by(f64::total_cmp);
        [0, values.len() / 2, values.len() - 1].map(|place| values[place])
    }

    fn cell(&self, trials: &[Figures]) -> String {
        let [least, median, greatest] = self.spread(trials).map(rounded);
        format!("{median} {} ({least} to {greatest})", self.unit)
    }
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
