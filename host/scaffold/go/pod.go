package main

import "podloom"

type Settings struct {
	Label string `json:"label" doc:"The node label that names a pool."`
}

func (s Settings) Validate() error {
	if s.Label == "" {
		return podloom.Invalid("label", "an empty text is not a valid key")
	}
	return nil
}

func (s Settings) Mutate(pod *podloom.Pod) error {
	team, ok := pod.Labels()["team"]
	if !ok {
		return podloom.Deny("the pod has no `team` label")
	}
	pod.SetNodeSelector(s.Label, team, podloom.Keep, "the team's pool")
	return nil
}

func init() {
	podloom.Register[Settings]("team-pool", "0.1.0", "SUMMARY", "node-selector")
}

func main() {}
