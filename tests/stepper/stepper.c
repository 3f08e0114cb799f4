/**
 * @file stepper [--from-stop] PROGRAM: single-step a program and check the unwinder everywhere.
 *
 * The truth is a shadow stack, kept by watching calls, returns and signals, with no use of CFI.
 * At each instruction it is compared with the cold walk, and then with a walk through the tables
 * that BPF reads. --from-stop skips to the program's SIGSTOP; frames above that are learned then.
 */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "userspace/unwind/registers.h"
#include "userspace/unwind/stack_copy.h"
#include "userspace/unwind/unwinder.h"

struct shadow_frame {
	uint64_t address;    /* as the unwinder should report it */
	uint64_t resume, sp; /* the frame is left when execution is here */
};

static struct shadow_frame shadow[MAX_USER_FRAMES];
static size_t depth;
static pid_t child;

static struct processes processes;
static struct unwinder *unwinder;
static union cell cells[TABLES_MIN_CELLS];
static struct bucket buckets[TABLES_MIN_CELLS / CELLS_PER_BUCKET];
static uint64_t oldest;
static struct tables tables = { cells, buckets, &oldest, ARRAY_LEN(cells), ARRAY_LEN(buckets) };

static struct {
	struct stack_piece piece;
	uint8_t bytes[MAX_STACK_COPY];
} copy;
static uint64_t steps, hot_steps, failures;

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	perror(what);
	exit(2);
}

/* ptrace has pt_regs' order on both machines. */
static void read_state(struct unwind_state *state, uint64_t initial_sp)
{
	struct iovec registers = { state->regs, sizeof(state->regs) };
	require(ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &registers) == 0, "read registers");
	unwind_begin(state);
	state->initial_sp = initial_sp;
	copy.piece.address = state->sp - ARCH_RED_ZONE;
	copy.piece.size = MIN(initial_sp + 16 - copy.piece.address, sizeof(copy.bytes));
	/* Small kernels have no process_vm_readv(). */
	AUTO(fd) int memory = open(proc_path(child, "mem").text, O_RDONLY | O_CLOEXEC);
	require(pread(memory, copy.bytes, copy.piece.size, (off_t)copy.piece.address) > 0,
		"read the stack");
}

static uint64_t return_address(const struct unwind_state *state)
{
	return ARCH_HAS_LINK_REGISTER ? state->lr
				      : (uint64_t)ptrace(PTRACE_PEEKDATA, child, state->sp, 0);
}

static void push_caller(const struct unwind_state *callee)
{
	uint64_t address = return_address(callee);
	shadow[depth++] = (struct shadow_frame){ address - 1, address,
						 callee->sp + (ARCH_HAS_LINK_REGISTER ? 0 : 8) };
}

static bool was_call(const struct unwind_state *before, const struct unwind_state *now)
{
	uint64_t length = return_address(now) - before->pc;
	if (ARCH_HAS_LINK_REGISTER) /* bl or blr */
		return length == 4 && now->pc != now->lr &&
		       (ptrace(PTRACE_PEEKDATA, child, before->pc, 0) & 0xfc000000) != 0x14000000;
	return now->sp == before->sp - 8 && length >= 2 && length <= 15 &&
	       now->pc != before->pc + length;
}

static void update_shadow(const struct unwind_state *before, const struct unwind_state *now,
			  bool took_signal)
{
	if (took_signal) {
		shadow[depth++] = (struct shadow_frame){ before->pc, before->pc, before->sp };
		push_caller(now);
	} else if (depth && now->pc == shadow[depth - 1].resume &&
		   (!shadow[depth - 1].sp || now->sp == shadow[depth - 1].sp)) {
		depth--;
	} else if (was_call(before, now)) {
		push_caller(now);
	}
}

static struct reader pieces(void)
{
	return reader_of(&copy, sizeof(copy.piece) + copy.piece.size);
}

static struct process *walk_cold(const struct unwind_state *state, uint32_t layout,
				 struct user_stack *stack)
{
	struct sample_record record = {
		.space_key = KEY_ADDRESS_SPACE, .pid = child, .tid = child, .layout = layout
	};
	processes.files.now_ns = clock_ns(CLOCK_REALTIME);
	record.time_ns = processes.files.now_ns;
	struct process *process = processes_of_sample(&processes, &record);
	if (!address_space_find(process->space, state->pc)) {
		processes_doubt(&processes, 0);
		processes_of_sample(&processes, &record);
	}
	stack->count = 0;
	unwinder_finish(unwinder, process, state, pieces(), &(struct notes){ 0 }, NULL, stack);
	unwinder_publish(unwinder);
	return process;
}

static void walk_tables(struct unwind_state state, struct user_stack *stack)
{
	struct stack_memory memory;
	stack_memory_init(&memory, pieces());
	uint64_t spans = table_locate(&tables, KEY_ADDRESS_SPACE);
	stack->count = 0;
	for (stack->end = END_NONE; stack->end == END_NONE && stack->count < MAX_USER_FRAMES;) {
		union cell found;
		uint64_t address = stack->frames[stack->count++] = unwind_address(&state), key = 0;
		bool has_rule = table_search(&tables, spans, span_needle(address), &found) &&
				span_code_page(&found.span, address, &key) &&
				table_search(&tables, table_locate(&tables, key),
					     rule_needle(address), &found);
		stack->end = has_rule ? unwind_step(&state, &found.rule, &memory, arch_code_mask())
				      : END_COLD;
	}
}

static void check(const char *walk, const struct process *process, const struct user_stack *stack)
{
	bool agrees = stack->end == END_ROOT && stack->count == depth + 1;
	for (size_t i = 1; agrees && i < stack->count; i++)
		agrees = stack->frames[i] == shadow[depth - i].address;
	if (agrees || failures++ >= 20)
		return;
	const struct mapping *mapping = address_space_find(process->space, stack->frames[0]);
	printf("step %" PRIu64 ", %s+0x%" PRIx64
	       ": the %s walk has %zu frames and end %d, for a depth of %zu\n",
	       steps, mapping && mapping->segment ? mapping->file->path : "?",
	       mapping && mapping->segment ? mapping_elf_vaddr(mapping, stack->frames[0])
					   : stack->frames[0],
	       walk, stack->count, stack->end, depth + 1);
}

static int resume(enum __ptrace_request request, int signal)
{
	int status;
	require(ptrace(request, child, 0, signal) == 0 && waitpid(child, &status, 0) == child,
		"resume");
	return status;
}

static void start(char **argv, bool from_stop)
{
	require((child = fork()) >= 0, "fork");
	if (!child) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(argv[0], argv);
		require(false, argv[0]);
	}
	require(waitpid(child, NULL, 0) == child &&
			ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL) == 0,
		"trace");
	if (from_stop)
		require(WSTOPSIG(resume(PTRACE_CONT, 0)) == SIGSTOP, "run to SIGSTOP");
}

int main(int argc, char **argv)
{
	bool from_stop = argc > 2 && !strcmp(argv[1], "--from-stop");
	require(argc > 1, "usage: stepper [--from-stop] PROGRAM");
	start(argv + 1 + from_stop, from_stop);
	processes_init(&processes, 64);
	unwinder = unwinder_new(&processes, &tables);
	struct proc_stat stat;
	require(unwinder && proc_stat_read(child, &stat), "set up");

	static struct user_stack stack;
	struct unwind_state state = { 0 }, before = { 0 };
	int status, signal = 0;
	do {
		read_state(&state, stat.start_stack);
		if (steps++)
			update_shadow(&before, &state, signal);
		struct process *process =
			walk_cold(&state, image_layout(stat.start_stack, stat.end_code), &stack);
		for (size_t i = stack.count; from_stop && steps == 1 && --i;)
			shadow[depth++] =
				(struct shadow_frame){ stack.frames[i], stack.frames[i] + 1 };
		check("cold", process, &stack);
		walk_tables(state, &stack);
		if (stack.end != END_COLD && ++hot_steps)
			check("table", process, &stack);

		before = state;
		status = resume(PTRACE_SINGLESTEP, signal = 0);
		if (WIFSTOPPED(status) && WSTOPSIG(status) != SIGTRAP &&
		    WSTOPSIG(status) != SIGSTOP) {
			read_state(&before, stat.start_stack);
			status = resume(PTRACE_SINGLESTEP, signal = WSTOPSIG(status));
		}
	} while (WIFSTOPPED(status));

	printf("steps=%" PRIu64 " in_tables=%" PRIu64 " wrong=%" PRIu64 "\n", steps, hot_steps,
	       failures);
	return failures || status;
}
