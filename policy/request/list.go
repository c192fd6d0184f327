package request

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"stoker/policy"
)

// Names is a list of GPUs or of nodes.
type Names []string

func (n Names) String() string { return strings.Join(n, ",") }

// Set reads names with commas or spaces between them.
func (n *Names) Set(text string) error {
	*n = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return nil
}

// Type names the value in a command's help.
func (*Names) Type() string { return "list" }

// UnmarshalJSON reads an array of strings and numbers, or one string as Set does.
func (n *Names) UnmarshalJSON(data []byte) error { return setFromJSON(data, n.Set) }

// CPUList is a sorted set of CPU numbers.
type CPUList []int

func (l CPUList) String() string {
	var ranges []string
	for i := 0; i < len(l); i++ {
		first := i
		for i+1 < len(l) && l[i+1] == l[i]+1 {
			i++
		}
		if i == first {
			ranges = append(ranges, strconv.Itoa(l[i]))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", l[first], l[i]))
		}
	}
	return strings.Join(ranges, ",")
}

// Set reads a list in the kernel's notation, such as 0-3,8.
func (l *CPUList) Set(text string) error {
	var ranges Names
	_ = ranges.Set(text) // any text is a list of names
	var member [policy.MaxCPUs]bool
	for _, span := range ranges {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || first > last || last >= policy.MaxCPUs {
			return fmt.Errorf("%q is not a CPU or a range of CPUs below %d; write the list like 0-3,8", span, policy.MaxCPUs)
		}
		for cpu := first; cpu <= last; cpu++ {
			member[cpu] = true
		}
	}
	*l = nil
	for cpu, is := range member {
		if is {
			*l = append(*l, cpu)
		}
	}
	return nil
}

// Type names the value in a command's help.
func (*CPUList) Type() string { return "list" }

// UnmarshalJSON reads an array of CPUs and ranges, or one string as Set does.
func (l *CPUList) UnmarshalJSON(data []byte) error { return setFromJSON(data, l.Set) }

// Within reports whether every CPU of l is in other.
func (l CPUList) Within(other CPUList) bool {
	return !slices.ContainsFunc(l, func(cpu int) bool { return !slices.Contains(other, cpu) })
}

func setFromJSON(data []byte, set func(string) error) error {
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil {
		items = []json.RawMessage{data}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = unquote(item)
	}
	return set(strings.Join(texts, ","))
}

// unquote returns the text of a JSON string, and any other value as it was written.
func unquote(data []byte) string {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return string(data)
	}
	return text
}
