package daemon

import (
	"log/slog"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"stoker/internal/wake"
)

// notifier talks to systemd, and does nothing without it.
type notifier struct {
	log      *slog.Logger
	watchdog time.Duration
}

func newNotifier(log *slog.Logger) notifier {
	watchdog, err := sd.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("cannot read the watchdog's settings", "cause", err)
	}
	return notifier{log, watchdog}
}

// beatInterval is also how often the loop looks for an exit whose event was lost.
func (n notifier) beatInterval() time.Duration {
	if n.watchdog > 0 {
		return min(n.watchdog/3, wake.Beat)
	}
	return wake.Beat
}

func (n notifier) ready()    { n.send(sd.SdNotifyReady) }
func (n notifier) stopping() { n.send(sd.SdNotifyStopping) }

func (n notifier) beat() {
	if n.watchdog > 0 {
		n.send(sd.SdNotifyWatchdog)
	}
}

func (n notifier) send(state string) {
	if _, err := sd.SdNotify(false, state); err != nil {
		n.log.Warn("cannot notify systemd", "cause", err)
	}
}
