package caddymodule

import (
	"reflect"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// redactLoggers keeps credentials out of what a Caddy server or handler logs. Caddy hides only
// Authorization and cookies, logs a copy of the request that it makes before any handler runs, and has
// no hook for its loggers. So they are found by their type among its private fields, and wrapped in place.
func redactLoggers(owner any) {
	value := reflect.Indirect(reflect.ValueOf(owner))
	if value.Kind() != reflect.Struct {
		return
	}
	for _, field := range value.Fields() {
		if field.Type() != reflect.TypeFor[*zap.Logger]() || field.IsNil() {
			continue
		}
		log := (*zap.Logger)(field.UnsafePointer())
		if _, done := log.Core().(redactingCore); !done {
			*log = *withRedaction(log)
		}
	}
}

func withRedaction(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return redactingCore{core} }))
}

type redactingCore struct{ zapcore.Core }

// With is lazy, because reverse_proxy attaches the request to a logger that seldom writes.
func (c redactingCore) With(fields []zapcore.Field) zapcore.Core {
	return redactingCore{zapcore.NewLazyWith(c.Core, redactFields(fields))}
}

func (c redactingCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if wanted := c.Core.Check(entry, nil); wanted != nil {
		return checked.AddCore(entry, redactingWrite{c.Core, wanted})
	}
	return checked
}

// A redactingWrite hands one entry to the logs that want it.
type redactingWrite struct {
	zapcore.Core
	wanted *zapcore.CheckedEntry
}

func (w redactingWrite) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	w.wanted.Entry = entry
	w.wanted.Write(redactFields(fields)...)
	return nil
}

func redactFields(fields []zapcore.Field) []zapcore.Field {
	fields = slices.Clone(fields)
	for i, field := range fields {
		switch logged := field.Interface.(type) {
		case caddyhttp.LoggableHTTPRequest:
			fields[i].Interface = zapcore.ObjectMarshalerFunc(func(enc zapcore.ObjectEncoder) error {
				r := *logged.Request
				r.Header, r.RequestURI = redactHeader(r.Header), redactQuery(r.RequestURI)
				return caddyhttp.LoggableHTTPRequest{Request: &r}.MarshalLogObject(enc)
			})
		case caddyhttp.LoggableHTTPHeader:
			fields[i].Interface = caddyhttp.LoggableHTTPHeader{Header: redactHeader(logged.Header)}
		}
		if field.Type == zapcore.StringType {
			fields[i].String = redactQuery(field.String)
		}
	}
	return fields
}
