package config

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/stoker/stoker/common/spelling"
)

// assign stores a decoded TOML value in the setting or section called key. Single values all go by way of their text,
// so a file and an override, and 5 and "5", mean the same.
func assign(target reflect.Value, key string, value any) error {
	switch {
	case isSection(target.Type()):
		return assignSection(target, key, value)
	case target.Kind() == reflect.Map:
		return assignMap(target, key, value)
	case target.Kind() == reflect.Slice:
		return assignList(target, key, value)
	}
	switch value.(type) {
	case map[string]any, []any:
		return fmt.Errorf("%s takes one value, not a list or a table", key)
	}
	if err := assignText(target, fmt.Sprint(value)); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func assignSection(section reflect.Value, key string, value any) error {
	table, ok := value.(map[string]any)
	if !ok {
		return fmt.Errorf("%s is a section: name one of its settings, such as %s", key, settingKeys(section.Type(), key)[0])
	}
	fields := map[string]reflect.Value{}
	for field, target := range section.Fields() {
		fields[field.Tag.Get("toml")] = target
	}
	spelled := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		plain := strings.ToLower(name)
		target, known := fields[plain]
		if !known {
			return unknownSetting(joinKey(key, name), table[name])
		}
		if first, twice := spelled[plain]; twice {
			return fmt.Errorf("%s and %s are the same setting: keep one", joinKey(key, first), joinKey(key, name))
		}
		spelled[plain] = name
		if err := assign(target, joinKey(key, plain), table[name]); err != nil {
			return err
		}
	}
	return nil
}

func assignMap(target reflect.Value, key string, value any) error {
	table, ok := value.(map[string]any)
	if !ok {
		return fmt.Errorf("%s is a table: write %s.NAME = VALUE", key, key)
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		element := reflect.New(target.Type().Elem()).Elem()
		if err := assign(element, joinKey(key, name), table[name]); err != nil {
			return err
		}
		if target.IsNil() {
			target.Set(reflect.MakeMap(target.Type()))
		}
		target.SetMapIndex(reflect.ValueOf(name), element)
	}
	return nil
}

func assignList(target reflect.Value, key string, value any) error {
	list, _ := value.([]any)
	switch value := value.(type) {
	case []any:
	case string:
		for item := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
			list = append(list, item)
		}
	default:
		return fmt.Errorf(`%s is a list: write ["a", "b"]`, key)
	}
	target.SetZero()
	for _, item := range list {
		element := reflect.New(target.Type().Elem()).Elem()
		if err := assign(element, key, item); err != nil {
			return err
		}
		target.Set(reflect.Append(target, element))
	}
	return nil
}

func assignText(target reflect.Value, text string) error {
	if parser, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return parser.UnmarshalText([]byte(text))
	}
	switch target.Kind() {
	case reflect.String:
		target.SetString(text)
	case reflect.Bool:
		on, ok := map[string]bool{"true": true, "on": true, "yes": true, "false": false, "off": false, "no": false}[word([]byte(text))]
		if !ok {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		target.SetBool(on)
	default:
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		target.SetInt(number)
	}
	return nil
}

func unknownSetting(key string, value any) error {
	if table, ok := value.(map[string]any); ok && len(table) > 0 {
		key = joinKey(key, slices.Min(slices.Collect(maps.Keys(table))))
	}
	keys, plain := settingKeys(reflect.TypeFor[Settings](), ""), strings.ToLower(key)
	nearest, edits := spelling.Nearest(plain, keys)
	if edits > 2 {
		// More likely the right name in the wrong section.
		name := plain[strings.LastIndex(plain, ".")+1:]
		if i := slices.IndexFunc(keys, func(k string) bool { return strings.HasSuffix("."+k, "."+name) }); i >= 0 {
			nearest = keys[i]
		}
	}
	return fmt.Errorf("unknown setting %q: did you mean %s?", key, nearest)
}

func settingKeys(section reflect.Type, prefix string) (keys []string) {
	for field := range section.Fields() {
		key := joinKey(prefix, field.Tag.Get("toml"))
		if isSection(field.Type) {
			keys = append(keys, settingKeys(field.Type, key)...)
		} else {
			keys = append(keys, key)
		}
	}
	return keys
}

func joinKey(prefix, name string) string { return strings.TrimPrefix(prefix+"."+name, ".") }
