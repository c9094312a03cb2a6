{{- with (include "klamm.services" . | fromJson).executor }}
{{- $own := list $ "executor" }}
{{- $account := printf "%s-executor" (include "klamm.name" $) }}
{{- $role := printf "%s-%s" $.Release.Namespace $account }}
{{- if eq .namespace $.Release.Namespace }}
{{- fail "services.executor.namespace: must not be the release's, whose Secrets a job could then mount" }}
{{- end }}
{{- if .createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .namespace | quote }}
  labels:
    pod-security.kubernetes.io/enforce: {{ .podSecurity }}
  # It holds users' claims and Secrets.
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "klamm.metadata" $own | nindent 2 }}
---
# To know how much of each node is left.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "klamm.labels" $own | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "klamm.labels" $own | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  {{- if .secrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [create, get]}
  {{- end }}
{{- $jobs := .namespace }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- if eq $kind "Role" }}
  namespace: {{ $jobs | quote }}
  {{- end }}
  labels: {{- include "klamm.labels" $own | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
