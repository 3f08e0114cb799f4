#include "userspace/runtimes/go/go.h"

const char go_tls_user[] = "runtime.morestack";

void go_read_tls(struct reader code, uint64_t vaddr, struct go_tls *tls)
{
	uint32_t op = reader_le(&code, 3);
	if (op == 0x8b4864) { /* mov %fs:OFFSET, REG */
		reader_take(&code, 2);
	} else if (op != 0xc1c748 && op != 0x0d8b48) { /* mov $OFFSET, %rcx; mov SLOT(%rip), %rcx */
		return;
	}
	int32_t operand = (int32_t)reader_le32(&code);
	if (code.failed)
		return;
	if (op == 0x0d8b48)
		tls->slot = vaddr + code.pos + operand;
	else
		tls->offset = operand;
}

uint32_t go_field_offset(struct reader code)
{
	uint8_t prefix = reader_u8(&code), op = reader_u8(&code), operands = reader_u8(&code);
	bool is_move = (prefix & 0xf8) == 0x48 && (op == 0x89 || op == 0x8b);
	bool has_long_offset = operands >> 6 == 2 && (operands & 7) != 4;
	return is_move && has_long_offset ? reader_le32(&code) : 0;
}
