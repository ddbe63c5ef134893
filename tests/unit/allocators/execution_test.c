/* Runs programs that call every entry point, with a breakpoint for each probe, and reads the sites
 * as heapwatch/site.h says. Each call must come out as the program itself claims. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "allocators/planning.h"
#include "allocators/programs/calls.h"

#define INT3 0xcc

struct breakpoint {
	struct hw_site site;
	uint8_t original;
};

struct call {
	struct hw_site site;
	uint64_t return_slot; /* 0 unless it is pending */
	uint64_t size_bytes, pointer;
};

struct tally {
	unsigned blocks, frees, traps, steps;
	uint64_t block, size_bytes, freed;
};

struct tracer {
	pid_t pid;
	int memory;
	struct user_regs_struct regs;
	GHashTable *breakpoints; /* by address */
	struct call call, new_call;
	struct tally tally; /* since the program began its latest call */
	unsigned claims;
};

static void peek(const struct tracer *t, uint64_t address, void *data, size_t size)
{
	if (pread(t->memory, data, size, address) != (ssize_t)size)
		cr_assert_fail("cannot read %" PRIx64, address);
}

static void poke(const struct tracer *t, uint64_t address, const void *data, size_t size)
{
	if (pwrite(t->memory, data, size, address) != (ssize_t)size)
		cr_assert_fail("cannot write %" PRIx64, address);
}

static void plant_module(struct tracer *t, const char *path, uint64_t bias)
{
	AUTO(plan_free) struct plan *plan = must_plan_path(path);

	for (size_t i = 0; plan && i < plan->probe_count; i++) {
		uint64_t address = bias + plan->probes[i].file_offset;
		struct breakpoint *breakpoint = g_new(struct breakpoint, 1);
		breakpoint->site = plan->probes[i].site;
		peek(t, address, &breakpoint->original, 1);
		poke(t, address, &(uint8_t){ INT3 }, 1);
		g_hash_table_insert(t->breakpoints, GSIZE_TO_POINTER(address), breakpoint);
	}
}

static void plant(struct tracer *t)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", t->pid), *text = NULL;
	cr_assert(g_file_get_contents(path, &text, NULL, NULL));
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (char **line = lines; *line; line++) {
		const char *mode = strstr(*line, " r-xp "), *file = strchr(*line, '/');
		if (mode && file)
			plant_module(t, file,
				     strtoull(*line, NULL, 16) - strtoull(mode + 6, NULL, 16));
	}
}

static uint64_t read_register(const struct tracer *t, unsigned number)
{
	const struct user_regs_struct *r = &t->regs;
	const uint64_t values[] = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp,
				    r->rsi, r->rdi, r->r8,  r->r9,  r->r10, r->r11,
				    r->r12, r->r13, r->r14, r->r15, 0 };
	return values[number];
}

static bool flags_meet(uint64_t flags, unsigned condition)
{
	bool carry = flags & 0x1, parity = flags & 0x4, zero = flags & 0x40, sign = flags & 0x80;
	bool overflow = flags & 0x800, less = sign != overflow;
	const bool tests[] = { overflow, carry,	 zero, carry || zero,
			       sign,	 parity, less, less || zero };
	return condition == HW_ALWAYS || tests[condition / 2] != (condition & 1);
}

static void note_block(struct tracer *t, uint64_t block, uint64_t size_bytes)
{
	if (block) {
		t->tally.blocks++;
		t->tally.block = block;
		t->tally.size_bytes = size_bytes;
	}
}

static void note_free(struct tracer *t, uint64_t block)
{
	if (block) {
		t->tally.frees++;
		t->tally.freed = block;
	}
}

static uint64_t read_word(const struct tracer *t, uint64_t address)
{
	uint64_t word;
	peek(t, address, &word, sizeof(word));
	return word;
}

static uint64_t result_of(const struct tracer *t, struct hw_site exit, const struct call *call)
{
	bool is_either = exit.form == HW_RESULT_EITHER;
	bool stores = exit.form == HW_RESULT_STORE ||
		      (is_either && flags_meet(t->regs.eflags, exit.condition));
	uint64_t returned = is_either && stores ? 0 : read_register(t, exit.pointer);

	if (exit.form < HW_RESULT_STORE)
		returned += 8 * exit.size;
	if (exit.form == HW_RESULT_LOAD)
		returned = read_word(t, returned);

	if (call->site.call == HW_CALL_RESIZE_IN_PLACE)
		return returned >= call->size_bytes ? call->pointer : 0;
	if (call->site.call != HW_CALL_ALLOC_INTO)
		return returned;
	if ((int)returned)
		return 0;
	return stores && read_register(t, exit.count) == call->pointer
		       ? read_register(t, exit.size)
		       : read_word(t, call->pointer);
}

static void on_way_out(struct tracer *t, struct hw_site exit, uint64_t slot)
{
	struct call *call = slot == t->call.return_slot ? &t->call : &t->new_call;
	if (slot != call->return_slot)
		return;

	uint64_t block = result_of(t, exit, call);
	bool resizes =
		call->site.call == HW_CALL_RESIZE || call->site.call == HW_CALL_RESIZE_IN_PLACE;
	if (resizes && (block || call->size_bytes == 0))
		note_free(t, call->pointer);
	if (call == &t->call || block != t->tally.block)
		note_block(t, block, call->size_bytes);
	call->return_slot = 0;
}

static void on_site(struct tracer *t, struct hw_site site)
{
	uint64_t slot = t->regs.rsp + 8 * hw_site_words(site);
	bool is_met = flags_meet(t->regs.eflags, site.condition);

	t->tally.traps++;
	t->tally.steps += site.stepped;
	if (site.call == HW_CALL_EXIT && (is_met || site.form == HW_RESULT_EITHER))
		on_way_out(t, site, slot);
	if (site.call == HW_CALL_EXIT || site.call == HW_CALL_LEAVE)
		return;

	struct call call = { site, slot, read_register(t, site.size),
			     read_register(t, site.pointer) };
	if (site.count != HW_NO_REGISTER &&
	    __builtin_mul_overflow(call.size_bytes, read_register(t, site.count), &call.size_bytes))
		call.size_bytes = UINT64_MAX;

	bool is_nested = t->call.return_slot;
	if (site.call == HW_CALL_FREE) {
		if (is_met && (!is_nested || t->call.site.call != HW_CALL_RESIZE ||
			       t->call.pointer != call.pointer))
			note_free(t, call.pointer);
		return;
	}
	/* BPF takes only a call this near for a nested one. */
	if (is_nested)
		cr_expect_leq(t->call.return_slot - slot, HW_NEAR_BYTES);
	else
		*(site.call == HW_CALL_NEW ? &t->new_call : &t->call) = call;
	if (is_met && hw_site_is_whole(site))
		on_way_out(t, (struct hw_site){ .pointer = site.pointer }, slot);
}

/* Failures, and mimalloc's aligned resize, which ends with a call of its free. */
static bool may_step(const struct call_claim *claim)
{
	return (!claim->block && !claim->freed) ||
	       (claim->block && claim->freed && g_str_has_prefix(claim->text, "mi_") &&
		strstr(claim->text, "aligned"));
}

static void check_claim(struct tracer *t)
{
	const struct tally *seen = &t->tally;
	struct call_claim claim;
	peek(t, t->regs.rdi, &claim, sizeof(claim));

	t->claims++;
	cr_expect_eq(t->call.return_slot, 0, "%s passed no exit", claim.text);
	/* Entry and exit; the first call of a size may pass a branch that it does not leave by. */
	if (g_str_has_prefix(claim.text, "malloc(") || g_str_has_prefix(claim.text, "free("))
		cr_expect_leq(seen->traps, claim.block ? 3 : 2, "%s", claim.text);
	if (seen->blocks != (claim.block != 0) || seen->frees != (claim.freed != 0) ||
	    seen->block != claim.block || seen->size_bytes != claim.size_bytes ||
	    seen->freed != claim.freed || (seen->steps && !may_step(&claim)))
		cr_expect_fail("%s gave %" PRIx64 " of %" PRIu64 " and freed %" PRIx64
			       "; probes saw %u times %" PRIx64 " of %" PRIu64
			       ", %u frees of %" PRIx64 ", and took %u steps",
			       claim.text, claim.block, claim.size_bytes, claim.freed, seen->blocks,
			       seen->block, seen->size_bytes, seen->frees, seen->freed,
			       seen->steps);
}

static void step_over(struct tracer *t, const struct breakpoint *breakpoint)
{
	poke(t, t->regs.rip, &breakpoint->original, 1);
	ptrace(PTRACE_SETREGS, t->pid, NULL, &t->regs);
	ptrace(PTRACE_SINGLESTEP, t->pid, NULL, NULL);
	waitpid(t->pid, NULL, 0);
	poke(t, t->regs.rip, &(uint8_t){ INT3 }, 1);
}

static void on_stop(struct tracer *t, int signal)
{
	ptrace(PTRACE_GETREGS, t->pid, NULL, &t->regs);
	const struct breakpoint *breakpoint =
		g_hash_table_lookup(t->breakpoints, GSIZE_TO_POINTER(t->regs.rip - 1));

	if (signal != SIGTRAP) {
		cr_assert_fail("the program got %s", strsignal(signal));
	} else if (breakpoint) {
		t->regs.rip--;
		on_site(t, breakpoint->site);
		step_over(t, breakpoint);
	} else if (t->regs.rdi) {
		check_claim(t);
	} else {
		if (g_hash_table_size(t->breakpoints) == 0)
			plant(t);
		t->tally = (struct tally){ 0 };
	}
}

static void trace(const char *program)
{
	g_autoptr(GHashTable) breakpoints = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct tracer t = { .pid = fork(), .breakpoints = breakpoints };
	int status = 0;

	if (t.pid == 0) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		/* tcmalloc would report each request that is meant to fail. */
		dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
		execle(program, program, NULL, (char *[]){ NULL });
		_exit(127);
	}
	cr_assert(waitpid(t.pid, &status, 0) == t.pid && WIFSTOPPED(status), "%s", program);
	ptrace(PTRACE_SETOPTIONS, t.pid, NULL, PTRACE_O_EXITKILL);

	g_autofree char *path = g_strdup_printf("/proc/%d/mem", t.pid);
	AUTO(close) int memory = t.memory = open(path, O_RDWR);
	while (ptrace(PTRACE_CONT, t.pid, NULL, NULL) == 0 && waitpid(t.pid, &status, 0) == t.pid &&
	       WIFSTOPPED(status))
		on_stop(&t, WSTOPSIG(status));

	cr_expect_eq(status, 0);
	cr_expect_gt(t.claims, 80);
}

#define EXECUTION_TEST(name, program)                                                              \
	Test(execution, name##_is_seen_exactly_and_seldom_stepped)                                 \
	{                                                                                          \
		trace(FIXTURES program);                                                           \
	}

EXECUTION_TEST(glibc, "glibc")
EXECUTION_TEST(static_glibc, "glibc-static")
EXECUTION_TEST(static_pie_glibc, "glibc-static-pie")
EXECUTION_TEST(musl, "musl")
EXECUTION_TEST(static_musl, "musl-static")
EXECUTION_TEST(jemalloc, "jemalloc")
EXECUTION_TEST(static_jemalloc, "jemalloc-static")
EXECUTION_TEST(tcmalloc, "tcmalloc")
EXECUTION_TEST(minimal_tcmalloc, "tcmalloc-minimal")
EXECUTION_TEST(static_tcmalloc, "tcmalloc-static")
EXECUTION_TEST(mimalloc, "mimalloc")
