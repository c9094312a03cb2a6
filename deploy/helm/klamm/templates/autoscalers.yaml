{{- range $name, $service := include "klamm.services" . | fromJson }}
{{- with $service.autoscaling }}
{{- if .enabled }}
{{- if or (eq $name "executor") (and (has $name (list "gateway" "buildkite")) (eq .metric "klamm_inbox_lag_records")) }}
{{- fail (printf "services.%s.autoscaling: it has no lag to scale by" $name) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "klamm.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "klamm.name" $ }}-{{ $name }}}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: {{ .metric | quote }}}
        target: {type: AverageValue, averageValue: {{ int .target | quote }}}
  # A partition that moves is restored, and that is lag too.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
{{- end }}
{{- end }}
{{- end }}
