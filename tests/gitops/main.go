// Prints what Flux and Argo CD make of the object on stdin. The argument is Argo CD's health check, in Lua.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}

func main() {
	text, err := io.ReadAll(os.Stdin)
	check(err)
	var object unstructured.Unstructured
	check(object.UnmarshalJSON(text))
	flux, err := status.Compute(&object)
	check(err)

	// Argo CD uses this interpreter, and gives a check no string library unless it is told to.
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object.Object))
	check(state.DoString(os.Args[1]))
	health := state.Get(-1)
	check(json.NewEncoder(os.Stdout).Encode(map[string]string{
		"flux":    flux.Status.String(),
		"argo":    state.GetField(health, "status").String(),
		"message": state.GetField(health, "message").String(),
	}))
}
