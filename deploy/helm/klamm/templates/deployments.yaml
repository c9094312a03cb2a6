{{- range $name, $service := include "klamm.services" . | fromJson }}
{{- $own := list $ $name }}
{{- $given := include "klamm.surroundings" (list $ $name $service) | fromJson }}
{{- $isExecutor := eq $name "executor" }}
{{- if and $isExecutor (gt (int $service.replicas) 1) }}
{{- fail "services.executor.replicas: a cluster has one executor" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "klamm.metadata" $own | nindent 2 }}
spec:
  {{- if not $service.autoscaling.enabled }}
  replicas: {{ int $service.replicas }}
  {{- end }}
  strategy:
    {{- if $isExecutor }}
    # Two with one name would each push the other out.
    type: Recreate
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "klamm.selector" $own | nindent 6 }}
  template:
    metadata:
      labels: {{- include "klamm.labels" $own | nindent 8 }}
      annotations:
        {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8471" }}
        {{- with $service.job }}{{ $_ := set $annotations "checksum/job" (toJson . | sha256sum) }}{{ end }}
        {{- mergeOverwrite $annotations $service.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- if $isExecutor }}
      serviceAccountName: {{ include "klamm.name" $ }}-executor
      {{- end }}
      automountServiceAccountToken: {{ $isExecutor }}
      # A Service's variables would begin with KLAMM_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int $service.terminationGracePeriodSeconds }}
      imagePullSecrets:
        {{- range $.Values.image.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      nodeSelector: {{ toJson $service.nodeSelector }}
      tolerations: {{ toJson $service.tolerations }}
      affinity: {{ toJson $service.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "klamm.selector" $own | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $name }}
          image: {{ printf "%s:%v" (required "image.repository is required" $.Values.image.repository) ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, {{ $name }}]
          env:
            {{- range $setting, $value := $given.settings }}
            - name: KLAMM_{{ $setting }}
              value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | quote }}
            {{- end }}
            {{- range $setting, $source := $given.references }}
            - name: KLAMM_{{ $setting }}
              valueFrom:
                secretKeyRef: {name: {{ first $source | quote }}, key: {{ last $source }}}
            {{- end }}
          ports:
            - {name: health, containerPort: 8471}
            {{- if eq $name "gateway" }}
            - {name: http, containerPort: 8470}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a long restore would start over.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $service.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /var/lib/klamm, subPath: home}
            {{- range $volume, $_ := $given.volumes }}
            - {name: {{ $volume }}, mountPath: /etc/klamm/{{ $volume }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- range $volume, $source := $given.volumes }}
        - {{ set $source "name" $volume | toJson }}
        {{- end }}
{{- end }}
