{{- $name := include "taint-evictor.fullname" . }}
{{- $selector := include "taint-evictor.selector" (list $ "controller") }}
{{- $shadow := eq .Values.mode "shadow" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "taint-evictor.metadata" (dict "root" $) }}
spec:
  # In shadow mode each replica would keep a report of its own.
  replicas: {{ ternary (min 1 .Values.replicas) .Values.replicas $shadow }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  strategy: {{- ternary (pick .Values.strategy "type") .Values.strategy (eq (get .Values.strategy "type") "Recreate") | toYaml | nindent 4 }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    {{- include "taint-evictor.podMetadata" (list $ "controller") | nindent 4 }}
    spec:
      {{- include "taint-evictor.podSpec" . | nindent 6 }}
      {{- include "taint-evictor.network" . | nindent 6 }}
      serviceAccountName: {{ include "taint-evictor.account" . | quote }}
      priorityClassName: {{ .Values.priorityClassName | default $name | quote }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      # The first match counts. A replica on a dead node is removed by the other one, and so gets
      # replaced. By default no other NoExecute taint moves them, so one put on every node cannot stop them.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/out-of-service, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
        {{- with include "taint-evictor.tolerations" . }}
        {{- . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ ternary . (merge (dict "labelSelector" (dict "matchLabels" (fromYaml $selector))) .) (hasKey . "labelSelector") | toJson }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - name: taint-evictor
          {{- include "taint-evictor.container" . | nindent 10 }}
          args:
            - run
            {{- with .Values.flags }}
            {{- include "taint-evictor.args" . | trim | nindent 12 }}
            {{- end }}
            - --policy=/etc/taint-evictor/policy.yaml
            {{- if ne (int .Values.service.port) 8080 }}
            - --listen=:{{ .Values.service.port }}
            {{- end }}
            {{- if $shadow }}
            - --mode=shadow
            {{- else if ne $name "taint-evictor" }}
            - --leader-elect-resource-name={{ $name }}
            {{- end }}
          {{- if or .Values.hostNetwork .Values.env }}
          env:
            {{- if .Values.hostNetwork }}
            - {name: TAINT_EVICTOR_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          volumeMounts:
            - {name: policy, mountPath: /etc/taint-evictor, readOnly: true}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.service.port }}
          {{- range $field := list "readinessProbe" "livenessProbe" "resources" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
      volumes:
        - name: policy
          configMap: {name: {{ $name }}-policy}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
