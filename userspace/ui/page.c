#include "userspace/ui/page.h"

#include "userspace/ui/graph.h"

#define PART(name) ".incbin \"userspace/ui/page/" name "\"\n"
#define TEXT(text) ".ascii \"" text "\"\n"

/* clang-format off */
__asm__(".pushsection .rodata.page, \"a\"\n"
	".globl page_start, page_end\n"
	"page_start:\n"
	PART("head.html")
	TEXT("<style>") PART("page.css") TEXT("</style>")
	PART("body.html")
	TEXT("<script>'use strict';")
	PART("util.js")
	PART("graph.js")
	PART("flame.js")
	PART("functions.js")
	PART("quality.js")
	PART("timeline.js")
	PART("store.js")
	PART("main.js")
	TEXT("</script>")
	"page_end:\n"
	".popsection\n");
/* clang-format on */

int page_print(const struct call_tree *tree, const struct print_options *options, FILE *out,
	       struct wick_error *err)
{
	fwrite(page_start, 1, (uintptr_t)page_end - (uintptr_t)page_start, out);
	fputs("\n<script id=\"embedded\" type=\"application/json\">", out);
	int rc = graph_print(tree, NULL, out);
	fputs("</script>\n", out);
	return profile_error(err, rc);
}
