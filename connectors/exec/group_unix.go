//go:build unix

package exec

import (
	"io"
	"os/exec"
	"syscall"
)

// A group is a program and all that it starts.
type group struct {
	id       int
	program  *exec.Cmd
	guard    *exec.Cmd
	lifeline io.Closer
}

// guardScript leads the group, and kills it when its input closes, which happens however Waybill
// dies. Linux's parent-death signal would reach only the program itself, and macOS has none.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -s KILL 0`

func startGroup(cmd *exec.Cmd) (*group, error) {
	g := &group{program: cmd}
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	// An image without a shell goes unguarded. There, the container's end takes the group along.
	if guard.Start() == nil {
		g.id, g.guard, g.lifeline = guard.Process.Pid, guard, lifeline
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := cmd.Start(); err != nil {
		g.dismissGuard()
		return nil, err
	}
	if g.id == 0 {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

func (g *group) interrupt() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g *group) kill() {
	_ = syscall.Kill(-g.id, syscall.SIGKILL)
	_ = g.program.Process.Kill() // it may have left the group
	g.dismissGuard()
}

func (g *group) dismissGuard() {
	if g.guard != nil {
		g.lifeline.Close()
		_ = g.guard.Wait()
	}
}
