//! Exit status 2: a plan holds something that a pipeline asked to stop on.

use std::process::ExitCode;

use nodetag_core::plan::findings::code::FindingCode;

use crate::output::plan::Reports;
use crate::terminal;

pub const CHANGES: &str = "changes";

/// What `--fail-on` takes.
pub fn choices() -> Vec<&'static str> {
    let codes = FindingCode::list_policy_codes().map(<&str>::from);
    [CHANGES].into_iter().chain(codes).collect()
}

pub fn status(fail_on: &[String], plan: &Reports) -> ExitCode {
    let codes = plan.findings().map(|finding| finding.code.as_str());
    let mut present = codes.chain((plan.changes() > 0).then_some(CHANGES));
    match present.find(|what| fail_on.iter().any(|asked| asked == what)) {
        Some(what) => {
            terminal::note(&format!("exiting with 2, as the plan has `{what}`"));
            ExitCode::from(2)
        }
        None => ExitCode::SUCCESS,
    }
}
