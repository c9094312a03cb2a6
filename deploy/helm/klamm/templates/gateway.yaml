{{- with (include "klamm.services" . | fromJson).gateway }}
apiVersion: v1
kind: Service
metadata: {{- include "klamm.metadata" (list $ "gateway") | nindent 2 }}
spec:
  type: {{ .service.type }}
  selector: {{- include "klamm.selector" (list $ "gateway") | nindent 4 }}
  ports:
    - {name: http, port: {{ int .service.port }}, targetPort: http}
{{- end }}
