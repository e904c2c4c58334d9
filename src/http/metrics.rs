//! `/metrics`, in Prometheus's text format.
//!
//! At most `metrics-limit` streams and as many groups get series of their own. The worst are kept,
//! so that alerts still fire, and the totals count them all.

use std::cmp::Reverse;
use std::fmt;

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::access::Visitor;
use super::api::FIGURES_COMMAND;
use super::figures::ServerFigures;
use super::health::{GroupFigures, Health};
use super::survey::{StreamSurvey, Totals};
use super::view::{Keyed, View, Viewer};
use super::{Error, text};
use crate::state::stream::Stream;

/// A name, a type, a help text and how to read the value. A counter's name gains `_total`, and the
/// value of a name that ends in `_seconds` is read in milliseconds.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> u64);
type Labels = Vec<(&'static str, String)>;

#[rustfmt::skip]
const STREAM: &[Metric<Stream>] = &[
    ("stream_length", Gauge, "Entries in the stream.", |s| s.entries.len()),
    ("stream_bytes", Gauge, "Bytes of the stream's fields and values, as stored.", |s| s.entries.payload_bytes()),
    ("stream_entries_added", Counter, "Entries ever added.", |s| s.entries_added),
    ("stream_scheduled", Gauge, "Messages that wait for their time.", |s| s.schedule.as_ref().map_or(0, |queue| queue.messages.len())),
    ("stream_dropped_unread", Counter, "Entries that a policy removed before every group had read them.", |s| s.upkeep.dropped_unread),
    ("stream_refused", Counter, "Entries that a policy refused to add.", |s| s.upkeep.refused),
];

#[rustfmt::skip]
const GROUP: &[Metric<GroupFigures>] = &[
    ("group_lag", Gauge, "Entries that the group has yet to read.", |g| g.lag),
    ("group_pending", Gauge, "Entries delivered and not yet acknowledged.", |g| g.pending),
    ("group_consumers", Gauge, "Consumers in the group.", |g| g.consumers),
    ("group_oldest_unread_age_seconds", Gauge, "Age, by its ID, of the oldest unread entry.", |g| g.oldest_unread_ms),
    ("group_oldest_pending_age_seconds", Gauge, "Age, by its ID, of the oldest pending entry.", |g| g.oldest_pending_ms),
    ("group_longest_idle_seconds", Gauge, "Longest time for which a consumer has held an entry.", |g| g.longest_idle_ms),
    ("group_stuck", Gauge, "1 if the console shows the group as stuck.", |g| (g.health == Health::Stuck).into()),
    ("group_redelivered", Counter, "Entries that a policy delivered again.", |g| g.redelivered),
    ("group_dead_lettered", Counter, "Entries that a policy moved to the dead-letter stream.", |g| g.dead_lettered),
];

#[rustfmt::skip]
const TOTALS: &[Metric<Totals>] = &[
    ("streams", Gauge, "Streams.", |t| t.streams),
    ("groups", Gauge, "Consumer groups.", |t| t.groups),
    ("stuck_groups", Gauge, "Groups that are stuck.", |t| t.stuck_groups),
    ("entries", Gauge, "Entries in all streams.", |t| t.length),
    ("lag", Gauge, "Unread entries, summed over all groups.", |t| t.lag),
    ("pending", Gauge, "Pending entries, summed over all groups.", |t| t.pending),
];

#[rustfmt::skip]
const OMITTED: &[Metric<(u64, u64)>] = &[
    ("omitted_streams", Gauge, "Streams that have no series, because of metrics-limit.", |o| o.0),
    ("omitted_groups", Gauge, "Groups that have no series, because of metrics-limit.", |o| o.1),
];

#[rustfmt::skip]
const SERVER: &[Metric<ServerFigures>] = &[
    ("clients", Gauge, "Clients connected.", |s| s.clients),
    ("max_clients", Gauge, "The maxclients setting.", |s| s.max_clients),
    ("connections", Counter, "Connections accepted.", |s| s.connections),
    ("rejected_connections", Counter, "Connections refused by maxclients or protected mode.", |s| s.rejected_connections),
    ("commands", Counter, "Commands run.", |s| s.commands),
    ("command_errors", Counter, "Commands answered with an error.", |s| s.errors),
    ("heap_bytes", Gauge, "Estimated heap that the data takes.", |s| s.heap_bytes),
    ("disk_used_bytes", Gauge, "Bytes written to the log, its indexes and the checkpoint.", |s| s.disk_used_bytes),
    ("disk_live_bytes", Gauge, "Estimated part of the used bytes that live entries need.", |s| s.disk_live_bytes),
    ("disk_free_bytes", Gauge, "Free space on the data directory's file system.", |s| s.disk_free_bytes),
    ("disk_size_bytes", Gauge, "Size of the data directory's file system.", |s| s.disk_total_bytes),
    ("disk_full", Gauge, "1 while commands that add data are refused for lack of disk space.", |s| s.is_disk_full.into()),
    ("segments", Gauge, "Files of the log.", |s| s.segments),
    ("damaged_segments", Gauge, "Files of the log in which a read has met damage.", |s| s.damaged_segments),
    ("checkpoints", Counter, "Checkpoints written.", |s| s.checkpoints),
    ("compacting", Gauge, "1 while a compaction runs.", |s| s.is_compacting.into()),
    ("compactions", Counter, "Compactions finished.", |s| s.compactions),
    ("compacted_bytes", Counter, "Bytes that compaction has copied.", |s| s.compacted_bytes),
    ("reclaimed_bytes", Counter, "Disk space given back.", |s| s.reclaimed_bytes),
    ("maintenance_failures", Counter, "Background steps, such as checkpoints, that failed.", |s| s.maintenance_failures),
];

pub async fn scrape(
    State(viewer): State<Viewer>,
    Extension(visitor): Extension<Visitor>,
) -> Result<impl IntoResponse, Error> {
    let streams_allowed = visitor.require(FIGURES_COMMAND);
    let shows_streams = streams_allowed.is_ok();
    if !visitor.may_see_server() {
        streams_allowed?;
    }
    let shared = viewer.shared.clone();
    let limit = shared.with(|broker| broker.services.settings.metrics_limit);
    let read = move |view: &View| {
        let mut registry = Registry::with_prefix("millrace");
        let mut families = Families::default();
        if shows_streams {
            families.add_streams(&StreamSurvey::all(view), limit);
        }
        if let Some(server) = &view.server {
            families.add(SERVER, &[(Labels::new(), server)]);
            let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
            registry.register("build", "The running version", version);
            shared.commits.register(&mut registry);
        }
        registry.register_collector(Box::new(families));
        let mut body = String::new();
        prometheus_text::encode(&mut body, &registry)
            .map_err(|_| Error::Unavailable("The metrics could not be encoded."))?;
        Ok((
            [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
            body,
        ))
    };
    viewer.look(visitor, read).await
}

/// The values of one scrape.
#[derive(Debug, Default)]
struct Families(Vec<Family>);

#[derive(Debug)]
struct Family {
    name: &'static str,
    kind: MetricType,
    help: &'static str,
    series: Vec<(Labels, u64)>,
}

impl Families {
    fn add<T>(&mut self, metrics: &[Metric<T>], subjects: &[(Labels, &T)]) {
        for &(name, kind, help, read) in metrics {
            let series = subjects.iter();
            let series = series.map(|(labels, subject)| (labels.clone(), read(subject)));
            self.0.push(Family {
                name,
                kind,
                help,
                series: series.collect(),
            });
        }
    }

    fn add_streams(&mut self, streams: &[StreamSurvey], limit: usize) {
        let totals = Totals::of(streams);
        let mut groups: Vec<_> = (streams.iter())
            .flat_map(|one| one.groups.iter().map(|group| (one.at, group)))
            .collect();
        groups.sort_by_key(|(_, group)| Reverse(group.figures.badness()));
        let groups = groups.iter().take(limit).map(|(at, group)| {
            let mut labels = labels(at);
            labels.push(("group", text::name(group.name).into()));
            (labels, &group.figures)
        });
        let streams = streams.iter().take(limit);
        let streams = streams.map(|one| (labels(&one.at), one.at.stream));
        let omitted = (
            totals.streams - streams.len() as u64,
            totals.groups - groups.len() as u64,
        );
        self.add(TOTALS, &[(Labels::new(), &totals)]);
        self.add(OMITTED, &[(Labels::new(), &omitted)]);
        self.add(STREAM, &streams.collect::<Vec<_>>());
        self.add(GROUP, &groups.collect::<Vec<_>>());
    }
}

fn labels(at: &Keyed) -> Labels {
    let stream = text::name(at.key).into();
    vec![("db", at.db.to_string()), ("stream", stream)]
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for family in self.0.iter().filter(|family| !family.series.is_empty()) {
            let Family { name, kind, .. } = *family;
            let mut encoder = encoder.encode_descriptor(name, family.help, None, kind)?;
            let write = |encoder: &mut MetricEncoder, value: u64| match kind {
                Counter => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
                _ if name.ends_with("_seconds") => encoder.encode_gauge(&(value as f64 / 1000.0)),
                _ => encoder.encode_gauge(&value),
            };
            for (labels, value) in &family.series {
                if labels.is_empty() {
                    write(&mut encoder, *value)?;
                } else {
                    write(&mut encoder.encode_family(labels)?, *value)?;
                }
            }
        }
        Ok(())
    }
}
