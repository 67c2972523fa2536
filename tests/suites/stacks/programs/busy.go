// Goroutines that encode, sort and allocate, so that the scheduler and the garbage collector work too.
package main

import (
	"encoding/json"
	"fmt"
	"sort"
	"time"
)

func work(done chan<- int) {
	total := 0
	for round := 0; round < 100; round++ {
		rows := map[string]time.Time{}
		for number := 0; number < 2000; number++ {
			rows[fmt.Sprint(number*7919)] = time.Now()
		}
		text, _ := json.Marshal(rows)
		sort.Slice(text[:20000], func(a, b int) bool { return text[a] < text[b] })
		total += len(text)
	}
	done <- total
}

func main() {
	done := make(chan int)
	for worker := 0; worker < 4; worker++ {
		go work(done)
	}
	fmt.Println(<-done + <-done + <-done + <-done)
}
