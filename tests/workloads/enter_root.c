/* enter_root ROOT CHECKOUT PROGRAM [ARG...]: becomes a program of another distribution, in a mount
 * namespace whose /usr and /etc are ROOT's. The checkout, /tmp and the working folder keep their
 * paths. It never forks, so the program has the pid that its parent was given. */
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void check(long result, const char *what)
{
	if (result < 0)
		err(125, "%s", what);
}

/* Shows `source` at the absolute path `inside`, under the working folder. */
static void share(const char *source, const char *inside, unsigned long flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), ".%s/", inside);
	for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(path, 0755) < 0 && errno != EEXIST)
			err(125, "%s", path);
		*slash = '/';
	}
	check(mount(source, path, NULL, MS_BIND | flags, NULL), source);
}

int main(int argc, char **argv)
{
	char folder[PATH_MAX];

	if (argc < 4)
		errx(2, "usage: enter_root ROOT CHECKOUT PROGRAM [ARG...]");
	if (!getcwd(folder, sizeof(folder)))
		err(125, "getcwd");
	check(unshare(CLONE_NEWNS), "unshare");
	check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "making mounts private");

	/* Mount points are made in memory, so that ROOT may be read-only. */
	check(chdir(argv[1]), argv[1]);
	check(mount("root", "tmp", "tmpfs", 0, "mode=755"), "mounting the root");
	check(chdir("tmp"), "entering the root");
	share("../usr", "/usr", 0);
	share("../etc", "/etc", 0);
	check(symlink("usr/lib", "lib"), "lib");
	check(symlink("usr/lib64", "lib64"), "lib64");
	share("/proc", "/proc", MS_REC);
	share("/dev", "/dev", MS_REC);
	share("/tmp", "/tmp", 0);
	share(argv[2], argv[2], 0);
	share(folder, folder, 0);

	check(syscall(SYS_pivot_root, ".", "."), "pivot_root");
	check(umount2(".", MNT_DETACH), "dropping the old root");
	check(chdir(folder), folder);
	execv(argv[3], argv + 3);
	err(127, "%s", argv[3]);
}
