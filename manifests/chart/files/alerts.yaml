# Each alert has an entry of its name in docs/runbook.md.
# Shadow mode never leads, and raises none but TaintEvictorPodStaysDetached.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: taint-evictor
  namespace: taint-evictor
  labels:
    app.kubernetes.io/name: taint-evictor
spec:
  groups:
    - name: taint-evictor
      rules:
        # With no replica to scrape, the mode is that of the last hour's.
        - alert: TaintEvictorNoLeader
          expr: |-
            absent(taint_evictor_leader == 1) unless on ()
            (min(taint_evictor_shadow_mode) or min(last_over_time(taint_evictor_shadow_mode[1h]))) == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: No taint-evictor replica is leading, so no pod leaves a dead or tainted node.

        - alert: TaintEvictorOutOfSync
          expr: taint_evictor_in_sync == 0 unless taint_evictor_shadow_mode == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A taint-evictor replica has lost its view of the cluster.

        - alert: TaintEvictorFailoverStuck
          expr: max(taint_evictor_dead_node_overdue_seconds unless taint_evictor_shadow_mode == 1) > 300
          labels:
            severity: critical
          annotations:
            summary: A pod has been due on a dead node for more than five minutes.

        # A standby tries no eviction, so it counts held pods as due. Only the leader knows.
        - alert: TaintEvictorPodsOverdue
          expr: |-
            max(taint_evictor_oldest_overdue_seconds{state=~"due|awaiting_labels"}
                and ignoring (state) taint_evictor_leader == 1) > 300
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: A pod that no PDB holds has been due for more than five minutes.

        - alert: TaintEvictorPodsHeld
          expr: |-
            max(taint_evictor_oldest_overdue_seconds{state="held"}
                and ignoring (state) taint_evictor_leader == 1) > 300
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: A PDB has kept a pod on a tainted node for more than five minutes.

        - alert: TaintEvictorDrainBlocked
          expr: max(taint_evictor_pods{state="blocked"} and ignoring (state) taint_evictor_leader == 1) > 0
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: A drain has left a pod serving, so its node is not safe to reboot.

        - alert: TaintEvictorBrakeEngaged
          expr: max(taint_evictor_brake_engaged unless taint_evictor_shadow_mode == 1) == 1
          labels:
            severity: critical
          annotations:
            summary: Too many nodes are tainted at once, so taint-evictor has stopped removing their pods.

        - alert: TaintEvictorRemovalsDenied
          expr: sum(increase(taint_evictor_removals_denied_total[5m])) > 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: RBAC or an admission rule forbids taint-evictor to remove a pod.

        - alert: TaintEvictorPolicyInvalid
          expr: |-
            max((taint_evictor_policy_valid == bool 0) - taint_evictor_policy_missing_right
                unless taint_evictor_shadow_mode == 1) == 1
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: The policy file is bad. The last good one is in force, and a restart would fail.

        - alert: TaintEvictorPolicyLacksRight
          expr: max(taint_evictor_policy_missing_right unless taint_evictor_shadow_mode == 1) == 1
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: A rule of the policy needs an RBAC permission that taint-evictor lacks.

        # Three times the default replaceTimeout. Raise it if a rule has a longer one.
        # It fires in shadow mode too: after a rollback to that, nothing puts the pod back.
        - alert: TaintEvictorPodStaysDetached
          expr: max(taint_evictor_oldest_detached_seconds) > 900
          labels:
            severity: warning
          annotations:
            summary: A pod has been detached from its ReplicaSet for more than 15 minutes.

        - alert: TaintEvictorPodsStuckTerminating
          expr: max(taint_evictor_stuck_terminating_pods unless taint_evictor_shadow_mode == 1) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Pods are stuck terminating on a dead node, so a StatefulSet or a volume may be waiting.
