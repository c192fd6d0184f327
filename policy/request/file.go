package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

// MaxFileSize is the longest file that is parsed.
const MaxFileSize = 1 << 20

// ParseRequirements reads a JSON object or a TOML document.
func ParseRequirements(data []byte) (TaskRequirements, error) {
	var r TaskRequirements
	if err := decode(data, &r); err != nil {
		return TaskRequirements{}, err
	}
	return r, r.Validate()
}

// decode takes TOML by way of JSON, so that each type has one set of spellings.
func decode(data []byte, into any) error {
	if len(data) > MaxFileSize {
		return errors.New("the file is larger than 1 MiB; check that it is the right one")
	}
	if !utf8.Valid(data) {
		return errors.New("the file is not UTF-8 text; save it as UTF-8")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		var err error
		if data, err = tomlToJSON(data); err != nil {
			return err
		}
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(data, new(json.RawMessage)); errors.As(err, &syntax) {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON or TOML %s; it takes a value of type %v", mistyped.Field, mistyped.Value, mistyped.Type.Kind())
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func tomlToJSON(data []byte) ([]byte, error) {
	var document map[string]any
	err := toml.Unmarshal(data, &document)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(document)
}
