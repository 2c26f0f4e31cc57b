{{- /*
Helm never upgrades what is in a chart's crds/, so the CRDs are templates, read through the
definitions symlink. "keep" saves the users' objects from an uninstall.
*/}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "muster.labels" $ | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- else }}
{{- fail "the chart has no CRDs: its definitions entry must be a link to, or a copy of, the repository's crds/" }}
{{- end }}
