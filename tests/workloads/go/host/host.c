/** @file A C program with Go in a shared library, and thread-local data that moves Go's. */
void runMain(void);

static __thread volatile char own[200];

int main(void)
{
	runMain();
	return own[0];
}
