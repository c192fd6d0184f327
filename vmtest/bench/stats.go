package main

import (
	"maps"
	"math"
	"slices"
	"strconv"
)

// A series is one figure's value in each round.
type series map[int]float64

// median is NaN for an empty series.
func (s series) median() float64 {
	sorted := slices.Sorted(maps.Values(s))
	if len(sorted) == 0 {
		return math.NaN()
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// pair combines two series in the rounds that both have.
func pair(a, b series, combine func(a, b float64) float64) series {
	paired := series{}
	for round, x := range a {
		if y, ok := b[round]; ok {
			paired[round] = combine(x, y)
		}
	}
	return paired
}

// over divides round by round, so that a slow spell on the host touches both sides.
func (s series) over(base series) series {
	return pair(s, base, func(a, b float64) float64 {
		if a == b {
			return 1 // Even if both are zero.
		}
		return a / b
	})
}

// String gives the median, then the least and the greatest.
func (s series) String() string {
	if len(s) < 2 {
		return number(s.median())
	}
	sorted := slices.Sorted(maps.Values(s))
	return number(s.median()) + " (" + number(sorted[0]) + "–" + number(sorted[len(sorted)-1]) + ")"
}

// number keeps about three digits, and is empty for a figure that was not measured.
func number(x float64) string {
	decimals := 2
	switch {
	case math.IsNaN(x):
		return ""
	case math.Abs(x) >= 100:
		decimals = 0
	case math.Abs(x) >= 10:
		decimals = 1
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
