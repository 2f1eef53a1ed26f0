//! Tables as people save them, and damaged at random.

use nodetag_core::model::GroupKind;
use nodetag_core::policy::diagnostic::InvalidPolicy;
use nodetag_core::policy::{Policy, Source};
use nodetag_core::report::change::ChangeRecord;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::account::{Account, tags};
use crate::random;

const POLICY: &str =
    "tags: {Code: {table: t.csv, where: {Team: '{nodegroup_tag:Team}'}, column: Cost centre}}";
const ROWS: [[&str; 3]; 4] = [
    ["Team", "Note", "Cost centre"],
    ["web", "a, b; \"c\"\nand\td", "0042"],
    ["Süd-*", "", "0077"],
    ["unfunded", "", ""],
];
const PIECES: &[&str] = &[
    "",
    " ",
    "\n",
    "\r\n",
    "\r",
    "\t",
    ",",
    ";",
    "\"",
    "\"\"",
    "*",
    "!",
    "#",
    "é",
    "部",
    "\u{feff}",
    "\u{a0}",
    "\u{1b}",
    "\0",
    "\u{2028}",
    "“",
    "1.1E+11",
    "web",
    "\nWEB,,1\n",
    "Team",
];

fn parse(table: &str) -> Result<Policy, InvalidPolicy> {
    Policy::parse(&[Source::file("policy", POLICY), Source::file("t.csv", table)])
}

fn code_of(policy: &Policy, team: &str) -> Option<String> {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.inventory.tags = tags(&[("Team", team)]);
    ChangeRecord::all_of(&account.plan(policy)).next()?.new
}

prop_compose! {
    fn saved()(
        separator in select(&[",", ";", "\t"][..]),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        before in select(&["", "\u{feff}", "sep=;\n", "Teams; December, draft\n\n"][..]),
        (quotes_all, pads, shouts, has_empty_rows, has_empty_column, ends_its_line) in any::<(bool, bool, bool, bool, bool, bool)>(),
    ) -> String {
        let cell = |text: &&str| {
            let text = if shouts { text.to_uppercase() } else { text.to_string() };
            let text = if pads { format!("\u{a0}{text} ") } else { text };
            let needs_quotes = quotes_all || text.contains([',', '"']);
            if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
        };
        let margin = if has_empty_column { separator } else { "" };
        let mut lines = Vec::new();
        for row in ROWS {
            lines.push(format!("{margin}{}", Vec::from_iter(row.iter().map(cell)).join(separator)));
            lines.extend(has_empty_rows.then(|| separator.repeat(2)));
        }
        lines.extend(ends_its_line.then(String::new));
        before.replace('\n', line_end) + &lines.join(line_end)
    }
}

proptest! {
    #![proptest_config(random::config(1000))]

    #[test]
    fn however_it_is_saved_it_gives_the_same_values(table in saved()) {
        let policy = parse(&table).unwrap();
        prop_assert_eq!(&policy.warnings, &[]);
        let codes = ["web", "süd-1", "unfunded", "other"].map(|team| code_of(&policy, team));
        prop_assert_eq!(codes, [Some("0042".into()), Some("0077".into()), None, None]);
    }

    #[test]
    fn the_reader_never_panics_and_names_a_line_and_a_cause(
        mut table in saved(),
        edits in prop::collection::vec((any::<Index>(), 0..9usize, select(PIECES)), 1..5),
    ) {
        for (at, cut, piece) in edits {
            let start = table.floor_char_boundary(at.index(table.len() + 1));
            table.replace_range(start..table.floor_char_boundary(start + cut), piece);
        }
        let with_a_rule = parse(&table).inspect(|policy| drop(code_of(policy, "web"))).map(|policy| policy.warnings);
        let lines = table.replace("\r\n", "\n").split(['\n', '\r']).count();
        for result in [with_a_rule, Source::file("t.csv", &table).check_table()] {
            for said in result.unwrap_or_else(|invalid| invalid.0) {
                prop_assert!(said.origin == "t.csv" && (1..=lines).contains(&said.line), "{said}");
                prop_assert!(!said.mistake.message.is_empty() && !said.mistake.help.is_empty());
                prop_assert!(!said.to_string().contains(char::is_control), "{said:?}");
                prop_assert!(said.render().contains("t.csv"), "{}", said.render());
            }
        }
    }
}

#[test]
fn mistakes_and_warnings() {
    let tables = [
        "Team,Code\nweb,1",
        "Team|Cost centre\nweb|1",
        "Teams, December\nTeam;Cost center;Note\nweb;1;",
        "\n \n",
        "Team,Cost centre\n,total",
        "Team,Cost centre,cost centre\nweb,1,2",
        "Team,Cost centre\r\n\r\nweb,1\r\nml,2\r\nWEB ,\r\n",
        "Team,Note,Cost centre\rweb,\"two\rlines\",1\rweb,,2",
        "Team,Cost centre\nweb,\"1\nml,2\n",
        "Team,Cost centre,Note\nweb,\"1\nml,2,\"x\"\n",
        "\"Team,Cost centre\nweb,1",
        "Team,Cost centre\nweb, \"1\"",
        "Team,Cost centre\nweb,“1”",
        "T\0e\0a\0m\0",
        &format!("Team,Cost centre\n{}", "web,1\n".repeat(1400)),
        "Team;Cost centre\nweb;1,11122E+11\nml;#N/A\ndata;=\"0042\"\n1e3;1E5",
        "Team,Cost centre\na,#NV\nb,####\nc,'0042\nd,=B1\ne,0042\u{200b}\nf,#42",
        "Team,Cost centre\n*,1\n,total\nweb,2",
        "Team,Cost centre\nResearch, Europe,1\nweb;2\nml,3,,",
    ];
    let said = |table: &str| {
        let diagnostics = parse(table).map_or_else(|invalid| invalid.0, |policy| policy.warnings);
        let verdict = if parse(table).is_ok() {
            "warning"
        } else {
            "error"
        };
        let lines: String = diagnostics
            .iter()
            .map(|one| format!("{verdict}: {one}\n"))
            .collect();
        format!("{:?}\n{lines}\n", &table[..table.len().min(80)])
    };
    insta::assert_snapshot!(tables.map(said).concat());
}

#[test]
fn an_account_that_has_lost_its_zero_is_warned_of() {
    let policy = "tags: {Env: {table: t.csv, where: {Account: '{account}'}}}";
    let table = "Account,Env\n12345678901,prod\n111122223333,dev\n4444*,test\nTotal,";
    let warnings = crate::with_tables(policy, &[Source::file("t.csv", table)]).warnings;
    assert_eq!(
        Vec::from_iter(warnings.iter().map(|warning| warning.line)),
        [2]
    );
}

#[test]
fn a_row_that_spellings_hide_is_warned_of() {
    let policy = "spellings: {Env: {values: {Production: prod, Dev: []}}}
tags: {Code: {table: t.csv, where: {Env: '{tag:Env}'}}}";
    let table = Source::file("t.csv", "Env,Code\nDEV,1\nPROD,2");
    let warnings = crate::with_tables(policy, &[table]).warnings;
    let fixes = Vec::from_iter(warnings.iter().map(|warning| &warning.mistake.help));
    assert_eq!(fixes, ["write `Production` in line 3 of `t.csv`"]);
}

#[test]
fn a_parameter_in_a_folder_does_not_stand_in_for_a_table() {
    let path = "/nodetag".parse().unwrap();
    let stored = |name, text| Source::parameter(&path, name, Some(1), text);
    let table = "Team,Cost centre\nweb,1";
    let sources = [
        stored("/nodetag/policy", POLICY),
        stored("/nodetag/teams/t.csv", table),
    ];
    let invalid = Policy::parse(&sources).unwrap_err().to_string();
    assert!(
        invalid.contains("there is no table `t.csv`, only `/nodetag/teams/t.csv`"),
        "{invalid}"
    );
    let in_a_folder = POLICY.replace("t.csv", "teams/t.csv");
    Policy::parse(&[stored("/nodetag/policy", &in_a_folder), sources[1].clone()]).unwrap();
    crate::with_tables(&in_a_folder, &[Source::file("./t.csv", table)]);
}
