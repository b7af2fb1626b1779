{{/* What the scheduler's, the workers' and the job's pods have in common. */}}

{{- define "dcosim.labels" -}}
app.kubernetes.io/name: dcosim
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dcosim.address" -}}
tls://{{ .Release.Name }}-scheduler:{{ .Values.scheduler.port }}
{{- end }}

{{/* These take a dict of `root`, the chart's context, and `role`: scheduler, worker or client. */}}

{{- define "dcosim.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
# A Service named dask-something would otherwise turn into dask settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
volumes:
  - name: tmp
    emptyDir: {}
  - name: tls
    secret:
      secretName: {{ $values.tlsSecret | default (printf "%s-tls" .root.Release.Name) | quote }}
      defaultMode: 288  # r--r-----
  {{- if ne .role "scheduler" }}
  {{- with $values.storage.claim }}
  - name: data
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
  {{- with $values.storage.s3.caSecret }}
  - name: s3-ca
    secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
  {{- end }}
  {{- with $values.modelVolume }}
  - {{ merge (dict "name" "model") . | toJson }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* Also takes `cpu` and `memory`. It ends with `env`, so that a caller can add to that. */}}
{{- define "dcosim.container" -}}
{{- $values := .root.Values -}}
{{- $s3 := $values.storage.s3 -}}
{{- $hasData := ne .role "scheduler" -}}
{{- if not (or $s3.secret $values.storage.claim) }}
  {{- fail "Workers need storage that they share. Set storage.s3.secret or storage.claim." }}
{{- end -}}
image: {{ required "Set image to one built from deploy/Dockerfile." $values.image | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  requests: {cpu: {{ quote .cpu }}, memory: {{ quote .memory }}}
  limits: {memory: {{ quote .memory }}}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: tls, mountPath: /tls, readOnly: true}
  {{- if and $hasData $values.storage.claim }}
  - {name: data, mountPath: /data}
  {{- end }}
  {{- if and $hasData $s3.caSecret }}
  - {name: s3-ca, mountPath: /s3-ca, readOnly: true}
  {{- end }}
  {{- if and $hasData $values.modelVolume }}
  - {name: model, mountPath: /model, readOnly: true}
  {{- end }}
{{- if and $hasData $s3.secret }}
envFrom:
  - secretRef: {name: {{ quote $s3.secret }}}
{{- end }}
env:
  - name: MEMORY_LIMIT
    valueFrom: {resourceFieldRef: {resource: limits.memory}}
  - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
  - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.crt}
  - {name: DASK_DISTRIBUTED__COMM__TLS__{{ upper .role }}__CERT, value: /tls/tls.crt}
  - {name: DASK_DISTRIBUTED__COMM__TLS__{{ upper .role }}__KEY, value: /tls/tls.key}
  - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
  {{- with $s3.endpoint }}
  - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
  {{- end }}
  {{- if and $hasData $s3.caSecret }}
  - {name: AWS_CA_BUNDLE, value: /s3-ca/ca.crt}
  {{- end }}
  {{- with $s3.region }}
  - {name: AWS_DEFAULT_REGION, value: {{ quote . }}}
  {{- end }}
{{- end }}
