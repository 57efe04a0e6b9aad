apiVersion: v2
name: blindspot-exporter
description: Finds the Kubernetes failures that leave everything green, names the cause and gives the fix.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
home: https://github.com/blindspotexporter/blindspot-exporter
