#include "userspace/capture/sources/allocators.h"

#include "base/text.h"

static const struct {
	const char *name;
	enum alloc_hook hook;
	bool has_own_new; /* it marks an allocator whose operator new does not call malloc */
} functions[] = {
	{ "malloc", HOOK_MALLOC },
	{ "free", HOOK_FREE },
	{ "calloc", HOOK_CALLOC },
	{ "realloc", HOOK_REALLOC },
	{ "memalign", HOOK_MEMALIGN },
	{ "aligned_alloc", HOOK_MEMALIGN },
	{ "posix_memalign", HOOK_POSIX_MEMALIGN },
	{ "valloc", HOOK_MALLOC },
	{ "pvalloc", HOOK_MALLOC },
	{ "free_sized", HOOK_FREE },
	{ "free_aligned_sized", HOOK_FREE },
	{ "mmap", HOOK_MMAP },
	{ "mremap", HOOK_MREMAP },
	{ "munmap", HOOK_FREE },

	{ "mallocx", HOOK_MALLOC, true },
	{ "rallocx", HOOK_REALLOC },
	{ "dallocx", HOOK_FREE },
	{ "sdallocx", HOOK_FREE },
	/* jemalloc as Rust programs link it. */
	{ "_rjem_malloc", HOOK_MALLOC },
	{ "_rjem_calloc", HOOK_CALLOC },
	{ "_rjem_realloc", HOOK_REALLOC },
	{ "_rjem_free", HOOK_FREE },
	{ "_rjem_mallocx", HOOK_MALLOC },
	{ "_rjem_rallocx", HOOK_REALLOC },
	{ "_rjem_dallocx", HOOK_FREE },
	{ "_rjem_sdallocx", HOOK_FREE },

	{ "tc_malloc", HOOK_MALLOC, true },
	{ "tc_free", HOOK_FREE },
	{ "tc_free_sized", HOOK_FREE },

	/* operator new and new[]: plain, nothrow, aligned, and both. */
	{ "_Znwm", HOOK_NEW },
	{ "_Znam", HOOK_NEW },
	{ "_ZnwmRKSt9nothrow_t", HOOK_NEW },
	{ "_ZnamRKSt9nothrow_t", HOOK_NEW },
	{ "_ZnwmSt11align_val_t", HOOK_NEW },
	{ "_ZnamSt11align_val_t", HOOK_NEW },
	{ "_ZnwmSt11align_val_tRKSt9nothrow_t", HOOK_NEW },
	{ "_ZnamSt11align_val_tRKSt9nothrow_t", HOOK_NEW },
};

/* An address that is both is taken for operator new, which must have no return probe. */
static bool is_also_new(const elf_site_list *sites, const struct elf_site *site)
{
	vec_each(other, sites)
		if (other->offset == site->offset && functions[other->name].hook == HOOK_NEW)
			return true;
	return false;
}

int allocators_list_sites(void *context, const struct probed_file *file, site_list *out)
{
	const char *names[ARRAY_LEN(functions)];
	for (size_t i = 0; i < ARRAY_LEN(functions); i++)
		names[i] = functions[i].name;
	AUTO(vec) elf_site_list sites = { 0 };
	int rc = elf_find_functions(file->fd, file->elf, names, ARRAY_LEN(names), &sites);
	bool has_own_new = false;
	vec_each(site, &sites)
		has_own_new |= functions[site->name].has_own_new;
	vec_each(site, &sites) {
		enum alloc_hook hook = functions[site->name].hook;
		/* A static function of such a name may be anything, but linkers hide Rust's too. */
		if (rc || site->is_indirect ||
		    (site->is_local && !text_starts_with(names[site->name], "_rjem_")) ||
		    (hook == HOOK_NEW ? !has_own_new : is_also_new(&sites, site)))
			continue;
		rc = vec_push(out, (struct site){ site->offset, 0, hook });
		if (!rc && hook != HOOK_FREE && hook != HOOK_NEW)
			rc = vec_push(out, (struct site){ site->offset, 0, HOOK_RETURN });
	}
	return rc;
}

bool allocators_is_library(const char *path)
{
	const char *name = text_base_name(path);
	return text_starts_with(name, "libjemalloc") || text_starts_with(name, "libtcmalloc");
}
