//! How accounts and places are named to a person.

use std::collections::{BTreeMap, BTreeSet};

use nodetag_core::model::AccountRegion;
use nodetag_core::report::places::PlaceError;

/// Accounts' names, by id, where Organizations gives them.
pub type AccountNames = BTreeMap<String, String>;

/// For an account whose regions are not known.
pub const EVERY_REGION: &str = "all";
const IDS_PER_LINE: usize = 6;

pub fn account(id: &str, names: &AccountNames) -> String {
    names
        .get(id)
        .map_or_else(|| id.to_owned(), |name| format!("{id} {name}"))
}

/// The first two cells of a failed place's row.
pub fn failed(error: &PlaceError, names: &AccountNames) -> Vec<String> {
    let region = error.region.as_deref().unwrap_or(EVERY_REGION);
    vec![account(&error.account, names), region.to_owned()]
}

/// Names each, in few lines: accounts that have the same regions stand together.
///
/// ```text
/// eu-west-1, us-west-2: 111122223333, 444455556666
/// us-west-2: 777788889999
/// ```
pub fn list<'a>(places: impl IntoIterator<Item = &'a AccountRegion>) -> String {
    let mut regions = BTreeMap::<&str, BTreeSet<&str>>::new();
    for AccountRegion { account, region } in places {
        let region = match region.as_str() {
            EVERY_REGION => "all regions",
            named => named,
        };
        regions.entry(account).or_default().insert(region);
    }
    let mut accounts = BTreeMap::<_, Vec<_>>::new();
    for (account, regions) in regions {
        accounts.entry(regions).or_default().push(account);
    }
    let lines = accounts.into_iter().map(|(regions, accounts)| {
        let regions = Vec::from_iter(regions).join(", ");
        let rows = Vec::from_iter(accounts.chunks(IDS_PER_LINE).map(|ids| ids.join(", ")));
        match &rows[..] {
            [only] if accounts.len() < IDS_PER_LINE => format!("{regions}: {only}"),
            _ => format!("{regions}:\n  {}", rows.join(",\n  ")),
        }
    });
    Vec::from_iter(lines).join("\n")
}
