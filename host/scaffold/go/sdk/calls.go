package podloom

import (
	"runtime"
	"strings"
)

// project is the start of the names of the author's own files.
var project string

// findProject takes it from the file that called Register.
func findProject() {
	_, file, _, _ := runtime.Caller(2)
	project = file[:strings.LastIndex(file, "/")+1]
}

// markCaller tells podloom which line calls a method, in case podloom refuses the call.
func (h host) markCaller() {
	if _, file, line, ok := runtime.Caller(2); ok {
		h.at(strings.TrimPrefix(file, project), line)
	}
}

func read[Result any](h host, name string, raw rawImport, args ...any) (result Result) {
	h.call(name, raw, &result, args...)
	return result
}

func found[Value any](optional *Value) (value Value, ok bool) {
	if optional == nil {
		return value, false
	}
	return *optional, true
}
