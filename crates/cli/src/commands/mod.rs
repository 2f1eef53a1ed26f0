//! One file for each command that does more than print.

mod apply;
mod billing;
mod check;
mod coverage;
mod doctor;
mod explain;
mod history;
mod init;
mod plan;
mod push;
mod replay;
mod rollback;
mod show;
mod undo;
mod verify;

use std::process::ExitCode;

use clap::CommandFactory;

use crate::args::{Cli, Command, PolicyCommand};
use crate::terminal;

fn status(is_well: bool) -> ExitCode {
    if is_well {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

pub async fn run(Cli { command, account }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check { files, strict } => return check::run(&files, strict),
        Command::Init(args) => return init::run(&account, &args).await,
        Command::Plan(args) => return plan::run(&account, &args).await,
        Command::Coverage(args) => return coverage::run(&account, &args).await,
        Command::Billing(args) => return billing::run(&account, &args).await,
        Command::Explain(args) => explain::run(&account, &args).await?,
        Command::Doctor(args) => return doctor::run(&account, &args).await,
        Command::Verify(args) => return verify::run(&account, &args).await,
        Command::Apply(args) => return apply::run(&account, &args).await,
        Command::Policy(PolicyCommand::Push(push)) => return push::run(&account, &push).await,
        Command::Policy(PolicyCommand::Show { name, version }) => {
            show::run(&account, name.as_deref(), version).await?
        }
        Command::Policy(PolicyCommand::History(args)) => {
            return history::run(&account, &args).await;
        }
        Command::Policy(PolicyCommand::Rollback(args)) => {
            return rollback::run(&account, &args).await;
        }
        Command::Undo(args) => return undo::run(&account, &args).await,
        Command::Replay(replay) => replay::run(&account, &replay).await?,
        Command::Schema => terminal::print_exactly(nodetag_core::policy::json_schema().as_bytes())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nodetag", &mut script);
            terminal::print_exactly(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
