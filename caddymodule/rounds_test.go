package caddymodule

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func clientRequest() (*http.Request, *caddy.Replacer) {
	repl := caddy.NewReplacer()
	r := httptest.NewRequest(http.MethodPost, "/team/v1/messages", nil)
	return caddyhttp.PrepareRequest(r, repl, httptest.NewRecorder(), new(caddyhttp.Server)), repl
}

func TestEachRoundAndWarmUpGetsAPreparedRequest(t *testing.T) {
	r, outer := clientRequest()
	r.URL.Path = "/v1/messages"
	outer.Set("mapped", "m")
	caddyhttp.SetVar(r.Context(), "team", "t")
	r.Context().Value(groupsKey).(map[string]struct{})["used"] = struct{}{}
	chain := caddyhttp.RouteList{{Group: "used", Terminal: true}, {Group: "later"}}.Compile(caddyhttp.HandlerFunc(
		func(w http.ResponseWriter, r *http.Request) error {
			repl := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
			repl.Set("http.reverse_proxy.status_code", 200)
			r.URL.Path = "/api" + r.URL.Path
			_, err := io.WriteString(w, repl.ReplaceAll("{mapped} {http.vars.team} {http.request.uri.path} {http.request.orig_uri.path} {http.reverse_proxy.none}{none}", "-"))
			return err
		}))
	rs := newRounds(new(Handler), r, chain)

	for _, ctx := range []context.Context{r.Context(), r.Context(), context.Background()} {
		w := httptest.NewRecorder()
		must(0, rs.next(w, r.Clone(ctx)))
		if got, want := w.Body.String(), "m t /api/v1/messages /team/v1/messages --"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if _, used := r.Context().Value(groupsKey).(map[string]struct{})["later"]; used {
		t.Error("a round used up a handle block for the next")
	}
	if got := outer.ReplaceAll("{http.reverse_proxy.status_code}", ""); got != "200" {
		t.Errorf("reverse_proxy's placeholder is %q outside", got)
	}
}

func TestLaterHandlersRefusalIsAnAnswer(t *testing.T) {
	for status, answered := range map[int]bool{401: true, 413: true, 499: false, 502: false} {
		r, _ := clientRequest()
		refuse := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return caddyhttp.Error(status, nil) })
		w := httptest.NewRecorder()
		if err := newRounds(nil, r, refuse).next(w, r); (err == nil) != answered || (w.Code == status) != answered {
			t.Errorf("%d: wrote %d and returned %v", status, w.Code, err)
		}
	}
}

func BenchmarkRound(b *testing.B) {
	chain := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })
	r, _ := clientRequest()
	rs, w := newRounds(nil, r, chain), httptest.NewRecorder()
	for b.Loop() {
		must(0, rs.next(w, r))
	}
}
