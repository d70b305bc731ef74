package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/ccproxy/caddymodule"
	"example.com/ccproxy/rewrite"
)

// options are the flags that say how the proxy behaves, and where its state is.
type options struct {
	handler  caddymodule.Handler
	app      caddymodule.App
	upstream *url.URL
}

func (o *options) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.Var(flagValue{set: o.setUpstream}, "upstream", "send every request to `URL`, with the request's path after the URL's own")
	for _, s := range append(o.handler.Settings(), o.app.Settings()...) {
		value := flagValue{isSwitch: s.Switch, set: func(text string) error { return s.Set(flagWords(s, text)...) }}
		if flag := flags.VarPF(value, strings.ReplaceAll(s.Name, "_", "-"), "", s.Usage); s.Switch {
			flag.NoOptDefVal = "true"
		}
	}
}

// noArguments refuses a word that belongs to no flag, as in --prune off.
func noArguments(_ *cobra.Command, words []string) error {
	if len(words) > 0 {
		return fmt.Errorf("%q belongs to no flag; a switch takes its value after =, as in --prune=off", words[0])
	}
	return nil
}

// flagWords splits a flag's value into what a Caddyfile line gives as separate words.
func flagWords(s caddymodule.Setting, text string) (words []string) {
	if !s.List {
		return []string{text}
	}
	if heading, globs, ok := strings.Cut(text, "="); ok && s.Name == "group" {
		words, text = []string{heading}, globs
	} else if s.Name == "group" {
		return nil
	}
	for glob := range strings.SplitSeq(text, ",") {
		words = append(words, strings.TrimSpace(glob))
	}
	return words
}

func (o *options) setUpstream(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return errors.New("must be an http or https URL with no user name or query, such as https://api.anthropic.com")
	}
	o.upstream = u
	return nil
}

// config returns the engine's configuration, as serve would make it for the upstream.
func (o *options) config() (rewrite.Config, error) {
	config, err := o.handler.Config()
	if err != nil {
		return config, err
	}
	if o.upstream != nil {
		var provider string
		provider, config.Upstream = caddymodule.NameUpstream(dialAddress(o.upstream))
		config.Provider = cmp.Or(o.handler.Provider, provider)
	}
	config.Models, err = o.app.ModelData()
	return config, err
}

func dialAddress(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

type flagValue struct {
	set      func(string) error
	isSwitch bool
}

func (v flagValue) Set(text string) error { return v.set(text) }
func (v flagValue) String() string        { return "" }

func (v flagValue) Type() string {
	if v.isSwitch {
		return "bool"
	}
	return "string"
}
