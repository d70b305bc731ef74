version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        - (io.Writer).Write
        - (net/http.ResponseWriter).Write
        - io.WriteString
    staticcheck:
      # The defaults, without the suggestions of taste.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF*]
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: a pure package gets the time in its input
        - pattern: ^(http\.(Get|Post|Client|DefaultClient|Request|ResponseWriter)|ledger\.(Open|Ledger)|fmt\.Print.*)$
          msg: a pure package does no I/O
    errorlint:
      # Panic values and io.EOF are compared as they are.
      comparison: false
    # Imports run one way: cmd, caddymodule, rewrite, then deferral, cachemark, the dialects and the
    # stores, none of which imports another, then wire and models, then jsonspan. Tests may reach across.
    depguard:
      rules:
        caddy:
          files: ["$all", "!$test", "!**/cmd/**", "!**/caddymodule/**", "!**/ccproxy.go"]
          deny:
            - { pkg: github.com/caddyserver/caddy, desc: only cmd and caddymodule import Caddy }
            - { pkg: example.com/ccproxy/caddymodule, desc: only cmd imports caddymodule }
        policy:
          files: ["**/deferral/**", "!$test"]
          list-mode: lax
          allow: [example.com/ccproxy/deferral, example.com/ccproxy/internal/wire, example.com/ccproxy/internal/jsonspan, example.com/ccproxy/internal/models]
          deny: &project
            - { pkg: example.com/ccproxy, desc: "imports run one way: see .golangci.yml" }
        markers:
          files: ["**/cachemark/**", "!$test"]
          list-mode: lax
          allow: [example.com/ccproxy/cachemark, example.com/ccproxy/internal/wire, example.com/ccproxy/internal/jsonspan, example.com/ccproxy/internal/models]
          deny: *project
        dialects:
          files: ["**/internal/dialect/*/**", "!**/*test/*.go", "!$test"]
          list-mode: lax
          allow: [example.com/ccproxy/internal/dialect/openai, example.com/ccproxy/internal/wire, example.com/ccproxy/internal/jsonspan, example.com/ccproxy/internal/models]
          deny: *project
        stores:
          files: ["**/internal/journal/**", "**/internal/ledger/**", "!$test"]
          deny:
            - { pkg: example.com/ccproxy/rewrite, desc: a store is below the engine }
            - { pkg: example.com/ccproxy/deferral, desc: a store knows no policy }
            - { pkg: example.com/ccproxy/cachemark, desc: a store knows no policy }
            - { pkg: example.com/ccproxy/internal/dialect, desc: a store knows no API }
            - { pkg: example.com/ccproxy/internal/journal$, desc: no store imports another }
            - { pkg: example.com/ccproxy/internal/ledger$, desc: no store imports another }
        base:
          files: ["**/internal/wire/**", "**/internal/models/**", "!$test"]
          list-mode: lax
          allow: [example.com/ccproxy/internal/models, example.com/ccproxy/internal/jsonspan]
          deny: *project
        jsonspan:
          files: ["**/internal/jsonspan/**", "!$test"]
          deny: *project
        simulator:
          files: ["**/internal/sim/**", "!$test"]
          list-mode: lax
          allow: [example.com/ccproxy/internal/sim]
          deny:
            - { pkg: example.com/ccproxy, desc: the simulator shares no code with the proxy }
        # No I/O, lock or store. forbidigo, below, keeps the clock and the HTTP client out.
        pure:
          files: ["**/rewrite/internal/plan/**", "**/rewrite/internal/response/**", "**/rewrite/internal/record/**", "**/cachemark/**", "!$test"]
          list-mode: strict
          allow:
            - bytes
            - cmp
            - context
            - crypto/hmac
            - crypto/sha256
            - crypto/subtle
            - encoding
            - errors
            - fmt
            - iter
            - maps
            - net/http$
            - regexp
            - slices
            - strconv
            - strings
            - time
            - unicode
            - example.com/ccproxy/cachemark
            - example.com/ccproxy/deferral
            - example.com/ccproxy/internal/jsonspan
            - example.com/ccproxy/internal/ledger
            - example.com/ccproxy/internal/models
            - example.com/ccproxy/internal/wire
            - example.com/ccproxy/rewrite/internal/plan
            - example.com/ccproxy/rewrite/internal/record
        engine:
          files: ["**/rewrite/**", "!$test"]
          deny:
            - { pkg: example.com/ccproxy/internal/sim, desc: the simulator shares no code with the proxy }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(rewrite/internal/(plan|response|record|accounting)|cachemark|deferral)/
      - linters: [forbidigo]
        path: _test\.go$
      - linters: [errcheck]
        text: '\.(Write|WriteString|Rollback)` is not checked'

formatters:
  enable: [gofmt]
