#!/usr/bin/env bash
# Compiles and runs testdata/main.go and the examples of rewrite and deferral as another Go module, which cannot
# import ccproxy's internal packages. Its go.mod and go.sum are copies of ccproxy's, so they are never out of date.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
module_directory=$(mktemp -d)
trap 'rm -rf "$module_directory"' EXIT
cd "$module_directory"

cp "$repository"/go.{mod,sum} "$repository/e2e/outside/testdata/main.go" .
for package in rewrite deferral; do
	mkdir "$package"
	cp "$repository/$package/example_test.go" "$package"
done
go mod edit -module example.org/outside -require example.com/ccproxy@v0.0.0 -replace "example.com/ccproxy=$repository"
go run .
go test ./rewrite ./deferral
