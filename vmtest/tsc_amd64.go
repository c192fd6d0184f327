package vmtest

import (
	"fmt"
	"sync"
	"time"
)

func readTSC() uint64

// clockParameter tells an emulated kernel the rate of its time stamp counter, which is the host's.
// Left to measure it on a busy host, a guest can get a clock that runs many times too fast.
var clockParameter = sync.OnceValue(func() string {
	from, began := timedTSC()
	time.Sleep(100 * time.Millisecond)
	to, ended := timedTSC()
	return fmt.Sprintf("tsc_early_khz=%.0f", float64(to-from)/ended.Sub(began).Seconds()/1000)
})

// timedTSC returns the least disturbed of several readings.
func timedTSC() (ticks uint64, at time.Time) {
	shortest := time.Hour
	for range 10 {
		before := time.Now()
		read := readTSC()
		if took := time.Since(before); took < shortest {
			ticks, at, shortest = read, before, took
		}
	}
	return ticks, at
}
