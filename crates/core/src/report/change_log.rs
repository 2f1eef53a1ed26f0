//! The log's `change` lines. The function writes them and `undo` reads them, both as a `ChangeRecord`.
//!
//! A line has the fields of the record that are not null. Equal changes share a line, so `resources` replaces
//! `resource`. Each list of ids is one string, and a long list continues in further lines.

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::change::{ChangeRecord, group_by_change};
use crate::execute::write::group_result::GroupResult;

/// About 45 KB. CloudWatch Logs truncates a line at 256 KB.
const IDS_PER_LINE: usize = 2000;
/// The fields of `ChangeRecord` that list instance ids.
const ID_LIST_FIELDS: [&str; 2] = ["already_on", "instances_before"];

/// The fields that all lines of one group share.
pub struct LogContext<'a> {
    pub request_id: &'a str,
    /// A time between the group's reads and its writes.
    pub planned_at: DateTime<Utc>,
    pub logged_at: DateTime<Utc>,
}

/// The function's other log lines have the same envelope.
#[derive(Serialize)]
struct Line<'a> {
    timestamp: &'a str,
    level: &'a str,
    message: &'a str,
    #[serde(flatten)]
    fields: &'a Map<String, Value>,
    planned_at: &'a str,
    span: &'a Value,
}

/// Calls `write_line` with each line for the changes in `result`.
pub fn write_changes(
    result: &GroupResult,
    context: &LogContext,
    mut write_line: impl FnMut(String),
) {
    let [timestamp, planned_at] = [context.logged_at, context.planned_at]
        .map(|time| time.to_rfc3339_opts(SecondsFormat::Micros, true));
    let span = json!({"name": "invocation", "request_id": context.request_id});
    for (record, resource_ids) in group_by_change(ChangeRecord::all_of(result)) {
        for fields in split_record(&record, &resource_ids) {
            let line = Line {
                timestamp: &timestamp,
                level: "INFO",
                message: "change",
                fields: &fields,
                planned_at: &planned_at,
                span: &span,
            };
            write_line(serde_json::to_string(&line).expect("all keys are strings"));
        }
    }
}

/// Returns the fields of each line that `record` needs.
fn split_record(record: &ChangeRecord, resource_ids: &[String]) -> Vec<Map<String, Value>> {
    let Value::Object(mut fields) = json!(record) else {
        unreachable!("a record is a struct")
    };
    fields.retain(|name, value| name != "resource" && !value.is_null());
    let instances_before = record.instances_before.as_deref().unwrap_or_default();
    let id_lists = [&record.already_on[..], instances_before];
    let longest = id_lists
        .iter()
        .map(|ids| ids.len())
        .fold(resource_ids.len(), usize::max);
    let make_line = |line_index: usize| {
        let join_chunk = |ids: &[String]| {
            let chunk = ids.chunks(IDS_PER_LINE).nth(line_index);
            chunk.map(|ids| ids.join(" "))
        };
        let mut line = fields.clone();
        // Only an ASG has lists of instances, and each of its lines repeats its name.
        let resources = join_chunk(resource_ids).unwrap_or_else(|| resource_ids.join(" "));
        line.insert("resources".into(), resources.into());
        for (name, ids) in ID_LIST_FIELDS.into_iter().zip(id_lists) {
            if let Some(value) = line.get_mut(name) {
                *value = join_chunk(ids).unwrap_or_default().into();
            }
        }
        line.retain(|name, value| name != "already_on" || value != "");
        line
    };
    (0..longest.div_ceil(IDS_PER_LINE)).map(make_line).collect()
}

/// Returns the record of a `change` line and the ids of its resources, or `None` if the line is malformed.
pub(crate) fn parse_change(mut line: Value) -> Option<(ChangeRecord, Vec<String>)> {
    for name in ID_LIST_FIELDS {
        if let Some(ids) = line[name].as_str() {
            line[name] = ids.split_whitespace().collect();
        }
    }
    line["resource"] = "".into();
    let record = ChangeRecord::deserialize(&line).ok()?;
    let resources = line["resources"].as_str()?;
    // The name of an ASG can contain spaces.
    let resource_ids = match record.resource_type.info().id_prefix {
        Some(_) => resources.split(' ').map(str::to_owned).collect(),
        None => vec![resources.to_owned()],
    };
    Some((record, resource_ids))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_record(resource_type: &str) -> ChangeRecord {
        let record = json!({"cluster": "prod", "kind": "managed", "type": resource_type, "resource": "",
            "key": "Team", "action": "add", "new": "web", "source": "policy", "status": "applied"});
        serde_json::from_value(record).unwrap()
    }

    fn make_ids(count: usize) -> Vec<String> {
        (0..count).map(|index| format!("i-{index}")).collect()
    }

    fn round_trip(record: &ChangeRecord, ids: &[String]) -> Vec<(ChangeRecord, Vec<String>)> {
        let lines = split_record(record, ids).into_iter();
        lines
            .map(|line| parse_change(line.into()).unwrap())
            .collect()
    }

    #[test]
    fn long_list_of_resources_continues_in_the_next_line() {
        let (record, ids) = (make_record("instance"), make_ids(IDS_PER_LINE + 1));
        let expected = ids
            .chunks(IDS_PER_LINE)
            .map(|ids| (record.clone(), ids.to_vec()));
        assert_eq!(round_trip(&record, &ids), Vec::from_iter(expected));
    }

    #[test]
    fn each_line_of_an_asg_has_its_whole_name() {
        let mut record = make_record("asg");
        record.already_on = make_ids(1);
        record.instances_before = Some(make_ids(IDS_PER_LINE + 1));
        let name = ["web nodes".to_owned()];
        let summarize = |(record, ids): (ChangeRecord, Vec<String>)| {
            assert_eq!(ids, name);
            (
                record.already_on.len(),
                record.instances_before.unwrap().len(),
            )
        };
        let lengths = round_trip(&record, &name).into_iter().map(summarize);
        assert_eq!(Vec::from_iter(lengths), [(1, IDS_PER_LINE), (0, 1)]);
    }

    #[test]
    fn empty_list_of_instances_differs_from_an_unknown_one() {
        for instances_before in [None, Some(Vec::new())] {
            let record = ChangeRecord {
                instances_before,
                ..make_record("asg")
            };
            assert_eq!(round_trip(&record, &["web".into()])[0].0, record);
        }
    }
}
