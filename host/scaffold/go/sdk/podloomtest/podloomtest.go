// Package podloomtest runs the registered plugin under go test.
//
// The plugin runs in the test's own process, so coverage and debuggers work. Its reads and edits go
// to the podloom on PATH, which applies its real merge rules, grants and checks. Only the sandbox's
// limits on time and memory are absent.
package podloomtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	_ "podloom"
	"podloom/internal/native"
)

// Cases runs each case in a file, as "podloom plugin test" does, and reports it as a subtest.
func Cases(t *testing.T, file string) {
	t.Helper()
	// This also makes go test drop its cached result when the file changes.
	if _, err := os.Stat(file); err != nil {
		t.Fatal(err)
	}
	results, err := native.Run(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range results {
		t.Run(result.Name, func(t *testing.T) {
			if !result.Passed {
				t.Errorf("%s:%d:\n%s", file, result.Line, result.Details)
			}
		})
	}
}

// An Object is a piece of a manifest.
type Object = map[string]any

// A Fixture has the keys of a case. Each value is anything that encoding/json can write, such as an
// [Object], the plugin's own settings, or a type of k8s.io/api.
type Fixture struct {
	// Config is the plugin's settings.
	Config any `json:"config,omitzero"`
	// Kind is a built-in workload kind. The default is Deployment.
	Kind string `json:"kind,omitzero"`
	// Workload is the workload's own metadata.
	Workload any `json:"workload,omitzero"`
	// Metadata, Spec and Status are those of the pod or of the node.
	Metadata any `json:"metadata,omitzero"`
	Spec     any `json:"spec,omitzero"`
	Status   any `json:"status,omitzero"`
	// Replicas is the number of the workload's replicas. The default is 1.
	Replicas *int32 `json:"replicas,omitzero"`
	// Input is a whole object, in place of the six fields above.
	Input any `json:"input,omitzero"`
	// Images gives the platforms of each image, such as linux/arm64. Any other cannot be read.
	Images map[string][]string `json:"images,omitzero"`
	// Namespace is the metadata of the workload's namespace.
	Namespace any `json:"namespace,omitzero"`
	// Context holds further objects, such as classes, nodes or a node's Pods.
	Context []any `json:"context,omitzero"`
}

// An Outcome has the keys of a case's expect.
type Outcome struct {
	// Metadata and Spec hold each field that changed, with its whole new value.
	Metadata, Spec Object
	Warnings       []string
	// Denied is the message of a denial, and Invalid says why the settings do not load.
	Denied, Invalid string
	// Error says why the plugin failed, or why podloom refused one of its edits.
	Error string
}

// Run runs the plugin on a fixture. It fails the test if a second run changes the result.
func Run(t testing.TB, fixture Fixture) (outcome Outcome) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// No result meets this expectation, so each is reported, a failure of the plugin included.
	text, err := json.Marshal([]any{struct {
		Fixture
		Expect Object `json:"expect"`
	}{fixture, Object{"error": nil}}})
	check(err)
	file := filepath.Join(t.TempDir(), "fixture.json")
	check(os.WriteFile(file, text, 0o600))
	results, err := native.Run(file)
	check(err)
	if results[0].Actual == nil {
		t.Fatal(results[0].Details)
	}
	check(json.Unmarshal(results[0].Actual, &outcome))
	return outcome
}
