//! Shows each step as it runs and ends. A line that cannot be written is dropped: nothing may stop the cleanup.

use indicatif::ProgressBar;
use nodetag_core::report::word;
use nodetag_core::verify::steps::Steps;

use super::text::step_lines;
use crate::args::Format;
use crate::terminal;

pub struct Progress {
    format: Format,
    steps_shown: usize,
    stopwatch: Option<ProgressBar>,
}

impl Progress {
    pub fn new(format: Format) -> Self {
        terminal::tell("\n").ok();
        Self {
            format,
            steps_shown: 0,
            stopwatch: None,
        }
    }

    pub fn show(&mut self, steps: &Steps) {
        for outcome in &steps.outcomes()[self.steps_shown..] {
            self.steps_shown += 1;
            self.stopwatch = None;
            match self.format {
                Format::Text => terminal::print(&step_lines(outcome)).ok(),
                _ => terminal::tell(&step_lines(outcome)).ok(),
            };
        }
        if let Some(step) = steps.current().filter(|_| self.stopwatch.is_none()) {
            self.stopwatch = Some(stopwatch(&word(step), step.does()));
        }
    }
}

pub fn cleanup_stopwatch() -> ProgressBar {
    stopwatch(
        "cleanup",
        "Removes what is left, and looks again after a wait.",
    )
}

fn stopwatch(name: &str, does: &str) -> ProgressBar {
    terminal::stopwatch(format!("{name:<8}{does}"))
}
