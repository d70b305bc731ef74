package journal

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/ccproxy/internal/journal/redistest"
	"example.com/ccproxy/internal/wire"
)

func openRedis(t testing.TB, url string) *Redis {
	t.Helper()
	r, err := OpenRedis(url, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func redisAt(t *testing.T, url string) func() Store {
	return func() Store { return openRedis(t, url) }
}

func startTLS(t *testing.T) string {
	source := httptest.NewTLSServer(nil)
	source.Close()
	cert := source.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	file := filepath.Join(t.TempDir(), "server.pem")
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return "rediss://" + redistest.Start(t, "port 0", "tls-port {port}", "tls-auth-clients no", "tls-cert-file "+file, "tls-key-file "+file).Addr()
}

func startSentinel(t *testing.T) string {
	t.Setenv(PasswordVariable, "for-data")
	t.Setenv(SentinelPasswordVariable, "for-sentinels")
	master := redistest.Start(t, "requirepass for-data")
	return redistest.StartSentinel(t, "main", master, "sentinel auth-pass main for-data", "requirepass for-sentinels").URL() + "?master_name=main"
}

func startCluster(t *testing.T) string {
	var nodes []*redis.Client
	var last *redistest.Server
	var lastBus string
	for i := range 2 {
		bus := redistest.FreePort(t)
		server := redistest.Start(t, "cluster-enabled yes", "cluster-port "+bus)
		node := redis.NewClient(&redis.Options{Addr: server.Addr()})
		defer node.Close()
		err := node.ClusterAddSlotsRange(t.Context(), i*8192, i*8192+8191).Err()
		if last != nil {
			err = errors.Join(err, node.Do(t.Context(), "cluster", "meet", "127.0.0.1", last.Port, lastBus).Err())
		}
		if err != nil {
			t.Fatal(err)
		}
		nodes, last, lastBus = append(nodes, node), server, bus
	}
	for _, node := range nodes {
		eventually(t, func() error {
			if info := node.ClusterInfo(t.Context()).Val(); !strings.Contains(info, "cluster_state:ok") {
				return errors.New(info)
			}
			return nil
		})
	}
	return last.URL() + "?cluster=true"
}

func checkBoard(t *testing.T, a, b Board) {
	ctx := t.Context()
	if old, err := a.Claim(ctx, "lead", []byte("a"), time.Minute); old != nil || err != nil {
		t.Errorf("first Claim = %q, %v", old, err)
	}
	if old, err := b.Claim(ctx, "lead", []byte("b"), time.Minute); string(old) != "a" || err != nil {
		t.Errorf("second Claim = %q, %v", old, err)
	}
	shows := func(want ...string) error {
		if got, err := b.Peek(ctx, "lead", "other"); err != nil || !slices.Equal(texts(got), want) {
			return errors.Join(err, fmt.Errorf("Peek = %q, want %q", texts(got), want))
		}
		return nil
	}
	if err := errors.Join(
		shows("a", missing),
		a.Post(ctx, "other", []byte("x"), time.Minute),
		a.Post(ctx, "lead", nil, 0),
		shows(missing, "x"),
		a.Post(ctx, "other", []byte("y"), 0),
	); err != nil {
		t.Error(err)
	}
	eventually(t, func() error { return shows(missing, missing) })
}

func TestRedisStartsWhileDownAndRecovers(t *testing.T) {
	server := redistest.Start(t)
	put(t, openRedis(t, server.URL()), entry("k", "v"))
	server.Stop()
	r := openRedis(t, server.URL())
	for range 2 {
		if got, err := get(r, "k"); err == nil || !strings.Contains(err.Error(), server.Addr()) {
			t.Errorf("Get from a stopped server = %q, %v", got, err)
		}
		server.Restart()
		eventually(t, func() error { return r.Put(t.Context(), []Entry{entry("later", "w")}) })
		holds(t, r, "k", "v", "later", "w")
		server.Stop()
	}
}

func TestRedisGivesUpOnASilentServer(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if _, err := get(openRedis(t, "redis://"+l.Addr().String()+"?read_timeout=50ms"), "k"); err == nil {
		t.Error("no error")
	}
}

func TestRedisKeysCarryTheFormatAndAreRenewed(t *testing.T) {
	r := openRedis(t, redistest.Start(t).URL())
	put(t, r, Entry{Key: wire.Key{0xab}, Value: []byte("v"), Once: true})
	const key = "ccproxy:1:entry:ab000000000000000000000000000000"
	if life := r.client.TTL(t.Context(), key).Val(); life < 50*time.Minute {
		t.Errorf("after Put the entry lasts %s", life)
	}
	r.client.Expire(t.Context(), key, time.Minute)
	if _, err := r.Get(t.Context(), []wire.Key{{0xab}}); err != nil {
		t.Fatal(err)
	}
	if life := r.client.TTL(t.Context(), key).Val(); life < 50*time.Minute {
		t.Errorf("after Get the entry lasts %s", life)
	}
}

func TestRedisErrorAfterAMissingKeyIsAnError(t *testing.T) {
	r := openRedis(t, redistest.Start(t).URL())
	r.client.LPush(t.Context(), entryKey(wire.KeyOf("list")), "x")
	if got, err := get(r, "absent", "list"); err == nil {
		t.Errorf("Get = %q", got)
	}
}

func TestRedisChecksTheCertificate(t *testing.T) {
	if _, err := get(openRedis(t, startTLS(t)), "k"); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("error = %v", err)
	}
}

func TestRedisNeverQuotesThePassword(t *testing.T) {
	for _, url := range []string{
		"redis://:hunter2@127.0.0.1:port", "redis://u:1/hunter2@127.0.0.1", "redis://u:1?hunter2@127.0.0.1", "redis://u:1#hunter2@127.0.0.1",
		"http://:hunter2@127.0.0.1", "redis://:x@y/hunter2@127.0.0.1", "redis://:hunter2%zz@127.0.0.1", "hunter2",
	} {
		if _, err := OpenRedis(url, 0); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "redis://HOST:PORT") {
			t.Errorf("%s: %v", url, err)
		}
	}
	server := redistest.Start(t, "requirepass right")
	t.Setenv(PasswordVariable, "hunter2")
	if _, err := get(openRedis(t, server.URL()), "k"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong password: %v", err)
	}
	t.Setenv(PasswordVariable, "right")
	holds(t, openRedis(t, server.URL()), "k", missing)
}
