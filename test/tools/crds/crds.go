// Package crds pins the types that the prometheus-operator CRDs are generated from.
package crds

import _ "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1" // the input of controller-gen
