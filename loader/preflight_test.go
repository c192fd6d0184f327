package loader

import "testing"

func TestReturnProbesKill(t *testing.T) {
	for release, want := range map[string]bool{
		"6.6.87": false, "6.10.14-linuxkit": false, "6.11.0-29-generic": true,
		"6.12": true, "6.12.13+bpo-amd64": true, "6.12.14": false, "6.12.117+deb13-amd64": false,
		"6.13.0-rc4": true, "6.13.2": true, "6.13.3": false, "6.14.0": false, "7.11.0": false,
	} {
		if returnProbesKill("amd64", release) != want || returnProbesKill("arm64", release) {
			t.Errorf("%s: want %v on amd64, and false on arm64", release, want)
		}
	}
}
