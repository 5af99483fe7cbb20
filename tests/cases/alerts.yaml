# `promtool test rules` cases for manifests/components/monitoring/alerts.yaml.
rule_files: [rules.json]
tests:
  - name: a hand-over is no alarm, two standbys are, and so is no replica at all
    interval: 1m
    input_series:
      - {series: 'taint_evictor_leader{instance="a"}', values: 1 1 0 0 0 0 0 0 0 0 0 stale}
      - {series: 'taint_evictor_leader{instance="b"}', values: 0 0 0 1 1 1 0 0 0 1 1 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: TaintEvictorNoLeader}
      - eval_time: 8m
        alertname: TaintEvictorNoLeader
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No taint-evictor replica is leading, so no pod leaves a dead or tainted node.
      - {eval_time: 10m, alertname: TaintEvictorNoLeader}
      - {eval_time: 14m, alertname: TaintEvictorNoLeader, exp_alerts: *no-leader}

  - name: only the replica that stays out of sync is named
    interval: 1m
    input_series:
      - {series: 'taint_evictor_in_sync{instance="a"}', values: 1 0 0 1 1 1 0 1}
      - {series: 'taint_evictor_in_sync{instance="b"}', values: 1 0x6}
    alert_rule_test:
      - {eval_time: 5m, alertname: TaintEvictorOutOfSync}
      - eval_time: 6m
        alertname: TaintEvictorOutOfSync
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: A taint-evictor replica has lost its view of the cluster.

  - name: a pod that the leader cannot remove is overdue, not held
    interval: 1m
    input_series:
      - {series: 'taint_evictor_leader{instance="a"}', values: 1x10}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="a",state="due"}', values: 0+60x10}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="a",state="held"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 7m, alertname: TaintEvictorPodsOverdue}
      - eval_time: 8m
        alertname: TaintEvictorPodsOverdue
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A pod that no PDB holds has been due for more than five minutes.
      - {eval_time: 10m, alertname: TaintEvictorPodsHeld}

  - name: a pod that waits for labels for long is overdue
    interval: 1m
    input_series:
      - {series: 'taint_evictor_leader{instance="a"}', values: 1x10}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="a",state="due"}', values: 0x10}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="a",state="awaiting_labels"}', values: 0+60x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: TaintEvictorPodsOverdue
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A pod that no PDB holds has been due for more than five minutes.

  - name: a held pod is not overdue, although the standby counts it as due
    interval: 1m
    input_series:
      - {series: 'taint_evictor_leader{instance="a"}', values: 1x10}
      - {series: 'taint_evictor_leader{instance="b"}', values: 0x10}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="a",state="held"}', values: 0+60x10}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="b",state="due"}', values: 0+60x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: TaintEvictorPodsHeld}
      - eval_time: 7m
        alertname: TaintEvictorPodsHeld
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A PDB has kept a pod on a tainted node for more than five minutes.
      - {eval_time: 10m, alertname: TaintEvictorPodsOverdue}

  - name: denials alarm while they go on
    interval: 1m
    input_series:
      - {series: 'taint_evictor_removals_denied_total{instance="a"}', values: 0 0 0 2 4 6x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: TaintEvictorRemovalsDenied}
      - eval_time: 5m
        alertname: TaintEvictorRemovalsDenied
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: RBAC or an admission rule forbids taint-evictor to remove a pod.
      - {eval_time: 12m, alertname: TaintEvictorRemovalsDenied}

  - name: the brake alarms at once, and only once for two replicas
    interval: 1m
    input_series:
      - {series: 'taint_evictor_brake_engaged{instance="a"}', values: 0 1 0}
      - {series: 'taint_evictor_brake_engaged{instance="b"}', values: 0 1 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: TaintEvictorBrakeEngaged}
      - eval_time: 1m
        alertname: TaintEvictorBrakeEngaged
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Too many nodes are tainted at once, so taint-evictor has stopped removing their pods.
      - {eval_time: 2m, alertname: TaintEvictorBrakeEngaged}

  - name: a pod that stays on a dead node alarms, though a hold keeps it and it counts as delayed
    interval: 1m
    input_series:
      - {series: 'taint_evictor_shadow_mode{instance="a"}', values: 0x10}
      - {series: 'taint_evictor_dead_node_overdue_seconds{instance="a"}', values: 0+60x7 0}
    alert_rule_test:
      - {eval_time: 5m, alertname: TaintEvictorFailoverStuck}
      - eval_time: 6m
        alertname: TaintEvictorFailoverStuck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A pod has been due on a dead node for more than five minutes.
      - {eval_time: 8m, alertname: TaintEvictorFailoverStuck}

  - name: shadow mode raises nothing, even while its replica is away, until a real one has run
    interval: 1m
    input_series:
      - {series: 'taint_evictor_shadow_mode{instance="a"}', values: 1x10 stale}
      - {series: 'taint_evictor_leader{instance="a"}', values: 0x10 stale}
      - {series: 'taint_evictor_in_sync{instance="a"}', values: 0x10 stale}
      - {series: 'taint_evictor_brake_engaged{instance="a"}', values: 1x10 stale}
      - {series: 'taint_evictor_dead_node_overdue_seconds{instance="a"}', values: 900x10 stale}
      - {series: 'taint_evictor_oldest_overdue_seconds{instance="a",state="due"}', values: 900x10 stale}
      - {series: 'taint_evictor_shadow_mode{instance="b"}', values: _x20 0 stale}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m}
      - {expr: ALERTS, eval_time: 19m}
    alert_rule_test:
      - {eval_time: 25m, alertname: TaintEvictorNoLeader, exp_alerts: *no-leader}

  - name: a bad policy file and a missing right each have their alert, but not in shadow mode
    interval: 1m
    input_series:
      - {series: 'taint_evictor_policy_valid{instance="a"}', values: 1 0x8 1x4}
      - {series: 'taint_evictor_policy_missing_right{instance="a"}', values: 0x4 1x4 0x4}
      - {series: 'taint_evictor_policy_valid{instance="b"}', values: 0x14}
      - {series: 'taint_evictor_policy_missing_right{instance="b"}', values: 0x14}
      - {series: 'taint_evictor_shadow_mode{instance="b"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 2m, alertname: TaintEvictorPolicyInvalid}
      - eval_time: 4m
        alertname: TaintEvictorPolicyInvalid
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The policy file is bad. The last good one is in force, and a restart would fail.
      - {eval_time: 4m, alertname: TaintEvictorPolicyLacksRight}
      - eval_time: 8m
        alertname: TaintEvictorPolicyLacksRight
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A rule of the policy needs an RBAC permission that taint-evictor lacks.
      - {eval_time: 8m, alertname: TaintEvictorPolicyInvalid}
      - {eval_time: 14m, alertname: TaintEvictorPolicyInvalid}
      - {eval_time: 14m, alertname: TaintEvictorPolicyLacksRight}

  - name: a pod that stays detached raises an alert until it is put back
    interval: 1m
    input_series:
      - {series: taint_evictor_oldest_detached_seconds, values: 0+60x20 0x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: TaintEvictorPodStaysDetached}
      - eval_time: 17m
        alertname: TaintEvictorPodStaysDetached
        exp_alerts: &stays-detached
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A pod has been detached from its ReplicaSet for more than 15 minutes.
      - {eval_time: 23m, alertname: TaintEvictorPodStaysDetached}

  - name: a pod that stays detached raises that alert in shadow mode too
    interval: 1m
    input_series:
      - {series: 'taint_evictor_shadow_mode{instance="a"}', values: 1x20}
      - {series: 'taint_evictor_oldest_detached_seconds{instance="a"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: TaintEvictorPodStaysDetached}
      - {eval_time: 17m, alertname: TaintEvictorPodStaysDetached, exp_alerts: *stays-detached}

  - name: pods that stay terminating on a dead node raise an alert until they are freed
    interval: 1m
    input_series:
      - {series: taint_evictor_stuck_terminating_pods, values: 0 2x9 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: TaintEvictorPodsStuckTerminating}
      - eval_time: 8m
        alertname: TaintEvictorPodsStuckTerminating
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Pods are stuck terminating on a dead node, so a StatefulSet or a volume may be waiting.
      - {eval_time: 13m, alertname: TaintEvictorPodsStuckTerminating}

  - name: a pod that stays blocked is told of, by the leader's count
    interval: 1m
    input_series:
      - {series: 'taint_evictor_leader{instance="a"}', values: 1x10}
      - {series: 'taint_evictor_leader{instance="b"}', values: 0x10}
      - {series: 'taint_evictor_pods{instance="a",state="blocked"}', values: 0 1 0 0 1 1 1 0}
      - {series: 'taint_evictor_pods{instance="b",state="blocked"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: TaintEvictorDrainBlocked}
      - eval_time: 6m
        alertname: TaintEvictorDrainBlocked
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A drain has left a pod serving, so its node is not safe to reboot.
      - {eval_time: 7m, alertname: TaintEvictorDrainBlocked}
