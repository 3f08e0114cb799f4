// stacks MS REST [MODE...] runs each mode for MS of CPU time. With a REST, such as 1s, it then waits
// for wick to catch up and runs them all again. A mode's goroutines carry its name in the label "mode".
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

var (
	modes = map[string]func(){
		"leaves": leaves, "deep": deep, "system": system, "growth": growth, "yields": yields,
		"clock": clock, "signals": signals, "preempted": preempted, "fault": fault, "forks": forks,
		"labels": labels,
	}
	allowance, deadline time.Duration
	current             string
	done                = make(chan bool)
	sink                int
)

//go:noinline
func cpuTime() time.Duration {
	const processClock = 2
	var used syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, processClock, uintptr(unsafe.Pointer(&used)), 0)
	return time.Duration(used.Nano())
}

//go:noinline
func spin() {
	for i := 0; i < 200000; i++ { // spins
		sink += i // spins
	} // spins
}

//go:noinline
func tiny(n int) int { return n*n*n*n*n + 1 }

//go:noinline
func framed(n int) int { return tiny(n) + 1 }

func leaves() {
	for cpuTime() < deadline {
		for i := 0; i < 50000; i++ {
			sink = framed(sink)
		}
	}
}

func inlined() {
	spin() // calls spin
}

//go:noinline
func descend(depth int) {
	if depth > 1 {
		descend(depth - 1) // recurses
		return
	}
	for cpuTime() < deadline {
		inlined() // calls inlined
	}
}

func deep() {
	descend(500) // descends
}

// The runtime takes tracebacks on the thread's own stack.
func system() {
	var callers [8]uintptr
	for cpuTime() < deadline {
		for i := 0; i < 500; i++ {
			runtime.Callers(0, callers[:])
		}
	}
}

//go:noinline
func grow(depth int) int {
	var locals [16]int
	if depth > 0 {
		locals[depth%16] = grow(depth - 1)
	}
	return locals[sink&15]
}

var grown = make(chan int)

func grower() { grown <- grow(200) }

func growth() {
	for cpuTime() < deadline {
		go grower()
		<-grown
	}
}

func yields() {
	for cpuTime() < deadline {
		for i := 0; i < 1000; i++ {
			runtime.Gosched()
		}
	}
}

func clock() {
	for cpuTime() < deadline {
		for i := 0; i < 5000; i++ {
			time.Now()
		}
	}
}

// With profiling on, the handler takes a traceback, and so lasts.
func signals() {
	runtime.LockOSThread()
	runtime.SetCPUProfileRate(1)
	deadline += 4 * allowance // nearly all of it goes to the kernel
	pid, tid := syscall.Getpid(), syscall.Gettid()
	for cpuTime() < deadline {
		for i := 0; i < 50; i++ {
			_ = syscall.Tgkill(pid, tid, syscall.SIGPROF)
		}
	}
	runtime.SetCPUProfileRate(0)
	runtime.UnlockOSThread()
}

var stopping int32

func stopper() {
	var statistics runtime.MemStats
	for atomic.LoadInt32(&stopping) != 0 {
		runtime.ReadMemStats(&statistics)
	}
}

func preempted() {
	atomic.StoreInt32(&stopping, 1)
	go stopper()
	for cpuTime() < deadline {
		spin()
	}
	atomic.StoreInt32(&stopping, 0)
}

//go:noinline
func load(from *int) int {
	return *from // faults
}

func rescue() {
	for recover(); cpuTime() < deadline; {
		spin()
	}
}

func fault() {
	defer rescue()
	sink = load(nil)
}

func forks() {
	for cpuTime() < deadline {
		_, _ = syscall.ForkExec("/", nil, nil)
	}
}

func spinWith(name string, pairs ...string) {
	pprof.Do(context.Background(), pprof.Labels(append(pairs, "case", name)...), func(context.Context) {
		for end := cpuTime() + allowance/4; cpuTime() < end; {
			spin()
		}
	})
}

func numbered(count int) (pairs []string) {
	for i := 0; i < count; i++ {
		pairs = append(pairs, fmt.Sprint("key", i), fmt.Sprint("value", i))
	}
	return pairs
}

func labels() {
	spinWith("several", numbered(12)...)
	spinWith("many", numbered(40)...)
	spinWith("odd", "long", strings.Repeat("x", 5000), strings.Repeat("k", 500), "v", "bytes", "a\xff", "empty", "")
	spinWith("forged", "pid", "1", "comm", "init", "container", "other", "end_timestamp_ns", "1")
}

func worker() {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("mode", current)))
	deadline = cpuTime() + allowance
	modes[current]() // runs the mode
	done <- true
}

func runModes() {
	for _, current = range os.Args[3:] {
		go worker()
		<-done
	}
}

func main() {
	ms, err := strconv.Atoi(os.Args[1])
	if err != nil {
		panic(err)
	}
	allowance = time.Duration(ms) * time.Millisecond
	rest, _ := time.ParseDuration(os.Args[2])
	runModes()
	if rest > 0 {
		time.Sleep(rest)
		runModes()
	}
}
