// service does what a server does for each request, on every CPU: it starts a goroutine with
// labels, and decodes, sorts and encodes JSON.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/pprof"
	"sort"
	"time"
)

type item struct {
	Name    string
	Created time.Time
	Tags    map[string]string
	Parts   []item
}

func makeItems(depth int) (items []item) {
	for i := 0; depth > 0 && i < 4; i++ {
		name := fmt.Sprint("item ", i*7%4)
		items = append(items, item{name, time.Now(), map[string]string{"kind": name}, makeItems(depth - 1)})
	}
	return items
}

func handle(request []byte) []byte {
	var items []item
	if err := json.Unmarshal(request, &items); err != nil {
		panic(err)
	}
	sort.Slice(items, func(i, j int) bool { return items[i].Name < items[j].Name })
	reply, _ := json.Marshal(items)
	return reply
}

func serve(tenant int) {
	labels := pprof.Labels("route", "/items", "tenant", fmt.Sprint(tenant))
	message, _ := json.Marshal(makeItems(3))
	for replies := make(chan []byte); ; message = <-replies {
		go pprof.Do(context.Background(), labels, func(context.Context) { replies <- handle(message) })
	}
}

func main() {
	for tenant := 1; tenant < runtime.NumCPU(); tenant++ {
		go serve(tenant)
	}
	serve(0)
}
