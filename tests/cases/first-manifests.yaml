# What `kubectl apply -k manifests` installed at the first release. Clusters run this, and upgrade from it.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  name: taint-evictor
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - taint-evictor
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: taint-evictor
subjects:
- kind: ServiceAccount
  name: taint-evictor
  namespace: taint-evictor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: taint-evictor
subjects:
- kind: ServiceAccount
  name: taint-evictor
  namespace: taint-evictor
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
spec:
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: taint-evictor
---
apiVersion: scheduling.k8s.io/v1
description: No pod leaves a dead node while taint-evictor is not running.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
value: 1000000000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: taint-evictor
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: taint-evictor
    spec:
      containers:
      - args:
        - run
        - --log-format=json
        image: taint-evictor:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 3
        name: taint-evictor
        ports:
        - containerPort: 8080
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 3
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: taint-evictor
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: taint-evictor
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/out-of-service
        operator: Exists
        tolerationSeconds: 0
      - effect: NoExecute
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/name: taint-evictor
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        nodeTaintsPolicy: Honor
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/name: taint-evictor
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: taint-evictor
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    app.kubernetes.io/name: taint-evictor
  name: taint-evictor
  namespace: taint-evictor
