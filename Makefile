# Programs for the lab and the linters go here; see test/tools/get.
export TOOLS ?= $(CURDIR)/.tools
LAB_PROGRAMS := etcd kube-apiserver kube-controller-manager kubeadm prometheus promtool alertmanager moto_server

.PHONY: build tools test lint generate demo bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/blindspot-exporter .

tools:
	@test/tools/get $(TOOLS) $(LAB_PROGRAMS)

# The lab's tests mostly wait, so more of them run at once than there are cores.
test: tools
	go test -race -count=1 -parallel=3 -timeout=30m ./...

lint:
	@test/tools/get $(TOOLS) golangci-lint
	CGO_ENABLED=0 go build ./...
	go vet ./...
	go mod tidy -diff
	$(TOOLS)/bin/golangci-lint run

generate:
	go run ./internal/generate

# KEEP=1 leaves the lab up until Ctrl-C.
demo: tools
	@go run ./test/demo $(if $(KEEP),-keep)

# BENCH names some of the benchmarks in test/bench/main.go.
bench: tools
	@for program in jq time; do env $$program --version >/dev/null 2>&1 || { echo "make bench needs: sudo apt-get install jq time"; exit 1; }; done
	@go run ./test/bench $(BENCH)
