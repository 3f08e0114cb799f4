#include "userspace/runtimes/python/python.h"

/* B, as a conditional branch does not reach another section. */
bool python_is_far_jump(const uint8_t *bytes, uint64_t vaddr, int64_t *distance)
{
	uint32_t instruction;
	memcpy(&instruction, bytes, sizeof(instruction));
	*distance = (int32_t)(instruction << 6) / 16;
	return vaddr % 4 == 0 && instruction >> 26 == 5;
}
