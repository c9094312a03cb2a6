{{/*
What a service is given, and no more: `settings`, `references` to the keys of Secrets, and `volumes`,
each mounted at /etc/klamm/<its name>. Takes a list: the root, the service's name and its values.
*/}}
{{- define "klamm.surroundings" -}}
{{- $root := index . 0 -}}{{- $name := index . 1 -}}{{- $service := index . 2 -}}
{{- $kafka := $root.Values.kafka -}}{{- $redis := $root.Values.redis -}}
{{- $settings := dict -}}{{- $references := dict -}}{{- $volumes := dict -}}

{{- if ne $name "buildkite" -}}
  {{- $_ := set $settings "KAFKA" (required "kafka.brokers is required" $kafka.brokers) -}}
  {{- $_ = set $settings "KAFKA_PROTOCOL" $kafka.protocol -}}
  {{- with $service.kafkaSecret | default $kafka.secret -}}
    {{- $_ = set $settings "KAFKA_SASL_MECHANISM" $kafka.saslMechanism -}}
    {{- $_ = set $references "KAFKA_USERNAME" (list . "username") -}}
    {{- $_ = set $references "KAFKA_PASSWORD" (list . "password") -}}
  {{- end -}}
  {{- with $kafka.caSecret -}}
    {{- $_ = set $settings "KAFKA_CA_FILE" "/etc/klamm/kafka-ca/ca.crt" -}}
    {{- $_ = set $volumes "kafka-ca" (dict "secret" (dict "secretName" .)) -}}
  {{- end -}}
  {{- with $kafka.certSecret -}}
    {{- $_ = set $settings "KAFKA_CERT_FILE" "/etc/klamm/kafka-cert/tls.crt" -}}
    {{- $_ = set $settings "KAFKA_KEY_FILE" "/etc/klamm/kafka-cert/tls.key" -}}
    {{- $_ = set $volumes "kafka-cert" (dict "secret" (dict "secretName" .)) -}}
  {{- end -}}
{{- end -}}

{{- if has $name (list "projector" "gateway") -}}
  {{- if $redis.secret -}}
    {{- $_ := set $references "REDIS" (list $redis.secret "url") -}}
  {{- else -}}
    {{- $_ := set $settings "REDIS" (required "redis.url or redis.secret is required" $redis.url) -}}
  {{- end -}}
{{- end -}}

{{- if eq $name "gateway" -}}
  {{- $_ := set $references "TOKEN" (list (required "services.gateway.secret is required" $service.secret) "token") -}}
  {{- with $service.keyringSecret -}}
    {{- $_ = set $settings "KEYRING_FILE" "/etc/klamm/keyring/keyring.yaml" -}}
    {{- $_ = set $volumes "keyring" (dict "secret" (dict "secretName" .)) -}}
  {{- end -}}
{{- end -}}

{{- if eq $name "executor" -}}
  {{- $_ := merge $settings (dict "DRIVERS" "kubernetes" "POOL" $service.pool "NODE_NAME" $service.name) -}}
  {{- $_ = merge $settings (dict "POD_NAMESPACE" $service.namespace "POD_NODES" $service.nodes "POD_ALLOW" (join "," $service.allow)) -}}
  {{- with $service.secrets -}}
    {{- $_ = set $settings "SECRETS_DIR" "/etc/klamm/secrets" -}}
    {{- $_ = set $volumes "secrets" (dict "projected" (dict "sources" .)) -}}
  {{- end -}}
{{- end -}}

{{- if eq $name "buildkite" -}}
  {{- $secret := required "services.buildkite.secret is required" $service.secret -}}
  {{- $_ := merge $references (dict "TOKEN" (list $secret "token") "BUILDKITE_TOKEN" (list $secret "agent-token")) -}}
  {{- $_ = set $settings "GATEWAY" (printf "http://%s-gateway:%v" (include "klamm.name" $root) $root.Values.services.gateway.service.port) -}}
  {{- $_ = merge $settings (dict "BUILDKITE_STACK" $service.stack "BUILDKITE_QUEUE" $service.queue "BUILDKITE_JOB" "/etc/klamm/buildkite/job.yaml") -}}
  {{- $_ = set $volumes "buildkite" (dict "configMap" (dict "name" (printf "%s-buildkite" (include "klamm.name" $root)))) -}}
{{- end -}}

{{- toJson (dict "settings" (mergeOverwrite $settings $root.Values.settings $service.settings) "references" $references "volumes" $volumes) -}}
{{- end -}}
