#include "base/units.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>

#include "base/clock.h"

#define DIGITS "0123456789."

struct unit {
	const char *suffix;
	uint64_t scale;
};

struct quantity {
	const char *name;
	const char *examples;
	const struct unit *units; /* the first has an empty suffix, and the last NULL */
	bool adds_up;		  /* as in 1m30s */
};

#define BINARY_UNIT(letter, bits)                                                                  \
	{ letter, 1ULL << (bits) }, { letter "b", 1ULL << (bits) },                                \
	{                                                                                          \
		letter "ib", 1ULL << (bits)                                                        \
	}

static const struct unit size_units[] = {
	{ "", 1 },
	{ "b", 1 },
	BINARY_UNIT("k", 10),
	BINARY_UNIT("m", 20),
	BINARY_UNIT("g", 30),
	BINARY_UNIT("t", 40),
	{ 0 },
};

static const struct unit time_units[] = {
	{ "", NS_PER_S },	   { "ms", NS_PER_MS },
	{ "s", NS_PER_S },	   { "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },  { "h", 3600 * NS_PER_S },
	{ "d", 86400 * NS_PER_S }, { 0 },
};

#define PARTS_PER_PERCENT 10000
static const struct unit percent_units[] = {
	{ "", PARTS_PER_PERCENT },
	{ "%", PARTS_PER_PERCENT },
	{ 0 },
};

/* Reads a number and its unit, and moves past them. Negative if there are none. */
static double parse_part(const char **text, const struct unit *units)
{
	size_t length = strspn(*text, DIGITS);
	g_autofree char *digits = g_strndup(*text, length);
	size_t suffix_length = strcspn(*text + length, DIGITS);
	g_autofree char *suffix = g_strstrip(g_strndup(*text + length, suffix_length));
	*text += length + suffix_length;

	char *end;
	double number = g_ascii_strtod(digits, &end);
	for (; length && !*end && units->suffix; units++) {
		if (g_ascii_strcasecmp(suffix, units->suffix) == 0)
			return round(number * (double)units->scale);
	}
	return -1;
}

static int parse(const char *text, struct quantity kind, struct error *err, uint64_t *out)
{
	g_autofree char *trimmed = g_strstrip(g_strdup(text));
	const char *rest = trimmed;
	double value = parse_part(&rest, kind.units);

	while (value >= 0 && *rest) {
		/* A bare number stands only on its own. */
		const char *before = rest - 1 - (rest[-1] == ' ');
		bool may_add = kind.adds_up && g_ascii_isalpha(*before);
		double part = may_add ? parse_part(&rest, kind.units + 1) : -1;
		value = part < 0 ? part : value + part;
	}
	if (value < 0)
		return error_set(err, -EINVAL, "'%s' is not a %s; write one such as %s", text,
				 kind.name, kind.examples);
	if (value >= 0x1p63)
		return error_set(err, -ERANGE, "'%s' is too large; write a %s such as %s", text,
				 kind.name, kind.examples);
	*out = (uint64_t)value;
	return 0;
}

int units_parse_size(const char *text, struct error *err, uint64_t *bytes)
{
	struct quantity size = { "size", "4096, 512K or 1.5G", size_units, false };
	return parse(text, size, err, bytes);
}

int units_parse_time(const char *text, struct error *err, uint64_t *ns)
{
	struct quantity time = { "time", "500ms, 30s, 5m, 2h or 7d", time_units, true };
	return parse(text, time, err, ns);
}

int units_parse_budget(const char *text, struct error *err, double *share)
{
	struct quantity percentage = { "percentage", "10 or 2.5%", percent_units, false };
	struct error cause;
	uint64_t parts = 0;

	if (g_ascii_strcasecmp(text, "none") == 0) {
		*share = 0;
		return 0;
	}
	if (parse(text, percentage, &cause, &parts) < 0)
		return error_set(err, cause.code, "%s, or none", cause.text);
	*share = (double)parts / (100 * PARTS_PER_PERCENT);
	if (parts == 0)
		return error_set(err, -ERANGE,
				 "any probe costs something; give more than 0%%, or none");
	return 0;
}

struct units_text units_percent(double share)
{
	struct units_text out = { "<0.1%" };

	if (share >= 0.001)
		g_snprintf(out.text, sizeof(out.text), "%.*f%%", share < 0.0995, 100 * share);
	return out;
}

struct units_text units_size(int64_t bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double value = (double)bytes;
	size_t step = 0;
	for (; fabs(value) >= 1023.95; step++)
		value /= 1024;

	struct units_text out;
	g_snprintf(out.text, sizeof(out.text), "%.*f %s", step ? 1 : 0, value, names[step]);
	return out;
}

struct units_text units_count(int64_t count)
{
	char digits[24];
	int length = g_snprintf(digits, sizeof(digits), "%" PRId64, count);

	struct units_text out = { 0 };
	char *next = out.text;
	for (int i = 0; i < length; i++) {
		if (i > (count < 0) && (length - i) % 3 == 0)
			*next++ = ',';
		*next++ = digits[i];
	}
	return out;
}

struct units_text units_time(uint64_t ns)
{
	struct units_text out;
	unsigned s = MIN(ns / NS_PER_S, UINT_MAX);

	if (ns < NS_PER_MS)
		g_snprintf(out.text, sizeof(out.text), "%uus", (unsigned)(ns / 1000));
	else if (s == 0)
		g_snprintf(out.text, sizeof(out.text), "%ums", (unsigned)(ns / NS_PER_MS));
	else if (s < 10)
		g_snprintf(out.text, sizeof(out.text), "%.1fs", (double)ns / NS_PER_S);
	else if (s < 120)
		g_snprintf(out.text, sizeof(out.text), "%us", s);
	else if (s < 3600)
		g_snprintf(out.text, sizeof(out.text), "%um%us", s / 60, s % 60);
	else if (s < 86400)
		g_snprintf(out.text, sizeof(out.text), "%uh%um", s / 3600, s / 60 % 60);
	else
		g_snprintf(out.text, sizeof(out.text), "%ud%uh", s / 86400, s / 3600 % 24);
	return out;
}
