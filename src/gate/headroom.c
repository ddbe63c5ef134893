#include "gate/headroom.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>

#include "base/page.h"
#include "base/units.h"
#include "gate/layout.h"
#include "proc/cgroup.h"
#include "proc/fields.h"

/* The gate may take one part in this many of what is left under a limit. */
#define SHARE 20
#define UNLIMITED UINT64_MAX
#define STRICT_OVERCOMMIT 2
#define LEAST_TOUCHED_BYTES (256 << 10)

struct limit {
	const char *name;
	uint64_t most, used, needed;
};

static uint64_t soft_limit(const char *limits, const char *name)
{
	const char *value = fields_find(limits, name);
	return value && g_ascii_isdigit(*value) ? g_ascii_strtoull(value, NULL, 10) : UNLIMITED;
}

static uint64_t setting(const char *path)
{
	g_autofree char *text = fields_read(AT_FDCWD, path, NULL);
	return text && *text ? g_ascii_strtoull(text, NULL, 10) : UNLIMITED;
}

static uint64_t left_under(const struct limit *limit)
{
	return limit->most - MIN(limit->used, limit->most);
}

/* The capability counts only in the first user namespace, which maps every id. */
static bool may_lock_any_amount(struct process *process, const char *status)
{
	g_autofree char *ids = process_read_file(process, "uid_map", NULL);
	return fields_mask(status, "CapEff:") >> CAP_IPC_LOCK & 1 &&
	       (!ids || !*ids || strstr(ids, " 4294967295\n"));
}

/* Of the tables, for a heap of the present size. */
static uint64_t touched_bytes(const char *status, const struct gate_needs *needs)
{
	uint64_t heap_bytes = fields_bytes(status, "RssAnon:");
	uint64_t samples = heap_bytes / MAX(needs->sample_bytes, 1);
	uint64_t counters = MIN(fields_number(status, "Threads:") * page_bytes(),
				sizeof(struct gate_counter) << GATE_COUNTER_BITS);

	return LEAST_TOUCHED_BYTES + counters +
	       MIN(heap_bytes >> GATE_FILTER_SHIFT, GATE_FILTER_BYTES) +
	       MIN(heap_bytes >> GATE_FINE_FILTER_SHIFT, GATE_FINE_FILTER_BYTES) +
	       needs->spill_places * sizeof(uint64_t) +
	       MIN(samples << GATE_SPARE_BITS, 1 << GATE_BLOCK_BITS) * sizeof(uint64_t);
}

static struct limit cgroup_limit(struct process *process, uint64_t needed_bytes)
{
	g_autofree char *memberships = process_read_file(process, "cgroup", NULL);
	g_autofree char *mounts = fields_read(AT_FDCWD, "/proc/self/mountinfo", NULL);
	struct cgroup_memory memory;

	if (!cgroup_memory(memberships, mounts, &memory))
		return (struct limit){ 0 };
	return (struct limit){ "its control group's memory limit", memory.limit_bytes,
			       memory.used_bytes, needed_bytes };
}

static struct limit commit_limit(uint64_t needed_bytes)
{
	if (setting("/proc/sys/vm/overcommit_memory") != STRICT_OVERCOMMIT)
		return (struct limit){ 0 };
	g_autofree char *memory = fields_read(AT_FDCWD, "/proc/meminfo", NULL);
	return (struct limit){ "the host's commit limit (vm.overcommit_memory is 2)",
			       fields_bytes(memory, "CommitLimit:"),
			       fields_bytes(memory, "Committed_AS:"), needed_bytes };
}

int headroom_check(struct process *process, unsigned mappings, const struct gate_needs *needs,
		   struct error *err)
{
	g_autofree char *status = process_read_file(process, "status", NULL);
	g_autofree char *limits = process_read_file(process, "limits", NULL);
	uint64_t tables = needs->maps_tables ? sizeof(struct gate_tables) : 0;
	uint64_t all = tables + (uint64_t)needs->code_mappings * GATE_CODE_BYTES;
	uint64_t size = fields_bytes(status, "VmSize:"), locked = fields_bytes(status, "VmLck:");
	bool locks_all = needs->is_locked || locked > size / 2;

	const struct limit each[] = {
		{ "RLIMIT_AS", soft_limit(limits, "Max address space"), size, all },
		{ "RLIMIT_DATA", soft_limit(limits, "Max data size"),
		  fields_bytes(status, "VmData:"), tables },
		{ "RLIMIT_MEMLOCK", soft_limit(limits, "Max locked memory"), locked,
		  locks_all && !may_lock_any_amount(process, status) ? all : 0 },
		commit_limit(tables),
		cgroup_limit(process, locks_all ? all : touched_bytes(status, needs)),
	};
	for (const struct limit *limit = each; limit < each + G_N_ELEMENTS(each); limit++) {
		if (left_under(limit) < limit->needed * SHARE)
			return error_set(err, -ENOMEM,
					 "process %u has only %s left under %s, and the gate "
					 "would take %s; raise the limit, or leave out --inject",
					 process_pid(process), units_size(left_under(limit)).text,
					 limit->name, units_size(limit->needed).text);
	}

	struct limit count = { "vm.max_map_count", setting("/proc/sys/vm/max_map_count"), mappings,
			       needs->code_mappings + needs->maps_tables };
	if (left_under(&count) < count.needed * SHARE)
		return error_set(err, -ENOMEM,
				 "process %u has almost as many mappings as %s allows, and the "
				 "gate would add some; raise the limit, or leave out --inject",
				 process_pid(process), count.name);
	return 0;
}

uint64_t headroom_locked_bytes(struct process *process)
{
	g_autofree char *status = process_read_file(process, "status", NULL);
	return fields_bytes(status, "VmLck:");
}
