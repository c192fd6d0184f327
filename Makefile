PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

# go-nvml wraps every function that NVML has deprecated, and gcc would list them all.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

# Besides 6.18, on which every test runs.
KERNELS := 6.12 6.16 6.19 7.3
# These tick 1,000 and 100 times a second, and the rest 250. Samples and slices follow the tick, so they run all the core scenarios.
OTHER_TICKS := 6.12 6.12-hz100
# Results are never taken from Go's cache, which does not know that a guest test depends on the stoker binary.
GO_TEST := go test -count 1 -timeout 60m $(TESTFLAGS)

# Packages whose guests check behaviour only run two at a time, the longest first, and the unit tests
# with them. Any other scenario, a new one too, has the host to itself, since it may measure.
BEHAVIOUR := $(addprefix stoker/,vmtest/scenario/daemon vmtest/scenario/queue loader)
# Their tests under the build tag "all" that time something, and so run alone.
TIMED := TestJobIsFoundOnFullCPUs|TestShellsAndFences|TestScheduled
# These take the flags that choose the tests.
measuring = $(filter-out $(BEHAVIOUR),$(shell go list $1 ./vmtest/scenario/... ./vmtest/sim))
units = $(filter-out $(BEHAVIOUR) $(call measuring,$1),$(shell go list $1 ./...))
suite = $(GO_TEST) $1 -p 2 -skip '$(TIMED)' $(BEHAVIOUR) $(call units,$1) || status=1; \
	$(GO_TEST) $1 -p 1 $(call measuring,$1) || status=1

# What further kernels skip: arithmetic and user space, over kernel interfaces that other subtests use too.
ANY_KERNEL := TestCore/schedule/(StrongEvidence|RoleDecay|RolesWhileLoading|WorkIsNotLent|LockHolder|LoaderWeight|Floor)
ANY_KERNEL := $(ANY_KERNEL)|TestCore/schedule/Lending/(NoTimers|Off|WrongForecast|BacksOff|ShortSyncs)
ANY_KERNEL := $(ANY_KERNEL)|TestCore/schedule/(ProbeBudget|WaitsAreLent)/(Syncs|SmallRead|PollLoop)
ANY_KERNEL := $(ANY_KERNEL)|TestCore/observe/(Roles|JobMembers)
ANY_KERNEL := $(ANY_KERNEL)|TestFairness/(BoostAndStrict|SetWeightsHold|Bursts|InsideAQuota|ByGPUs|EarnNoBoost)
ANY_KERNEL := $(ANY_KERNEL)|TestInsight/(Top|CompareByWork)|TestService/(Prometheus|watchdog)
ANY_KERNEL := $(ANY_KERNEL)|TestQueue/(waiting|time-sharing|MPS|housekeeping)
# The tests under the build tag "all" that they do run.
PER_KERNEL := Ejections|ModeSwitches|IrregularMachine
other_kernels = for kernel in $(KERNELS); do \
		echo "On kernel $$kernel:"; \
		export VMTEST_KERNEL=$$kernel; \
		$(GO_TEST) -p 2 -skip '$(ANY_KERNEL)' $(BEHAVIOUR) || status=1; \
		$(GO_TEST) -p 1 -skip '$(ANY_KERNEL)' $(filter stoker/vmtest/scenario/%,$(call measuring)) || status=1; \
		$(GO_TEST) -tags all -run '$(PER_KERNEL)' ./vmtest/scenario/daemon || status=1; \
	done; \
	for kernel in $(OTHER_TICKS); do \
		echo "The core scenarios on kernel $$kernel:"; \
		VMTEST_KERNEL=$$kernel $(GO_TEST) ./vmtest/scenario/core || status=1; \
	done

# File names reach the recipes through the environment, where no character is special.
override TRACE := $(value TRACE)
override TRACES := $(value TRACES)
export TRACE TRACES

.PHONY: build package generate setup run bench lint test test-all test-kernels install uninstall clean
.NOTPARALLEL:

build:
	go build -ldflags '-X main.version=$(VERSION)' -o bin/stoker ./cmd/stoker

package:
	scripts/package dist

generate:
	go generate ./loader

setup:
	@scripts/setup test

run:
	@scripts/setup guest
	@go run ./vmtest/demo $${TRACE:+-trace "$$TRACE"}

bench: setup
	go run ./vmtest/bench $${TRACES:+-traces "$$TRACES"} $(BENCHFLAGS)
	go run ./vmtest/bench/queue -o docs/queue-benchmark.md

lint: setup
	scripts/lint

test: lint
	@status=0; \
	$(call suite); \
	echo 'On kernel 7.3:'; \
	VMTEST_KERNEL=7.3 $(GO_TEST) -run TestCore -skip '$(ANY_KERNEL)' ./vmtest/scenario/core || status=1; \
	exit $$status

test-all: lint
	@scripts/setup all
	@status=0; \
	export VMTEST_KERNEL=6.18; \
	$(call suite,-tags all); \
	$(GO_TEST) -tags all -p 1 -run '$(TIMED)' $(BEHAVIOUR) || status=1; \
	$(other_kernels); \
	exit $$status

test-kernels:
	@scripts/setup all
	@status=0; \
	$(other_kernels); \
	exit $$status

# Builds only if there is no binary, so that "make && sudo make install" needs no Go for root.
bin/stoker:
	$(MAKE) build

install: bin/stoker
	install -D -m 755 bin/stoker '$(DESTDIR)$(PREFIX)/bin/stoker'
	install -d '$(DESTDIR)$(PREFIX)/lib/systemd/system'
	sed -E 's|/usr(/local)?/bin/stoker|$(PREFIX)/bin/stoker|' packaging/stoker.service \
		| install -m 644 /dev/stdin '$(DESTDIR)$(PREFIX)/lib/systemd/system/stoker.service'
	test -e '$(DESTDIR)/etc/stoker/stoker.toml' \
		|| sed -f packaging/observe.sed packaging/stoker.toml \
		| install -D -m 644 /dev/stdin '$(DESTDIR)/etc/stoker/stoker.toml'

# Like a package's removal, it keeps the configuration and the queue's files, forgets the saved mode,
# and lifts the fence on logins.
uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/bin/stoker' '$(DESTDIR)$(PREFIX)/lib/systemd/system/stoker.service'
	rm -f '$(DESTDIR)/var/lib/stoker/mode.json' '$(DESTDIR)/sys/fs/bpf/stoker_logins'

clean:
	rm -rf bin dist
