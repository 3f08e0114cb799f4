#include <elf.h>

#include "userspace/runtimes/trace/tls.h"

const struct tls_abi tls_abi = { R_X86_64_TPOFF64, R_X86_64_TLSDESC, R_X86_64_DTPMOD64,
				 .glibc_vector_offset = 8, .musl_vector_offset = 8 };
