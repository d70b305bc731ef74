package rewrite

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/buffer"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/response"
)

// The reasons for which a request passes unread.
const (
	unknownEncoding wire.Reason = "unknown_encoding"
	repeatedKey     wire.Reason = "repeated_key"
)

// A clientRequest reads and parses the client's request, and builds the upstream requests from it.
type clientRequest struct {
	http    *http.Request
	dialect wire.Dialect
	// bypass, if set, is why upstream must get the client's bytes.
	bypass wire.Reason
	// reservation owns body, and all that parsed points to.
	reservation *buffer.Reservation
	body        buffer.Body
	parsed      wire.Request
}

func (p *Proxy) newClientRequest(r *http.Request, dialect wire.Dialect) *clientRequest {
	return &clientRequest{http: r, dialect: dialect, bypass: p.getBypassReason(r), reservation: p.state.budget.NewReservation()}
}

// read sets body and parsed. If passReason is set, the request is to go upstream without being understood.
func (c *clientRequest) read(proxy *Proxy) (passReason wire.Reason, failure *response.Error) {
	// A request that is switched off is read only to recover its conversation, so no limit may refuse it.
	maxOptionalBytes := min(32<<20, proxy.state.MaxBuffered/16)
	switch {
	case c.bypass == switchedOff && (c.http.ContentLength <= 0 || c.http.ContentLength > maxOptionalBytes):
		return switchedOff, nil
	case !buffer.CanDecode(c.http.Header):
		return unknownEncoding, nil
	}
	var err error
	c.body, err = c.reservation.ReadBody(c.http)
	if err != nil {
		return "", convertBodyError(err)
	}
	err = c.split(proxy.state.splitter)
	switch {
	case err != nil && c.bypass == switchedOff:
		return switchedOff, nil
	case buffer.IsLimitError(err):
		return "", convertBodyError(err)
	case errors.Is(err, jsonspan.ErrDepth):
		return wire.Unreadable, &response.Error{Status: http.StatusBadRequest, Message: "the request body is " + err.Error() + ", which is ccproxy's limit"}
	case errors.Is(err, wire.ErrAmbiguous):
		return repeatedKey, nil
	case err != nil:
		return wire.Unreadable, nil
	}

	parsed := &c.parsed
	c.dialect.Read(parsed)
	hasNoPrompt := len(parsed.Messages) == 0 && parsed.Previous == "" && parsed.StandDown == ""
	if parsed.StandDown == wire.Unreadable || hasNoPrompt {
		return wire.Unreadable, nil
	}
	parsed.Profile = proxy.config.Models.Profile(proxy.config.Provider, c.dialect.API().Name, parsed.Model)
	if parsed.Profile.Markers == "breakpoint" && !parsed.OwnCaching { // the provider then marks the tail by itself
		parsed.Auto = max(parsed.Auto, wire.Short)
	}
	return "", nil
}

// split parses body, and reserves the memory that parsing and rewriting take. After an error, that memory is released.
func (c *clientRequest) split(splitter *wire.Splitter) error {
	parsed := wire.Request{Path: c.http.URL.Path, RawQuery: c.http.URL.RawQuery, Header: c.http.Header}
	reservedBytes := 0
	err := splitter.Split(c.dialect, c.body.Decoded, &parsed, func(byteCount int) error {
		if err := c.reservation.ReserveBytes(c.http.Context(), byteCount); err != nil {
			return err
		}
		reservedBytes += byteCount
		return nil
	})
	if err != nil {
		c.reservation.ReleaseBytes(reservedBytes)
		return err
	}
	c.parsed = parsed
	return nil
}

// buildUpstreamRequest returns the request for outbound, whose response the proxy will read.
func (c *clientRequest) buildUpstreamRequest(outbound *plan.Outbound) *http.Request {
	var request *http.Request
	if outbound.SendsOriginal() {
		request = c.cloneOriginal()
	} else {
		request = c.render(outbound.Request, outbound.View)
	}
	// Without this header, the transport asks for an encoding that it decodes by itself.
	isHeaderSigned := outbound.Bypass != "" && hasSigV4Signature(request) && strings.Contains(request.Header.Get("Authorization"), "accept-encoding")
	if !isHeaderSigned {
		request.Header.Del("Accept-Encoding")
	}
	return request
}

// cloneOriginal returns the request as the client sent it.
func (c *clientRequest) cloneOriginal() *http.Request {
	request := c.cloneHeader()
	if c.body.Raw != nil {
		c.setBody(request, [][]byte{c.body.Raw})
	}
	return request
}

// render returns the request that carries view.
func (c *clientRequest) render(parsed *wire.Request, view *wire.View) *http.Request {
	request := c.cloneHeader()
	var body jsonspan.Body
	c.dialect.Render(parsed, view, request.Header, &body)
	for _, name := range [...]string{"Content-Encoding", "Content-Md5", "Content-Digest"} {
		delete(request.Header, name)
	}
	c.setBody(request, body.Pieces())
	return request
}

func (c *clientRequest) cloneHeader() *http.Request {
	request := c.http.Clone(c.http.Context())
	delete(request.Header, headerSwitch)
	return request
}

func (c *clientRequest) setBody(request *http.Request, pieces [][]byte) {
	request.TransferEncoding = nil
	request.ContentLength = 0
	for _, piece := range pieces {
		request.ContentLength += int64(len(piece))
	}
	request.Header.Del("Expect")
	request.Header.Set("Content-Length", strconv.FormatInt(request.ContentLength, 10))
	request.Body = c.reservation.NewReader(pieces)
	request.GetBody = func() (io.ReadCloser, error) { return c.reservation.NewReader(pieces), nil }
}

// removeSingleUseHeaders removes the headers that identify one request body.
func removeSingleUseHeaders(header http.Header) {
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key", "X-Client-Request-Id", "Amz-Sdk-Invocation-Id", "Amz-Sdk-Request"} {
		delete(header, name)
	}
}
