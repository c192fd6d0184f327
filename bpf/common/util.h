/* SPDX-License-Identifier: GPL-2.0 */
/* Arithmetic on times, loops that the verifier accepts, and a thread's user registers. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define USEC 1000ULL
#define MSEC 1000000ULL
#define SEC_NS 1000000000ULL

#define min(a, b)                   \
	({                          \
		typeof(a) a_ = (a); \
		typeof(a) b_ = (b); \
		a_ < b_ ? a_ : b_;  \
	})
#define max(a, b)                   \
	({                          \
		typeof(a) c_ = (a); \
		typeof(a) d_ = (b); \
		c_ > d_ ? c_ : d_;  \
	})

#define READ_ONCE(x) (*(volatile typeof(x) *)&(x))

/*
 * The compiler drops a range check that it can prove, though the verifier cannot.
 * An index out of range becomes 0.
 */
static __always_inline u64 bounded(u64 index, u64 size)
{
	barrier_var(index);
	if (index >= size)
		return 0;
	barrier_var(index);
	return index;
}

/* Virtual times wrap, so order goes by the difference. */
static __always_inline bool before(u64 a, u64 b)
{
	return (s64)(a - b) < 0;
}

static __always_inline u64 later(u64 a, u64 b)
{
	return before(a, b) ? b : a;
}

static __always_inline u64 earlier(u64 a, u64 b)
{
	return before(a, b) ? a : b;
}

/* Another CPU may have stamped @then after this one read @now. */
static __always_inline u64 since(u64 then, u64 now)
{
	return before(then, now) ? now - then : 0;
}

/* A stamp of 0 means never. */
static __always_inline bool within(u64 then, u64 now, u64 span)
{
	return then && before(now, then + span);
}

/* Keeps a stamp that several CPUs read current to @grain without dirtying it each time. */
static __always_inline void stamp(u64 *at, u64 now, u64 grain)
{
	if (!within(*at, now, grain))
		*at = now;
}

struct bpf_iter_num {
	u64 opaque;
} __attribute__((aligned(8)));

extern int bpf_iter_num_new(struct bpf_iter_num *it, int start, int end) __ksym;
extern int *bpf_iter_num_next(struct bpf_iter_num *it) __ksym;
extern void bpf_iter_num_destroy(struct bpf_iter_num *it) __ksym;

/* The verifier checks the body until its state repeats, whatever @count is. */
#define for_range(i, count)                                                             \
	for (struct bpf_iter_num i##_it __attribute__((cleanup(bpf_iter_num_destroy))), \
	     *i##_once = (bpf_iter_num_new(&i##_it, 0, count), &i##_it);                \
	     i##_once; i##_once = NULL)                                                 \
		for (int i __attribute__((unused)), *i##_at;                            \
		     (i##_at = bpf_iter_num_next(&i##_it)) && (i = *i##_at, 1);)

static __always_inline bool is_x86(void)
{
	return bpf_core_field_exists(((struct pt_regs___x86 *)0)->orig_ax);
}

/* The system call that @p is in; negative if it entered the kernel by an interrupt or trap. */
static __always_inline s32 current_syscall(struct task_struct *p)
{
	void *regs = (void *)bpf_task_pt_regs(p);

	if (is_x86())
		return ((struct pt_regs___x86 *)regs)->orig_ax;
	return ((struct pt_regs___arm64 *)regs)->syscallno;
}

static __always_inline bool is_in_futex(struct task_struct *p)
{
	const s32 futex = is_x86() ? 202 : 98, futex_waitv = 449, futex_wait = 455;
	s32 nr = current_syscall(p);

	return nr == futex || nr == futex_waitv || nr == futex_wait;
}

/* Preempted inside an RCU read section. After 21 s of that, the kernel ejects the scheduler. */
static __always_inline bool holds_up_rcu(struct task_struct *p)
{
	return bpf_core_field_exists(p->rcu_blocked_node) && p->rcu_blocked_node;
}

/*
 * Whether @p is in a system call that exists to wake another thread. An interrupt wakes threads
 * too, and whoever it interrupted had no part in that.
 */
static __always_inline bool is_signalling(struct task_struct *p)
{
	const s32 futex_wake = 454;
	s32 nr = current_syscall(p);

	/* write, writev, sendto, sendmsg and futex */
	if (is_x86())
		return nr == 1 || nr == 20 || nr == 44 || nr == 46 || nr == 202 || nr == futex_wake;
	return nr == 64 || nr == 66 || nr == 206 || nr == 211 || nr == 98 || nr == futex_wake;
}

/* Where the current thread's libc system call wrapper, a leaf function, will return to. */
static __always_inline u64 syscall_caller(struct task_struct *p)
{
	void *regs = (void *)bpf_task_pt_regs(p);
	u64 address = 0;

	if (!is_x86())
		return ((struct pt_regs___arm64 *)regs)->regs[30];
	bpf_probe_read_user(&address, sizeof(address), (void *)((struct pt_regs___x86 *)regs)->sp);
	return address;
}

/* Branch-free, so that each use adds one state for the verifier rather than one a letter. */
#define starts_with(text, prefix)                                                             \
	({                                                                                    \
		u32 differs_ = 0;                                                             \
		_Pragma("unroll") for (u32 i_ = 0; i_ < sizeof(prefix) - 1; i_++) differs_ |= \
			(text)[i_] ^ (prefix)[i_];                                            \
		barrier_var(differs_);                                                        \
		!differs_;                                                                    \
	})
