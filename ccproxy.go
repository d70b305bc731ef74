// Package ccproxy adds ccproxy's directives to the Caddy that imports it, as xcaddy's builds do.
package ccproxy

import _ "example.com/ccproxy/caddymodule" // registers the modules
