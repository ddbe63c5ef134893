#include "profile/free_log.h"

#define AWAITED_LIMIT (1 << 17)

struct awaited {
	uint64_t address;
	uint64_t before_ns; /* a free stamped later is of another block */
	uint64_t bytes : 48;
	uint64_t count : 16;
};

void free_log_init(struct free_log *log, struct allowance *allowance)
{
	*log = (struct free_log){ 0 };
	table_init(&log->awaited[0], sizeof(struct awaited), allowance);
	table_init(&log->awaited[1], sizeof(struct awaited), allowance);
}

void free_log_destroy(struct free_log *log)
{
	table_clear(&log->awaited[0]);
	table_clear(&log->awaited[1]);
}

bool free_log_has_later(const struct free_log *log, uint64_t address, uint64_t time_ns)
{
	for (uint32_t back = 0; back < RECENT_FREES; back++) {
		const struct recent_free *entry = &log->recent[(log->newest - back) % RECENT_FREES];
		if (entry->latest_ns <= time_ns)
			break;
		if (entry->address == address && entry->time_ns > time_ns)
			return true;
	}
	return false;
}

static bool match_recent(struct free_log *log, uint64_t address, enum free_state state)
{
	for (struct recent_free *entry = log->recent; entry < log->recent + RECENT_FREES; entry++) {
		if (entry->address == address && entry->state == state) {
			entry->state = FREE_MATCHED;
			return true;
		}
	}
	return false;
}

bool free_log_await(struct free_log *log, uint64_t address, int64_t bytes, uint64_t now_ns)
{
	log->disorder_ns = now_ns;
	if (match_recent(log, address, FREE_REPEATED))
		return false;
	if (match_recent(log, address, FREE_UNKNOWN))
		return true;

	if (log->awaited[0].count >= AWAITED_LIMIT) {
		table_clear(&log->awaited[1]);
		struct table empty = log->awaited[1];
		log->awaited[1] = log->awaited[0];
		log->awaited[0] = empty;
	}
	bool added;
	struct awaited *awaited = table_insert(&log->awaited[0], address, &added);
	uint64_t count = added ? 1 : awaited->count + (awaited->count < UINT16_MAX);
	log->awaited_count++;
	*awaited = (struct awaited){ address, now_ns, bytes, count };
	return false;
}

bool free_log_claim(struct free_log *log, uint64_t address, uint64_t time_ns, int64_t *bytes)
{
	for (struct table *table = log->awaited; table < log->awaited + 2; table++) {
		struct awaited *awaited = table_find(table, address);
		if (!awaited || time_ns > awaited->before_ns)
			continue;
		*bytes = awaited->bytes;
		log->awaited_count--;
		if (--awaited->count == 0)
			table_remove(table, awaited);
		return true;
	}
	return false;
}
