package loader

import (
	"bytes"
	"encoding/hex"
	"testing"
)

func TestProbeSite(t *testing.T) {
	const entry, compare = 3, "813d367c870100ba1c32"
	for name, test := range map[string]struct {
		code string
		want uint64
	}{
		"a compare and a short branch": {compare + "740c", entry + compareLength},
		"a compare and a long branch":  {compare + "0f85f0000000", entry + compareLength},
		"a push moves the stack":       {compare + "5574", entry},
		"another two-byte opcode":      {compare + "0f1f00", entry},
		"a compiler's prologue":        {"554889e54883ec10897dfc740c", entry},
		"the file ends":                {compare + "74", entry},
	} {
		lib, err := hex.DecodeString("cccccc" + test.code)
		if err != nil {
			t.Fatal(err)
		}
		if got := probeSite(bytes.NewReader(lib), entry); got != test.want {
			t.Errorf("%s: got offset %d, want %d", name, got, test.want)
		}
	}
}
