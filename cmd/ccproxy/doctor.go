package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"example.com/ccproxy/internal/doctor"
	"example.com/ccproxy/internal/terminal"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "doctor",
		Usage: "[--yes] [--provider NAME] [--model NAME] [--tools FILE] [flags]",
		Short: "Checks the proxy's assumptions on a live model, with your key",
		Long: `
Gives a live model three tasks with made-up tools, with and without deferral, and checks that it
calls the right tool, uses the bridge, reads the cache after a load and keeps its reasoning.

It then compares all tools, names and signatures on more tasks: right tool, valid arguments, hidden
rounds and time to first token. With --tools it makes only that comparison, on your catalog. It
never runs a tool.

It says what it will spend, and asks first. Without flags it checks the first provider whose key
is in ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY. It stores nothing,
and exits with 1 if a check fails.`,
		CobraFunc: func(cmd *cobra.Command) {
			var (
				o      options
				target doctor.Target
			)
			doctorOptions := doctor.DefaultOptions()
			flags := cmd.Flags()
			yes := flags.BoolP("yes", "y", false, "spend without asking")
			flags.StringVar(&target.Model, "model", "", "check the model with this `NAME` (default: a current one of the provider)")
			flags.StringVar(&target.API, "api", "", "use this `API`: "+strings.Join(doctor.APIs, ", ")+" (default: the provider's own)")
			flags.StringVar(&target.KeyVariable, "key-env", "", "read the key from the environment `VARIABLE` (default: the provider's usual one)")
			flags.StringVar(&doctorOptions.ToolsFile, "tools", "", "compare on the tools in `FILE`: a JSON array, a request body or an MCP tools/list result")
			flags.StringVar(&doctorOptions.TasksFile, "tasks", "", "take the tasks for --tools from `FILE`, a JSON array of {\"prompt\", \"tool\"} (default: made from descriptions)")
			flags.IntVar(&doctorOptions.TaskCount, "task-count", doctorOptions.TaskCount, "compare on at most `N` tasks; 0 makes only the checks")
			flags.DurationVar(&doctorOptions.Timeout, "timeout", doctorOptions.Timeout, "wait at most this `DURATION` for each response")
			o.register(flags)
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runDoctor(cmd, &o, target, doctorOptions, *yes) }
		},
	})
}

func runDoctor(cmd *cobra.Command, o *options, target doctor.Target, doctorOptions doctor.Options, agreed bool) error {
	config, err := o.config()
	if err != nil {
		return err
	}
	if target.Provider, target.Upstream = o.handler.Provider, o.upstream; o.upstream != nil {
		target.Provider = config.Provider
	}
	if err := target.Complete(); err != nil {
		return err
	}
	d, err := doctor.New(target, config, doctorOptions)
	if err != nil {
		return err
	}
	var plan, results terminal.Page
	out := cmd.OutOrStdout()
	d.Plan(&plan)
	plan.Row()
	if err := plan.Print(out); err != nil {
		return err
	}
	if !agreed {
		fmt.Fprint(out, "Go ahead? [y/N] ")
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return errors.New("nothing was sent; answer y, or give --yes")
		}
	}
	fmt.Fprint(out, "Asking the model. This may take a few minutes.\n\n")
	report := d.Run(cmd.Context())
	report.Describe(&results)
	if err := results.Print(out); err != nil || !report.Failed() {
		return err
	}
	return errors.New("a check failed")
}
