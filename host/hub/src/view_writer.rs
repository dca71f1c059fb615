//! The side of a view that the hub fills.

use moorline_client::cache::StaleReason;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use crate::overlay::Overlay;
use crate::view::View;

pub(super) struct Writer {
    view: watch::Sender<View>,
    wake: Arc<Notify>,
    overlay: Overlay,
}

impl Writer {
    pub fn new(view: watch::Sender<View>, wake: Arc<Notify>, overlay: Overlay) -> Self {
        Self { view, wake, overlay }
    }

    /// `change` says whether it changed anything.
    pub fn update(&self, change: impl FnOnce(&mut View) -> bool) {
        let change = |view: &mut View| {
            let is_changed = change(view);
            self.overlay.lay_over(view);
            is_changed
        };
        if self.view.send_if_modified(change) {
            self.wake.notify_one();
        }
    }

    pub fn is_read_by_anyone(&self) -> bool {
        !self.view.is_closed()
    }

    pub fn set_stale_reason(&self, stale_reason: Option<StaleReason>) {
        self.update(|view| {
            std::mem::replace(&mut view.stale_reason, stale_reason) != view.stale_reason
        });
    }
}
