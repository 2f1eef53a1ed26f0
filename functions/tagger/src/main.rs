//! The nodetag Lambda function: events in, report and metrics out.

mod cfn;
mod handler;
mod invocation;
mod log;
mod metrics;
mod queue;
mod settings;

use lambda_runtime::service_fn;
use nodetag_aws::Aws;

use crate::settings::Settings;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    log::init();
    let settings = Settings::from_env()?;
    let aws = Aws::from_env().await;
    lambda_runtime::run(service_fn(|event| handler::handle(&aws, &settings, event)))
        .await
        .map_err(anyhow::Error::from_boxed)
}
