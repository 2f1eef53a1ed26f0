//! The SDK's clients, and the bounds on every call: concurrency, pace and the deadline.
//!
//! nodetag shares the account's API limits with its clusters' controllers, and the VPC CNI cannot start on a node
//! while tagging is throttled. So writes are paced well below those limits. The bounds are for one run, and the
//! queue starts at most two at once.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, SdkConfig};
use aws_sdk_ec2::config::http::HttpResponse;
use aws_sdk_ec2::error::SdkError;
use aws_smithy_async::future::pagination_stream::PaginationStream;
use aws_smithy_runtime_api::client::interceptors::context::InterceptorContext;
use aws_smithy_runtime_api::client::retries::classifiers::{ClassifyRetry, RetryAction};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use nodetag_core::model::{ErrorReason, OperationError};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::{CallError, classify, found};

const CALLS_IN_FLIGHT: usize = 8;

/// When a run must wind down. Groups that have begun have from `start_by` to `end_by` to finish their writes.
/// The function sets these 15 and 5 seconds before its timeout, which leaves it time to answer the queue.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    /// No node group is begun after this.
    pub start_by: Instant,
    /// Calls are cut off at this.
    pub end_by: Instant,
}

/// How far a person has asked a run to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interruption {
    None,
    /// Calls that are out get their answers, so that it is known what was written.
    NoNewCalls,
    AtOnce,
}

#[derive(Clone)]
pub struct Aws {
    pub(crate) config: SdkConfig,
    pub(crate) autoscaling: aws_sdk_autoscaling::Client,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) ssm: aws_sdk_ssm::Client,
    pub(crate) ec2_writes: Arc<DefaultDirectRateLimiter>,
    pub(crate) asg_writes: Arc<DefaultDirectRateLimiter>,
    in_flight: Arc<Semaphore>,
    deadline: Option<Deadline>,
    interruption: watch::Sender<Interruption>,
    /// Signals each call that succeeds.
    answers: watch::Sender<()>,
    /// A service control policy has denied some call.
    pub(crate) was_denied_by_control_policy: Arc<AtomicBool>,
}

/// Each call gets 5 tries of up to 10 seconds, and 60 seconds in all. The tag policy's read gets less.
pub fn loader() -> ConfigLoader {
    let timeouts = TimeoutConfig::builder()
        .operation_attempt_timeout(Duration::from_secs(10))
        .operation_timeout(Duration::from_secs(60));
    aws_config::defaults(BehaviorVersion::v2026_12_14())
        .retry_config(RetryConfig::standard().with_max_attempts(5))
        .timeout_config(timeouts.build())
}

/// For a large write, which nodetag halves as soon as it times out. The SDK would first send it four more times.
#[derive(Debug)]
pub(crate) struct NoRetryOnTimeout;

impl ClassifyRetry for NoRetryOnTimeout {
    fn classify_retry(&self, attempt: &InterceptorContext) -> RetryAction {
        match attempt.output_or_error() {
            Some(Err(error)) if error.is_timeout_error() => RetryAction::RetryForbidden,
            _ => RetryAction::NoActionIndicated,
        }
    }

    fn name(&self) -> &'static str {
        "no retry on timeout"
    }
}

fn pace(per_second: u32, burst: u32) -> Arc<DefaultDirectRateLimiter> {
    let positive = |n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN);
    Arc::new(RateLimiter::direct(
        Quota::per_second(positive(per_second)).allow_burst(positive(burst)),
    ))
}

impl Aws {
    pub async fn from_env() -> Self {
        Self::new(loader().load().await)
    }

    pub(crate) fn new(config: SdkConfig) -> Self {
        Self {
            autoscaling: aws_sdk_autoscaling::Client::new(&config),
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            // EC2 allows 10 a second after a burst of 100. Two runs take 8 and 70; the clusters get the rest.
            ec2_writes: pace(4, 35),
            // Auto Scaling publishes no rate.
            asg_writes: pace(10, 20),
            in_flight: Arc::new(Semaphore::new(CALLS_IN_FLIGHT)),
            deadline: None,
            answers: watch::Sender::new(()),
            was_denied_by_control_policy: Arc::default(),
            interruption: watch::Sender::new(Interruption::None),
            config,
        }
    }

    /// New clients with limits of their own. An interruption of either reaches both.
    #[cfg(feature = "operator")]
    pub(crate) fn reconfigured(&self, config: SdkConfig) -> Self {
        Self {
            interruption: self.interruption.clone(),
            ..Self::new(config)
        }
    }

    pub fn region(&self) -> &str {
        self.config.region().map_or("", AsRef::as_ref)
    }

    /// The same clients and limits, bound by a deadline.
    #[must_use]
    pub fn until(&self, deadline: Deadline) -> Self {
        Self {
            deadline: Some(deadline),
            ..self.clone()
        }
    }

    pub fn interrupt(&self, interruption: Interruption) {
        self.interruption.send_replace(interruption);
    }

    /// Why no further group should be begun, if none should.
    pub fn winding_down(&self) -> Option<OperationError> {
        if *self.interruption.borrow() != Interruption::None {
            return Some(OperationError::interrupted());
        }
        let is_late = self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline.start_by);
        is_late.then(OperationError::deadline_exceeded)
    }

    /// Drops the work at the deadline, or at this degree of interruption.
    async fn unless<T>(
        &self,
        stop: Interruption,
        work: impl Future<Output = T>,
    ) -> Result<T, OperationError> {
        let mut interruption = self.interruption.subscribe();
        tokio::select! {
            biased;
            _ = interruption.wait_for(|now| *now >= stop) => Err(OperationError::interrupted()),
            result = self.in_time(work) => result,
        }
    }

    pub(crate) async fn paced(
        &self,
        pace: &DefaultDirectRateLimiter,
    ) -> Result<(), OperationError> {
        self.unless(Interruption::NoNewCalls, pace.until_ready())
            .await
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, OperationError> {
        match self.deadline {
            Some(Deadline { end_by, .. }) if Instant::now() >= end_by => {
                Err(OperationError::deadline_exceeded())
            }
            Some(Deadline { end_by, .. }) => timeout_at(end_by, work)
                .await
                .map_err(|_| OperationError::deadline_exceeded()),
            None => Ok(work.await),
        }
    }

    /// Every call goes through here. `action` is the IAM action that it needs.
    pub(crate) fn call<T, E: CallError>(
        &self,
        action: &'static str,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> impl Future<Output = Result<T, OperationError>> {
        // The SDK's futures are large, and would swell each future that holds one.
        let request = Box::pin(request);
        self.admitted(async move { request.await.map_err(|error| classify(action, &error)) })
    }

    /// A call for one thing. None if AWS has no such thing.
    pub(crate) async fn find<T, E: CallError>(
        &self,
        action: &'static str,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<Option<T>, OperationError> {
        found(self.call(action, request).await)
    }

    /// Every page of a call. `items` says what to keep of each.
    pub(crate) async fn pages<P, E: CallError, I: IntoIterator>(
        &self,
        action: &'static str,
        mut pages: PaginationStream<Result<P, SdkError<E, HttpResponse>>>,
        items: impl Fn(P) -> I,
    ) -> Result<Vec<I::Item>, OperationError> {
        let mut kept = Vec::new();
        while let Some(page) = self.call(action, pages.try_next()).await? {
            kept.extend(items(page));
        }
        Ok(kept)
    }

    async fn admitted<T>(
        &self,
        call: impl Future<Output = Result<T, OperationError>>,
    ) -> Result<T, OperationError> {
        let _permit = self
            .unless(Interruption::NoNewCalls, self.in_flight.acquire())
            .await?;
        let result = self.unless(Interruption::AtOnce, call).await?;
        match &result {
            Ok(_) => self.answers.send_replace(()),
            Err(failure) if failure.reason == ErrorReason::ControlPolicy => self
                .was_denied_by_control_policy
                .store(true, Ordering::Relaxed),
            Err(_) => {}
        }
        result
    }

    /// Drops the work once no call has succeeded for so long.
    pub async fn unless_silent_for<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, OperationError> {
        let mut answers = self.answers.subscribe();
        let silence = async { while timeout(patience, answers.changed()).await.is_ok() {} };
        tokio::select! {
            biased;
            result = work => Ok(result),
            () = silence => {
                let message = format!("no call has succeeded for {} seconds, so nodetag stopped waiting", patience.as_secs());
                Err(OperationError::transient(message))
            }
        }
    }
}
