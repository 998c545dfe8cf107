package podloom

import (
	"fmt"
	"reflect"
	"strings"
)

// A field is one setting of a struct, as its tags describe it.
type field struct {
	setting
	name       string
	index      []int
	isRequired bool
}

// fieldsOf counts the fields of an embedded struct as the outer one's, as encoding/json does.
func fieldsOf(of reflect.Type, outer []reflect.Type) (fields []field) {
	for index := range of.NumField() {
		declared := of.Field(index)
		name, options, _ := strings.Cut(declared.Tag.Get("json"), ",")
		switch {
		case name == "-":
		case name == "" && declared.Anonymous && declared.Type.Kind() == reflect.Struct:
			for _, inner := range fieldsOf(declared.Type, outer) {
				inner.index = append([]int{index}, inner.index...)
				fields = append(fields, inner)
			}
		case !declared.IsExported():
		case name == "":
			panic(fmt.Sprintf("the setting %v.%s needs a json tag with its key", of, declared.Name))
		default:
			setting := settingOf(declared.Type, outer)
			if err := setting.applyTags(declared); err != nil {
				panic(fmt.Sprintf("the setting %v.%s has a bad tag: %v", of, declared.Name, err))
			}
			_, hasDefault := setting.schema["default"]
			mayLack := hasDefault || strings.Contains(options, "omit") || declared.Type.Kind() == reflect.Pointer
			fields = append(fields, field{setting, name, []int{index}, !mayLack})
		}
	}
	return fields
}

func (s setting) applyTags(declared reflect.StructField) (err error) {
	for tag, keyword := range map[string]string{"doc": "description", "pattern": "pattern"} {
		if text, ok := declared.Tag.Lookup(tag); ok {
			s.schema[keyword] = text
		}
	}
	if cases, ok := declared.Tag.Lookup("enum"); ok {
		s.schema["enum"] = strings.Split(cases, ",")
	}
	for _, keyword := range []string{"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"} {
		if text, ok := declared.Tag.Lookup(keyword); ok {
			if s.schema[keyword], err = parseJSON(text); err != nil {
				return fmt.Errorf("%s: %w", keyword, err)
			}
		}
	}
	text, ok := declared.Tag.Lookup("default")
	if !ok {
		return nil
	}
	s.schema["default"] = text
	if kind, isOne := s.schema["type"].(string); isOne && kind != "string" {
		if s.schema["default"], err = parseJSON(text); err != nil {
			return fmt.Errorf("default: %w", err)
		}
	}
	return s.read(reflect.New(declared.Type).Elem(), s.schema["default"], "default")
}
