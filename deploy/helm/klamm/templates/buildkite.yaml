{{- with (include "klamm.services" . | fromJson).buildkite }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "klamm.metadata" (list $ "buildkite") | nindent 2 }}
data:
  job.yaml: {{ toYaml .job | quote }}
{{- end }}
