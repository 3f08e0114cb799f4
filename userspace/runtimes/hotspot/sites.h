/** @file What a JVM's debug information says of places in its generated code. */
#pragma once
#include "userspace/runtimes/hotspot/blobs.h"
#include "userspace/runtimes/hotspot/methods.h"

/** How much there is to show that a call returns to an address. */
enum jvm_evidence {
	RETURN_IMPOSSIBLE,
	RETURN_FOLLOWS_CALL, /* enough for a call to a stub or to the VM, which leaves no record */
	RETURN_UNKNOWN,	     /* the JVM is gone */
	RETURN_RECORDED,
};

struct jvm_site {
	struct jvm_blob *blob;
	uint64_t key;	       /* of its frame */
	int64_t doubted_ns;    /* the latest of its methods' */
	struct jvm_site *next; /* among the blob's leaves */
	uint32_t from, to;     /* for a leaf: the offsets in the code that it stands for */
	uint8_t evidence;
	uint8_t call_count; /* 0 outside methods, and if they cannot be named */
	struct jvm_call calls[];
};

/** For a return address; NULL if there is no code. */
const struct jvm_site *jvm_site_returned_to(struct jvm *jvm, uint64_t pc);
/** For an interrupted instruction of a method; or NULL. */
const struct jvm_site *jvm_site_interrupted(struct jvm *jvm, struct jvm_blob *blob, uint64_t pc);
