package main

// #include "calls.h"
import "C"

func init() {
	modes["cgo"] = intoC
	modes["callbacks"] = callbacks
	modes["crossings"] = crossings
	modes["thread"] = thread
}

func intoC() {
	for cpuTime() < deadline {
		C.c_outer()
	}
}

//export callback
func callback(depth C.int) {
	if depth > 0 {
		C.c_call_back(depth - 1)
	} else if depth == 0 {
		spin()
		C.c_outer()
	}
}

func callbacks() {
	for cpuTime() < deadline {
		C.c_call_back(1)
	}
}

// Nearly all of this time goes to the switches themselves.
func crossings() {
	for cpuTime() < deadline {
		for i := 0; i < 1000; i++ {
			C.c_call_back(-1)
		}
	}
}

func thread() {
	for cpuTime() < deadline {
		C.c_run_thread()
	}
}

//export runMain
func runMain() { main() }
