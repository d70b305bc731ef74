package porttest

import (
	"net"
	"testing"
)

// Among this many ports that were only closed again, some would be the same.
func TestPortsAreDistinctClosedAndUsable(t *testing.T) {
	seen := map[string]bool{}
	for range 400 {
		addr := Reserve(t)
		if seen[addr] {
			t.Fatalf("%s was given twice", addr)
		}
		seen[addr] = true
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			t.Fatalf("something listens on %s", addr)
		}
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
