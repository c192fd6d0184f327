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
