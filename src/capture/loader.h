/* capture/loader.h: rows into snapshots, each index and enum checked. Private to this folder. */
#pragma once
#include "capture/database.h"
#include "snapshot/moments.h"

struct loader;

/* It keeps names and stack trees, so that its snapshots share them. */
struct loader *loader_new(struct database *db);
void loader_free(struct loader *loader);

/* Good only if the database has not failed. */
struct snapshot *loader_load(struct loader *loader, const struct moment *moment,
			     enum snapshot_detail detail);
