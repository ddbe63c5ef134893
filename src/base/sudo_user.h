/* base/sudo_user.h: the user who typed sudo. */
#pragma once
#include <limits.h>
#include <sys/types.h>

struct login {
	uid_t uid;
	gid_t gid;
	int group_count;
	gid_t groups[NGROUPS_MAX];
	char name[LOGIN_NAME_MAX]; /* both empty if the user has no entry */
	char home[PATH_MAX];
};

/* NULL unless heapwatch is root, and was started through sudo by someone else. The caller frees it:
 * with all those groups, it is too large for a stack. */
struct login *user_behind_sudo(void);
