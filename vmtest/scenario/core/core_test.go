// Package core tests, in guests, what the kernel side finds out and how it schedules.
package core

import (
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
)

// TestCore runs everything that fits two CPUs in one guest, since a boot costs more than any part.
func TestCore(t *testing.T) {
	stage.Run(t, vmtest.Guest{}, func(t *testing.T, s *stage.Stage) {
		// Some jobs here make a call only once. One that began just as its library was released would
		// meet the old probes, and then none for a moment.
		stage.Root.Script(t, "gpu ready pause")
		t.Run("schedule", func(t *testing.T) {
			testSensing(t, s)
			t.Run("RoleDecay", func(t *testing.T) { testRoleDecay(t, s) })
			t.Run("RolesWhileLoading", func(t *testing.T) { testRolesWhileLoading(t, s) })
			t.Run("StrongEvidence", func(t *testing.T) { testStrongEvidence(t, s) })
			t.Run("Updates", testUpdates)
			t.Run("ProbeBudget", testProbeBudget)
			t.Run("Lending", func(t *testing.T) { testLending(t, s) })
			t.Run("WaitsAreLent", testWaitsAreLent)
			t.Run("WorkIsNotLent", testWorkIsNotLent)
			t.Run("LockHolderStays", testLockHolderStays)
			t.Run("Handoffs", testHandoffs)
			t.Run("LoaderWeight", func(t *testing.T) { testLoaderWeight(t, s) })
			t.Run("FrequencyHints", func(t *testing.T) { testFrequencyHints(t, s) })
			t.Run("Nice", testNice)
			t.Run("NoIdleCPU", testNoIdleCPU)
			t.Run("Floor", func(t *testing.T) { testFloor(t, s) })
		})
		t.Run("observe", func(t *testing.T) {
			s.Configure(t, `mode = "observe"`)
			if name := vmtest.Scheduler(t); name != "" {
				t.Fatalf("scheduler %q is attached in observe mode", name)
			}
			testSensing(t, s)
		})
	})
}

// testSensing is what must come out the same in both modes.
func testSensing(t *testing.T, s *stage.Stage) {
	t.Run("Roles", testRoles)
	t.Run("JobMembers", testJobMembers)
	t.Run("Phases", func(t *testing.T) { testPhases(t, s) })
	t.Run("Fields", func(t *testing.T) { testFields(t, s) })
}
