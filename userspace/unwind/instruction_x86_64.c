#include "userspace/unwind/instruction_x86_64.h"

/*
 * What follows each opcode: m ModRM; b, w, z an immediate of 1, 2, or 2 or 4 bytes; B, Z ModRM and
 * that; q up to 8 bytes; a an address; t ModRM, and an immediate for TEST; p prefix; x invalid.
 */
static const char plain_forms[] = "mmmmbzxxmmmmbzxx"
				  "mmmmbzxxmmmmbzxx"
				  "mmmmbzpxmmmmbzpx"
				  "mmmmbzpxmmmmbzpx"
				  "pppppppppppppppp"
				  "................"
				  "xxxmppppzZbB...."
				  "bbbbbbbbbbbbbbbb"
				  "BZxBmmmmmmmmmmmm"
				  "..........x....."
				  "aaaa....bz......"
				  "bbbbbbbbqqqqqqqq"
				  "BBw.xxBZx.xxxbxx"
				  "mmmmxxx.mmmmmmmm"
				  "bbbbbbbbzzxb...."
				  "pxppx.tt......mm";
static const char escaped_forms[] = "mmmmx.xxxxxxxmxx"
				    "mmmmmmmmmmmmmmmm"
				    "xxxxxxxxmmmmmmmm"
				    "x.xxxxxxxxxxxxxx"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm"
				    "BBBBmmm.mmmmmmmm"
				    "zzzzzzzzzzzzzzzz"
				    "mmmmmmmmmmmmmmmm"
				    "xx.mBmxxxxxmBmmm"
				    "mmmmmmmmmxBmmmmm"
				    "mmBmBBBm........"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmx";

enum {
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8
};

static int64_t read_signed(struct reader *r, size_t size)
{
	unsigned unused_bits = 64 - 8 * size;
	return size ? (int64_t)(reader_le(r, size) << unused_bits) >> unused_bits : 0;
}

static void read_modrm(struct reader *r, uint8_t rex, struct instruction *out)
{
	uint8_t modrm = reader_u8(r), mode = modrm >> 6, base = modrm & 7;
	out->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
	out->is_memory = mode != 3;
	bool has_sib = out->is_memory && base == X86_RSP;
	if (has_sib) {
		uint8_t sib = reader_u8(r);
		base = sib & 7;
		out->has_index = (sib >> 3 & 7) != X86_RSP || rex & REX_X;
	}
	bool has_no_base = mode == 0 && base == X86_RBP;
	out->rm = !has_no_base ? base | (rex & REX_B ? 8 : 0) : has_sib ? X86_NO_REGISTER : X86_RIP;
	out->displacement = read_signed(r, mode == 2 || has_no_base ? 4 : mode == 1);
}

/* VEX and EVEX prefixes name an opcode map. */
static char read_vector_form(struct reader *r, uint8_t prefix)
{
	unsigned map = prefix == 0xc5 ? 1 : reader_u8(r) & 7;
	reader_take(r, prefix == 0x62 ? 2 : 1);
	char form = escaped_forms[reader_u8(r)];
	return (char)(map == 3 ? 'B' : map == 1 && (form == 'B' || form == '.') ? form : 'm');
}

static char read_opcode(struct reader *r, uint8_t first, struct instruction *out)
{
	out->opcode = X86_VECTOR;
	if (first == 0xc4 || first == 0xc5 || first == 0x62)
		return read_vector_form(r, first);
	if (first != 0x0f)
		return plain_forms[out->opcode = first];
	uint8_t second = reader_u8(r);
	if (second == 0x38 || second == 0x3a) {
		reader_u8(r);
		return second == 0x3a ? 'B' : 'm';
	}
	out->opcode = X86_ESCAPE | second;
	return escaped_forms[second];
}

bool instruction_decode(struct reader code, struct instruction *out)
{
	uint8_t first, rex = 0;
	bool is_16_bit = false;
	while (plain_forms[first = reader_u8(&code)] == 'p') {
		rex = first >> 4 == 4 ? first : 0;
		is_16_bit |= first == 0x66;
	}
	*out = (struct instruction){ .rm = X86_NO_REGISTER };
	char form = read_opcode(&code, first, out);
	out->reg = (out->opcode & 7) | (rex & REX_B ? 8 : 0);
	if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
		read_modrm(&code, rex, out);
	if (form == 't' && (out->reg & 7) < 2)
		form = out->opcode == 0xf6 ? 'b' : 'z';

	size_t size = 0;
	if (form == 'b' || form == 'B')
		size = 1;
	else if (form == 'a' || (form == 'q' && rex & REX_W))
		size = 8;
	else if (form == 'w' || form == 'z' || form == 'Z' || form == 'q')
		size = form == 'w' || (is_16_bit && !(rex & REX_W)) ? 2 : 4;
	out->immediate = read_signed(&code, size);
	out->length = code.pos;
	return form != 'x' && !code.failed;
}
