// Uses each shape of argument, result and setting that the SDK has. The other probes do so too.
package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"podloom"
)

type Pool struct {
	Name   string `json:"name"`
	Weight int32  `json:"weight" doc:"Its weight." default:"7" minimum:"1"`
}

type Operands struct {
	A  podloom.Quantity `json:"a" default:"0"`
	Op string           `json:"op,omitempty"`
	B  podloom.Quantity `json:"b,omitzero"`
}

type Probe struct {
	Act        string            `json:"act" enum:"edit,strip,look,ask,fail,raise,raise-early,compute,no-grant,bad-label,loop,churn,wait,hoard"`
	SparePools []Pool            `json:"sparePools,omitempty" doc:"Pools to prefer."`
	Labels     map[string]string `json:"labels" default:"{}"`
	Seconds    *int64            `json:"seconds"`
	Pause      time.Duration     `json:"pause" default:"1h"`
	Operands
}

func giveUp(act string) {
	panic("the author's own words about " + act)
}

//go:noinline
func spin(turns int) {
	for turns != 0 {
		turns++
	}
}

func (p *Probe) Validate() error {
	if p.Act == "raise-early" {
		giveUp(p.Act)
	}
	return nil
}

func (p *Probe) Mutate(pod *podloom.Pod) error {
	switch p.Act {
	case "edit":
		p.edit(pod)
	case "strip":
		for _, toleration := range pod.Tolerations() {
			pod.RemoveToleration(toleration, "")
		}
		for _, term := range pod.RequiredPodTerms(podloom.AntiAffinity) {
			pod.RemovePodTerm(podloom.AntiAffinity, term, "")
		}
		pod.UnsetNodeSelector("old", podloom.Replace, "")
	case "look":
		system, ok := pod.OS()
		if !ok {
			system = "no os"
		}
		cpu := pod.Containers()[0].Resources.Requests["cpu"]
		seen := fmt.Sprintf("%s %v %s %d", pod.Workload().Kind, cpu, system, pod.Ports()[0].ContainerPort)
		pod.SetAnnotation("seen", seen, podloom.Keep, "")
	case "ask":
		ask(pod)
	case "fail":
		return errors.New("it gave up")
	case "compute":
		return fmt.Errorf("wrapped: %w", podloom.Deny("[%v]", p.compute()))
	case "churn":
		return churn(pod)
	case "wait":
		return p.wait(pod)
	default:
		p.misbehave(pod)
	}
	return nil
}

func (p *Probe) edit(pod *podloom.Pod) {
	pod.AddToleration(podloom.Toleration{Key: "a", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: p.Seconds}, "")
	for key, value := range p.Labels {
		pod.SetNodeSelector(key, value, podloom.Replace, "asked for")
	}
	for _, pool := range p.SparePools {
		term := podloom.NodeTerm{MatchExpressions: []podloom.Requirement{{Key: "pool", Operator: "In", Values: []string{pool.Name}}}}
		pod.PreferNode(podloom.NodePreference{Weight: pool.Weight, Preference: term}, podloom.Keep, "")
	}
	web := &podloom.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	pod.RequirePods(podloom.AntiAffinity, podloom.PodTerm{TopologyKey: "host", LabelSelector: web}, "")
	pod.AddSpreadConstraint(podloom.SpreadConstraint{TopologyKey: "zone", MaxSkew: 2, WhenUnsatisfiable: "DoNotSchedule"}, podloom.Keep, "")
	pod.SetContainerResource("app", podloom.Limit, "memory", podloom.MustParseQuantity("512Mi").Mul(2), podloom.Keep, "")
}

func ask(pod *podloom.Pod) {
	replicas, _ := pod.Replicas()
	platforms, _ := pod.Platforms()
	seen := append([]string{fmt.Sprint(replicas)}, platforms...)
	for _, more := range [][]podloom.Toleration{nil, {{Key: "a", Operator: "Exists"}}} {
		if fits, known := pod.CouldRun(map[string]string{"pool": "a"}, more); known {
			seen = append(seen, map[bool]string{true: "yes", false: "no"}[fits])
		}
	}
	pod.SetAnnotation("seen", strings.Join(seen, " "), podloom.Keep, "")
	pod.SetTerminationGracePeriod(pod.TerminationGracePeriod()*3, podloom.Keep, "")
	pod.AddResourceClaim(podloom.ResourceClaim{Name: "gpu", ResourceClaimTemplateName: "one"}, podloom.Keep, "")
}

var hoard [][]byte

func (p *Probe) misbehave(pod *podloom.Pod) {
	fmt.Println("the last words")
	switch p.Act {
	case "no-grant":
		pod.SetRuntimeClass("runc", podloom.Keep, "")
	case "bad-label":
		for _, value := range []string{"fine", "not a value"} {
			pod.SetNodeSelector("pool", value, podloom.Replace, "")
		}
	case "loop":
		spin(1)
	case "hoard":
		hoard = append(hoard, make([]byte, 200<<20))
	}
	giveUp(p.Act)
}

func (o Operands) compute() any {
	switch whole := uint64(o.B.Millis() / 1000); o.Op {
	case "+":
		return o.A.Add(o.B)
	case "-":
		return o.A.Sub(o.B)
	case "*":
		return o.A.Mul(whole)
	case "/":
		return o.A.Div(whole)
	case "percent":
		return o.A.PlusPercent(uint32(whole))
	case "ceil":
		return o.A.Ceil()
	case "step":
		return o.A.RoundUpTo(o.B)
	case "cmp":
		return o.A.Cmp(o.B)
	}
	return o.A
}

// churn allocates far more than a call may hold. With large annotations about half of that is
// allocated while podloom hands a value over, so collections start there too.
func churn(pod *podloom.Pod) error {
	first := pod.Annotations()
	for range 500 {
		if !maps.Equal(first, pod.Annotations()) {
			return errors.New("a collection damaged the annotations")
		}
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return podloom.Deny("past the cap: %t, collected: %t", stats.TotalAlloc > 128<<20, stats.NumGC > 5)
}

func (p *Probe) wait(pod *podloom.Pod) error {
	started, kinds := time.Now(), make([]string, 2)
	var group sync.WaitGroup
	for index := range kinds {
		group.Go(func() {
			time.Sleep(p.Pause)
			kinds[index] = pod.WorkloadKind()
		})
	}
	group.Wait()
	_, err := os.ReadFile("/etc/passwd")
	return podloom.Deny("%s in %d after %v, file: %t, variables: %d, random: %d",
		strings.Join(kinds, "+"), started.UTC().Year(), time.Since(started).Round(time.Minute), err == nil, len(os.Environ()), rand.Uint64())
}

func init() {
	podloom.Register[Probe]("probe", "0.1.0", "", "tolerations", "remove-tolerations", "node-selector", "node-affinity",
		"pod-affinity", "remove-pod-affinity", "topology-spread", "container-resources", "annotations:",
		"resource-claims", "termination-grace-period")
}

func main() {}
