// Package native runs the plugin in this process, with a podloom process as its host. The two
// exchange lines of JSON.
package native

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
)

// Package podloom sets these.
var (
	// World is "pod" or "node".
	World string
	// Export calls describe, validate or mutate, and returns the result in the form that is sent.
	Export func(session *Session, name, config string) any
)

// A Result is how one case ended.
type Result struct {
	Name   string
	Line   int
	Passed bool
	// Details says why it failed, as "podloom plugin test" would.
	Details string
	// Actual has the form of a case's expect. It is absent if the case passed or could not be run.
	Actual json.RawMessage
}

// A message from podloom has one of these fields.
type message struct {
	Call    *struct{ Export, Config string }
	Return  any
	Abort   bool
	Results []Result
}

// A Session is one run of podloom.
type Session struct {
	mutex    sync.Mutex
	sender   *json.Encoder
	receiver *json.Decoder
}

// aborted unwinds the plugin where the sandbox would have trapped.
type aborted struct{}

// A write fails only if podloom has gone, which the next read reports.
func (s *Session) send(kind string, value any) {
	_ = s.sender.Encode(map[string]any{kind: value})
}

// At names the place in the source of the next edit.
func (s *Session) At(file string, line int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.send("at", map[string]any{"file": file, "line": line})
}

// Import calls a method of the pod or the node. It does not return if podloom refuses the call.
func (s *Session) Import(name string, args any) any {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.send("import", map[string]any{"name": name, "args": args})
	var answer message
	if err := s.receiver.Decode(&answer); err != nil || answer.Abort {
		panic(aborted{})
	}
	return answer.Return
}

func (s *Session) answer(export, config string) {
	defer func() {
		if cause := recover(); cause != nil && cause != (aborted{}) {
			panic(cause)
		}
	}()
	s.send("return", Export(s, export, config))
}

func (s *Session) serve() ([]Result, error) {
	for {
		var next message
		if err := s.receiver.Decode(&next); err != nil || next.Call == nil {
			return next.Results, err
		}
		s.answer(next.Call.Export, next.Call.Config)
	}
}

// Run runs a file of cases.
func Run(file string) ([]Result, error) {
	var complaints strings.Builder
	command := exec.Command("podloom", "plugin", "test-native", "--world", World, "--", file)
	command.Stderr = &complaints
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		return nil, fmt.Errorf("these tests need podloom on PATH: %w", err)
	}
	defer input.Close()
	session := Session{sender: json.NewEncoder(input), receiver: json.NewDecoder(output)}
	session.receiver.UseNumber()
	results, err := session.serve()
	if err = errors.Join(err, input.Close()); command.Wait() != nil {
		err = fmt.Errorf("podloom stopped: %s", complaints.String())
	}
	return results, err
}
