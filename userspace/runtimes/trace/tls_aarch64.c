#include <elf.h>

#include "userspace/runtimes/trace/tls.h"

const struct tls_abi tls_abi = { R_AARCH64_TLS_TPREL,	   R_AARCH64_TLSDESC,
				 R_AARCH64_TLS_DTPMOD,	   .glibc_vector_offset = 0,
				 .musl_vector_offset = -8, .gap = 16 };
