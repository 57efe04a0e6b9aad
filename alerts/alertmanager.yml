# Merge the route and the inhibit rules into your Alertmanager configuration.
route:
  receiver: blindspot
  # One notification for each reason and namespace, however many objects or nodes it lists.
  group_by: [cluster, alertname, namespace, exported_namespace]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h

receivers:
  - name: blindspot

# The exporter folds most symptoms into their cause itself. These are the ones
# that only the rules can see.
inhibit_rules:
  - source_matchers: [alertname="BlindspotMetadataBlockedFromPods"]
    target_matchers: [alertname="BlindspotMetadataUnreachable", item="pod"]
    equal: [cluster, name]
  - source_matchers: [alertname=~"BlindspotMetadata(Unreachable|BadResponse|WrongProvider)", item="host"]
    target_matchers: [alertname=~"BlindspotMetadata(Unreachable|BadResponse|WrongProvider)", item="pod"]
    equal: [cluster, name]
  - source_matchers: [alertname="BlindspotCollectorStalled"]
    target_matchers: [alertname="BlindspotUnchecked", source=~"apiserver|collector"]
    equal: [cluster, node]
