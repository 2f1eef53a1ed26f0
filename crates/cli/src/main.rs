//! The `nodetag` command line. Results go to stdout; progress, questions and errors to stderr.

mod args;
mod commands;
mod files;
mod gate;
mod loaded;
mod output;
mod places;
mod policy;
mod remark;
mod replacement;
mod review;
mod session;
mod signals;
mod terminal;
mod writing;

use std::process::ExitCode;

use clap::Parser;
// These are listed before their first use, so that one build of the SDK has the features that they enable.
use {similar as _, walkdir as _, zip as _};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = match args::Cli::try_parse() {
        Ok(cli) => cli,
        // Not clap's own status for a usage error, 2: that means "there are changes".
        Err(error) => {
            return if error.print().is_err() || error.use_stderr() {
                ExitCode::FAILURE
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    match commands::run(cli).await {
        Ok(status) if !terminal::lost_a_message() => status,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            terminal::error(&error);
            ExitCode::FAILURE
        }
    }
}
