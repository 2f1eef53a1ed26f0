//! Coverage for a spreadsheet: a row for each group, or with `--by` for each value.

use nodetag_core::model::GroupKind;
use nodetag_core::report::coverage::Coverage;
use nodetag_core::report::coverage::measurement::Measurement;
use nodetag_core::report::coverage::rows::Row;
use nodetag_core::report::coverage::values::ValueRow;
use nodetag_core::report::word;

use crate::output::csv::{self, PlaceColumns};

const OF_GROUPS: Columns = Columns {
    own: &[
        "cluster",
        "nodegroup",
        "namespace",
        "kind",
        "key",
        "type",
        "unit",
        "resources",
        "size",
        "tagged",
        "tagged_size",
        "after",
        "after_size",
        "gaps",
    ],
    before: &[
        "before_resources",
        "before_size",
        "before_tagged",
        "before_tagged_size",
    ],
};

const OF_VALUES: Columns = Columns {
    own: &[
        "key",
        "value",
        "type",
        "unit",
        "resources",
        "size",
        "after",
        "after_size",
    ],
    before: &["before_resources", "before_size"],
};

/// The order is `own`, then `account` and `region` for many places, then `before` for a comparison.
struct Columns {
    own: &'static [&'static str],
    before: &'static [&'static str],
}

struct Line<'a> {
    own: Vec<String>,
    place: &'a Coverage,
    before: Option<Vec<u64>>,
}

pub fn print(measurement: &Measurement) -> anyhow::Result<()> {
    let places = measurement.places.places.iter();
    if measurement.summary().values.is_not_asked() {
        let lines = places.flat_map(|place| place.rows.iter().map(|row| of_group(row, place)));
        return print_lines(measurement, &OF_GROUPS, lines);
    }
    let mut rows = Vec::new();
    for place in places {
        rows.extend(
            place
                .summary
                .values
                .rows()
                .into_iter()
                .map(|row| (row, place)),
        );
    }
    rows.sort_by(|(one, _), (other, _)| one.rank().cmp(&other.rank()));
    let lines = rows.into_iter().map(|(row, place)| of_value(row, place));
    print_lines(measurement, &OF_VALUES, lines)
}

fn print_lines<'a>(
    measurement: &Measurement,
    columns: &Columns,
    lines: impl Iterator<Item = Line<'a>>,
) -> anyhow::Result<()> {
    let place = PlaceColumns {
        is_many: measurement.only_place().is_none(),
    };
    let mut names = [columns.own, place.names()].concat();
    if measurement.comparison.is_some() {
        names.extend(columns.before);
    }
    let cells = |line: Line| {
        let mut cells = line.own;
        cells.extend(place.cells(&line.place.account, &line.place.region));
        cells.extend(line.before.iter().flatten().map(u64::to_string));
        // What the earlier report did not count stays empty.
        cells.resize(names.len(), String::new());
        cells
    };
    csv::print(&names, lines.map(cells))
}

fn of_group<'a>(Row { group, total, gaps }: Row, place: &'a Coverage) -> Line<'a> {
    let names = [&group.cluster, &group.nodegroup, &group.namespace];
    let mut own: Vec<_> = names.map(|name| name.clone().unwrap_or_default()).into();
    let kind = group.kind.map_or("", GroupKind::name);
    own.extend([kind, &total.key, &word(total.resource_type), total.unit].map(str::to_owned));
    let of = total.figures;
    let figures = [
        of.resources,
        of.size,
        of.tagged,
        of.tagged_size,
        of.after,
        of.after_size,
    ];
    own.extend(figures.map(|figure| figure.to_string()));
    let gaps = (gaps.iter()).map(|(cause, amount)| format!("{cause}={}", amount.resources));
    own.push(Vec::from_iter(gaps).join(" "));

    let before = total.before.known();
    let before = before.map(|was| vec![was.resources, was.size, was.tagged, was.tagged_size]);
    Line { own, place, before }
}

fn of_value<'a>(row: ValueRow, place: &'a Coverage) -> Line<'a> {
    let names = [
        row.key,
        row.value.unwrap_or_default(),
        &word(row.resource_type),
        row.unit,
    ];
    let mut own: Vec<_> = names.map(str::to_owned).into();
    let figures = [row.resources, row.size, row.after, row.after_size];
    own.extend(figures.map(|figure| figure.to_string()));

    let before = row.before.known().map(|was| vec![was.resources, was.size]);
    Line { own, place, before }
}
