/** @file Exports HotSpot's tables, with nothing in them that wick knows. */
#include <stdint.h>

#include "tests/workloads/workload.h"

static const char *const rows[] = { "CodeCache", "_renamed", NULL, NULL };

const void *gHotSpotVMStructs = rows, *gHotSpotVMTypes = rows;
uint64_t gHotSpotVMStructEntryArrayStride = 16, gHotSpotVMTypeEntryArrayStride = 16;
uint64_t gHotSpotVMStructEntryTypeNameOffset, gHotSpotVMTypeEntryTypeNameOffset;
uint64_t gHotSpotVMStructEntryFieldNameOffset = 8;

int main(int argc, char **argv)
{
	FOR_CPU_MS(atol(argv[1]))
		;
	return 0;
}
