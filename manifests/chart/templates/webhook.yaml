{{- if .Values.webhook.enabled }}
{{- $name := print (include "taint-evictor.fullname" .) "-webhook" }}
{{- $namespace := include "taint-evictor.namespace" . }}
{{- $secret := .Values.webhook.secretName | default (print $name "-tls") }}
{{- $selector := include "taint-evictor.selector" (list $ "webhook") }}
{{- $flags := pick (.Values.flags | default dict) "log-format" "log-level" "override-stock-defaults" "default-not-ready-toleration-seconds" "default-unreachable-toleration-seconds" }}
{{- $annotations := dict }}
{{- if .Values.webhook.certManager.enabled }}
{{- $annotations = dict "cert-manager.io/inject-ca-from" (print $namespace "/" $name) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "taint-evictor.metadata" (dict "root" $) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "taint-evictor.metadata" (dict "root" $ "name" $name) }}
spec:
  secretName: {{ quote $secret }}
  # The host's name can be too long for this.
  commonName: {{ $name }}
  dnsNames: [{{ $name }}.{{ $namespace }}.svc]
  issuerRef:
    name: {{ include "taint-evictor.fullname" . | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "taint-evictor.metadata" (dict "root" $ "name" $name "component" "webhook") }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    {{- include "taint-evictor.podMetadata" (list $ "webhook") | nindent 4 }}
    spec:
      {{- include "taint-evictor.podSpec" . | nindent 6 }}
      automountServiceAccountToken: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.webhook.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: webhook
          {{- include "taint-evictor.container" . | nindent 10 }}
          args:
            - webhook
            {{- with $flags }}
            {{- include "taint-evictor.args" . | trim | nindent 12 }}
            {{- end }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
          ports:
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          resources: {{- toYaml .Values.webhook.resources | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ quote $secret }}
---
apiVersion: v1
kind: Service
{{ include "taint-evictor.metadata" (dict "root" $ "name" $name "component" "webhook") }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "taint-evictor.metadata" (dict "root" $ "cluster" true "annotations" $annotations) }}
webhooks:
  - name: default-tolerations.taint-evictor.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that misses out still gets the controller's defaults.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      {{- /* cert-manager writes this field itself. */}}
      {{- if and .Values.webhook.caBundle (not .Values.webhook.certManager.enabled) }}
      caBundle: {{ b64enc .Values.webhook.caBundle }}
      {{- end }}
      service:
        namespace: {{ quote $namespace }}
        name: {{ $name }}
        path: /mutate
    # Not a namespaceSelector: AKS writes to that field, and the next apply would conflict with it.
    matchConditions:
      - name: not-an-exempt-namespace
        expression: {{ printf "!(request.namespace in %s)" (include "taint-evictor.exemptNamespaces" .) | quote }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
{{- end }}
