// Package faults tests the real binary under load while processes, stores, upstreams and clients fail.
//
// Every request carries a planted key, and every test ends by looking for it in all that the proxy wrote.
// CCPROXY_LONG=1 selects the full sizes, and -short the smallest.
package faults
