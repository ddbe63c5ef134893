/* capture/appender.h: what a capture holds so far, so that the next snapshot adds only what
 * changed. Private to this folder. */
#pragma once
#include "capture/database.h"

struct ledger;

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);
DEFINE_AUTO(struct ledger, ledger_free)

/* One transaction. If the database fails, neither it nor the ledger has changed. */
void ledger_append(struct ledger *ledger, struct database *db, const struct snapshot *snapshot);
