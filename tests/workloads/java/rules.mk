# The classes run on every version that wick knows, and on either machine.
JAVA_PREFIX := /usr/lib/jvm/default-java
JAVA_WORKLOADS := $(WORKLOAD_DIR)/java
JNI_FLAGS := -isystem $(JAVA_PREFIX)/include -isystem $(JAVA_PREFIX)/include/linux

$(JAVA_WORKLOADS)/Chains.class: $(wildcard tests/workloads/java/*.java)
	mkdir -p $(@D) && cp $^ $(@D)
	$(JAVA_PREFIX)/bin/javac --release 11 -Xlint:all -Werror -d $(@D) $^

workloads: $(JAVA_WORKLOADS)/Chains.class
$(call add_workload,java/libchains.so,java/chains.c,-shared -fPIC $(JNI_FLAGS))
$(call add_workload,java/unknown-jvm,java/unknown_jvm.c,-rdynamic)

build/lint/tests/workloads/java/chains.c.ok: TIDY_FLAGS += $(JNI_FLAGS)
