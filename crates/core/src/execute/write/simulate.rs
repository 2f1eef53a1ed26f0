//! Applies a plan to an inventory in memory.

use std::collections::HashMap;

use super::resource::ResourceEdits;
use crate::model::Inventory;
use crate::plan::Plan;

impl Plan {
    pub(crate) fn writes_asg(&self) -> bool {
        let edits = self.asg.as_ref().and_then(ResourceEdits::new);
        edits.is_some_and(|edits| edits.has_writes())
    }

    /// Returns `inventory` as it would be if every write succeeded.
    pub(crate) fn simulate_writes(&self, inventory: &Inventory) -> Inventory {
        let mut after = inventory.clone();
        let plans = self.resource_plans().map(|plan| (&plan.resource.id, plan));
        let plans: HashMap<_, _> = plans.collect();
        let asg = after.asg.iter_mut().map(|asg| &mut asg.resource);
        for resource in asg.chain(&mut after.resources) {
            let plan = plans.get(&resource.id);
            let Some(mut edits) = plan.and_then(|plan| ResourceEdits::new(plan)) else {
                continue;
            };
            while let Some(write) = edits.next_write() {
                for tag in write.tags.iter() {
                    resource.apply_write(write.operation, tag);
                }
                edits.mark_applied(&write);
            }
        }
        after
    }
}
