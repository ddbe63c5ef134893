/* proc/descriptor.h: how calls wait on one of another process's file descriptors. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum descriptor_kind {
	DESCRIPTOR_OTHER,
	DESCRIPTOR_FILE,
	DESCRIPTOR_PIPE,
	DESCRIPTOR_STREAM, /* a socket */
	DESCRIPTOR_PACKETS,
	DESCRIPTOR_TERMINAL,
	DESCRIPTOR_ENDLESS, /* /dev/zero and its like, which fill any buffer */
};

struct descriptor {
	enum descriptor_kind kind;
	bool is_local;		     /* AF_UNIX */
	short events;		     /* as poll gives them now */
	uint64_t least_read_bytes;   /* SO_RCVLOWAT or VMIN */
	uint64_t receive_timeout_ns; /* SO_RCVTIMEO or VTIME; 0 for none */
	uint64_t send_timeout_ns;
};

struct descriptor descriptor_read(uint32_t pid, uint32_t tid, int fd);

/* A socket's pending error, which is cleared; or 0. */
int descriptor_take_error(uint32_t pid, uint32_t tid, int fd);
