//! What `doctor` prints. Nothing is wrapped: a link is one line, and a command can be copied whole.

use std::collections::BTreeMap;

use nodetag_core::doctor::checkup::{Checkup, LinkState, State, usual_policy};
use nodetag_core::model::AccountRegion;
use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::report::places::Places;
use nodetag_core::report::word;

use super::table::Grid;
use super::{csv, markdown, print_json};
use crate::args::Format;
use crate::places::names::{self, AccountNames, account, failed};
use crate::terminal::{self, BOLD, GREEN, RED, YELLOW};

/// Up to so many places with the same faults each get their own fix.
const MOST_ALIKE: usize = 3;

pub fn print_one(checkup: &Checkup, format: Format) -> anyhow::Result<()> {
    let text = links(checkup, |_| true);
    match format {
        Format::Text => terminal::print(&text),
        Format::Json => print_json(checkup),
        Format::Csv => print_csv(std::slice::from_ref(checkup)),
        Format::Markdown => terminal::print_exactly(
            markdown::with_listing("### nodetag doctor\n", &text).as_bytes(),
        ),
    }
}

pub fn print_many(
    document: &Places<Checkup>,
    names: &AccountNames,
    format: Format,
) -> anyhow::Result<()> {
    let grid = grid(document, names);
    let faults = faults(&document.places) + &unnotified(&document.places);
    match format {
        Format::Text => terminal::print(&(grid.text() + &faults)),
        Format::Json => print_json(document),
        Format::Csv => print_csv(&document.places),
        Format::Markdown => {
            let lead = format!("### nodetag doctor\n\n{}", grid.markdown());
            terminal::print_exactly(markdown::with_listing(&lead, &faults).as_bytes())
        }
    }
}

/// The links that are not `ok`. Where many places have the same, the first stands for them all.
fn faults(checkups: &[Checkup]) -> String {
    let is_a_fault = |link: &&LinkState| link.state != State::Ok;
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for checkup in checkups.iter().filter(|checkup| !checkup.is_well()) {
        let faults = checkup.links.iter().filter(is_a_fault);
        let causes = faults.map(LinkState::grouping_key);
        alike
            .entry(Vec::from_iter(causes))
            .or_default()
            .push(checkup);
    }
    let mut alike = Vec::from_iter(alike.into_values());
    alike.sort_by_key(|checkups| checkups[0].place());
    let mut text = String::new();
    for checkups in alike {
        let shown = if checkups.len() > MOST_ALIKE {
            1
        } else {
            checkups.len()
        };
        let (shown, others) = checkups.split_at(shown);
        for checkup in shown {
            text += &format!("\n{}", links(checkup, is_a_fault));
        }
        let others: Vec<_> = others.iter().map(|checkup| checkup.place()).collect();
        text += &listed(
            "The same is wrong in",
            &others,
            "`--output json` has their fixes",
        );
    }
    text
}

fn unnotified(checkups: &[Checkup]) -> String {
    let silent = checkups
        .iter()
        .filter(|checkup| checkup.notifies == Some(false));
    let silent: Vec<_> = silent.map(Checkup::place).collect();
    listed(
        "Nobody is notified of alarms in",
        &silent,
        "Set the stack's AlarmTopicArn",
    )
}

fn listed(what: &str, places: &[AccountRegion], advice: &str) -> String {
    if places.is_empty() {
        return String::new();
    }
    let list = textwrap::indent(&names::list(places), "  ");
    format!(
        "\n{what} {}. {advice}.\n{list}\n",
        pluralize(places.len(), "place")
    )
}

fn links(checkup: &Checkup, is_shown: impl Fn(&&LinkState) -> bool) -> String {
    let mut text = format!("Account {}, {}\n\n", checkup.account, checkup.region);
    for LinkState {
        link,
        state,
        detail,
        fix,
        ..
    } in checkup.links.iter().filter(is_shown)
    {
        let style = match state {
            State::Ok | State::Empty => GREEN,
            State::Unknown => YELLOW,
            State::Broken => RED,
        };
        text += &format!(
            "{style}{:<8}{style:#} {BOLD}{link:<13}{BOLD:#} {}\n",
            word(state),
            escape_control_chars(detail)
        );
        if let Some(fix) = fix {
            text += &format!("{:<22} fix: {fix}\n", "");
        }
    }
    text
}

fn stack(checkup: &Checkup) -> String {
    match checkup.state {
        State::Empty => "none".to_owned(),
        State::Broken if checkup.lacks_stack => "missing".to_owned(),
        state => word(state),
    }
}

fn grid(document: &Places<Checkup>, names: &AccountNames) -> Grid {
    let usual = usual_policy(&document.places);
    let mut grid = Grid::new(&[
        "Account",
        "Region",
        "Node groups",
        "Stack",
        "Mode",
        "Policy",
        "Version",
    ]);
    for checkup in &document.places {
        let mode =
            checkup.report_only.map_or(
                "-",
                |report_only| if report_only { "report-only" } else { "writes" },
            );
        let policy = match &checkup.policy {
            Some(policy) if Some(policy) != usual => format!("{policy}, differs"),
            Some(policy) => policy.clone(),
            None if checkup.is_policy_unknown => "unknown".to_owned(),
            None => "none".to_owned(),
        };
        let groups = checkup
            .nodegroups
            .map_or("unknown".to_owned(), |groups| groups.to_string());
        grid.push(vec![
            account(&checkup.account, names),
            checkup.region.clone(),
            groups,
            stack(checkup),
            mode.into(),
            policy,
            checkup.deployed_version.clone().unwrap_or_default(),
        ]);
    }
    for error in &document.errors {
        grid.push([failed(error, names), vec!["-".into(), "failed".into()]].concat());
    }
    grid
}

const COLUMNS: [&str; 9] = [
    "state",
    "nodegroups",
    "report_only",
    "policy",
    "faults",
    "account",
    "region",
    "deployed_version",
    "notifies",
];

fn cells(checkup: &Checkup) -> [String; COLUMNS.len()] {
    fn cell(value: &Option<impl ToString>) -> String {
        value.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    let faults = checkup.links.iter().filter(|link| link.state != State::Ok);
    let faults = faults.map(|link| format!("{}: {}", link.link, link.detail));
    [
        word(checkup.state),
        cell(&checkup.nodegroups),
        cell(&checkup.report_only),
        cell(&checkup.policy),
        Vec::from_iter(faults).join("\n"),
        checkup.account.clone(),
        checkup.region.clone(),
        cell(&checkup.deployed_version),
        cell(&checkup.notifies),
    ]
}

fn print_csv(checkups: &[Checkup]) -> anyhow::Result<()> {
    csv::print(
        &COLUMNS,
        checkups.iter().map(|checkup| cells(checkup).into()),
    )
}
