#include "userspace/runtimes/go/go.h"

enum {
	SCRATCH_REGISTER = 27
};

const char go_tls_user[] = "runtime.load_g";

/* movz or movk into the scratch register. @return whether `op` is one. */
static bool add_half_word(uint32_t op, int64_t *value)
{
	if ((op & 0xdfc0001f) != (0xd2800000 | SCRATCH_REGISTER))
		return false;
	*value |= (int64_t)(op >> 5 & 0xffff) << (op >> 21 & 1) * 16;
	return true;
}

void go_read_tls(struct reader code, uint64_t vaddr, struct go_tls *tls)
{
	while (!code.failed && reader_le32(&code) != 0xd53bd040) /* mrs x0, tpidr_el0 */
		continue;
	uint64_t page = (vaddr + code.pos) & ~0xfffULL;
	uint32_t first = reader_le32(&code), second = reader_le32(&code);
	int64_t offset = 0;
	if (add_half_word(first, &offset)) {
		add_half_word(second, &offset);
		tls->offset = offset;
	} else if ((first & 0x9f000000) == 0x90000000 && (second & 0xffc00000) == 0xf9400000) {
		/* adrp, ldr */
		int64_t pages = (int64_t)((int32_t)(first << 8) >> 13) * 4 + (first >> 29 & 3);
		tls->slot = page + pages * 4096 + (second >> 10 & 0xfff) * 8ULL;
	}
}

uint32_t go_field_offset(struct reader code)
{
	bool is_aligned = code.pos % 4 == 0;
	uint32_t op = reader_le32(&code), base = op >> 5 & 31;
	bool is_move = is_aligned && (op & 0xff800000) == 0xf9000000; /* ldr or str */
	return is_move && base != REG_SP && base != SCRATCH_REGISTER ? (op >> 10 & 0xfff) * 8 : 0;
}
