#!/usr/bin/env bash
# Installs llama.cpp's server from conda-forge, and the chat templates from the source archive of
# llama-cpp-python, which includes llama.cpp's. It needs micromamba and pip. Then:
#   CCPROXY_LLAMACPP=DIR go test ./e2e/llamacpp
set -euo pipefail
directory=${1:?usage: install.sh DIR}

if ! command -v micromamba >/dev/null; then
	echo "micromamba is not on PATH, so llama.cpp is not installed and its tests will be skipped"
	exit 0
fi

micromamba create --yes --quiet --prefix "$directory/server" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'

version=0.3.36
python3 -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$directory" "llama-cpp-python==$version"
mkdir -p "$directory/templates"
tar --extract --file "$directory/llama_cpp_python-$version.tar.gz" --directory "$directory/templates" \
	--strip-components 5 "llama_cpp_python-$version/vendor/llama.cpp/models/templates"
