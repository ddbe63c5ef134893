/* base/clock.h: the clock that the kernel stamps events with. */
#pragma once
#include <stdint.h>
#include <time.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
#define NS_PER_HOUR 3.6e12

static inline uint64_t clock_now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline uint64_t clock_thread_cpu_ns(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

/* 0 once that time has passed. */
static inline uint64_t clock_ns_until(uint64_t time_ns)
{
	uint64_t now_ns = clock_now_ns();
	return time_ns > now_ns ? time_ns - now_ns : 0;
}
