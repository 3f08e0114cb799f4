#include "userspace/runtimes/python/python.h"

/* Jcc rel32. JMP is left out: its one byte is too common, and it also makes tail calls. */
bool python_is_far_jump(const uint8_t *bytes, uint64_t vaddr, int64_t *distance)
{
	int32_t operand;
	memcpy(&operand, bytes + 2, sizeof(operand));
	*distance = 6 + (int64_t)operand;
	return bytes[0] == 0x0f && bytes[1] >> 4 == 8;
}
