/** @file Data access profiles in each form, and the worker's answers on data. */
#include "symbolizer/objects.h"
#include "tests/unit/data_profile_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(data_objects) struct data_objects objects = { 0 };
	data_objects_add_chunk(&objects, data, size);
	vec_each(object, &objects.list)
		if (strlen(object->name) > size || strlen(object->file) > size)
			abort();

	AUTO(data_profile) struct data_profile *profile = data_profile_new();
	struct wick_error err = { 0 };
	if (data_profile_parse(profile, data, size, &err) < 0
		    ? !err.text[0]
		    : !survives(profile, data_yaml_write) || !survives(profile, data_payload_write))
		abort();
	return 0;
}
