/* costly MS: spins in a function whose CFI takes milliseconds to run, with thousands of rows. */
#include "tests/workloads/workload.h"

static FRAME void burn(void)
{
	/* The escape is DW_CFA_GNU_args_size, which says nothing and starts a row. */
	__asm__ volatile(".rept 400000\n.cfi_escape 0x2e, 0\n.endr\n"
			 ".rept 20000\nnop\n.cfi_escape 0x2e, 0\n.endr");
}

int main(int argc, char **argv)
{
	FOR_CPU_MS(aside_parse_ms(argc, argv))
		for (int i = 0; i < 100; i++)
			burn();
	return 0;
}
