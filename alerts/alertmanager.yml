# Merge the template, the child route and the inhibit rules into your Alertmanager
# configuration, and give the receiver one of the parts of receivers.yml.
templates: [blindspot.tmpl]

route:
  receiver: blindspot
  routes:
    - matchers: [alertname=~"Blindspot.+"]
      receiver: blindspot
      # One notification for each reason and namespace, however many objects or nodes it lists.
      group_by: [cluster, alertname, namespace, exported_namespace]
      group_wait: 30s
      group_interval: 1m
      repeat_interval: 12h

receivers:
  - name: blindspot

# The exporter folds most symptoms into their cause itself. These are the ones
# that only the rules can see.
inhibit_rules:
  - source_matchers: [alertname=~"Blindspot.+", severity="critical"]
    target_matchers: [alertname=~"Blindspot.+", severity="warning"]
    equal: [alertname, cluster, node, kind, namespace, exported_namespace, name, item]
  - source_matchers: [alertname="BlindspotMetadataBlockedFromPods"]
    target_matchers: [alertname="BlindspotMetadataUnreachable", item="pod"]
    equal: [cluster, name]
  - source_matchers: [alertname=~"BlindspotMetadata(Unreachable|BadResponse|WrongProvider)", item="host"]
    target_matchers: [alertname=~"BlindspotMetadata(Unreachable|BadResponse|WrongProvider)", item="pod"]
    equal: [cluster, name]
  - source_matchers: [alertname="BlindspotCollectorStalled"]
    target_matchers: [alertname="BlindspotUnchecked", source=~"apiserver|collector"]
    equal: [cluster, node]
