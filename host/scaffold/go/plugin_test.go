package main

import (
	"testing"

	"podloom/podloomtest"
)

func TestCases(t *testing.T) {
	podloomtest.Cases(t, "cases.yaml")
}
