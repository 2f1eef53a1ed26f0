//! Hints that are copied from a managed node group's labels and taints.

use itertools::Itertools;

use super::HintResult;
use crate::model::hint::{EFFECTS, LABEL, TAINT, key};
use crate::model::text::quote;
use crate::model::{EksDetails, ValidationError};

/// The autoscaler derives the labels `cluster-name` and `nodegroup-name` from the ASG's `eks:` keys, and uses them to
/// look up the group in EKS. A hint must not replace them.
pub(super) fn copy_label(name: &str, value: &str) -> HintResult {
    let value = match name {
        "cluster-name" | "nodegroup-name" => Err(ValidationError::new(
            format!(
                "Cluster Autoscaler finds the node group by the label `{name}`, so it is not copied"
            ),
            format!("add \"!{name}\" to `copy_labels`"),
        )),
        _ => Ok(value.to_owned()),
    };
    (key(LABEL, name), value)
}

/// If taints share a key, returns the strongest and an error about the others.
/// The autoscaler reads EKS's taints from 1.24, but translates their effects only from 1.31.
pub(super) fn copy_taints(eks: &EksDetails) -> Vec<HintResult> {
    let by_key = eks.taints.iter().into_group_map_by(|taint| &taint.key);
    let mut hints = Vec::new();
    for (name, taints) in by_key.into_iter().sorted_by_key(|(name, _)| *name) {
        let strongest = EFFECTS.iter().find_map(|(eks_name, effect)| {
            let taint = taints.iter().find(|taint| taint.effect == *eks_name)?;
            Some(format!("{}:{effect}", taint.value))
        });
        let value = strongest.ok_or_else(|| {
            let message = format!("the effect {} is unknown", quote(&taints[0].effect));
            ValidationError::new(message, "declare the taint")
        });
        hints.push((key(TAINT, name), value));
        if taints.len() > 1 {
            let message = "several taints have this key and a tag holds only one taint, so the strongest effect is kept";
            let help = "give each its own key, or declare the one to keep";
            hints.push((key(TAINT, name), Err(ValidationError::new(message, help))));
        }
    }
    hints
}
