# One workload for each way in which a program can reach OpenTelemetry's thread-local variable.
TRACE_DESCRIPTORS := -mtls-dialect=$(if $(filter x86_64,$(MACHINE)),gnu2,desc)
TRACE_TRADITIONAL := -mtls-dialect=$(if $(filter x86_64,$(MACHINE)),gnu,trad)
TRACE_EXPORT := -Xlinker --export-dynamic-symbol=otel_thread_ctx_v1
MUSL_SHARED = $(firstword $(wildcard $(SYSROOT)/lib/$(MACHINE)-linux-musl/libc.so) $(MUSL_LIB)/libc.so)
TRACE_MUSL = -nostdinc -isystem $(SYSROOT)/usr/include/$(MACHINE)-linux-musl -nostdlib \
	-L$(dir $(MUSL_SHARED)) -l:libc.so

TRACE_HEADERS := traces/writer.h ../../include/wick/context.h
trace_program = $(call add_workload,traces/$(1),traces/main.c $(TRACE_HEADERS) $(2),-Iinclude $(3))
trace_library = $(call add_workload,traces/$(1).so,traces/writer.c $(TRACE_HEADERS),-Iinclude -shared -fPIC $(2))

$(call trace_program,plain,traces/writer.c)
$(call trace_program,static,traces/writer.c,-static)
$(call trace_program,exported,traces/writer.c,-fPIC $(TRACE_EXPORT))
$(call trace_program,unexported,traces/writer.c,-fPIC)
$(call trace_program,host,,-DLOADS_WRITER)
$(call trace_program,host-musl,,-DLOADS_WRITER $$(MUSL_LIB)/Scrt1.o $$(TRACE_MUSL))
$(call trace_library,descriptor,$(TRACE_DESCRIPTORS))
$(call trace_library,descriptor-large,$(TRACE_DESCRIPTORS) -DBALLAST=8192 -z lazy)
$(call trace_library,descriptor-symbolic,$(TRACE_DESCRIPTORS) -DBALLAST=8192 -Xlinker -Bsymbolic)
$(call trace_library,descriptor-musl,$(TRACE_DESCRIPTORS) $$(TRACE_MUSL))
$(call trace_library,general,$(TRACE_TRADITIONAL))
$(call trace_library,general-symbolic,$(TRACE_TRADITIONAL) -Xlinker -Bsymbolic)
$(call trace_library,general-musl,$(TRACE_TRADITIONAL) $$(TRACE_MUSL))
$(call trace_library,initial-exec,-ftls-model=initial-exec)
$(call add_workload,traces/variable.so,traces/variable.c,-shared -fPIC)

# Guests have no musl of their own.
workloads: $(WORKLOAD_DIR)/traces/ld-musl
$(WORKLOAD_DIR)/traces/ld-musl:
	install -D $(MUSL_SHARED) $@
