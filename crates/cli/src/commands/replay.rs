use anyhow::Context;
use nodetag_core::model::text::pluralize;

use crate::args::{Account, Replay};
use crate::output::plan::Reports;
use crate::session::Session;
use crate::{terminal, writing};

/// The template fixes it, so that there is one in each account and region.
const FUNCTION: &str = "nodetag";

pub async fn run(account: &Account, replay: &Replay) -> anyhow::Result<()> {
    let input = replay
        .names
        .selector()?
        .to_input(replay.dry_run)
        .context("nothing is selected")?;
    let Session { aws, .. } = Session::open(account).await?;
    if !replay.dead_letters {
        let waiting = terminal::spinner("Waiting for the function");
        let report = aws.invoke(FUNCTION, &input).await?;
        drop(waiting);
        let has_written = !report.dry_run && report.summary.changes > 0;
        let receipt = if has_written {
            writing::save(&report, "replay", None)
        } else {
            String::new()
        };
        Reports::of_one(report).print(replay.output)?;
        return terminal::tell(&receipt);
    }
    let name = &replay.stack.stack_name;
    let missing =
        || format!("there is no stack `{name}` in this region; check --region and --stack-name");
    let stack = aws.stack(name).await?.with_context(missing)?;
    let waiting = aws.dead_letters(&stack).await?;
    if waiting == 0 {
        return terminal::print("There are no dead letters.\n");
    }
    aws.return_dead_letters(
        stack.output("DeadLetterQueueArn")?,
        stack.output("QueueArn")?,
    )
    .await?;
    terminal::print(&format!(
        "SQS is moving {} back to the queue.\n",
        pluralize(waiting.try_into()?, "dead letter")
    ))
}
