package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const metricsAddress = "127.0.0.1:9748"

// scrape reads the guest's own daemon, so it uses no proxy.
func scrape() (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get("http://" + metricsAddress + "/metrics")
	if err != nil {
		return "", fmt.Errorf("scrape stoker: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("scrape stoker: %s", response.Status)
	}
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

var counterLine = regexp.MustCompile(`(?m)^stoker_(\w+_(?:total|sum|count)(?:\{.*\})?) (\S+)$`)

// counterGrowth returns the counters that differ between two scrapes.
func counterGrowth(before, after string) map[string]float64 {
	growth := map[string]float64{}
	for i, text := range []string{before, after} {
		for _, match := range counterLine.FindAllStringSubmatch(text, -1) {
			value, _ := strconv.ParseFloat(match[2], 64)
			if i == 0 {
				value = -value
			}
			if growth[match[1]] += value; growth[match[1]] == 0 {
				delete(growth, match[1])
			}
		}
	}
	return growth
}
