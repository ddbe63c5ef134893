/* capture/schema.h: makes an empty capture. Private to this folder. */
#pragma once
#include "capture/database.h"

void schema_create(struct database *db);
