//! Cost allocation tags. Cost Explorer charges for each request, so pages are as large as it allows.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_costexplorer::Client;
use aws_sdk_costexplorer::types::{
    CostAllocationTag, CostAllocationTagStatus, CostAllocationTagStatusEntry, DateInterval,
};
use chrono::NaiveDate;
use nodetag_core::model::{ErrorReason, OperationError};
use nodetag_core::report::billing::Activations;

use crate::Aws;
use crate::error::unbuilt;

const KEYS_IN_A_PAGE: i32 = 1000;
const KEYS_IN_AN_UPDATE: usize = 20;

impl Aws {
    /// Each key that billing has seen, and whether it is active. None in a member account, which may not list them.
    pub async fn cost_allocation_tags(
        &self,
    ) -> Result<Option<BTreeMap<String, bool>>, OperationError> {
        let request = Client::new(&self.config).list_cost_allocation_tags();
        let pages = request.max_results(KEYS_IN_A_PAGE).into_paginator().send();
        let listed = self.pages("ce:ListCostAllocationTags", pages, |page| {
            page.cost_allocation_tags.unwrap_or_default()
        });
        let with_status =
            |tag: CostAllocationTag| (tag.tag_key, tag.status == CostAllocationTagStatus::Active);
        match listed.await {
            Ok(tags) => Ok(Some(tags.into_iter().map(with_status).collect())),
            Err(failure) if failure.reason == ErrorReason::MemberAccount => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// The active keys on this account's costs, from one day until before another.
    pub async fn keys_on_costs(
        &self,
        from: NaiveDate,
        until: NaiveDate,
    ) -> Result<BTreeSet<String>, OperationError> {
        let period = DateInterval::builder()
            .start(from.to_string())
            .end(until.to_string());
        let request = Client::new(&self.config).get_tags();
        let request = request.time_period(period.build().map_err(unbuilt)?);
        let mut keys = BTreeSet::new();
        let mut token = None;
        // The SDK has no paginator for this call.
        loop {
            let sent = request.clone().set_next_page_token(token).send();
            let page = self.call("ce:GetTags", sent).await?;
            keys.extend(page.tags);
            token = page.next_page_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(keys);
            }
        }
    }

    /// `answers` gets those of the calls that succeed, even if a later one fails.
    pub async fn activate(
        &self,
        keys: &[String],
        answers: &mut Activations,
    ) -> Result<(), OperationError> {
        let client = Client::new(&self.config);
        for keys in keys.chunks(KEYS_IN_AN_UPDATE) {
            let mut request = client.update_cost_allocation_tags_status();
            for key in keys {
                let entry = CostAllocationTagStatusEntry::builder().tag_key(key);
                let entry = entry.status(CostAllocationTagStatus::Active).build();
                request = request.cost_allocation_tags_status(entry.map_err(unbuilt)?);
            }
            let reply = self
                .call("ce:UpdateCostAllocationTagsStatus", request.send())
                .await?;
            answers.extend(keys.iter().map(|key| (key.clone(), Ok(()))));
            for error in reply.errors() {
                let words = Vec::from_iter([error.code(), error.message()].into_iter().flatten());
                let key = error.tag_key().unwrap_or_default();
                answers.insert(key.to_owned(), Err(words.join(": ")));
            }
        }
        Ok(())
    }
}
