{{/*
The selector and template of every workload. Takes root, component, args and port, and
optionally token, hostNetwork, asRoot, hostPaths, stateFolder, secrets, env, nodeSelector and main.
*/}}
{{- define "blindspot.pod" -}}
{{- $v := .root.Values }}
{{- $secrets := merge (dict) (.secrets | default dict) }}
{{- if $v.webConfigSecret }}{{ $_ := set $secrets "web" $v.webConfigSecret }}{{ end }}
{{- $selector := merge (include "blindspot.selector" .root | fromYaml) (dict "app.kubernetes.io/component" .component) -}}
selector:
  matchLabels: {{- toYaml $selector | nindent 4 }}
template:
  metadata:
    labels: {{- merge (dict) $selector $v.podLabels | toYaml | nindent 6 }}
    annotations: {{- toYaml $v.podAnnotations | nindent 6 }}
  spec:
    serviceAccountName: {{ include "blindspot.serviceAccount" .root }}
    automountServiceAccountToken: {{ .token | default false }}
    {{- if .hostNetwork }}
    hostNetwork: true
    {{- end }}
    {{- if .asRoot }}
    # The files belong to root, and on SELinux hosts to the host. It still has no capability.
    securityContext: {runAsUser: 0, seLinuxOptions: {type: spc_t}, seccompProfile: {type: RuntimeDefault}}
    {{- else }}
    securityContext: {{- toYaml $v.podSecurityContext | nindent 6 }}
    {{- end }}
    nodeSelector: {{- merge (dict) (.nodeSelector | default dict) (.main | default false | ternary $v.nodeSelector (dict "kubernetes.io/os" "linux")) | toYaml | nindent 6 }}
    {{- $optional := dict "imagePullSecrets" $v.imagePullSecrets "priorityClassName" $v.priorityClassName "tolerations" $v.daemonSets.tolerations }}
    {{- if .main }}{{ $_ := set (set $optional "tolerations" $v.tolerations) "affinity" $v.affinity }}{{ end }}
    {{- range $key, $value := $optional }}{{ if $value }}
    {{- dict $key $value | toYaml | nindent 4 }}
    {{- end }}{{ end }}
    containers:
      - name: exporter
        image: {{ required "Set image.repository. No image is published yet; push one with: make image IMAGE=REPOSITORY:TAG" $v.image.repository }}:{{ $v.image.tag | default .root.Chart.AppVersion }}
        imagePullPolicy: {{ $v.image.pullPolicy }}
        args:
          - --web.listen-address=:{{ .port }}
          - --web.health-address=:{{ add .port 100 }}
          {{- if $v.webConfigSecret }}
          - --web.config.file=/etc/blindspot/web/web.yml
          {{- end }}
          {{- toYaml .args | nindent 10 }}
        env:
          - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          {{- with .env }}{{ toYaml . | nindent 10 }}{{ end }}
        ports:
          - {name: metrics, containerPort: {{ .port }}}
          - {name: health, containerPort: {{ add .port 100 }}}
          {{- if $secrets.audit }}
          - {name: audit, containerPort: 10074}
          {{- end }}
        livenessProbe: {httpGet: {path: /-/healthy, port: health}, timeoutSeconds: 5, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /-/ready, port: health}, timeoutSeconds: 5}
        securityContext: {{- toYaml $v.securityContext | nindent 10 }}
        resources: {{- .main | default false | ternary $v.resources $v.daemonSets.resources | toYaml | nindent 10 }}
        {{- if or $secrets .hostPaths .stateFolder }}
        volumeMounts:
          {{- range $name, $_ := $secrets }}
          - {name: {{ $name }}, mountPath: /etc/blindspot/{{ $name }}, readOnly: true}
          {{- end }}
          {{- /* At the host's own paths, so that links and kubeconfigs' references hold. */}}
          {{- range $i, $path := .hostPaths }}
          - {name: host-{{ $i }}, mountPath: {{ quote $path }}, readOnly: true}
          {{- end }}
          {{- with .stateFolder }}
          - {name: state, mountPath: {{ . }}}
          {{- end }}
    volumes:
      {{- range $name, $secret := $secrets }}
      - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}}}
      {{- end }}
      {{- range $i, $path := .hostPaths }}
      - {name: host-{{ $i }}, hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}}
      {{- end }}
      {{- with .stateFolder }}
      - {name: state, hostPath: {path: {{ . }}, type: DirectoryOrCreate}}
      {{- end }}
        {{- end }}
{{- end }}
