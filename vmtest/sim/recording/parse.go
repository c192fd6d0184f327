package recording

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/docker/go-units"
)

// limits bound the time and memory that a file can take.
type limits struct {
	// total is the size once unpacked, and value that of one event or other member.
	total, value int64
	// kept counts calls, GPU operations and step marks.
	kept int
}

var defaultLimits = limits{total: 4 * units.GiB, value: 64 * units.MiB, kept: 4_000_000}

const shorter = "profile fewer steps"

var errNoEvents = errors.New(`it has no "traceEvents" array; write one with torch.profiler's export_chrome_trace`)

// boundedReader fails past the total, or when the decoder reads too far for one value.
type boundedReader struct {
	io.Reader
	limits
	read, valueStart int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.read > b.total {
		return 0, fmt.Errorf("it unpacks to more than the limit of %s; %s", units.BytesSize(float64(b.total)), shorter)
	}
	if b.read-b.valueStart > b.value {
		return 0, fmt.Errorf("one of its values is over the limit of %s", units.BytesSize(float64(b.value)))
	}
	n, err := b.Reader.Read(p)
	b.read += int64(n)
	return n, err
}

type parser struct {
	*json.Decoder
	source *boundedReader
	trace  trace
}

// parse streams the events, so memory follows those that are kept.
func parse(file io.Reader, l limits) (*trace, error) {
	text := bufio.NewReader(file)
	if startsWith(text, "\x1f\x8b") {
		unpacked, err := gzip.NewReader(text)
		if err != nil {
			return nil, explain(err)
		}
		text = bufio.NewReader(unpacked)
	}
	if mark := "\ufeff"; startsWith(text, mark) {
		if _, err := text.Discard(len(mark)); err != nil {
			return nil, explain(err)
		}
	}
	p := parser{source: &boundedReader{Reader: text, limits: l}}
	p.Decoder = json.NewDecoder(p.source)
	if err := p.document(); err != nil {
		return nil, explain(err)
	}
	return &p.trace, nil
}

// startsWith holds too for a file that ends within the prefix, which is then found to be cut short.
func startsWith(r *bufio.Reader, prefix string) bool {
	head, _ := r.Peek(len(prefix)) // The next read fails in the same way.
	return len(head) > 0 && string(head) == prefix[:len(head)]
}

func explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short: the end of its JSON is missing")
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON in UTF-8, plain or gzipped: %w", err)
	}
	return err
}

func (p *parser) document() error {
	first, err := p.Token()
	switch {
	case err != nil && p.source.read == 0 && errors.Is(err, io.EOF):
		return errors.New("it is empty")
	case err != nil:
		return err
	case first == json.Delim('['):
		err = p.events()
	case first == json.Delim('{'):
		err = p.members()
	default:
		return errNoEvents
	}
	if err != nil {
		return err
	}
	// Only reading to the end checks gzip's sum.
	if _, err = p.Token(); err == nil {
		return errors.New("more JSON follows the first value; a trace is one object or array")
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (p *parser) members() error {
	missing := errNoEvents
	for p.More() {
		key, err := p.Token()
		if err != nil {
			return err
		}
		if key == "traceEvents" {
			missing, err = nil, p.eventsMember()
		} else {
			err = p.value(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	if _, err := p.Token(); err != nil {
		return err
	}
	return missing
}

func (p *parser) eventsMember() error {
	first, err := p.Token()
	if err != nil {
		return err
	}
	if first != json.Delim('[') {
		return errNoEvents
	}
	return p.events()
}

func (p *parser) events() error {
	for n := 1; p.More(); n++ {
		var e event
		// Events of other kinds put what they like in these fields.
		err := p.value(&e)
		if _, isBroken := errors.AsType[*json.SyntaxError](err); isBroken {
			return fmt.Errorf("event %d is not valid JSON: %s; PyTorch can write such events under with_stack=True, so profile without it", n, err.Error())
		}
		if _, isMistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !isMistyped {
			return err
		}
		if err := p.trace.add(&e); err != nil {
			return fmt.Errorf("event %d, %.60q: %w", n, e.Name, err)
		}
		if p.trace.size() > p.source.kept {
			return fmt.Errorf("it has more than the limit of %d calls and GPU operations; %s", p.source.kept, shorter)
		}
	}
	_, err := p.Token()
	return err
}

func (p *parser) value(into any) error {
	p.source.valueStart = p.InputOffset()
	return p.Decode(into)
}
