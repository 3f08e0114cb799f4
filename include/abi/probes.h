/** @file What the two halves of `--probe` share. */
#pragma once

enum {
	/** Each has a program of its own: before 5.15 nothing else tells BPF which one was hit. */
	MAX_PROBES = 16
};
