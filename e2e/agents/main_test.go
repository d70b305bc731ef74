//go:build linux

// Package agents runs real coding agents through the real binary, offline, with the simulator as their
// provider. install.sh installs them.
package agents

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

const (
	// agentsVariable names the directory that install.sh has filled.
	agentsVariable = "CCPROXY_AGENTS"
	// isolatedVariable tells this binary that it runs in a network namespace of its own.
	isolatedVariable = "CCPROXY_AGENTS_ISOLATED"
	// mcpArgument, followed by a file for the calls, makes this binary an MCP server.
	mcpArgument = "mcp-server"
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == mcpArgument:
		if err := serveMCP(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	case os.Getenv(isolatedVariable) != "":
		err = raiseLoopback()
	case os.Getenv(agentsVariable) != "":
		err = runIsolated()
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// runIsolated runs the tests again where there is no network but loopback, and exits. It returns nil if
// this machine allows no such namespace.
func runIsolated() error {
	binary, err := harness.Build()
	if err != nil {
		return err
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", harness.BinaryVariable+"="+binary)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		log.Printf("no network namespace (%v), so the agents get a forward proxy that leads nowhere", err)
		return nil
	}
	_ = cmd.Wait() // the status says it all
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo)
}

// mcpTools are the 110 tools of the MCP server.
var mcpTools = func() []sim.Tool {
	tools := sim.Catalog(sim.Builtins+110, 1)[sim.Builtins:]
	for i := range tools {
		tools[i].Name = strings.ReplaceAll(strings.TrimPrefix(tools[i].Name, "mcp__"), "__", "_")
	}
	return tools
}()

// serveMCP serves the tools on standard input and output, and notes each call in a file.
func serveMCP(calls string) error {
	file, err := os.OpenFile(calls, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "acme", Version: "1"}, nil)
	for _, tool := range mcpTools {
		server.AddTool(&mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema},
			func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				line := tool.Name
				if !tool.Accepts(string(r.Params.Arguments)) {
					line += fmt.Sprintf("(wrong:%s)", r.Params.Arguments)
				}
				_, err := fmt.Fprintln(file, line)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Ran " + tool.Name + "."}}}, err
			})
	}
	return errors.Join(server.Run(context.Background(), &mcp.StdioTransport{}), file.Close())
}
