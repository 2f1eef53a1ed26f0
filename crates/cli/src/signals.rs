//! Ctrl-C and SIGTERM, while a command writes.

use std::convert::Infallible;

use nodetag_aws::{Aws, Interruption};
use tokio::sync::SetOnce;

use crate::terminal;

/// The work goes on to its end, with each further call failing, so that it can say what was written.
pub async fn interruptible<T>(aws: &Aws, work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        never = handle_signals(aws) => match never {},
        result = work => result,
    }
}

/// The first signal lets the calls that are out finish, and the second does not.
async fn handle_signals(aws: &Aws) -> Infallible {
    for interruption in [Interruption::NoNewCalls, Interruption::AtOnce] {
        if signal().await.is_ok() {
            aws.interrupt(interruption);
        }
    }
    std::future::pending().await
}

/// Set by the first signal.
#[derive(Default)]
pub struct Stop(SetOnce<()>);

impl Stop {
    pub fn is_asked_for(&self) -> bool {
        self.0.initialized()
    }

    pub async fn asked_for(&self) {
        self.0.wait().await;
    }
}

/// For work that must clean up after a signal, and so needs its calls. Only a further Ctrl-C drops it: a closing
/// terminal, or `timeout`, can send its own signal twice.
pub async fn stoppable(work: impl AsyncFnOnce(&Stop)) {
    let stop = Stop::default();
    let signals = async {
        signal().await?;
        stop.0.set(()).ok();
        terminal::tell("\nCleaning up first. Another Ctrl-C stops at once.\n\n").ok();
        tokio::signal::ctrl_c().await
    };
    tokio::select! {
        biased;
        Ok(()) = signals => {}
        () = work(&stop) => {}
    }
}

#[cfg(unix)]
async fn signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::select! {
        result = tokio::signal::ctrl_c() => result,
        _ = terminate.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}
