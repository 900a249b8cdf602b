//! The status in Prometheus's text format.
//!
//! Label values are names from the config, which has no character that would need escaping.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::engine::status::{
    Distribution, IngestStatus, PartitionStatus, PipelineStatus, StageStatus, Status,
};
use crate::metrics::BOUNDS_S;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The lines of each metric, which the format wants together.
#[derive(Default)]
struct Families(BTreeMap<&'static str, String>);

pub fn render(status: &Status) -> String {
    let mut all = Families::default();
    all.add(
        "ready",
        "Whether every pipeline is in its group, restored and able to commit.",
        &format!("version=\"{}\"", status.version),
        u8::from(status.is_ready),
    );
    all.add(
        "dropped_spans_total",
        "Spans that did not reach the collector.",
        "",
        status.dropped_spans,
    );
    all.add_ingest(&status.ingest);
    for (upstream, cause) in &status.breakers {
        all.add(
            "breaker_open",
            "Whether calls to the upstream are waiting out an outage.",
            &format!("upstream=\"{upstream}\""),
            u8::from(cause.is_some()),
        );
    }
    for pipeline in &status.pipelines {
        let labels = format!("pipeline=\"{}\"", pipeline.name);
        all.add_pipeline(pipeline, &labels);
        for partition in &pipeline.partitions {
            all.add_partition(
                partition,
                &format!("{labels},partition=\"{}\"", partition.partition),
            );
        }
        for stage in &pipeline.stages {
            all.add_stage(stage, &format!("{labels},stage=\"{}\"", stage.name));
        }
    }
    all.0.into_values().collect()
}

impl Families {
    #[rustfmt::skip]
    fn add_ingest(&mut self, ingest: &IngestStatus) {
        for (name, help, value) in [
            ("gateway_records_total", "Records that the gateway acknowledged.", ingest.gateway_records),
            ("gateway_pushbacks_total", "Requests that the gateway turned away for lack of room.", ingest.gateway_pushbacks),
            ("outbox_active", "Whether this process relays the outbox.", ingest.is_outbox_active.into()),
            ("outbox_failing", "Whether its last try at the outbox failed.", ingest.outbox_error.is_some().into()),
            ("outbox_rows_total", "Rows that it published and marked.", ingest.outbox_rows),
            ("outbox_refused_rows", "Rows with an error, which hold up their sessions.", ingest.outbox_refused_rows),
        ] {
            self.add(name, help, "", value);
        }
        self.add("outbox_oldest_seconds", "The age of the first unsent row.", "", ingest.outbox_oldest_ms as f64 / 1000.0);
    }

    #[rustfmt::skip]
    fn add_pipeline(&mut self, pipeline: &PipelineStatus, labels: &str) {
        let totals = &pipeline.totals;
        for (name, help, value) in [
            ("records_read_total", "Records handed to a session's lane.", totals.read),
            ("records_committed_total", "Records that are finished for good, whatever came of them.", totals.committed),
            ("outputs_total", "Committed outputs.", totals.written),
            ("dead_letters_total", "Committed dead letters.", totals.dead_letters),
            ("retries_total", "Failed attempts that were tried again.", totals.retries),
            ("duplicates_total", "Records that dedup dropped.", totals.duplicates),
            ("timers_fired_total", "Timers that fired.", totals.timers),
            ("records_lost_total", "Offsets that the broker deleted before they were processed.", totals.lost),
            ("redriven_total", "Dead letters that ran again.", totals.redriven),
            ("parked_total", "Messages that were parked behind a dead letter.", totals.parked),
            ("commit_failures_total", "Transactions that failed, but for the few that a rebalance causes.", totals.failed_commits),
            ("restored_records_total", "Records of the state topic that were read back.", totals.restored),
            ("restoring_partitions", "Partitions whose state is being read back.", pipeline.restoring.len() as u64),
            ("in_flight", "Records in a call, in back-off, or waiting for an instance.", pipeline.in_flight),
            ("uncommitted_bytes", "Finished work that waits for a commit.", pipeline.uncommitted_bytes),
            ("config_version", "From 1, and one more for each reload that changed the pipeline.", pipeline.version),
        ] {
            self.add(name, help, labels, value);
        }
        let seconds = |ms: i64| ms as f64 / 1000.0;
        self.add("oldest_unfinished_seconds", "The age of the oldest record that is read and not finished, by its timestamp.", labels, seconds(pipeline.oldest_unfinished_ms));
        self.add("longest_wait_seconds", "The longest that any one record has been under way, retries included.", labels, seconds(pipeline.longest_wait_ms));
        self.add_histogram("commit_duration_seconds", "Transactions that succeeded.", labels, &pipeline.commits);
    }

    #[rustfmt::skip]
    fn add_partition(&mut self, partition: &PartitionStatus, labels: &str) {
        if let Some(lag) = partition.lag {
            self.add("lag_records", "Offsets up to the log's end that are not committed as finished.", labels, lag);
        }
        self.add("buffer_bytes", "Records that are read and not finished.", labels, partition.buffered_bytes);
        self.add("partition_paused", "Whether its buffer is full.", labels, u8::from(partition.is_paused));
        self.add("held_sessions", "Sessions that wait behind a dead letter.", labels, partition.held_sessions);
        self.add("parked_records", "Messages that are parked in held sessions.", labels, partition.parked_records);
    }

    #[rustfmt::skip]
    fn add_stage(&mut self, stage: &StageStatus, labels: &str) {
        for (outcome, count) in &stage.calls {
            self.add("stage_calls_total", "Attempts, by how they ended.", &format!("{labels},outcome=\"{outcome}\""), count);
        }
        self.add("stage_dead_letters_total", "Messages that the stage gave up on.", labels, stage.dead_letters);
        self.add("stage_instances", "Instances of its plugin, idle or not.", labels, stage.instances);
        self.add_histogram("stage_duration_seconds", "Attempts. Those under 20 microseconds are sampled.", labels, &stage.latency);
        let Some(canary) = &stage.canary else { return };
        self.add("canary_withdrawn", "Whether it failed so often that it takes no sessions.", labels, u8::from(canary.is_withdrawn));
        for (index, side) in ["first", "canary"].into_iter().enumerate() {
            let labels = format!("{labels},side=\"{side}\"");
            self.add("canary_messages_total", "Messages that each side was given.", &labels, canary.messages[index]);
            self.add("canary_failures_total", "Messages that are held against each side.", &labels, canary.failed[index]);
        }
    }

    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    fn add(&mut self, name: &'static str, help: &str, labels: &str, value: impl Display) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        _ = writeln!(
            self.family(name, help, kind),
            "wasmill_{name}{{{labels}}} {value}"
        );
    }

    fn add_histogram(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &str,
        distribution: &Distribution,
    ) {
        let (lines, mut count) = (self.family(name, help, "histogram"), 0);
        let bounds = BOUNDS_S.iter().map(f64::to_string).chain(["+Inf".into()]);
        for (bound, within) in bounds.zip(&distribution.counts) {
            count += within;
            _ = writeln!(
                lines,
                "wasmill_{name}_bucket{{{labels},le=\"{bound}\"}} {count}"
            );
        }
        _ = writeln!(
            lines,
            "wasmill_{name}_sum{{{labels}}} {}",
            distribution.sum_s
        );
        _ = writeln!(lines, "wasmill_{name}_count{{{labels}}} {count}");
    }

    fn family(&mut self, name: &'static str, help: &str, kind: &str) -> &mut String {
        self.0.entry(name).or_insert_with(|| {
            format!("# HELP wasmill_{name} {help}\n# TYPE wasmill_{name} {kind}\n")
        })
    }
}
