package main

import "podloom"

type Settings struct {
	Taint string `json:"taint" doc:"The key of the taint that reserves a node."`
}

func (s Settings) Mutate(node *podloom.Node) error {
	if team, ok := node.Labels()["team"]; ok {
		taint := podloom.Taint{Key: s.Taint, Value: team, Effect: "NoSchedule"}
		node.AddTaint(taint, "the team's node")
	}
	return nil
}

func init() {
	podloom.Register[Settings]("team-pool", "0.1.0", "SUMMARY", "taints")
}

func main() {}
