package podloom

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

type object = map[string]any

// A setting is a type's JSON Schema, and the function that fills a value of the type from JSON.
// podloom holds a policy to the schema, so read checks only what a schema cannot say.
type setting struct {
	schema object
	read   func(target reflect.Value, given any, key string) error
}

func parseJSON(text string) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// scalar describes a type that is read from the text of a string, a number or a boolean.
func scalar(kind any, parse func(target reflect.Value, text string) error) setting {
	return setting{object{"type": kind}, func(target reflect.Value, given any, key string) error {
		if err := parse(target, fmt.Sprint(given)); err != nil {
			return Invalid(key, "%v", err)
		}
		return nil
	}}
}

func readText(target reflect.Value, text string) error {
	return target.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
}

func readDuration(target reflect.Value, text string) error {
	duration, err := time.ParseDuration(text)
	target.SetInt(int64(duration))
	return err
}

func readString(target reflect.Value, text string) error {
	target.SetString(text)
	return nil
}

func readBool(target reflect.Value, text string) error {
	target.SetBool(text == "true")
	return nil
}

func readNumber(target reflect.Value, text string) error {
	// A schema takes 2.0 for an integer.
	text = strings.TrimSuffix(text, ".0")
	if json.Unmarshal([]byte(text), target.Addr().Interface()) != nil {
		return fmt.Errorf("%s does not fit the type %s", text, target.Kind())
	}
	return nil
}

// settingOf panics, and so stops the build, for a type that no setting can have. The types that hold
// this one are in outer.
func settingOf(of reflect.Type, outer []reflect.Type) setting {
	if slices.Contains(outer, of) {
		panic(fmt.Sprintf("a setting cannot be a %v, which holds itself", of))
	}
	outer = append(outer, of)
	switch kind, zero := of.Kind(), reflect.Zero(of); {
	case of == reflect.TypeFor[Quantity]():
		return scalar([]string{"string", "number"}, readText)
	case of == reflect.TypeFor[time.Duration]():
		return scalar("string", readDuration)
	case reflect.PointerTo(of).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return scalar("string", readText)
	case kind == reflect.String:
		return scalar("string", readString)
	case kind == reflect.Bool:
		return scalar("boolean", readBool)
	case zero.CanInt() || zero.CanUint():
		return scalar("integer", readNumber)
	case zero.CanFloat():
		return scalar("number", readNumber)
	case kind == reflect.Pointer:
		return pointerTo(settingOf(of.Elem(), outer))
	case kind == reflect.Slice:
		return sliceOf(settingOf(of.Elem(), outer))
	case kind == reflect.Map && of.Key().Kind() == reflect.String:
		return mapOf(settingOf(of.Elem(), outer))
	case kind == reflect.Struct:
		return structOf(fieldsOf(of, outer))
	}
	panic(fmt.Sprintf("a setting cannot be a %v: use a string, a bool, a number, a Quantity, a Duration, "+
		"a TextUnmarshaler, or a pointer, slice, map or struct of those", of))
}

func pointerTo(inner setting) setting {
	return setting{inner.schema, func(target reflect.Value, given any, key string) error {
		target.Set(reflect.New(target.Type().Elem()))
		return inner.read(target.Elem(), given, key)
	}}
}

func sliceOf(item setting) setting {
	schema := object{"type": "array", "items": item.schema}
	return setting{schema, func(target reflect.Value, given any, key string) error {
		all, _ := given.([]any)
		target.Set(reflect.MakeSlice(target.Type(), len(all), len(all)))
		for index, one := range all {
			if err := item.read(target.Index(index), one, key+"["+strconv.Itoa(index)+"]"); err != nil {
				return err
			}
		}
		return nil
	}}
}

func keyWithin(outer, inner string) string {
	return strings.TrimPrefix(outer+"."+inner, ".")
}

func mapOf(item setting) setting {
	schema := object{"type": "object", "additionalProperties": item.schema}
	return setting{schema, func(target reflect.Value, given any, key string) error {
		all, _ := given.(object)
		target.Set(reflect.MakeMap(target.Type()))
		for name, one := range all {
			value := reflect.New(target.Type().Elem()).Elem()
			if err := item.read(value, one, keyWithin(key, name)); err != nil {
				return err
			}
			target.SetMapIndex(reflect.ValueOf(name).Convert(target.Type().Key()), value)
		}
		return nil
	}}
}

func structOf(fields []field) setting {
	properties, required := object{}, []string{}
	for _, field := range fields {
		properties[field.name] = field.schema
		if field.isRequired {
			required = append(required, field.name)
		}
	}
	schema := object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
	return setting{schema, func(target reflect.Value, given any, key string) error {
		all, _ := given.(object)
		for _, field := range fields {
			value, ok := all[field.name]
			if !ok {
				value, ok = field.schema["default"]
			}
			if !ok {
				continue
			}
			if err := field.read(target.FieldByIndex(field.index), value, keyWithin(key, field.name)); err != nil {
				return err
			}
		}
		return nil
	}}
}
