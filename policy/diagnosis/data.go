package diagnosis

import (
	"fmt"

	"stoker/policy"
	"stoker/policy/timeline"
)

const (
	// minStarved is the part of its time that a launcher must wait for data for that to be a cause.
	minStarved = 0.15
	// minLoaderIO is the part of loaders' working time in iowait at which storage is to blame.
	minLoaderIO = 0.4

	ioAdvice = "Put the data on faster or local storage, read it in larger pieces, or keep more reads in flight with more workers. More CPU will not help."
)

func (p *patient) dataFindings() []Finding {
	if io := p.launcher.Share(timeline.IO); io >= minStarved {
		return []Finding{{
			Cause:    IOBound,
			Evidence: fmt.Sprintf("The launcher itself waits for I/O %s of the time.", percent(io)),
			Advice:   "Move its reads and checkpoints to other threads or processes. " + ioAdvice,
		}}
	}
	starved := p.launcher.Share(timeline.Loaders)
	if starved < minStarved {
		return nil
	}
	loaders := p.roles[policy.RoleLoader]
	working := loaders.spent
	working[timeline.Asleep] = 0
	waits := fmt.Sprintf("The launcher waits for its loaders %s of the time.", percent(starved))
	switch io := working.Share(timeline.IO); {
	case io >= minLoaderIO:
		return []Finding{{Cause: IOBound, Advice: ioAdvice, Evidence: fmt.Sprintf("%s They spend %s of their work waiting for I/O.", waits, percent(io))}}
	case working.Share(timeline.Queued, timeline.Throttled) >= 0.5:
		return nil // They lack CPUs, and more loaders would get no more.
	}
	advice := "Add workers while CPUs are idle (num_workers), make each sample cheaper, or move decoding and augmentation to the GPU or offline."
	if p.threads(loaders.cpu) < starved/2 {
		advice = "The loaders mostly sleep, as they do on a network or FUSE file system or a remote service. Add workers, or cache the data locally."
	}
	var idle float64
	for _, part := range p.machine.Idle {
		idle += part
	}
	return []Finding{{
		Cause: LoaderBound, Advice: advice,
		Evidence: fmt.Sprintf("%s Loader threads: %d, using %.1f CPUs. The machine has %.1f CPUs idle.", waits, loaders.threads, p.threads(loaders.cpu), idle),
	}}
}
