{{- range $name, $service := include "klamm.services" . | fromJson }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "klamm.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: {{ $service.maxUnavailable }}
  # While Kafka is down none is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "klamm.selector" (list $ $name) | nindent 6 }}
{{- end }}
