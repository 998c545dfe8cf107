// Gives each namespace a few of the node pools, picked by a hash of its name. A tenant that
// overloads its nodes then takes all the pools of few other tenants.
package main

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"podloom"
)

type Settings struct {
	Label string   `json:"label" doc:"The node label that names a pool."`
	Pools []string `json:"pools" doc:"All the pools." minItems:"1"`
	Size  int      `json:"size" doc:"How many of them a namespace gets." default:"2" minimum:"1"`
}

func (s Settings) Validate() error {
	distinct := len(slices.Compact(slices.Sorted(slices.Values(s.Pools))))
	if distinct < len(s.Pools) {
		return podloom.Invalid("pools", "a pool is listed twice")
	}
	if distinct < s.Size {
		return podloom.Invalid("size", "there are only %d pools", distinct)
	}
	return nil
}

// shard ranks the pools by rendezvous hashing, so a new pool displaces at most one of a tenant's.
func (s Settings) shard(tenant string) []string {
	ranked := slices.SortedFunc(slices.Values(s.Pools), func(a, b string) int {
		first, second := sha256.Sum256([]byte(tenant+"/"+a)), sha256.Sum256([]byte(tenant+"/"+b))
		return bytes.Compare(first[:], second[:])
	})
	return slices.Sorted(slices.Values(ranked[:s.Size]))
}

func (s Settings) Mutate(pod *podloom.Pod) error {
	if _, ok := pod.NodeSelector()[s.Label]; ok {
		pod.Note("the workload picks its own pool")
		return nil
	}
	pools := s.shard(pod.Namespace().Name)
	pod.RequireNode(podloom.Requirement{Key: s.Label, Operator: "In", Values: pools}, "the namespace's shard")
	return nil
}

func init() {
	podloom.Register[Settings]("shuffle-shard", "0.1.0", "Gives each namespace a few of the node pools", "node-affinity")
}

func main() {}
