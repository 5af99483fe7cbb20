apiVersion: apps/v1
kind: Deployment
metadata:
  name: taint-evictor
  namespace: taint-evictor
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: taint-evictor
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: taint-evictor
      priorityClassName: taint-evictor
      # The Service's variables would begin with TAINT_EVICTOR_, like the flags'.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # The first match counts. A replica on a dead node is removed by the other one, and so gets
      # replaced. No other NoExecute taint moves them, so one put on every node cannot stop them.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/out-of-service, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
        - {operator: Exists, effect: NoExecute}
      # The replicas share a node only if no other can take one.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: *labels
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: taint-evictor
          image: taint-evictor
          # Without it, a replica could not start from a node's own copy while the registry is down.
          imagePullPolicy: IfNotPresent
          args: [run, --log-format=json, --policy=/etc/taint-evictor/policy.yaml]
          volumeMounts:
            - {name: policy, mountPath: /etc/taint-evictor, readOnly: true}
          ports:
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 3
          # docs/controller.md says why these. No CPU limit: throttling would delay removals.
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - name: policy
          configMap: {name: taint-evictor-policy}
