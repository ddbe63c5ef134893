#include "base/sudo_user.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <unistd.h>

static bool id_from(const char *variable, guint64 *id)
{
	const char *text = g_getenv(variable);
	return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

struct login *user_behind_sudo(void)
{
	guint64 uid;
	guint64 gid;
	if (geteuid() != 0 || !id_from("SUDO_UID", &uid) || !id_from("SUDO_GID", &gid) || uid == 0)
		return NULL;

	struct login *user = g_new0(struct login, 1);
	user->uid = uid;
	user->gid = user->groups[0] = gid;
	user->group_count = 1;
	const struct passwd *entry = getpwuid(uid);
	if (entry) {
		g_strlcpy(user->name, entry->pw_name, sizeof(user->name));
		g_strlcpy(user->home, entry->pw_dir, sizeof(user->home));
		user->group_count = NGROUPS_MAX;
		getgrouplist(user->name, user->gid, user->groups, &user->group_count);
		user->group_count = MIN(user->group_count, NGROUPS_MAX);
	}
	return user;
}
