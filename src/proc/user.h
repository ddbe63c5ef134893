/* proc/user.h: the user who typed sudo. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#define USER_MAX_GROUPS 256

struct login {
	uid_t uid;
	gid_t gid;
	int group_count;
	gid_t groups[USER_MAX_GROUPS];
	char name[64]; /* both empty if the user has no entry */
	char home[256];
};

/* False unless heapwatch is root, and was started through sudo by someone else. */
bool user_behind_sudo(struct login *out);
