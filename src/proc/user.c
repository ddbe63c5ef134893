#include "proc/user.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool id_from(const char *variable, guint64 *id)
{
	const char *text = g_getenv(variable);
	return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

bool user_behind_sudo(struct login *out)
{
	guint64 uid;
	guint64 gid;
	if (geteuid() != 0 || !id_from("SUDO_UID", &uid) || !id_from("SUDO_GID", &gid) || uid == 0)
		return false;

	*out = (struct login){ .uid = uid, .gid = gid, .group_count = 1, .groups = { gid } };
	const struct passwd *entry = getpwuid(uid);
	if (entry) {
		g_strlcpy(out->name, entry->pw_name, sizeof(out->name));
		g_strlcpy(out->home, entry->pw_dir, sizeof(out->home));
		out->group_count = NGROUPS_MAX;
		getgrouplist(out->name, out->gid, out->groups, &out->group_count);
		out->group_count = MIN(out->group_count, NGROUPS_MAX);
	}
	return true;
}
