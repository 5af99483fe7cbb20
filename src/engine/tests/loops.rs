//! Replacements that land on the tainted node again.

use serde_json::json;

use super::sim::{NODE, Sim};
use crate::{engine::Step, model::OUT_OF_SERVICE};

fn land(sim: &mut Sim, name: &str) {
    sim.bind_with(name, NODE, &json!([]), |pod| pod.workload = Some("Deployment/web".into()));
}

fn backing_off() -> Sim {
    Sim::with(|it| it.controls.loop_backoff = true)
}

/// Taints the node under three replicas, which are each replaced there until that second. Returns the
/// seconds at which pods were evicted, and how many.
fn looping(sim: &mut Sim, taints: &[&str], until: u32) -> Vec<(f64, usize)> {
    let names = ["a", "b", "c"];
    for name in names {
        land(sim, name);
    }
    sim.calls.clear();
    sim.taint(taints);
    for second in 0..=until {
        sim.run_to(second);
        for name in names.repeat(5) {
            if sim.left(name).is_some() {
                land(sim, name);
            }
        }
    }
    sim.times("", Step::Evict)
        .chunk_by(|a, b| a.total_cmp(b).is_eq())
        .map(|it| (it[0], it.len()))
        .collect()
}

#[test]
fn from_the_third_round_each_waits_twice_as_long_up_to_five_minutes_and_the_count_ends_with_the_taint()
 {
    let mut sim = backing_off();
    let later = [5.0, 15.0, 35.0, 75.0, 155.0, 315.0, 615.0, 915.0].map(|at| (at, 3));
    assert_eq!(looping(&mut sim, &["k"], 1000), [&[(0.0, 9)], &later[..]].concat());
    sim.taint(&["standing"; 0]);
    assert_eq!(looping(&mut sim, &["k"], 0), [(1000.0, 9)]);
}

#[test]
fn a_second_taint_does_not_let_a_loop_run_on() {
    let rounds = [(0.0, 9), (5.0, 3), (15.0, 3)];
    assert_eq!(looping(&mut backing_off(), &["j", "k"], 20), rounds);
}

#[test]
fn no_loop_is_slowed_with_the_flag_off_or_on_a_dead_node_or_past_a_deadline() {
    let mut doomed = backing_off();
    doomed.set_rules("[{name: r, deadline: 30s}]");
    let (mut off, mut dead) = (Sim::new(), backing_off());
    for (sim, taint) in [(&mut off, "k"), (&mut dead, OUT_OF_SERVICE), (&mut doomed, "k")] {
        assert_eq!(looping(sim, &[taint], 1), [(0.0, 18), (1.0, 15)]);
    }
}

#[test]
fn a_slow_drain_whose_replacements_land_here_twice_is_never_slowed() {
    let mut sim = backing_off();
    for second in 0..20 {
        let tolerations = testbed::objects::tolerating("k", Some(second));
        sim.bind_with(&format!("p{second}"), NODE, &tolerations, |pod| {
            pod.workload = Some("Deployment/web".into());
        });
    }
    sim.taint(&["k"]);
    for second in 0..20 {
        sim.run_to(second);
        for _ in 0..2 {
            land(&mut sim, "replacement");
            assert_eq!(sim.left("replacement"), Some(second.into()));
        }
    }
}
