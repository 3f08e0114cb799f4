/** @file The native methods of Chains.java. */
#include <jni.h>
#include <sys/prctl.h>
#include <time.h>

JNIEXPORT jlong Java_Chains_cpuMillis(JNIEnv *env, jclass chains);
JNIEXPORT void Java_Chains_nameThread(JNIEnv *env, jclass chains, jstring name);
JNIEXPORT void Java_Chains_spinInC(JNIEnv *env, jclass chains, jint rounds);
JNIEXPORT void Java_Chains_callBack(JNIEnv *env, jclass chains, jint rounds);

static volatile long noise;

jlong Java_Chains_cpuMillis(JNIEnv *env, jclass chains)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* Thread.setName() would not reach a virtual thread's carrier. */
void Java_Chains_nameThread(JNIEnv *env, jclass chains, jstring name)
{
	const char *text = (*env)->GetStringUTFChars(env, name, NULL);
	prctl(PR_SET_NAME, text);
	(*env)->ReleaseStringUTFChars(env, name, text);
}

void Java_Chains_spinInC(JNIEnv *env, jclass chains, jint rounds)
{
	for (jint i = 0; i < rounds; i++)
		noise++;
}

void Java_Chains_callBack(JNIEnv *env, jclass chains, jint rounds)
{
	jmethodID method = (*env)->GetStaticMethodID(env, chains, "calledBack", "(I)V");
	(*env)->CallStaticVoidMethod(env, chains, method, rounds);
	noise++; /* so that this is no tail call */
}
