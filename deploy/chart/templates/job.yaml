{{- define "dcosim.job" -}}
{{- $own := dict "root" . "role" "client" "cpu" .Values.job.cpu "memory" .Values.job.memory -}}
backoffLimit: {{ .Values.job.retries }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
template:
  metadata:
    labels: {{- include "dcosim.labels" . | nindent 6 }}
      app.kubernetes.io/component: job
  spec: {{- include "dcosim.pod" $own | nindent 4 }}
    restartPolicy: Never
    containers:
      - name: job
        command: [dcosim]
        args:
          {{- /* The kubelet would expand $(NAME), and reads $$ as one $. */}}
          {{- range .Values.job.args }}
          - {{ toString . | replace "$" "$$" | toJson }}
          {{- end }}
          - --scheduler={{ include "dcosim.address" . }}
          - --memory-limit=$(MEMORY_LIMIT)
          - --worker-timeout={{ .Values.job.workerTimeout }}
          {{- with .Values.storage.scratch }}
          - {{ printf "--scratch=%s" . | replace "$" "$$" | toJson }}
          {{- end }}
        {{- include "dcosim.container" $own | nindent 8 }}
          # The scheduler may still be starting.
          - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 120s}
{{- end }}

{{- if .Values.job.args }}
{{- if has "--overwrite" .Values.job.args }}
  {{- fail "With --overwrite, each retry would start again. Choose another --out." }}
{{- end }}
{{- $spec := include "dcosim.job" . }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so another one gets another name. Scaling the workers leaves it be.
  name: {{ .Release.Name }}-{{ sha256sum $spec | trunc 8 }}
  labels: {{- include "dcosim.labels" . | nindent 4 }}
spec: {{- $spec | nindent 2 }}
{{- end }}
