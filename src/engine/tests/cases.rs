//! The timelines of `tests/cases/timing.yaml`.

use testbed::cases::{Case, HORIZON, Step};

use super::sim::{NODE, Sim};

fn play(sim: &mut Sim, step: &Step) {
    sim.run_to(step.at);
    if let Some(taints) = &step.taints {
        sim.taint(
            &taints.iter().filter_map(|it| it.strip_suffix(":NoExecute")).collect::<Vec<_>>(),
        );
    }
    for (name, tolerations) in &step.tolerations {
        sim.tolerate(name, tolerations);
    }
    for (name, tolerations) in step.create.iter().chain(&step.replace) {
        sim.bind(name, NODE, tolerations);
    }
    if step.delete_node {
        sim.delete_node();
    }
    if step.restart {
        sim.restart();
    }
}

#[test]
fn each_pod_leaves_at_its_second() {
    let cases = Case::all();
    assert_eq!(cases.len(), 20);
    for case in cases {
        let mut sim = Sim::new();
        for (name, tolerations) in &case.pods {
            sim.bind(name, NODE, tolerations);
        }
        for step in &case.steps {
            play(&mut sim, step);
        }
        sim.run_to(HORIZON);
        // A resumed clock starts a second after its stamp, which here is a whole second.
        let allowance = u32::from(case.restarts());
        for (pod, want) in &case.want {
            assert_eq!(
                sim.left(pod),
                want.map(|at| f64::from(at + allowance)),
                "{}: {pod}",
                case.name
            );
        }
    }
}
