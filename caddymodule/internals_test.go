package caddymodule

import (
	"reflect"
	"testing"

	"go.uber.org/zap"
)

func TestUnexpectedCaddyInternalsAreAnError(t *testing.T) {
	if err := checkCaddyInternals(); err != nil {
		t.Error(err)
	}
	type server struct{ Logger *zap.SugaredLogger }
	for _, name := range []string{"Logger", "accessLogger"} {
		if checkLoggerFields(reflect.TypeFor[server](), name) == nil {
			t.Errorf("the field %s passed as a *zap.Logger", name)
		}
	}
	if checkGroupsKey("renamed") == nil {
		t.Error("a missing context key passed")
	}
}
