// SPDX-License-Identifier: GPL-2.0
/* The sensing side: loaded for the daemon's whole life, on kernels with sched_ext or without. */
#include "sense/lifecycle.h"
#include "sense/observe.h"
#include "sense/probes.h"
#include "sense/report.h"

char _license[] SEC("license") = "GPL";

/* Types that only occur on the stack need a mention to reach BTF, and so Go. */
const struct task_report *task_report_type;
const struct event *event_type;
const enum event_kind *event_kind_type;
const enum update_field *update_field_type;
const enum cookie_flag *cookie_flag_type;
