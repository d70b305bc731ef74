package journal

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"example.com/ccproxy/internal/wire"
)

// The environment variables that hold the passwords of the store and of its Sentinels.
const (
	PasswordVariable         = "CCPROXY_STORE_PASSWORD"
	SentinelPasswordVariable = "CCPROXY_STORE_SENTINEL_PASSWORD"
)

// redisDeadline is the longest that one operation takes, with all its retries.
const redisDeadline = 3 * time.Second

// A request waits for the store, so these replace the client's patient defaults. The URL may set others.
var redisDefaults = map[string]string{"dial_timeout": "1s", "dialer_retries": "1", "read_timeout": "1s", "write_timeout": "1s", "max_retries": "1"}

// onceScript is Entry.Once. It is sent whole, since a pipeline cannot recover from a flushed script cache.
const onceScript = `local old = redis.call('GET', KEYS[1])
return redis.call('SET', KEYS[1], (not old or old == ARGV[1]) and ARGV[1] or '', 'PX', ARGV[2])`

var (
	keyPrefix = "ccproxy:" + strconv.Itoa(Version) + ":"

	// The client would print to the terminal what it also returns as errors.
	silenceRedis = sync.OnceFunc(logging.Disable)
)

// Redis is the Store and Board of a fleet, on Redis 7 or later, or Valkey.
type Redis struct {
	client    redis.UniversalClient
	name      string
	retention time.Duration
}

// OpenRedis returns the store at a URL, without connecting to it. A retention of 0 is DefaultRetention.
//
//	redis://HOST:PORT/DB                                one server; rediss:// for TLS
//	redis://HOST:PORT?master_name=NAME&addr=HOST:PORT   Sentinels
//	redis://HOST:PORT?cluster=true&addr=HOST:PORT       a Cluster; either parameter is enough
func OpenRedis(address string, retention time.Duration) (*Redis, error) {
	retention, err := checkRetention(retention)
	if err != nil {
		return nil, err
	}
	silenceRedis()
	const usage = "store must be a URL such as redis://HOST:PORT or rediss://HOST:PORT, with any password in " + PasswordVariable
	// Parsers quote their input, and a password that is not escaped may land in any part of it.
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "redis" && u.Scheme != "rediss") || u.Host == "" || (u.User == nil && strings.Contains(address, "@")) {
		return nil, errors.New(usage)
	}
	client, err := redisClient(*u)
	if err != nil {
		if u.User != nil || strings.Contains(address, "password") {
			return nil, errors.New(usage + ": its path or one of its parameters is not valid")
		}
		return nil, fmt.Errorf("%s: %w", usage, err)
	}
	return &Redis{client, u.Scheme + "://" + u.Host, retention}, nil
}

func redisClient(u url.URL) (redis.UniversalClient, error) {
	query := u.Query()
	cluster := query.Get("cluster") == "true" || query.Has("addr")
	if cluster {
		query.Del("cluster")
	}
	for name, value := range redisDefaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	u.RawQuery = query.Encode()
	password := os.Getenv(PasswordVariable)
	switch {
	case query.Has("master_name"):
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		o.Password, o.ContextTimeoutEnabled = cmp.Or(password, o.Password), true
		o.SentinelPassword = cmp.Or(os.Getenv(SentinelPasswordVariable), o.SentinelPassword)
		return redis.NewFailoverClient(o), nil
	case cluster:
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		o.Password, o.ContextTimeoutEnabled = cmp.Or(password, o.Password), true
		return redis.NewClusterClient(o), nil
	}
	o, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, err
	}
	o.Password, o.ContextTimeoutEnabled = cmp.Or(password, o.Password), true
	return redis.NewClient(o), nil
}

// pipeline sends the n commands that add queues, in one round trip to each server. It returns their
// replies, with nil for none.
func (r *Redis) pipeline(ctx context.Context, n int, add func(p redis.Pipeliner, i int) redis.Cmder) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, redisDeadline)
	defer cancel()
	p, commands := r.client.Pipeline(), make([]redis.Cmder, n)
	for i := range commands {
		commands[i] = add(p, i)
	}
	if _, err := p.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("store %s: %w", r.name, err)
	}
	values := make([][]byte, n)
	for i, command := range commands {
		// Exec reports the first error only, and a missing key counts as one.
		if err := command.Err(); errors.Is(err, redis.Nil) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("store %s: %w", r.name, err)
		}
		if text, ok := command.(interface{ Val() string }); ok {
			values[i] = append([]byte{}, text.Val()...)
		}
	}
	return values, nil
}

func entryKey(key wire.Key) string { return keyPrefix + "entry:" + hex.EncodeToString(key[:]) }
func noteKey(key string) string    { return keyPrefix + "note:" + key }

// Get implements Store.
func (r *Redis) Get(ctx context.Context, keys []wire.Key) ([][]byte, error) {
	return r.pipeline(ctx, len(keys), func(p redis.Pipeliner, i int) redis.Cmder {
		return p.GetEx(ctx, entryKey(keys[i]), r.retention)
	})
}

// Put implements Store. It goes on after its context has ended, since the client may have seen what the
// entries describe.
func (r *Redis) Put(ctx context.Context, entries []Entry) error {
	ctx = context.WithoutCancel(ctx)
	_, err := r.pipeline(ctx, len(entries), func(p redis.Pipeliner, i int) redis.Cmder {
		e := &entries[i]
		if e.Once {
			return p.Eval(ctx, onceScript, []string{entryKey(e.Key)}, e.Value, r.retention.Milliseconds())
		}
		return p.Set(ctx, entryKey(e.Key), e.Value, r.retention)
	})
	return err
}

// Claim implements Board.
func (r *Redis) Claim(ctx context.Context, key string, note []byte, ttl time.Duration) ([]byte, error) {
	old, err := r.pipeline(ctx, 1, func(p redis.Pipeliner, _ int) redis.Cmder {
		return p.SetArgs(ctx, noteKey(key), note, redis.SetArgs{Mode: "NX", Get: true, TTL: noteLife(ttl)})
	})
	if err != nil {
		return nil, err
	}
	return old[0], nil
}

// Post implements Board.
func (r *Redis) Post(ctx context.Context, key string, note []byte, ttl time.Duration) error {
	_, err := r.pipeline(ctx, 1, func(p redis.Pipeliner, _ int) redis.Cmder {
		if note == nil {
			return p.Del(ctx, noteKey(key))
		}
		return p.Set(ctx, noteKey(key), note, noteLife(ttl))
	})
	return err
}

// noteLife keeps a note from lasting for ever, which is what a lifetime of 0 means to the client.
func noteLife(ttl time.Duration) time.Duration { return max(ttl, time.Millisecond) }

// Peek implements Board.
func (r *Redis) Peek(ctx context.Context, keys ...string) ([][]byte, error) {
	return r.pipeline(ctx, len(keys), func(p redis.Pipeliner, i int) redis.Cmder { return p.Get(ctx, noteKey(keys[i])) })
}

// Close implements Store.
func (r *Redis) Close() error { return r.client.Close() }

var (
	_ Store = (*SQLite)(nil)
	_ Store = (*Memory)(nil)
	_ Store = (*Redis)(nil)
	_ Board = (*Redis)(nil)
)
