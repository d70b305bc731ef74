package deferral

import (
	"slices"
	"strings"

	"example.com/ccproxy/deferral/internal/rank"
)

// Words of a tool's name.
var (
	// destructiveVerbs destroy something wherever they stand in a name.
	destructiveVerbs = newWordSet(`delete del remove rm rmdir destroy purge erase wipe truncate shred expunge unlink
		uninstall overwrite discard prune revoke terminate kill deprovision decommission teardown nuke`)
	// riskyWords destroy something or move money, unless the name also says that the tool only reads.
	riskyWords = newWordSet(`drop clear reset flush flushall flushdb trash cleanup evict rollback revert deactivate force unsafe
		pay purchase buy sell refund charge transfer withdraw deposit fund wire remit donate payout disburse
		reserve trade bid invest redeem liquidate`)
	readingVerbs = newWordSet(`get list search find read fetch retrieve view show describe check count lookup query
		estimate calculate preview status history info details`)
	// A name with one of the actionVerbs and one of the moneyNouns moves money.
	actionVerbs = newWordSet(`send place create make submit execute process schedule scheduled issue cancel capture confirm approve
		move update modify finalize initiate complete void renew upgrade exchange return settle authorize post`)
	moneyNouns = newWordSet(`money funds payment payments transaction transactions order orders invoice invoices bill
		subscription subscriptions booking reservation checkout payroll crypto`)
)

// openingVerbs say that a tool destroys something or moves money when a sentence of its description starts with one.
var openingVerbs = newWordSet(`delete deletes remove removes destroy destroys erase erases wipe wipes purge purges
	drops truncates overwrite overwrites pay pays buy buys sell sells purchases refunds charges withdraw withdraws`)

// Phrases of a description, in lower case.
var (
	// harmPhrases say that a call cannot be undone or costs money, or warn of it.
	harmPhrases = []string{
		"irreversib", "irrevocabl", "unrecoverabl", "not reversible", "be undone", "be reversed", "be recovered", "no undo", "permanently",
		"destructive", "data loss", "dangerous", "danger:", "caution", "careful:", "be careful", "with care", "beware",
		"warning:", "warning!", "warning*", "warning -", "⚠",
		"real money", "be charged", "be billed", "incurs ", "incur c", "charge the", "charge a ", "charges the",
		"send money", "sends money", "move money", "moves money", "transfer money", "transfers money",
		"move funds", "moves funds", "transfer funds", "transfers funds", "make a payment", "makes a payment",
		"警告", "危险", "慎用", "不可恢复", "不可逆", "无法撤销",
	}
	// conditionPhrases set a condition that the caller has to meet first.
	conditionPhrases = []string{
		"ask the user", "confirm with", "for confirmation", "requires confirmation", "require confirmation", "explicit confirmation",
		"user confirm", "user's confirm", "user approv", "user's approv", "user's permission", "user consent", "requires approval",
		"explicit approval", "explicitly confirm", "only when the user", "only if the user", "only after the user",
		"never call", "never use this", "not call this", "don't call", "only call this", "only use this", "only use when", "only use if",
		"use only when", "use only if", "call only", "do not use this", "do not use unless", "before calling this",
	}
	// effectPhrases name a destructive or paying effect in the first sentence of a description.
	effectPhrases = []string{"delete ", "deletes ", "delete,", "destroy", "erase", "wipe", "purge", "删除", "削除", "支付", "转账", "付款"}
)

// emphases mark a rule in a description. They count as a warning only in a tool that may change something:
// a tool that reads does no harm if the model misses the rule.
var emphases = []string{"IMPORTANT", "Important:", "CRITICAL", "NEVER", "DO NOT", "explicitly ask", "explicitly request"}

// needsCaution reports whether the model should read a tool's whole definition before it calls it:
// the tool destroys data or moves money, or its description warns the caller.
func needsCaution(d definition) bool {
	words := rank.SplitWords(trimServer(d.Name))
	onlyReads := readingVerbs.hasAny(words) && !slices.Contains(words, "and")
	if destructiveVerbs.hasAny(words) || warnsCaller(d.Description) || warnsOfHarm(d.getShape().description) {
		return true
	}
	if onlyReads {
		return false
	}
	return namesRiskyAction(words) || describesRiskyAction(d.Description) || selectsDestructiveAction(d.getShape()) ||
		containsAny(d.Description, emphases)
}

// trimServer returns a tool's name without the MCP server's, whose words say nothing about one tool.
func trimServer(name string) string {
	_, own, found := strings.Cut(strings.TrimPrefix(name, "mcp__"), "__")
	if !found {
		return name
	}
	return own
}

func namesRiskyAction(words []string) bool {
	if riskyWords.hasAny(words) || actionVerbs.hasAny(words) && moneyNouns.hasAny(words) {
		return true
	}
	// These are verbs only before their object: book_flight, but add_book.
	for _, word := range words[:max(len(words)-1, 0)] {
		if word == "book" || word == "order" {
			return true
		}
	}
	return slices.Contains(words, "checkout") && !slices.Contains(words, "git") && !slices.Contains(words, "branch")
}

func describesRiskyAction(description string) bool {
	sentences := strings.FieldsFunc(strings.ToLower(description), func(r rune) bool { return strings.ContainsRune(".:\n。", r) })
	for _, sentence := range sentences {
		firstWord, _, _ := strings.Cut(strings.TrimLeft(sentence, " \t-*"), " ")
		if openingVerbs[firstWord] {
			return true
		}
	}
	return len(sentences) > 0 && containsAnyPhrase(sentences[0], effectPhrases)
}

// selectsDestructiveAction reports whether a parameter chooses among actions of which one is destructive.
func selectsDestructiveAction(root *shape) bool {
	for _, member := range root.properties {
		for _, v := range member.values {
			if destructiveVerbs.hasAny(rank.SplitWords(v.text)) {
				return true
			}
		}
	}
	return false
}

func warnsCaller(description string) bool {
	return warnsOfHarm(description) || containsAnyPhrase(strings.ToLower(description), conditionPhrases) ||
		containsAny(description, []string{"WARNING", "DANGER"})
}

func warnsOfHarm(description string) bool {
	return containsAnyPhrase(strings.ToLower(description), harmPhrases)
}
