package sim

import "strings"

// A property's kind is its JSON type, with its choices after a colon.
type property struct{ name, kind, about string }

var pathProperty = property{"file_path", "string", "The absolute path of the file."}

var builtins = [Builtins]struct {
	name, purpose string
	required      int
	properties    []property
}{
	{"Read", "Return the lines of a file, numbered.", 1, []property{
		pathProperty, {"offset", "integer", "The first line to return."}, {"limit", "integer", "How many lines to return."}}},
	{"Write", "Create a file, or replace all that it holds.", 2, []property{
		pathProperty, {"content", "string", "What the file is to hold."}}},
	{"Edit", "Swap one passage of a file for another.", 3, []property{
		pathProperty, {"old_string", "string", "The passage as it stands."}, {"new_string", "string", "What takes its place."},
		{"replace_all", "boolean", "Whether to change every occurrence."}}},
	{"Bash", "Run a shell command and return what it prints.", 1, []property{
		{"command", "string", "The command line."}, {"timeout", "integer", "Milliseconds before it is stopped."}}},
	{"Grep", "Find the lines that match a regular expression.", 1, []property{
		{"pattern", "string", "The expression."}, {"path", "string", "The folder to look in."}}},
	{"Glob", "List the files whose paths match a pattern.", 1, []property{
		{"pattern", "string", "The pattern, with * and **."}, {"path", "string", "The folder to start from."}}},
	{"TodoWrite", "Replace the checklist for the current job.", 1, []property{
		{"todos", "array", "The items, in order."}}},
	{"Task", "Hand a piece of work to a subagent and wait for its report.", 1, []property{
		{"prompt", "string", "All that the subagent needs to know."}}},
}

var servers = []struct {
	name, about, scope string
	nouns              [6]string
}{
	{"forge", "the code host", "repository", [6]string{"pull_request", "branch", "release", "commit_status", "review", "webhook"}},
	{"tickets", "the issue tracker", "project", [6]string{"issue", "sprint", "epic", "label", "milestone", "worklog"}},
	{"chat", "the team's messenger", "workspace", [6]string{"channel", "thread", "reaction", "reminder", "user_group", "bookmark"}},
	{"wiki", "the knowledge base", "space", [6]string{"page", "template", "attachment", "comment", "glossary_term", "draft"}},
	{"metrics", "the monitoring service", "organization", [6]string{"dashboard", "alert_rule", "silence", "panel", "annotation", "data_source"}},
	{"warehouse", "the SQL warehouse", "database", [6]string{"table", "view", "saved_query", "snapshot", "grant", "partition"}},
	{"cluster", "the container platform", "tenant", [6]string{"deployment", "pod", "ingress", "config_map", "volume", "cron_job"}},
	{"billing", "the payment system", "account", [6]string{"invoice", "refund", "subscription", "coupon", "payout", "tax_rate"}},
	{"calendar", "the shared calendar", "team", [6]string{"event", "room", "invitation", "holiday", "booking_link", "agenda"}},
	{"crm", "the customer records", "region", [6]string{"contact", "company", "deal", "lead", "quote", "campaign"}},
	{"storage", "the object store", "site", [6]string{"bucket", "object", "lifecycle_rule", "signed_link", "replica", "access_policy"}},
	{"oncall", "the paging service", "service", [6]string{"incident", "schedule", "escalation", "postmortem", "override", "runbook"}},
}

var verbs = []struct{ name, purpose string }{
	{"get", "Fetch one %s from %s, with its owner, its state and when it last changed."},
	{"list", "List every %s in %s that the caller may see, newest first."},
	{"create", "Add a new %s to %s, and return the key that it was given."},
	{"update", "Change some fields of an existing %s in %s, and leave the rest alone."},
	{"delete", "Remove one %s from %s for good, with everything that depends on it."},
	{"find", "Look for a %s in %s by words in its title or its body."},
	{"archive", "Put a %s in %s out of sight, so that it can be brought back later."},
	{"export", "Turn a %s in %s into a file that can be downloaded for a day."},
}

var remarks = []string{
	"Long answers come in pages; pass the cursor of one to get the next.",
	"The caller needs the matching permission, and gets a plain error without it.",
	"Times are in UTC, written as RFC 3339, whatever the account's own zone.",
	"A change can take a few seconds to show in listings and in search.",
	"Repeating the same request is safe and has no further effect.",
	"Ask the user first if the outcome would be visible to other people.",
	"The service allows sixty of these requests a minute for each account.",
	"Fields that the caller may not see are left out of the answer without notice.",
	"Every use is recorded in the audit trail under the caller's name.",
}

var options = []property{
	{"cursor", "string", "Where to go on from, as the last answer gave it."},
	{"page_size", "integer", "How many entries to return at most; 25 by default."},
	{"dry_run", "boolean", "Report what would happen, and change nothing."},
	{"fields", "array", "The fields to include in the answer; all by default."},
	{"detail", `string:["brief","normal","full"]`, "How much to say of each entry."},
	{"note", "string", "A reason, which is kept in the audit trail."},
	{"since", "string", "Leave out whatever last changed before this time."},
	{"tags", "array", "Tags that every entry concerned must carry."},
}

var filler = strings.Fields(`the a each every small careful plain earlier later quiet change test value line module caller
	result limit buffer order keeps checks returns follows holds needs avoids names when before after unless with without
	and then so because within under`)
