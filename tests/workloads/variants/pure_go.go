// Allocates from Go's own heap for each line on stdin, and prints how many blocks it holds.
package main

import (
	"bufio"
	"fmt"
	"os"
)

func main() {
	var held [][]byte
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		held = append(held, make([]byte, 1<<16))
		fmt.Println("holding", len(held))
	}
}
