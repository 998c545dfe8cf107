package podloom

// The component's calls to podloom, and podloom's calls to it.

import (
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
)

// A host is the index of podloom's pod or node.
type host uint32

// A rawImport calls a core function with these parameters, and returns its result if it has one.
type rawImport func(flat []uint64) uint64

// More parameters are passed in memory.
const maxFlatParams = 16

// crossing guards the memory that values cross in, for a plugin that starts goroutines.
var crossing sync.Mutex

func (h host) call(_ string, raw rawImport, result any, args ...any) {
	crossing.Lock()
	defer crossing.Unlock()
	defer freeAll()
	flat := append(make([]uint64, 0, maxFlatParams+1), uint64(h))
	for _, arg := range args {
		flat = flatten(flat, reflect.ValueOf(arg))
	}
	if len(flat) > maxFlatParams {
		flat = []uint64{uint64(storeAll(append([]any{h}, args...)...))}
	}
	if result == nil {
		raw(flat)
		return
	}
	target := reflect.ValueOf(result).Elem()
	if target.Kind() == reflect.Bool || target.CanInt() || target.CanUint() {
		setScalar(target, raw(flat))
		return
	}
	address := allocate(layout(target.Type()))
	raw(append(flat, uint64(address)))
	load(address, target)
}

func (host) at(file string, line int) {
	crossing.Lock()
	defer crossing.Unlock()
	importAt(file, uint32(line))
}

//go:wasmexport cabi_realloc
func reallocate(old, oldSize, align, size uint32) uint32 {
	address := allocate(size, align)
	copy(memory(address, size), memory(old, oldSize))
	return address
}

// showPanic prints the stack without the frames of the SDK and of the runtime, and traps.
func showPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	report := fmt.Sprintf("panic: %v\n", cause)
	counters := make([]uintptr, 48)
	frames := runtime.CallersFrames(counters[:runtime.Callers(0, counters)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if name := frame.Function; strings.Contains(frame.File, "/") && !isPlumbing(name) {
			report += fmt.Sprintf("    at %s\n", place(name, frame.File, frame.Line))
		}
	}
	os.Stderr.WriteString(strings.ToValidUTF8(report, "?"))
	os.Exit(2)
}

func isPlumbing(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "podloom.")
}

func place(function, file string, line int) string {
	return fmt.Sprintf("%s (%s:%d)", function, strings.TrimPrefix(file, project), line)
}

func exportDescribe() uint32 {
	return storeAll(plugin.description)
}

func exportValidate(config, length uint32) uint32 {
	defer showPanic()
	// An error's case of a result is laid out as an option's value is.
	invalid := plugin.validate(string(memory(config, length)))
	crossing.Lock()
	return storeAll(invalid)
}

func exportMutate(handle, config, length uint32) uint32 {
	defer showPanic()
	verdict := plugin.mutate(host(handle), string(memory(config, length)))
	// A goroutine that outlives the call must not reuse the result's memory.
	crossing.Lock()
	importDrop(handle)
	return storeAll(verdict)
}

// prepare runs once, after the init functions and before podloom saves the memory.
//
//go:wasmexport podloom_prepare
func prepare() {
	defer showPanic()
	if plugin == nil {
		panic("no init function calls podloom.Register")
	}
	// Fills the library's caches and grows the stack, which every call would otherwise do.
	plugin.configured(`{"":[0]}`)
	runtime.Caller(0)
	growStack(0)
}

//go:noinline
func growStack(index int) byte {
	var frame [16 << 10]byte
	return frame[index]
}

// nameFunction gives podloom's build the address of the name that an error shows for a core
// function, or zero if that is not the author's. The number is its place in the function table.
//
//go:wasmexport podloom_name_function
func nameFunction(number uint32) uint32 {
	freeAll()
	counter := uintptr(number) << 16
	function := runtime.FuncForPC(counter)
	if function == nil || function.Entry() != counter {
		return 0
	}
	file, line := function.FileLine(counter)
	if !strings.HasPrefix(file, project) {
		return 0
	}
	return storeAll(place(function.Name(), file, line))
}
