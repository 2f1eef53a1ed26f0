//! Makes the calls for a run's steps, and gives it the replies. The loop itself is the core's.

mod discover;
mod narrow;
mod read;
mod storage;
mod write;

use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use nodetag_core::execute::disposition::RunRecord;
use nodetag_core::execute::job::{Job, StoredPolicyRef};
use nodetag_core::execute::read::discovery_queries::Discovery;
use nodetag_core::execute::read::schedule::ShuffleSeed;
use nodetag_core::execute::run::{Listener, Reply, Run, Step};

use crate::Aws;
use crate::error::catch_panic;

impl Aws {
    /// Looks at each group once, however many requests name it.
    pub async fn run(
        &self,
        job: Job<'_>,
        policy_read_at: Instant,
        listener: &mut dyn Listener,
    ) -> RunRecord {
        let discovery = self
            .discover(&job.collect_selectors(), &job.spec.reads.collect_kinds())
            .await;
        self.run_on(discovery, job, policy_read_at, listener).await
    }

    /// For groups that have been found already.
    pub async fn run_on(
        &self,
        discovery: Discovery,
        job: Job<'_>,
        policy_read_at: Instant,
        listener: &mut dyn Listener,
    ) -> RunRecord {
        let shuffle = ShuffleSeed(RandomState::new().hash_one(()));
        let stored = job.stored;
        let mut run = Run::new(job, discovery, shuffle);
        let mut calls = FuturesUnordered::new();
        loop {
            let winding_down = self.winding_down();
            let steps = run.next(policy_read_at.elapsed(), winding_down.as_ref(), listener);
            calls.extend(steps.into_iter().map(|step| self.answer(step, stored)));
            match calls.next().await {
                Some(reply) => run.record(reply),
                None => return run.into_record(),
            }
        }
    }

    async fn answer(&self, step: Step, stored: Option<StoredPolicyRef<'_>>) -> Reply {
        match step {
            Step::Query(query) => {
                let fact = catch_panic(self.query(&query)).await;
                Reply::Query(query, fact)
            }
            Step::TagPolicy => Reply::TagPolicy(catch_panic(self.tag_policy()).await),
            Step::Members(piece, mut groups) => {
                self.read_members(&mut groups).await;
                Reply::Members(piece, groups)
            }
            Step::Write(piece, step) => Reply::Write(piece, self.write(step, stored).await),
        }
    }
}
