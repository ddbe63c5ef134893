// Allocates, maps and touches memory in C, by each way that leads there from Go.
// Each line of input makes one round, and is answered with an empty ledger.
package main

// #cgo CFLAGS: -D_GNU_SOURCE -I..
// #include "calls.h"
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"strings"
)

var text = strings.Repeat("x", C.BLOCK_BYTES)

//go:noinline
func copyText() { C.CString(text) }

func inlined() { C.keep() } // the inlined line

//go:noinline
func direct() { inlined() } // the direct line

// Moves the goroutine's stack, while C frames still hold pointers to the old one.
//
//go:noinline
func growStack(levels int) byte {
	var room [4096]byte
	if levels > 0 {
		room[levels] = growStack(levels - 1)
	}
	return room[levels/2]
}

//export calledBack
func calledBack() {
	growStack(16)
	C.keep()
}

//go:noinline
func throughC() { C.call_back() }

//go:noinline
func fromCThread() { C.call_back_in_thread() }

func round(done chan<- bool) {
	copyText()
	direct()
	throughC()
	fromCThread()
	done <- true
}

func main() {
	done := make(chan bool)
	lines := bufio.NewScanner(os.Stdin)
	ledger := fmt.Sprintf(`{"pid": %d, "accounts": {}}`, os.Getpid())
	for fmt.Println(ledger); lines.Scan(); fmt.Println(ledger) {
		go round(done)
		<-done
	}
}
