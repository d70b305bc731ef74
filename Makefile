# CONTRIBUTING.md describes these targets.
REVISION ?= main
GOLANGCI_LINT = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

.PHONY: build test test-full lint ci bench-speed bench-cost compare

build:
	go build ./cmd/ccproxy

test:
	go test ./...

test-full:
	CI=true go test -timeout 35m ./...

lint:
	go run $(GOLANGCI_LINT) run ./...

ci:
	.ci/run

bench-speed:
	go run ./bench/speed

bench-cost:
	go test ./bench/cost -v -full -timeout 30m

compare:
	rewrite/compare-revision.sh $(REVISION)
