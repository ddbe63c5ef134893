/* engine/drain/translate.h: the ring's records as a profile's events. */
#pragma once
#include "heapwatch/records.h"
#include "profile/heaps.h"

/* Fills in all but the pid. False for a record that is no event as it stands. */
bool translate_record(const struct hw_header *record, struct event *event);

struct heap_event translate_heap_record(const struct hw_heap_record *record);
