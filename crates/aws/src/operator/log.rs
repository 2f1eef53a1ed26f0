//! Reads the function's log.

use aws_sdk_cloudwatchlogs::Client;
use aws_sdk_cloudwatchlogs::operation::filter_log_events::builders::FilterLogEventsFluentBuilder;
use chrono::{DateTime, Utc};
use nodetag_core::doctor::links::LOG_GROUP;
use nodetag_core::model::{OperationError, ValidationError};
use nodetag_core::undo::log::{FILTER, LogReader, Window};

use crate::Aws;

const ACTION: &str = "logs:FilterLogEvents";

impl Aws {
    fn log_lines(&self, filter: &str, window: &Window) -> FilterLogEventsFluentBuilder {
        let request = Client::new(&self.config)
            .filter_log_events()
            .log_group_name(LOG_GROUP)
            .filter_pattern(filter);
        request
            .start_time(window.start().timestamp_millis().max(0))
            .end_time(window.end().timestamp_millis().max(0))
    }

    /// `take` gets each line with CloudWatch's time for it. It fails as not found if there is no log.
    pub(super) async fn each_log_line(
        &self,
        filter: &str,
        window: &Window,
        mut take: impl FnMut(&str, DateTime<Utc>) -> Result<(), ValidationError>,
    ) -> Result<(), OperationError> {
        let no_log = || {
            OperationError::not_found(format!(
                "there is no log {LOG_GROUP} in this account and region; check --region"
            ))
        };
        let mut pages = self.log_lines(filter, window).into_paginator().send();
        while let Some(page) = self
            .find(ACTION, pages.try_next())
            .await?
            .ok_or_else(no_log)?
        {
            for line in page.events() {
                let ingested = line
                    .timestamp
                    .and_then(DateTime::from_timestamp_millis)
                    .unwrap_or_default();
                take(line.message().unwrap_or_default(), ingested)?;
            }
        }
        Ok(())
    }

    /// It fails as not found if there is no log.
    pub async fn read_log(&self, reader: &mut LogReader) -> Result<(), OperationError> {
        let window = reader.to_read();
        self.each_log_line(FILTER, &window, |line, ingested| reader.add(line, ingested))
            .await?;
        let mut pages = self
            .log_lines(FILTER, &reader.before())
            .limit(10)
            .into_paginator()
            .send();
        while !reader.reaches_back
            && let Some(page) = self.call(ACTION, pages.try_next()).await?
        {
            reader.reaches_back = page
                .events()
                .iter()
                .any(|line| line.message().is_some_and(|line| line.starts_with('{')));
        }
        Ok(())
    }
}
