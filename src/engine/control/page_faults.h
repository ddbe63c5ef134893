/* engine/control/page_faults.h: when a target's page faults are followed. */
#pragma once
#include "engine/control/target.h"

/* At the attach, and after each exec: that of a setuid program ends the kernel's events. A failure
 * is only a warning. */
void page_faults_follow(struct target *target);

/* For good, because they cost more than the budget. */
void page_faults_give_up(struct target *target);

/* Tells the profile if touches have been missed since the last call. */
void page_faults_report_misses(struct target *target);

/* Once the target is unbound. If it lives on, all of its touched pages get a last check. */
void page_faults_end(struct target *target);
