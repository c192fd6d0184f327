package loader

import (
	"io"
	"runtime"
)

// compareLength is that of x86's "cmpl $imm32, disp32(%rip)".
const compareLength = 10

// probeSite returns where to probe the function at a file offset.
//
// libcuda's entry points compare a global with a constant and then branch. The kernel has to
// single-step the compare, which takes a second trap, but it emulates the branch. The stack there
// is still as the call left it, so a return probe works as well.
func probeSite(lib io.ReaderAt, entry uint64) uint64 {
	var code [compareLength + 2]byte
	if runtime.GOARCH != "amd64" || readAt(lib, entry, &code) != nil {
		return entry
	}
	isCompare, next := code[0] == 0x81 && code[1] == 0x3d, code[compareLength:]
	isBranch := next[0]&0xf0 == 0x70 || next[0] == 0x0f && next[1]&0xf0 == 0x80
	if isCompare && isBranch {
		return entry + compareLength
	}
	return entry
}
