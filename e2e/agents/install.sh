#!/usr/bin/env bash
# Installs the agents that the tests in this directory run. It needs Node.js 26. Then:
#   CCPROXY_AGENTS=DIR go test ./e2e/agents
set -euo pipefail
mkdir -p "${1:?usage: install.sh DIR}"
npm install --prefix "$1" --save-exact --no-audit --no-fund --loglevel=error \
	@anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0 opencode-ai@1.19.6 @google/gemini-cli@0.72.0
