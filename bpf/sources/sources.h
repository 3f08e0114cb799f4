/**
 * @file Every further source. The names of its programs and maps begin with its own and "_", and
 * only its own instance of the skeleton has them.
 */
#pragma once
#include "bpf/sources/alloc.h"
#include "bpf/sources/probe.h"
#include "bpf/sources/wait_look.h"
