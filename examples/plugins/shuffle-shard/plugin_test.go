package main

import (
	"slices"
	"strconv"
	"testing"

	"podloom/podloomtest"
)

func TestCases(t *testing.T) {
	podloomtest.Cases(t, "cases.yaml")
}

func TestAWorkloadMayPickItsOwnPool(t *testing.T) {
	fixture := podloomtest.Fixture{Config: Settings{Label: "pool", Pools: []string{"a", "b"}, Size: 1}}
	if outcome := podloomtest.Run(t, fixture); outcome.Spec["affinity"] == nil {
		t.Errorf("with no selector: %+v", outcome)
	}
	fixture.Spec = podloomtest.Object{"nodeSelector": podloomtest.Object{"pool": "gpu"}}
	if outcome := podloomtest.Run(t, fixture); outcome.Spec != nil || outcome.Error != "" {
		t.Errorf("with its own pool: %+v", outcome)
	}
}

func TestANewPoolMovesTenantsOnlyToItself(t *testing.T) {
	before := Settings{Pools: []string{"a", "b", "c", "d"}, Size: 2}
	after := Settings{Pools: []string{"a", "b", "c", "d", "new"}, Size: 2}
	for number := range 100 {
		tenant := strconv.Itoa(number)
		for _, pool := range after.shard(tenant) {
			if pool != "new" && !slices.Contains(before.shard(tenant), pool) {
				t.Errorf("tenant %s moved to %s", tenant, pool)
			}
		}
	}
}
