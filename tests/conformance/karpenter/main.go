// Asks Karpenter's own provisioner which nodes it would launch.
//
//	karpenter INSTANCE_TYPES.json.gz < cases > answers
//
// Each line of the input is a list of objects, and gets one line of output. The API server is controller-runtime's
// fake client, and the cloud is Karpenter's fake provider, with the instance types that its AWS provider works out
// from EC2's descriptions. Nothing is asked over a network.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"

	awsoptions "github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

type answer struct {
	// The pool of each node that was launched, in order.
	Pools []string `json:"pools"`
	// How many pods found no node, and why one of them did not.
	Pending int    `json:"pending"`
	Why     string `json:"why"`
}

type noEvents struct{}

func (noEvents) Publish(...events.Event) {}

func main() {
	log.SetLogger(logr.Discard())
	ctx := options.ToContext(context.Background(), &options.Options{
		CPURequests:       1000,
		IgnoreDRARequests: true,
		MinValuesPolicy:   options.MinValuesPolicyStrict,
		PreferencePolicy:  options.PreferencePolicyRespect,
	})
	ctx = awsoptions.ToContext(ctx, &awsoptions.Options{VMMemoryOverheadPercent: 0.075})
	decoder := serializer.NewCodecFactory(scheme.Scheme).UniversalDeserializer()
	machines := readCatalogue(os.Args[1])
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		var texts []json.RawMessage
		lo.Must0(json.Unmarshal(lines.Bytes(), &texts))
		objects := lo.Map(texts, func(text json.RawMessage, _ int) client.Object {
			object, _ := lo.Must2(decoder.Decode(text, nil, nil))
			return object.(client.Object)
		})
		lo.Must0(json.NewEncoder(os.Stdout).Encode(provision(ctx, machines, objects)))
	}
	lo.Must0(lines.Err())
}

// provision launches one node at a time until Karpenter wants no more. Within one pass it charges a pool's limits
// with the largest instance type that it might get, so only later passes show what the limits really allow.
func provision(ctx context.Context, machines *catalogue, objects []client.Object) answer {
	api := fake.NewClientBuilder().WithObjects(objects...).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string {
			return []string{pod.(*corev1.Pod).Spec.NodeName}
		}).Build()
	cloud := machines.cloudFor(ctx, objects)
	cluster := state.NewCluster(clock.RealClock{}, api, cloud)
	provisioner := provisioning.NewProvisioner(api, noEvents{}, cloud, cluster, clock.RealClock{})
	result := answer{Pools: []string{}}
	for _, object := range objects {
		switch object := object.(type) {
		case *corev1.Node:
			lo.Must0(cluster.UpdateNode(ctx, object))
		case *corev1.PersistentVolume:
			// Karpenter also asks for it in the pod's namespace, which only a real client ignores.
			namespaced := object.DeepCopy()
			namespaced.Namespace, namespaced.ResourceVersion = "default", ""
			lo.Must0(api.Create(ctx, namespaced))
		case *corev1.Pod:
			result.Pending++
			if err := provisioner.Validate(ctx, object); err != nil {
				result.Why = err.Error()
			}
		}
	}
	for result.Pending > 0 {
		pass := lo.Must(provisioner.Schedule(ctx))
		for _, err := range pass.PodErrors {
			result.Why = err.Error()
		}
		if len(pass.NewNodeClaims) == 0 {
			break
		}
		claim := pass.NewNodeClaims[0]
		node := launch(claim, fmt.Sprint("new-", len(result.Pools)))
		lo.Must0(api.Create(ctx, node))
		for _, placed := range claim.Pods {
			pod := &corev1.Pod{}
			lo.Must0(api.Get(ctx, client.ObjectKeyFromObject(placed), pod))
			pod.Spec.NodeName = node.Name
			lo.Must0(api.Update(ctx, pod))
			lo.Must0(cluster.UpdateNode(ctx, node))
			lo.Must0(cluster.UpdatePod(ctx, pod))
		}
		result.Pools = append(result.Pools, claim.NodePoolName)
		result.Pending -= len(claim.Pods)
	}
	return result
}

// launch makes the node of the cheapest instance type that the claim allows. It takes no pods but the claim's.
func launch(claim *scheduling.NodeClaim, name string) *corev1.Node {
	machine := claim.InstanceTypeOptions.OrderByPrice(claim.Requirements)[0]
	labels := map[string]string{}
	for key, requirement := range claim.Requirements {
		if requirement.Operator() == corev1.NodeSelectorOpIn {
			labels[key] = lo.Min(requirement.Values())
		}
	}
	for key, requirement := range machine.Requirements {
		if values := lo.Filter(requirement.Values(), func(value string, _ int) bool {
			return claim.Requirements.Get(key).Has(value)
		}); len(values) > 0 {
			labels[key] = lo.Min(values)
		}
	}
	labels[corev1.LabelHostname] = name
	labels[karpv1.NodeInitializedLabelKey] = "true"
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: name},
		Status:     corev1.NodeStatus{Capacity: machine.Capacity},
	}
}
