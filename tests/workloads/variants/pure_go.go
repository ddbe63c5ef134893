// Allocates from Go's own heap for each line on stdin, and prints how many blocks it holds.
// A line that is not empty names a program to execute, as a launcher would.
package main

import (
	"bufio"
	"fmt"
	"os"
	"syscall"
)

func main() {
	var held [][]byte
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if program := lines.Text(); program != "" {
			panic(syscall.Exec(program, []string{program}, os.Environ()))
		}
		block := make([]byte, 1<<16)
		for i := range block {
			block[i] = 1
		}
		held = append(held, block)
		fmt.Println("holding", len(held))
	}
}
