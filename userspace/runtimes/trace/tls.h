/** @file Find a thread-local variable of a process, under any of ELF's access models. */
#pragma once
#include "abi/runtimes/trace.h"
#include "userspace/process/elf_exports.h"
#include "userspace/process/target_memory.h"

enum tls_model {
	TLS_NONE,
	TLS_LOCAL_EXEC,	     /* `offset` is from the thread pointer */
	TLS_INITIAL_EXEC,    /* the loader stores that offset at `slot` */
	TLS_DESCRIPTOR,	     /* and here a descriptor */
	TLS_GENERAL_DYNAMIC, /* and here a module and an offset in its block */
	TLS_OWN_MODULE,	     /* and here only a module; `offset` is in its block */
};

/** How one binary reaches the variable. */
struct tls_access {
	enum tls_model model;
	uint64_t slot; /* a link-time address */
	int64_t offset;
};

/** From the binary's relocations. `own` is its definition of `name`, or zeros. */
struct tls_access tls_access_find(const struct elf_exports *exports, const char *name,
				  struct elf_export own);
/** For a definition in the main program. */
struct tls_access tls_access_of_program(const struct elf_layout *elf, struct elf_export own);
/** Read what the loader has stored. @return false if that is not there, or not yet. */
bool tls_access_resolve(const struct tls_access *access, struct target_memory *memory,
			uint64_t bias, bool is_glibc, struct tls_place *out);

/** What differs between machines. */
extern const struct tls_abi {
	uint32_t thread_offset_type, descriptor_type, module_type; /* of relocations */
	int16_t glibc_vector_offset, musl_vector_offset;
	/** If not 0, static blocks lie above the thread pointer, after this gap. Else below it. */
	uint32_t gap;
} tls_abi;
