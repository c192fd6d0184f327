version: "2"

run:
  build-tags: [all]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - predeclared
    - promlinter
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # docs/architecture.md explains these rules.
    depguard:
      rules:
        sched:
          files: ["**/internal/sched/**"]
          deny:
            - { pkg: stoker/internal/diag, desc: have the daemon pass it in }
            - { pkg: stoker/internal/queue, desc: have the daemon pass it in }
            - { pkg: stoker/metrics, desc: have the daemon pass it in }
        loader:
          files: ["**/loader/**"]
          list-mode: lax
          allow: [stoker/internal/diag/timeline]
          deny:
            - { pkg: stoker/internal/sched, desc: it is built on this package }
            - { pkg: stoker/internal/diag, desc: it is built on this package }
            - { pkg: stoker/internal/queue, desc: have the daemon pass it in }
        diag:
          files: ["**/internal/diag/**"]
          deny:
            - { pkg: stoker/internal/sched, desc: have the daemon pass it in }
            - { pkg: stoker/internal/queue, desc: have the daemon pass it in }
            - { pkg: stoker/metrics, desc: have the daemon pass it in }
        queue:
          files: ["**/internal/queue/**"]
          deny:
            - { pkg: stoker/internal/sched, desc: have the daemon pass it in }
            - { pkg: stoker/internal/diag, desc: have the daemon pass it in }
            - { pkg: stoker/loader, desc: have the daemon pass it in }
            - { pkg: stoker/metrics, desc: have the daemon pass it in }
        below-the-parts:
          files: ["**/internal/node/**", "**/policy/**"]
          deny:
            - { pkg: stoker/internal/sched, desc: it is built on this package }
            - { pkg: stoker/internal/diag, desc: it is built on this package }
            - { pkg: stoker/internal/queue, desc: it is built on this package }
            - { pkg: stoker/internal/api, desc: it is built on this package }
            - { pkg: stoker/internal/config, desc: it is built on this package }
        store:
          files: ["**/internal/queue/jobstore/**"]
          deny:
            - { pkg: stoker/internal/api, desc: stored data must not change with it }
            - { pkg: stoker/internal/queue/shim, desc: stored data must not change with it }
        daemon:
          files: ["$all", "!**/cmd/stoker/**"]
          deny:
            - { pkg: stoker/internal/daemon, desc: only the command imports the daemon }
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck covers unchecked errors
        - G115 # ids and counters change width at every BPF, NVML and system call boundary
        - G304 # opening paths from /proc, /sys and the command line is the daemon's work
      config:
        G301: "0755"
        G302: "0644"
        G306: "0644"
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and the harness run the programs that they choose, on files of their own.
      - path: (^vmtest/|_test\.go$)
        linters: [gosec]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
