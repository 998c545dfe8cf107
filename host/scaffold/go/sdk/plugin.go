// Package podloom is for writing podloom plugins in Go.
//
// A plugin is a struct of settings with a Mutate method, which an init function passes to
// [Register]. Init functions run once, when the plugin is built, and every call starts from the
// state that they left. Package podloomtest runs a plugin under go test.
package podloom

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// A Mutator is a plugin. Its exported fields are its settings: see [Register].
type Mutator interface {
	// Mutate makes the edits. A second run on the result should change nothing.
	//
	// With an error no edit counts. One from [Deny] refuses the workload, and for any other the
	// mutator's onError applies.
	Mutate(*Handle) error
}

// A Validator is a plugin that checks its settings when a policy loads, beyond what their types say.
type Validator interface {
	// Validate should make its error with [Invalid], so that the user is shown the setting.
	Validate() error
}

// Register makes Settings the plugin. Call it from an init function.
//
// The summary is one line for "podloom plugin list". List every grant that the plugin's edits
// need. Each edit method names its own.
//
// A field's tags describe its setting:
//
//	json:"weight"         its key, and with omitempty or omitzero that it may be left out
//	doc:"Its weight."     its description
//	default:"7"           its value when it is left out
//	enum:"low,high"       the strings that it may be
//	minimum:"1"           likewise maximum, minLength, maxLength, minItems, maxItems and pattern
//
// A pointer may be left out too, and is then nil.
func Register[Settings any, Pointer interface {
	*Settings
	Mutator
}](name, version, summary string, grants ...string) {
	if plugin != nil {
		panic("podloom.Register was called twice")
	}
	settings := settingOf(reflect.TypeFor[Settings](), nil)
	settings.schema["x-podloom-binding"] = true
	schema, err := json.Marshal(settings.schema)
	if err != nil {
		panic(err)
	}
	findProject()
	plugin = &registered{
		description: description{name, version, summary, grants, string(schema)},
		settings:    settings,
		empty:       func() Mutator { return Pointer(new(Settings)) },
	}
}

// A Denial says that the workload may not run as it is. "onError: Skip" does not skip it.
type Denial struct {
	Message string
}

func (d *Denial) Error() string { return d.Message }

// Deny formats a [Denial], for Mutate to return.
func Deny(format string, args ...any) error {
	return &Denial{fmt.Sprintf(format, args...)}
}

// An InvalidSetting keeps a policy from loading.
type InvalidSetting struct {
	// Key is a path in the settings, such as taints[0]. It is empty for the whole.
	Key     string
	Message string
}

func (i *InvalidSetting) Error() string { return i.Key + ": " + i.Message }

// Invalid formats an [InvalidSetting], for Validate to return.
func Invalid(key, format string, args ...any) error {
	return &InvalidSetting{key, fmt.Sprintf(format, args...)}
}

// These have the fields, in order, of their namesakes in the WIT.
type (
	description struct {
		Name, Version, Summary string
		Grants                 []string
		SettingsSchema         string
	}
	verdict struct {
		Kind    verdictKind
		Message string
	}
	verdictKind uint8
)

const (
	done verdictKind = iota
	denied
	failed
)

// An enum is a type whose values are places in a list of names.
type enum interface {
	cases() []string
}

type registered struct {
	description description
	settings    setting
	empty       func() Mutator
}

var plugin *registered

func (r *registered) configured(config string) (Mutator, error) {
	given, err := parseJSON(config)
	if err != nil {
		return nil, err
	}
	mutator := r.empty()
	return mutator, r.settings.read(reflect.ValueOf(mutator).Elem(), given, "")
}

func (r *registered) validate(config string) *InvalidSetting {
	mutator, err := r.configured(config)
	if validator, ok := mutator.(Validator); ok && err == nil {
		err = validator.Validate()
	}
	if err == nil {
		return nil
	}
	if invalid, ok := errors.AsType[*InvalidSetting](err); ok {
		return invalid
	}
	return &InvalidSetting{Message: err.Error()}
}

func (r *registered) mutate(host host, config string) verdict {
	mutator, err := r.configured(config)
	if err == nil {
		err = mutator.Mutate(&Handle{host})
	}
	if err == nil {
		return verdict{Kind: done}
	}
	if _, ok := errors.AsType[*Denial](err); ok {
		return verdict{denied, err.Error()}
	}
	return verdict{failed, err.Error()}
}
