# For a Prometheus that runs in the cluster without prometheus-operator. Merge it into your
# configuration, with alerts/rules.yml beside that. Prometheus must be able to list and watch pods.
rule_files: [rules.yml]

scrape_configs:
  - job_name: blindspot-exporter
    # Keeps namespace as that of the object that a finding is about.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [blindspot]}
        selectors: [{role: pod, label: app.kubernetes.io/name=blindspot-exporter}]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      # The rules expect a job for each DaemonSet.
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
        regex: ((?:node|audit|metadata)-.*)
        target_label: job
        replacement: blindspot-exporter-$1
      # A refusal is the cluster's, whichever API server logged it, so the audit pods get no node label.
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component, __meta_kubernetes_pod_node_name]
        regex: (?:node|metadata)-.*;(.*)
        target_label: node
