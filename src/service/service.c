#include "service/service.h"

#include <glib-unix.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/text.h"
#include "collect/requirements.h"
#include "proc/own_memory.h"
#include "service/control_socket.h"
#include "service/http.h"
#include "service/journal.h"

struct service {
	const char *config_path;
	struct config *config;
	struct service_parts parts;
	struct control_socket *control;
	struct http *http; /* or NULL */
	bool stopping;

	/* A reload waits for profilers and clients, for longer than the watchdog would. So it has a
	 * thread, which meanwhile owns the configuration, the HTTP server and the scans. */
	GThread *reloader;
	bool reload_again;
};

static void announce(const struct service *service, const char *what)
{
	guint count = service->config->watches->len;
	g_autofree char *text = g_strdup_printf("%s: %u watch%s from %s", what, count,
						count == 1 ? "" : "es", service->config_path);
	config_log_doubts(service->config);
	log_notice("%s", text);
	sd_notifyf(0, "READY=1\nSTATUS=%s", text);
}

/* The old server goes first, as the new address may have the same port. */
static int serve_http(struct service *service, const struct listen_address *address,
		      struct error *err)
{
	g_clear_pointer(&service->http, http_stop);
	return address->length ? http_start(address, &service->parts, err, &service->http) : 0;
}

static int move_http(struct service *service, const struct listen_address *wanted,
		     struct error *err)
{
	const struct listen_address *old = &service->config->listen;
	if (wanted->length == old->length &&
	    memcmp(&wanted->address, &old->address, old->length) == 0)
		return 0;

	struct error second;
	int rc = serve_http(service, wanted, err);
	if (rc < 0 && serve_http(service, old, &second) < 0) {
		log_notice("%s", second.text);
		service->config->listen.length = 0;
	}
	return rc;
}

static void keep_until_restart(const char *key, const char *in_force, char **wanted)
{
	if (strcmp(in_force, *wanted) != 0)
		log_notice("%s stays %s until the service is restarted", key, in_force);
	g_free(*wanted);
	*wanted = g_strdup(in_force);
}

static int reload(struct service *service, struct error *err)
{
	struct config *old = service->config;
	AUTO(config_free) struct config *config = NULL;

	int rc = config_load(service->config_path, err, &config);
	if (rc == 0)
		rc = move_http(service, &config->listen, err);
	if (rc < 0)
		return rc;

	config_inherit(config, old);
	keep_until_restart("state_dir", old->state_dir, &config->state_dir);
	keep_until_restart("socket", old->socket, &config->socket);
	keep_until_restart("group", old->group, &config->group);
	config->max_memory_bytes = own_memory_fit_cap(config->max_memory_bytes);
	archive_set_limits(service->parts.archive, config);
	replies_set_memory_cap(service->parts.replies, config->max_memory_bytes);
	tracker_configure(service->parts.tracker, config);
	config_free(old);
	service->config = MOVE(config);
	return 0;
}

static void begin_reload(struct service *service);

static gboolean end_reload(void *context)
{
	struct service *service = context;

	g_thread_join(MOVE(service->reloader));
	if (service->reload_again && !service->stopping)
		begin_reload(service);
	return G_SOURCE_REMOVE;
}

static void *run_reload(void *context)
{
	struct service *service = context;
	struct error err;

	if (reload(service, &err) == 0) {
		announce(service, "reloaded");
	} else {
		g_autofree char *text = text_printable(err.text);
		log_notice("%s. The running configuration stays in force.", err.text);
		sd_notifyf(0, "STATUS=not reloaded: %s", text);
	}
	g_idle_add_full(G_PRIORITY_DEFAULT, end_reload, service, NULL);
	return NULL;
}

static void begin_reload(struct service *service)
{
	service->reload_again = service->reloader;
	if (!service->reloader)
		service->reloader = g_thread_new("reload", run_reload, service);
}

static gboolean take_signal(int fd, GIOCondition condition G_GNUC_UNUSED, void *context)
{
	struct service *service = context;
	struct signalfd_siginfo signal;

	if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
		return G_SOURCE_CONTINUE;
	if (signal.ssi_signo == SIGHUP)
		begin_reload(service);
	else
		service->stopping = true;
	return G_SOURCE_CONTINUE;
}

static gboolean tick(void *context)
{
	struct service *service = context;

	if (!service->reloader)
		tracker_scan(service->parts.tracker);
	control_socket_tick(service->control);
	if (!service->reloader && service->http)
		http_tick(service->http);
	sd_notify(0, "WATCHDOG=1");
	return G_SOURCE_CONTINUE;
}

static int start(struct service *service, struct error *err)
{
	struct service_parts *parts = &service->parts;

	int rc = config_load(service->config_path, err, &service->config);
	if (rc == 0)
		rc = requirements_check(err);
	if (rc == 0)
		rc = archive_start(service->config, err, &parts->archive);
	if (rc < 0)
		return rc;

	service->config->max_memory_bytes = own_memory_fit_cap(service->config->max_memory_bytes);
	parts->replies = replies_new();
	replies_set_memory_cap(parts->replies, service->config->max_memory_bytes);
	parts->cache = snapshot_cache_new();
	parts->tracker = tracker_new(parts->cache, parts->archive);
	tracker_configure(parts->tracker, service->config);
	rc = control_socket_start(service->config, parts, err, &service->control);
	return rc < 0 ? rc : serve_http(service, &service->config->listen, err);
}

static void stop(struct service *service)
{
	g_clear_pointer(&service->http, http_stop);
	g_clear_pointer(&service->control, control_socket_stop);
	g_free(service->parts.replies);
	g_clear_pointer(&service->parts.tracker, tracker_free);
	g_clear_pointer(&service->parts.archive, archive_stop);
	g_clear_pointer(&service->parts.cache, snapshot_cache_free);
	g_clear_pointer(&service->config, config_free);
}

/* Returns a descriptor for the signals. */
static int prepare_process(void)
{
	/* Captures are for root alone, even under sudo. */
	umask(077);
	unsetenv("SUDO_UID");
	descriptors_raise_limit();

	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

int service_run(const char *config_path, struct error *err)
{
	AUTO(close) int signal_fd = prepare_process();
	struct service service = { .config_path = config_path };

	journal_open();
	int rc = start(&service, err);
	if (rc == 0) {
		guint signals = g_unix_fd_add(signal_fd, G_IO_IN, take_signal, &service);
		guint ticks = g_timeout_add(TRACKER_SCAN_MS, tick, &service);
		tick(&service);
		announce(&service, "ready");
		while (!service.stopping || service.reloader)
			g_main_context_iteration(NULL, TRUE);
		sd_notify(0, "STOPPING=1");
		g_source_remove(ticks);
		g_source_remove(signals);
	}
	stop(&service);
	journal_close();
	return rc;
}
