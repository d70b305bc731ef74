package rewrite

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The header by which a client switches the proxy off, and those that say what the proxy did.
const (
	headerSwitch   = "X-Ccproxy"
	headerDeferral = "X-Ccproxy-Deferral"
	headerMarkers  = "X-Ccproxy-Markers"
	headerWait     = "X-Ccproxy-Wait"
	headerRecovery = "X-Ccproxy-Recovery"
)

// describeTo adds to header what the proxy has done so far.
func (e *exchange) describeTo(header http.Header) {
	last := e.last.Outbound
	deferral := "off; reason=" + string(last.StandDown)
	if last.Defers() {
		deferral = last.ToolSet.Loading + "; resident=" + strconv.Itoa(len(last.ToolSet.Resident)) + "; withheld=" + strconv.Itoa(len(last.Layout.Deferred))
	}
	header.Set(headerDeferral, deferral)
	header.Set(headerMarkers, strconv.Itoa(last.Marks.Added))
	if e.entry.Wait > 0 {
		header.Set(headerWait, e.entry.Wait.Round(time.Millisecond).String())
	}
	if len(e.entry.Recoveries) > 0 {
		header.Set(headerRecovery, strings.Join(e.entry.Recoveries, ", "))
	}
}
