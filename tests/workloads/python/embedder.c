/** @file `embedder LIBPYTHON ARGUMENT...` is python, with the interpreter in a shared library. */
#include <dlfcn.h>

#include "tests/workloads/workload.h"

int main(int argc, char **argv)
{
	REQUIRE(argc >= 2);
	void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	REQUIRE(library);
	int (*python_main)(int, char **) = dlsym(library, "Py_BytesMain");
	REQUIRE(python_main);
	argv[1] = argv[0];
	exit(python_main(argc - 1, argv + 1));
}
