/** @file C code for chains.py to call. */
#include "tests/workloads/workload.h"

int call_back(int (*callback)(int), int argument);
int spin_in_c(int ms);
void *make_extension(void);

/* From the stable ABI, so that one build serves every version. */
struct method {
	const char *name;
	void *(*call)(void *self, void *argument);
	int flags;
	const char *documentation;
};
void *PyCFunction_NewEx(struct method *method, void *self, void *module);
void *PyObject_CallObject(void *callable, void *arguments);

static FRAME void *call_from_extension(void *self, void *callable)
{
	void *result = PyObject_CallObject(callable, NULL);
	KEEP_FRAME();
	return result;
}

/** A function of Python's that calls its argument. */
void *make_extension(void)
{
	enum {
		ONE_ARGUMENT = 8
	};
	static struct method method = { "call", call_from_extension, ONE_ARGUMENT };
	return PyCFunction_NewEx(&method, NULL, NULL);
}

FRAME int call_back(int (*callback)(int), int argument)
{
	int result = callback(argument);
	KEEP_FRAME();
	return result;
}

FRAME int spin_in_c(int ms)
{
	FOR_CPU_MS(ms)
		SPIN(ROUNDS)
			;
	return 0;
}
