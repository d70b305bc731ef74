package wrap

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// Run runs the command on this process's own terminal, and returns its exit status as a shell would.
func (l *Launch) Run() (int, error) {
	cmd := exec.Command(l.Path, l.Args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = l.Env, os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 4)
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) { // what nohup has ignored stays ignored, also for the command
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return Status(err), err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			// A terminal sends its keys' signals to the command too, and agents quit on a second Ctrl-C.
			if fromKey := s == os.Interrupt || s == syscall.SIGQUIT; !fromKey || !onTerminal() {
				_ = cmd.Process.Signal(s) // it may just have ended
			}
		case err := <-ended:
			if cmd.ProcessState == nil {
				return 1, err
			}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return cmd.ProcessState.ExitCode(), nil
		}
	}
}

func onTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stderr.Fd()))
}

// Status returns the exit status for a command that could not be started.
func Status(err error) int {
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return 127
	case errors.Is(err, fs.ErrPermission):
		return 126
	}
	return 1
}
