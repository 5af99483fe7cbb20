//! `taint_evictor_removals_total`, whose series must be seen at zero before they count.
//!
//! `increase()` takes a series' first sample for its start. The series of the dead-node keys are
//! there from the beginning, but another key is known only once its pods are about to leave.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use prometheus::{
    IntCounterVec,
    proto::{Counter, MetricFamily},
};

use crate::{
    engine::Method,
    model::{NOT_READY, OUT_OF_SERVICE, Taint, UNREACHABLE},
};

/// Anyone can make up a taint key, so only this many get series of their own.
const MAX_TAINT_KEYS: usize = 20;
/// Stands for the keys beyond that. No taint can have this key.
const OTHER_KEYS: &str = "(other)";
const METHODS: [&str; 2] = ["evict", "delete"];
const MAX_SCRAPERS: usize = 64;

pub struct RemovalCounts {
    counters: IntCounterVec,
    /// Those that have series of their own, apart from the dead-node keys.
    keys: HashSet<Arc<str>>,
    /// For each Prometheus, the keys in its last scrape.
    scraped: HashMap<IpAddr, HashSet<Arc<str>>>,
}

impl RemovalCounts {
    pub fn new(counters: IntCounterVec) -> Self {
        let counts = Self { counters, keys: HashSet::new(), scraped: HashMap::new() };
        for key in [NOT_READY, UNREACHABLE, OUT_OF_SERVICE, OTHER_KEYS] {
            counts.create(key);
        }
        counts
    }

    /// Makes sure that `taint` has its series, and returns their label.
    pub fn expect<'a>(&mut self, taint: &'a Taint) -> &'a str {
        if taint.means_dead_node() || self.keys.contains(&taint.key) {
            return &taint.key;
        }
        if self.keys.len() >= MAX_TAINT_KEYS {
            return OTHER_KEYS;
        }
        self.keys.insert(taint.key.clone());
        self.create(&taint.key);
        &taint.key
    }

    pub fn count(&mut self, taint: &Taint, method: &Method) {
        let [evict, delete] = METHODS;
        let method = if matches!(method, Method::Deleted(_)) { delete } else { evict };
        let key = self.expect(taint);
        self.counters.with_label_values(&[key, method]).inc();
    }

    /// Shows a series that is new to `scraper` as zero, this once. Its count follows a scrape later.
    pub fn start_at_zero(&mut self, scraper: IpAddr, families: &mut [MetricFamily]) {
        if self.scraped.len() >= MAX_SCRAPERS {
            self.scraped.retain(|it, _| *it == scraper);
        }
        // To a Prometheus that has only moved, a zero would make the whole count an increase.
        let Some(known) = self.scraped.insert(scraper, self.keys.clone()) else {
            return;
        };
        let is_new = |key: &str| self.keys.contains(key) && !known.contains(key);
        for series in families.iter_mut().flat_map(MetricFamily::mut_metric) {
            if series.get_label().iter().any(|it| it.name() == "taint" && is_new(it.value())) {
                series.set_counter(Counter::default());
            }
        }
    }

    fn create(&self, key: &str) {
        for method in METHODS {
            self.counters.with_label_values(&[key, method]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{controller::metrics::Metrics, engine::Status, fixtures::taint, model::Moment};

    /// The counts of evictions, by key, that a scrape from this last byte of an address gets.
    fn scrape(metrics: &Metrics, from: Option<u8>) -> HashMap<String, u32> {
        let scraper = from.map(|it| IpAddr::from([127, 0, 0, it]));
        let text = metrics.render(&Status::default(), true, scraper, Moment::START).unwrap();
        let series = text.lines().filter_map(|line| {
            line.strip_prefix("taint_evictor_removals_total{method=\"evict\",taint=\"")?
                .split_once("\"} ")
        });
        series.map(|(key, count)| (key.to_owned(), count.parse().unwrap())).collect()
    }

    #[test]
    fn made_up_taint_keys_cannot_grow_the_series_without_bound() {
        let metrics = Metrics::new().unwrap();
        let keys = (0..50).map(|n| format!("key-{n}")).chain(["key-0".into(), UNREACHABLE.into()]);
        for key in keys {
            metrics.removed(&taint(&key), &Method::Evicted, Duration::ZERO);
        }
        let counts = scrape(&metrics, None);
        assert_eq!(counts.len(), MAX_TAINT_KEYS + 4);
        assert_eq!(
            ["key-0", OTHER_KEYS, UNREACHABLE, NOT_READY].map(|it| counts[it]),
            [2, 30, 1, 0]
        );
    }

    #[test]
    fn each_prometheus_sees_a_new_series_at_zero_first() {
        let metrics = Metrics::new().unwrap();
        scrape(&metrics, Some(1));
        scrape(&metrics, Some(2));
        metrics.removed(&taint("k"), &Method::Evicted, Duration::ZERO);
        let scrapers = [None, Some(1), Some(1), Some(2), Some(2), Some(3)];
        assert_eq!(scrapers.map(|from| scrape(&metrics, from)["k"]), [1, 0, 1, 0, 1, 1]);
    }
}
