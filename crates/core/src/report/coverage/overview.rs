//! Coverage as every form for people shows it: bars, and the largest gaps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use super::Coverage;
use super::before::Before;
use super::breakdown::how_many_to_name;
use super::figures::{Amount, EarlierFigures, Figures, Sizes, Total};
use super::gaps::{Gap, gaps};
use super::measurement::Measurement;
use super::rows::Row;
use super::share::Share;
use crate::model::ResourceType;
use crate::model::text::pluralize_with_separators;

/// How much of one type is tagged. A bar of several keys gives their average.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bar {
    pub figures: Figures,
    before: Before<EarlierFigures>,
}

#[derive(Clone, Debug, Default)]
pub struct Bars {
    pub name: String,
    pub instances: Bar,
    pub volumes: Bar,
    /// It stands for all those that are not named.
    pub is_of_others: bool,
}

#[derive(Clone, Copy)]
pub enum Order {
    Largest,
    MostUntagged,
}

#[derive(Clone, Debug)]
pub struct Overview {
    /// All that there is, whatever its tags.
    pub now: Sizes,
    pub by_key: Vec<Bars>,
    /// Empty for one account.
    by_account: Vec<Bars>,
    by_cluster: Vec<Bars>,
    /// The largest first.
    pub gaps: Vec<Gap>,
}

impl Bar {
    pub fn now(&self) -> Share {
        Share {
            part: self.figures.tagged_size,
            whole: self.figures.size,
        }
    }

    pub fn after(&self) -> Share {
        Share {
            part: self.figures.after_size,
            whole: self.figures.size,
        }
    }

    /// None if it is not known, or there was nothing.
    pub fn before(&self) -> Option<Share> {
        let before = self.before.known().filter(|before| before.size > 0)?;
        Some(Share {
            part: before.tagged_size,
            whole: before.size,
        })
    }

    /// In percentage points.
    pub fn change(&self) -> Option<i128> {
        self.now().points_since(self.before()?)
    }
}

impl AddAssign for Bar {
    fn add_assign(&mut self, other: Self) {
        self.figures += other.figures;
        self.before += other.before;
    }
}

impl Bars {
    fn add(&mut self, total: &Total) {
        let bar = Bar {
            figures: total.figures,
            before: total.before,
        };
        match total.resource_type {
            ResourceType::Instance => self.instances += bar,
            ResourceType::Volume => self.volumes += bar,
            ResourceType::Asg | ResourceType::Interface | ResourceType::Snapshot => {}
        }
    }

    fn has_resources(&self) -> bool {
        self.instances.figures.resources + self.volumes.figures.resources > 0
    }
}

impl Overview {
    /// `account_names` has those that Organizations gives, by id.
    pub fn new(measurement: &Measurement, account_names: &BTreeMap<String, String>) -> Self {
        let places = &measurement.places.places;
        let account_of = |place: &Coverage, _: &Row| match account_names.get(&place.account) {
            Some(name) => format!("{name} ({})", place.account),
            None => place.account.clone(),
        };
        let cluster_of = |place: &Coverage, row: &Row| {
            let cluster = row.group.cluster.as_deref().unwrap_or("no cluster");
            let account = account_names.get(&place.account).unwrap_or(&place.account);
            if places.len() > 1 {
                format!("{cluster} ({account}, {})", place.region)
            } else {
                cluster.to_owned()
            }
        };
        let summary = measurement.summary();
        let by_key = bars_by_key(&summary.totals);
        let any_key = by_key.first().cloned().unwrap_or_default();
        let now = Sizes {
            instances: any_key.instances.figures.amount(),
            volumes: any_key.volumes.figures.amount(),
        };

        let accounts: BTreeSet<_> = places.iter().map(|place| &place.account).collect();
        let by_account = (accounts.len() > 1).then(|| bars(places, account_of));
        let mut gaps = gaps(places, &summary.keys, cluster_of);
        gaps.sort_by_key(|gap| {
            let Sizes { instances, volumes } = gap.extent.sizes;
            Reverse(weight(now, instances.size, volumes.size))
        });
        Self {
            now,
            by_key,
            by_account: by_account.unwrap_or_default(),
            by_cluster: bars(places, cluster_of),
            gaps,
        }
    }

    pub fn by_account(&self, order: Order, most: usize) -> Vec<Bars> {
        self.folded(&self.by_account, order, most, "other account")
    }

    pub fn by_cluster(&self, order: Order, most: usize) -> Vec<Bars> {
        self.folded(&self.by_cluster, order, most, "other cluster")
    }

    /// The vCPUs or GiB of an account or a cluster, whose bar counts them once for each key.
    pub fn size_of(&self, bar: &Bar) -> u64 {
        bar.figures.size / self.by_key.len().max(1) as u64
    }

    /// The first `most`, and then one entry for all the others.
    fn folded(&self, all: &[Bars], order: Order, most: usize, noun: &str) -> Vec<Bars> {
        let weigh = |bars: &Bars, size_of: fn(Figures) -> u64| {
            let [vcpus, gib] = [bars.instances, bars.volumes].map(|bar| size_of(bar.figures));
            weight(self.now, vcpus, gib)
        };
        let mut all = all.to_vec();
        all.sort_by_key(|bars| Reverse(weigh(bars, |of| of.size)));
        if let Order::MostUntagged = order {
            all.sort_by_key(|bars| Reverse(weigh(bars, |of| of.size - of.tagged_size)));
        }

        let others = all.split_off(how_many_to_name(all.len(), most));
        let mut together = Bars {
            name: pluralize_with_separators(others.len() as u64, noun),
            is_of_others: true,
            ..Bars::default()
        };
        for bars in &others {
            together.instances += bars.instances;
            together.volumes += bars.volumes;
        }
        all.extend((!others.is_empty()).then_some(together));
        all
    }
}

/// A share of all vCPUs plus a share of all GiB, in millionths.
fn weight(all: Sizes, vcpus: u64, gib: u64) -> u64 {
    let share = |part: u64, all: Amount| (part * 1_000_000).checked_div(all.size).unwrap_or(0);
    share(vcpus, all.instances) + share(gib, all.volumes)
}

/// Empty if nothing is there now.
fn bars_by_key(totals: &[Total]) -> Vec<Bars> {
    let of_key = |totals: &[Total]| {
        let mut bars = Bars {
            name: totals[0].key.clone(),
            ..Bars::default()
        };
        totals.iter().for_each(|total| bars.add(total));
        bars
    };
    let by_key = totals.chunk_by(|one, next| one.key == next.key).map(of_key);
    by_key.filter(Bars::has_resources).collect()
}

/// An account or cluster that has emptied since the earlier report is among them.
fn bars(places: &[Coverage], name_of: impl Fn(&Coverage, &Row) -> String) -> Vec<Bars> {
    let mut by_name = BTreeMap::<String, Bars>::new();
    for place in places {
        for row in place.rows.iter() {
            let bars = by_name.entry(name_of(place, &row)).or_default();
            bars.add(&row.total);
        }
    }
    let named = |(name, bars)| Bars { name, ..bars };
    by_name.into_iter().map(named).collect()
}
