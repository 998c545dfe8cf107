//go:build !wasm

package podloom

// Under go test, the handle's methods go to a podloom process. Values cross as JSON that has the
// WIT's shapes: a map is a list of pairs, and an enum is the name of its case.

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"podloom/internal/native"
)

type host struct {
	session *native.Session
}

// A rawImport has no use outside WebAssembly.
type rawImport struct{}

func init() {
	native.World, native.Export = world, export
}

func export(session *native.Session, name, config string) any {
	if plugin == nil {
		panic("no init function calls podloom.Register")
	}
	switch name {
	case "describe":
		return encode(reflect.ValueOf(plugin.description))
	case "validate":
		if invalid := plugin.validate(config); invalid != nil {
			return object{"Err": encode(reflect.ValueOf(invalid))}
		}
		return object{"Ok": nil}
	}
	switch verdict := plugin.mutate(host{session}, config); verdict.Kind {
	case denied:
		return object{"Denied": verdict.Message}
	case failed:
		return object{"Failed": verdict.Message}
	}
	return "Done"
}

func (h host) at(file string, line int) {
	h.session.At(file, line)
}

func (h host) call(name string, _ rawImport, result any, args ...any) {
	answer := h.session.Import(name, encode(reflect.ValueOf(args)))
	if result != nil {
		decode(reflect.ValueOf(result).Elem(), answer)
	}
}

func encode(value reflect.Value) any {
	if quantity, ok := value.Interface().(Quantity); ok {
		return quantity.String()
	}
	items := []any{}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		if value.IsNil() {
			return nil
		}
		return encode(value.Elem())
	case reflect.Uint8:
		return value.Interface().(enum).cases()[value.Uint()]
	case reflect.Slice:
		for _, item := range value.Seq2() {
			items = append(items, encode(item))
		}
	case reflect.Map:
		for key, item := range value.Seq2() {
			items = append(items, []any{key.String(), encode(item)})
		}
	case reflect.Struct:
		for _, field := range value.Fields() {
			items = append(items, encode(field))
		}
	default:
		return value.Interface()
	}
	return items
}

func decode(target reflect.Value, given any) {
	switch of := target.Type(); {
	case given == nil:
	case of == reflect.TypeFor[Quantity]():
		target.Set(reflect.ValueOf(MustParseQuantity(given.(string))))
	case of.Kind() == reflect.Pointer:
		target.Set(reflect.New(of.Elem()))
		decode(target.Elem(), given)
	case of.Kind() == reflect.Uint8:
		target.SetUint(uint64(slices.Index(target.Interface().(enum).cases(), given.(string))))
	case of.Kind() == reflect.Slice:
		for index, item := range given.([]any) {
			target.Set(reflect.Append(target, reflect.Zero(of.Elem())))
			decode(target.Index(index), item)
		}
	case of.Kind() == reflect.Map:
		target.Set(reflect.MakeMap(of))
		for _, pair := range given.([]any) {
			item := reflect.New(of.Elem()).Elem()
			decode(item, pair.([]any)[1])
			target.SetMapIndex(reflect.ValueOf(pair.([]any)[0]), item)
		}
	case of.Kind() == reflect.Struct:
		for key, item := range given.(object) {
			key = strings.ReplaceAll(key, "_", "")
			decode(target.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) }), item)
		}
	case target.CanInt() || target.CanUint():
		if err := readNumber(target, given.(json.Number).String()); err != nil {
			panic(err)
		}
	default:
		target.Set(reflect.ValueOf(given))
	}
}
