# The alerts that are not a single finding, each firing and silent, and the wording of a finding's alert.
rule_files: [../rules.yml]
tests:
  - name: annotations quote the info series, and do without it
    interval: 1m
    input_series:
      - {series: 'blindspot_finding{reason="WebhookBlockedFromAPIServer",cause="timeout",severity="critical",cluster="eu",kind="Hook",name="a",item="b"}', values: 1x10}
      - {series: 'blindspot_finding_info{reason="WebhookBlockedFromAPIServer",cluster="eu",kind="Hook",name="a",item="b",evidence="It cannot reach port 6443.",fix="Open it:\n  gcloud",fix_continued="Then wait.",link="https://eu.example.com/findings/1"}', values: 1x10}
      - {series: 'blindspot_webhook_target_port{cluster="eu",kind="Hook",name="a",item="b"}', values: 6443x10}
      - {series: 'blindspot_webhook_target_port{cluster="us",kind="Hook",name="a",item="b"}', values: 1x10}
      - {series: 'blindspot_finding_affects{reason="WebhookBlockedFromAPIServer",cluster="eu",kind="Hook",name="a",item="b",affected_kind="Namespace",affected_name="shop"}', values: 1x10}
      - {series: 'blindspot_finding{reason="RBACDenialLoop",cause="verb_missing",severity="warning",kind="ServiceAccount",namespace="monitoring",exported_namespace="shop",name="a"}', values: 1x10}
    alert_rule_test:
      - alertname: BlindspotWebhookBlockedFromAPIServer
        eval_time: 6m
        exp_alerts:
          - exp_labels: {reason: WebhookBlockedFromAPIServer, severity: critical, cluster: eu, kind: Hook, name: a, item: b}
            exp_annotations:
              summary: The API server cannot reach a webhook that pods can reach.
              description: "Hook a (b): The API server cannot reach a webhook that pods can reach. Cause: timeout. Allow pod port 6443 from the control plane. Also affected: Namespace shop."
              evidence: It cannot reach port 6443.
              fix: "Open it:\n  gcloud\nThen wait."
              link: https://eu.example.com/findings/1
              runbook_url: https://github.com/blindspotexporter/blindspot-exporter/blob/main/alerts/runbooks/BlindspotWebhookBlockedFromAPIServer.md
      - alertname: BlindspotRBACDenialLoop
        eval_time: 6m
        exp_alerts:
          - exp_labels: {reason: RBACDenialLoop, severity: warning, kind: ServiceAccount, namespace: monitoring, exported_namespace: shop, name: a}
            exp_annotations:
              summary: A subject is refused the same request again and again.
              description: "ServiceAccount shop/a: A subject is refused the same request again and again. Cause: verb_missing."
              evidence: A subject is refused the same request again and again.
              fix: See the runbook, and the exporter's status page.
              link: https://github.com/blindspotexporter/blindspot-exporter/blob/main/alerts/runbooks/BlindspotRBACDenialLoop.md
              runbook_url: https://github.com/blindspotexporter/blindspot-exporter/blob/main/alerts/runbooks/BlindspotRBACDenialLoop.md

  - name: everything is wrong in cluster bad, and only looks so in cluster good
    interval: 1m
    input_series:
      - {series: 'blindspot_certificate_file_ca_info{cluster="bad",node="a",name="/ca.crt",keys="1"}', values: 1x150}
      - {series: 'blindspot_certificate_file_ca_info{cluster="bad",node="b",name="/ca.crt",keys="2"}', values: 1x150}
      - {series: 'blindspot_certificate_file_ca_info{cluster="good",node="a",name="/ca.crt",keys="3"}', values: 1x150}
      - {series: 'blindspot_certificate_file_ca_info{cluster="good",node="b",name="/ca.crt",keys="3"}', values: 1x150}

      - {series: 'blindspot_rbac_apiserver_refusals_total{cluster="bad"}', values: 0+1x100 220+120x49}
      - {series: 'blindspot_rbac_apiserver_refusals_total{cluster="good"}', values: 0+120x150}

      - {series: 'blindspot_metadata_reachable{cluster="bad",node="a",vantage="pod"}', values: 0x150}
      - {series: 'blindspot_metadata_reachable{cluster="bad",node="a",vantage="host"}', values: 1x150}
      - {series: 'blindspot_metadata_expected_reachable{cluster="bad",node="a",vantage="pod"}', values: 1x150}
      - {series: 'blindspot_metadata_reachable{cluster="good",node="a",vantage="pod"}', values: 0x150}
      - {series: 'blindspot_metadata_reachable{cluster="good",node="a",vantage="host"}', values: 1x150}
      - {series: 'blindspot_metadata_expected_reachable{cluster="good",node="a",vantage="pod"}', values: 0x150}

      - {series: 'blindspot_metadata_reachable{cluster="good",node="silenced",vantage="pod"}', values: 0x150}
      - {series: 'blindspot_metadata_reachable{cluster="good",node="silenced",vantage="host"}', values: 1x150}
      - {series: 'blindspot_metadata_expected_reachable{cluster="good",node="silenced",vantage="pod"}', values: 1x150}
      - {series: 'blindspot_finding_silenced{cluster="good",collector="metadata",name="silenced",item="pod"}', values: 1x150}

      - {series: 'up{cluster="bad",job="blindspot-exporter",pod="a"}', values: 0x150}
      - {series: 'up{cluster="good",job="blindspot-exporter",pod="a"}', values: 0x150}
      - {series: 'up{cluster="good",job="blindspot-exporter",pod="b"}', values: 1x150}

      - {series: 'blindspot_collector_last_success_timestamp_seconds{cluster="bad",collector="webhook"}', values: 60x150}
      - {series: 'blindspot_collector_last_success_timestamp_seconds{cluster="good",collector="webhook"}', values: 0+60x150}
      - {series: 'blindspot_collector_last_success_timestamp_seconds{cluster="good",collector="metadata"}', values: 0x150}
      - {series: 'blindspot_unchecked{cluster="bad",collector="webhook",source="pods/proxy",cause="forbidden"}', values: 1x150}
      - {series: 'blindspot_unchecked{cluster="good",collector="metadata",source="metadata",cause="not_configured"}', values: 1x150}

      - {series: 'blindspot_series_dropped{cluster="bad",family="blindspot_finding"}', values: 7x150}
      - {series: 'blindspot_series_dropped{cluster="good",family="blindspot_finding"}', values: 0x150}
      - {series: 'blindspot_rbac_audit_records_total{cluster="bad",result="dropped"}', values: 0+1x150}
      - {series: 'blindspot_rbac_audit_records_total{cluster="good",result="dropped"}', values: 0x110 1x39}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotCADiffersBetweenNodes"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotRBACDenialSurge"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotMetadataBlockedFromPods"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotExporterDown"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotCollectorStalled"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotUnchecked"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotSeriesDropped"}'}
          - {value: 1, labels: '{cluster="bad",alertname="BlindspotAuditEventsDropped"}'}

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1, labels: '{alertname="BlindspotExporterAbsent"}'}]
