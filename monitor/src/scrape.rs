//! One reading of every metric of a process, in Prometheus's text format.

use std::fmt;
use std::time::Duration;

use dfs_protocol::{Error, ErrorKind, Result};
use futures_util::future::join_all;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelSet, MetricEncoder, NoLabelSet, prometheus_text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::{Latencies, Monitor, process};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const NO_LABELS: [(&str, &str); 0] = [];
/// After this, a scrape makes do with the figures of the last one.
const REFRESH_LIMIT: Duration = Duration::from_secs(2);

/// Takes a part's metrics. Each name is given once, and a counter's without its `_total`.
pub struct Scrape<'a> {
    encoder: DescriptorEncoder<'a>,
    outcome: fmt::Result,
}

impl Scrape<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.gauges(name, help, [(NO_LABELS, value)]);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.counters(name, help, [(NO_LABELS, value)]);
    }

    pub fn histogram(&mut self, name: &str, help: &str, latencies: &Latencies) {
        self.histograms(name, help, [(NO_LABELS, latencies)]);
    }

    pub fn gauges<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (L, u64)>,
    ) {
        self.family(name, help, MetricType::Gauge, rows, |row, value| {
            row.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))
        });
    }

    pub fn counters<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (L, u64)>,
    ) {
        self.family(name, help, MetricType::Counter, rows, |row, value| {
            row.encode_counter::<NoLabelSet, _, u64>(&value, None)
        });
    }

    pub fn histograms<'l, L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (L, &'l Latencies)>,
    ) {
        self.family(name, help, MetricType::Histogram, rows, |row, latencies| {
            let (sum, buckets) = latencies.read();
            let count = buckets.iter().map(|(_, count)| count).sum();
            row.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        });
    }

    pub(crate) fn seconds_counter(&mut self, name: &str, help: &str, seconds: f64) {
        let rows = [(NO_LABELS, seconds)];
        self.family(name, help, MetricType::Counter, rows, |row, value| {
            row.encode_counter::<NoLabelSet, _, u64>(&value, None)
        });
    }

    fn family<L: EncodeLabelSet, V>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        rows: impl IntoIterator<Item = (L, V)>,
        encode: impl Fn(&mut MetricEncoder, V) -> fmt::Result,
    ) {
        let family = self.encoder.encode_descriptor(name, help, None, kind);
        let written = family.and_then(|mut family| {
            rows.into_iter()
                .try_for_each(|(labels, value)| encode(&mut family.encode_family(&labels)?, value))
        });
        self.outcome = self.outcome.and(written);
    }
}

impl Monitor {
    /// Every metric, as text of [`CONTENT_TYPE`].
    pub async fn scrape(&self) -> Result<String> {
        let _turn = self.0.turn.lock().await;
        let refreshing = self.parts().into_iter().map(|(_, part)| tokio::spawn(part.refresh()));
        tokio::time::timeout(REFRESH_LIMIT, join_all(refreshing)).await.ok();
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self.clone()));
        let encode = move || {
            let mut text = String::new();
            prometheus_text::encode(&mut text, &registry).map(|()| text)
        };
        let text = tokio::task::spawn_blocking(encode).await.map_err(std::io::Error::other)?;
        text.map_err(|error| Error::new(ErrorKind::Other, "metrics", error))
    }

    fn measure_paths(&self, scrape: &mut Scrape) {
        let paths = self.parts().into_iter().flat_map(|(_, part)| part.paths());
        let reports: Vec<_> = paths.map(|paths| paths.report()).collect();
        if reports.is_empty() {
            return;
        }
        let packets = || reports.iter().map(|report| report.packets);
        let mtus = || reports.iter().flat_map(|report| &report.mtus).map(|mtu| u64::from(*mtu));
        scrape.gauge("dfs_quic_connections", "Open QUIC connections.", mtus().count() as u64);
        let sent = packets().map(|it| it.sent).sum();
        scrape.counter("dfs_quic_sent_packets", "QUIC packets sent.", sent);
        let lost = packets().map(|it| it.lost).sum();
        scrape.counter("dfs_quic_lost_packets", "QUIC packets sent and taken for lost.", lost);
        scrape.counter(
            "dfs_quic_black_holes",
            "Times that a connection fell back to small packets.",
            packets().map(|it| it.black_holes).sum(),
        );
        let extremes = [("smallest", mtus().min()), ("largest", mtus().max())];
        scrape.gauges(
            "dfs_quic_path_mtu_bytes",
            "The UDP payload that open connections have found their paths to carry.",
            extremes.into_iter().filter_map(|(path, mtu)| Some(([("path", path)], mtu?))),
        );
    }
}

impl Collector for Monitor {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut scrape = Scrape { encoder, outcome: Ok(()) };
        let is_ready = |kind| self.obstacle(kind).is_none().into();
        scrape.gauges(
            "dfs_ready",
            "Whether each role of this process can do its work.",
            self.kinds().into_iter().map(|kind| ([("role", kind.name())], is_ready(kind))),
        );
        let certificates = self.0.certificates.lock().clone();
        scrape.gauges(
            "dfs_certificate_expiry_timestamp_seconds",
            "When each role's certificate expires, unless it is renewed.",
            certificates.iter().map(|(role, own)| {
                ([("role", role.as_str_name().to_lowercase())], own.validity().expires_ms / 1000)
            }),
        );
        process::measure(&mut scrape, &self.0.started);
        self.measure_paths(&mut scrape);
        self.parts().iter().for_each(|(_, part)| part.measure(&mut scrape));
        scrape.outcome
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Monitor").field(&self.kinds()).finish()
    }
}
