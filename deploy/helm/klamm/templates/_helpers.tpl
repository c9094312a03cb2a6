{{- define "klamm.name" -}}
{{- ternary .Release.Name (printf "%s-klamm" .Release.Name) (contains "klamm" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* The enabled services, each with the defaults filled in. */}}
{{- define "klamm.services" -}}
{{- $all := dict -}}
{{- range $name, $own := .Values.services -}}
{{- if not (has $name (splitList " " "deduper rescheduler admission scheduler projector accounting gateway executor buildkite")) -}}
{{- fail (printf "services.%s: there is no such service" $name) -}}
{{- end -}}
{{- $service := mergeOverwrite (deepCopy $.Values.defaults) (deepCopy ($own | default dict)) -}}
{{- if $service.enabled -}}{{- $_ := set $all $name $service -}}{{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{/* These take a list: the root, and the service's name. */}}
{{- define "klamm.selector" -}}
app.kubernetes.io/name: klamm
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "klamm.labels" -}}
{{ include "klamm.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "klamm.metadata" -}}
name: {{ include "klamm.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "klamm.labels" . | nindent 2 }}
{{- end -}}
