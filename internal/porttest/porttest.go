// Package porttest reserves loopback ports for tests.
package porttest

import (
	"net"
	"testing"
)

// Reserve returns a loopback address on which nothing listens. A server may listen there by name, but until
// the test ends the system gives the port to nobody who asks for a free one, in this process or another.
func Reserve(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// An accepted connection keeps its port in use after the listener has gone.
	keep := func(conn net.Conn, err error) {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
	}
	keep(net.Dial("tcp", listener.Addr().String()))
	keep(listener.Accept())
	return listener.Addr().String()
}
