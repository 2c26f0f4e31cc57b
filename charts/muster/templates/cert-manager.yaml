{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  secretName: {{ include "muster.tlsSecret" . }}
  dnsNames: [muster-webhook.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "muster-ca") | toJson }}
{{- if not .Values.certManager.issuerRef }}
---
# A lasting CA in between, so that a renewal leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: muster-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  ca: {secretName: muster-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: muster-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: muster-ca
  secretName: muster-ca
  duration: 87600h
  # With the same key, what the old CA signed is still valid under its renewal.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: muster-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: muster-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
