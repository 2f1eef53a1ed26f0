//! Stdout, stderr and the person at them. Colour and progress appear only on a terminal.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nodetag_core::execute::run::ProgressCount;
use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::policy::diagnostic::InvalidPolicy;

use crate::args::Consent;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

static LOST_A_MESSAGE: AtomicBool = AtomicBool::new(false);

/// A reader that has seen enough, such as `head`, is no error.
fn written(result: io::Result<()>) -> anyhow::Result<()> {
    result
        .or_else(|error| {
            if error.kind() == ErrorKind::BrokenPipe {
                Ok(())
            } else {
                Err(error)
            }
        })
        .context("cannot write the output")
}

/// Text with colours, which are dropped where they do not belong.
pub fn print(styled: &str) -> anyhow::Result<()> {
    written(anstream::stdout().write_all(styled.as_bytes()))
}

pub fn print_exactly(bytes: &[u8]) -> anyhow::Result<()> {
    stream(|out| out.write_all(bytes))
}

/// For output that is too large to hold.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    written(write(&mut out).and_then(|()| out.flush()))
}

/// To stderr. If that cannot be written there is nobody to tell, so the exit status says it.
pub fn tell(styled: &str) -> anyhow::Result<()> {
    let result = written(anstream::stderr().write_all(styled.as_bytes()));
    LOST_A_MESSAGE.fetch_or(result.is_err(), Ordering::Relaxed);
    result
}

pub fn lost_a_message() -> bool {
    LOST_A_MESSAGE.load(Ordering::Relaxed)
}

fn say(label: &str, style: Style, message: &str) {
    let style = style.bold();
    let lines: Vec<_> = message.lines().map(escape_control_chars).collect();
    tell(&format!(
        "{style}{label}:{style:#} {}\n",
        lines.join("\n  ")
    ))
    .ok();
}

pub fn note(message: &str) {
    say("note", Style::new(), message);
}

/// Once, however many places or readings give it.
pub fn warn(message: &str) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN
        .lock()
        .is_ok_and(|mut given| given.insert(message.to_owned()))
    {
        say("warning", YELLOW, message);
    }
}

pub fn error(error: &anyhow::Error) {
    let Some(InvalidPolicy(diagnostics)) = error.downcast_ref() else {
        return say("error", RED, &format!("{error:#}"));
    };
    for diagnostic in diagnostics {
        tell(&format!("{}\n\n", diagnostic.render())).ok();
    }
}

/// It turns while the amount of work is unknown, and is wiped when dropped.
pub fn spinner(doing: impl Into<Cow<'static, str>>) -> ProgressBar {
    let bar = ProgressBar::new_spinner()
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// A spinner that shows how long it has turned.
pub fn stopwatch(doing: String) -> ProgressBar {
    let bar = spinner(doing);
    if let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed:>6} {msg}") {
        bar.set_style(style);
    }
    bar
}

pub fn advance(bar: &ProgressBar, tally: ProgressCount) {
    advance_in(bar, tally, "groups");
}

pub fn advance_in(bar: &ProgressBar, ProgressCount { done, total }: ProgressCount, units: &str) {
    if bar.length().is_none()
        && let Ok(style) =
            ProgressStyle::with_template(&format!("{{msg}} {{bar:30}} {{pos}}/{{len}} {units}"))
    {
        bar.set_length(total as u64);
        bar.set_style(style);
    }
    bar.set_position(done as u64);
}

impl Consent {
    /// Fails unless the write may go ahead.
    pub fn obtain(&self, changes: usize, question: &str) -> anyhow::Result<()> {
        if let Some(most) = self.max_changes.filter(|most| changes > *most) {
            bail!(
                "the plan has {}, more than --max-changes {most}; nothing was written",
                pluralize(changes, "change")
            );
        }
        confirm(self.yes, question)
    }
}

/// Fails unless the person says yes, or has with `--yes`.
pub fn confirm(yes: bool, question: &str) -> anyhow::Result<()> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        bail!("there is no terminal to ask at, so nothing was written; pass --yes to go ahead");
    }
    tell(&format!(
        "\n{BOLD}{}{BOLD:#} [y/N] ",
        escape_control_chars(question)
    ))?;
    let mut answer = String::new();
    io::stdin()
        .read_line(&mut answer)
        .context("cannot read the answer")?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("cancelled; nothing was written");
    }
    Ok(())
}
