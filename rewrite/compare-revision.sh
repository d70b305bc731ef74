#!/usr/bin/env bash
# Checks that the working tree behaves as a git revision does. It plays the same seeded conversations through
# both, and compares the upstream requests, the client's responses and the ledger entries.
#
# Usage: rewrite/compare-revision.sh REVISION [-conversations N] [-seed N]
#
# Each side runs its own TestWriteTranscripts and simulator, so a change to those also shows as a difference.
set -euo pipefail

revision=${1:?usage: $0 REVISION [-conversations N] [-seed N]}
shift
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
output_directory=$(mktemp -d)
mkdir "$output_directory"/{source,before,after}
git -C "$repository" archive "$revision" | tar -x -C "$output_directory/source"

go -C "$output_directory/source" test ./rewrite -run '^TestWriteTranscripts$' -transcripts "$output_directory/before" "$@"
go -C "$repository" test ./rewrite -run '^TestWriteTranscripts$' -transcripts "$output_directory/after" "$@"

cd "$output_directory"
rm -r source
transcripts=(before/*.txt)
different=()
for path in "${transcripts[@]}"; do
	name=${path#before/}
	cmp -s "$path" "after/$name" || different+=("$name")
done
echo "${#different[@]} of ${#transcripts[@]} transcripts differ from $revision."
if ((${#different[@]} == 0)); then
	rm -r "$output_directory"
	exit 0
fi
echo "All of them are in $output_directory. The first difference:"
diff -U2 "before/${different[0]}" "after/${different[0]}" | cut -c1-500 | head -30 || true
exit 1
